"""The closed loop: plan, take the first actions, and plan again."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...basics.blame import blamed
from ...basics.errors import ExperimentError
from ...harness.asking.forecaster import Forecaster
from ...models.answers import checked
from ...numerics.arrays import Array
from .actions import ActionRange
from .config import PlanningConfig
from .cross_entropy import Cost, Planner, cross_entropy
from .imagining import Contexts, Imagining, Measure
from .trials import Attempt, Trials

# So many trials are planned together. That bounds the candidates and the environments held.
_TOGETHER = 64


@dataclass(frozen=True)
class Planned:
    """For each trial: what the model expected of its last plan, and whether any plan diverged."""

    attempts: list[Attempt]
    promised: Array
    diverged: Array


def without_a_model(trials: Trials, rows: Callable[[], Array]) -> list[Attempt]:
    """Each trial takes the actions (step, column) that a call of `rows` gives."""
    attempts = [Attempt(each) for each in trials.starts]
    with trials.stage() as act:
        for attempt in attempts:
            act(attempt, rows(), False)
    return attempts


class Acting:
    """A model under the planner, which minimises `cost`. What it spends goes into the budget."""

    def __init__(
        self, config: PlanningConfig, trials: Trials, method: Forecaster, cost: Measure
    ) -> None:
        self._config, self._trials, self._method, self._cost = config, trials, method, cost
        self._harness, context = method.harness, method.harness.context
        self._imagining = Imagining(method, 2 if context.rehearsing else config.samples)
        self._budget = budget = context.channels.budgets[method.name]
        budget.planner = config.planner.title if config.planner else "cross-entropy"
        budget.candidates = budget.rounds = budget.model_calls = 0
        sizes = {key: getattr(config, key) for key in ("candidates", "elites", "rounds")}
        sizes = {"candidates": 2, "elites": 1, "rounds": 1} if context.rehearsing else sizes
        self._planner: Planner = partial(cross_entropy, **sizes)
        if config.planner:
            with blamed("Importing planner"):
                self._planner = partial(_checked, config.planner.load(context.objects))

    def every(self, replan: int, promise: Measure) -> Planned:
        """All the trials, with a new plan after so many steps."""
        count = len(self._trials.starts)
        attempts = [Attempt(each) for each in self._trials.starts]
        found = Planned(attempts, np.full(count, np.nan), np.zeros(count, bool))
        for first in range(0, count, _TOGETHER):
            self._together(np.arange(count)[first : first + _TOGETHER], replan, promise, found)
        return found

    def _together(self, group: Array, replan: int, promise: Measure, found: Planned) -> None:
        harness, trials, horizon = self._harness, self._trials, self._config.horizon
        attempts = [found.attempts[at] for at in group]
        guess = idle = np.tile(trials.idle, (len(group), horizon, 1))
        harness.seed(self._method.subject)
        with trials.stage() as act:
            for done in range(0, trials.steps, replan):
                share = (group[0] + len(group) * done / trials.steps) / len(found.attempts)
                harness.context.progress(share, f"planning with {self._method.name}")
                plan = guess[:, : trials.steps - done].copy()
                if (able := np.array([each.can_plan for each in attempts])).any():
                    live = harness.showing(trials.shown([found.attempts[at] for at in group[able]]))
                    contexts = self._imagining.contexts(live, group[able])
                    rng = harness.rng(f"plans of trials from {group[0]} at step {done}")
                    plan[able] = self._plan(contexts, able, plan, rng)[able]
                    own = trials.as_recorded(plan[able, None])
                    promised = self._imagining.measured(contexts, own, promise)[:, 0]
                    found.promised[group[able]] = promised
                    found.diverged[group[able]] |= ~np.isfinite(promised)
                for attempt, rows in zip(attempts, plan, strict=True):
                    act(attempt, rows[:replan], done + replan < trials.steps)
                if all(each.ended for each in attempts):
                    break
                guess = np.concatenate([plan[:, replan:], idle], axis=1)[:, :horizon]
        for attempt in attempts:
            attempt.simulator = None

    def _plan(
        self, contexts: Contexts, able: Array, guess: Array, rng: np.random.Generator
    ) -> Array:
        """The planner is given every trial, so that its noise is the same whichever can plan."""
        tried: list[int] = []

        def cost(candidates: Array) -> Array:
            if np.shape(candidates)[:1] + np.shape(candidates)[2:] != guess.shape:
                raise ExperimentError(
                    "Expected the planner's candidates as (trial, candidate, step, column), with "
                    f"the guess's {guess.shape} for the others, but got {np.shape(candidates)}."
                )
            costs, own = np.zeros(candidates.shape[:2]), self._trials.as_recorded(candidates)[able]
            costs[able] = self._imagining.measured(contexts, own, self._cost)
            tried.append(candidates.shape[1])
            return np.where(np.isfinite(costs), costs, np.inf)

        plan = self._planner(cost, guess.copy(), self._trials.actions.range, rng)
        spent = {"candidates": max(tried, default=0), "rounds": len(tried)}
        for key, value in (spent | {"model_calls": sum(tried) * self._imagining.samples}).items():
            setattr(self._budget, key, max(getattr(self._budget, key), value))
        return plan


def _checked(
    planner: Planner, cost: Cost, guess: Array, actions: ActionRange, rng: np.random.Generator
) -> Array:
    """The plan of a user's planner."""
    with blamed("The function under planner"):
        plan = planner(cost, guess, actions, rng)
    if not actions.holds(plan := checked("the function under planner", plan, guess.shape)):
        raise ExperimentError(
            f"Expected the function under planner to give actions from {actions.low} to "
            f"{actions.high}, and whole numbers for choices."
        )
    return plan
