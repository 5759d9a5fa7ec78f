"""How near each method comes to its goals, or how much reward it gathers."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...basics.blame import blamed
from ...basics.errors import UnsupportedError
from ...basics.text import count
from ...contract.experiment import Context
from ...contract.plots import GOAL
from ...contract.records import Record, Result, Unmeasured
from ...harness.asking.forecaster import Forecaster
from ...harness.config import BASELINES, DATA, LEARNED
from ...harness.episode_splits import Windows
from ...harness.harness import Harness
from ...harness.means import mean_of
from ...harness.scorer import Scorer
from ...harness.source import record
from ...numerics.arrays import Array
from . import costs
from .acting import Acting, Planned, without_a_model
from .config import IDLE, RANDOM, PlanningConfig, too_near
from .imagining import Measure
from .paths import KeptPaths
from .trials import Attempt, Trials


class Planning(Scorer[PlanningConfig]):
    """What planning to goals and for a reward share."""

    baselines, taken = (BASELINES[2], LEARNED), (IDLE, RANDOM, GOAL)
    population: str

    @classmethod
    def set_up(cls, config: PlanningConfig, context: Context) -> "Planning":
        recorded = record(config, context)
        source = context.once(f"{context.split} episodes", recorded.source)
        harness = Harness(config, context, source)
        if not harness.spreads:
            raise UnsupportedError(
                "No quantity moves in the training episodes, so none can be planned."
            )
        find = partial(Trials, config, recorded, harness)
        return (ForReward if config.reward else ToGoals)(
            harness, context.once(f"{context.split} trials", find)
        )

    def __init__(self, harness: Harness, trials: Trials) -> None:
        super().__init__(harness)
        self.trials, self.paths = trials, KeptPaths(harness, trials)
        self.units = np.array([each.name for each in trials.starts])

    def measures(self, method: Forecaster) -> tuple[Measure, Measure]:
        """The planner's cost, and what the model promises of a plan."""
        raise NotImplementedError

    def losses(self, attempts: Sequence[Attempt]) -> Array:
        """How badly each trial went."""
        raise NotImplementedError

    def results(self, losses: Array, planned: Planned | None, **at: Any) -> Iterator[Result]:
        """Of one method at one level."""
        raise NotImplementedError

    def score(self, method: Forecaster) -> Iterator[Record]:
        harness, config = self.harness, self.config
        rows = harness.windows("train", config.window, config.context, 2)
        method.notice_noise(Windows(rows[:, : config.context], rows[:, :-1]))
        harness.seed(method.subject)
        cost, promise = self.measures(method)
        acting = Acting(config, self.trials, method, cost)
        for level in config.replan[: 1 if harness.context.rehearsing else None]:
            planned, at = acting.every(level, promise), self._at(method.name, level)
            losses = self.losses(planned.attempts)
            yield from mean_of(planned.diverged, metric="diverged_rate", **at)
            yield from self.results(losses, planned, **at)
            if level == config.replan[0] and not harness.context.model_only:
                self.paths.add(method.name, planned.attempts, losses)

    def summary(self) -> Iterator[Record]:
        """The two baselines that need no model, whose results are the same at every level."""
        if self.harness.context.model_only:
            return
        draw = partial(
            self.trials.actions.range.draw, (self.trials.steps,), self.harness.rng(RANDOM)
        )
        for name, attempts in ((IDLE, self.idle), (RANDOM, without_a_model(self.trials, draw))):
            self.harness.context.channels.grant(name)
            self.harness.context.channels.spend(name, train_units=0)
            self.paths.add(name, attempts, losses := self.losses(attempts))
            for level in self.config.replan:
                yield from self.results(losses, None, **self._at(name, level))
        yield self.paths.artifact()

    @cached_property
    def idle(self) -> list[Attempt]:
        """Every trial under the idle action."""
        rows = np.tile(self.trials.idle, (self.trials.steps, 1))
        return without_a_model(self.trials, lambda: rows)

    def _at(self, method: str, level: int) -> dict[str, Any]:
        return {"method": method, "axis": "replan", "level": level, "population": self.population}


class ToGoals(Planning):
    """A trial whose episode ends early is scored where it ended."""

    def __init__(self, harness: Harness, trials: Trials) -> None:
        super().__init__(harness, trials)
        for name in (GOAL, costs.GOAL_STATE):
            harness.context.channels.add(name, {})
        ahead = count(self.config.horizon, "step")
        self.population = f"goals {ahead} ahead in {harness.source}{harness.without('')}"
        self._goals = harness.quantities.values[trials.rows[:, -1]]
        self._of_idle = self.losses(self.idle)
        self._need_acting = self._of_idle > self.config.goal_tolerance**2

    def measures(self, method: Forecaster) -> tuple[Measure, Measure]:
        return costs.to_goals(method, self.trials.rows), costs.to_states(self.harness, self._goals)

    def losses(self, attempts: Sequence[Attempt]) -> Array:
        ends = self.trials.reading.states([each.path[-1] for each in attempts])
        return costs.squared_distance(self.harness, ends, self._goals)

    def results(self, losses: Array, planned: Planned | None, **at: Any) -> Iterator[Result]:
        if scale := self._of_idle.mean():
            yield from mean_of(losses / scale, self.units, metric="goal_error", **at)
            if planned:
                yield from mean_of(
                    planned.promised / scale, self.units, metric="promised_error", **at
                )
        tolerance, hard = self.config.goal_tolerance, self._need_acting
        at["population"] += f", which idle misses by over {tolerance:g} standard deviations"
        reached = (losses <= tolerance**2)[hard]
        yield from mean_of(reached, self.units[hard], metric="success_rate", **at)

    def summary(self) -> Iterator[Record]:
        yield from super().summary()
        about: dict[str, Any] = {
            "method": DATA,
            "n": len(self.units),
            "population": self.population,
        }
        size, least = float(np.sqrt(self._of_idle.mean())), self.config.least_effect
        yield Result(metric="idle_distance", value=size, **about)
        yield Result(metric="solved_by_idle", value=(~self._need_acting).sum(), **about)
        if size <= least:
            yield Unmeasured("", "any claim", f"{too_near(size, least).capitalize()}.")
        if not self._need_acting.any():
            reason = "Doing nothing reaches every goal; lower goal_tolerance, or raise horizon."
            yield Unmeasured("", "success_rate", reason)


class ForReward(Planning):
    """The plan is for the user's function, and the score is the environment's own reward."""

    def __init__(self, harness: Harness, trials: Trials) -> None:
        super().__init__(harness, trials)
        self.population = f"{harness.source}, played for up to {count(trials.whole, 'step')}"

    def measures(self, method: Forecaster) -> tuple[Measure, Measure]:
        assert self.config.reward
        with blamed("Importing reward"):
            reward = self.config.reward.load(self.harness.context.objects)
        return (cost := costs.for_reward(self.harness, reward)), cost

    def losses(self, attempts: Sequence[Attempt]) -> Array:
        return -np.array([each.reward for each in attempts])

    def results(self, losses: Array, planned: Planned | None, **at: Any) -> Iterator[Result]:
        return mean_of(0 - losses, self.units, metric="return", **at)
