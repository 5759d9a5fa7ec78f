"""Where each trial starts, and the environment in which its actions are taken."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...basics.errors import ExperimentError, UnsupportedError
from ...episodes.episode_set import EpisodeSet
from ...harness.harness import Harness
from ...harness.replay.trials import check_replays, check_step, replay
from ...harness.source import Recorded
from ...numerics.arrays import Array
from ...worlds.collecting import Played
from ...worlds.environments import Simulator, Step
from ...worlds.live import Reading
from .actions import Actions
from .config import PlanningConfig

# An environment that takes longer to make is likely to hold much memory too, so one is kept.
_QUICKLY_MADE_S = 0.1


@dataclass(frozen=True)
class Start:
    """An episode's seed, and the environment's `actions` from its reset to the first plan."""

    name: str
    seed: int
    actions: list[Any]
    context: list[Step]
    reward: float = 0


class Attempt:
    """One method's way through one trial. Its `path` has the state of each step after the start."""

    def __init__(self, start: Start) -> None:
        self.start, self.actions, self.reward = start, list(start.actions), start.reward
        self.context = deque(start.context, len(start.context))
        self.path: list[Step] = []
        self.simulator: Simulator | None = None
        """One that it has to itself, and so need not replay."""

    @property
    def ended(self) -> bool:
        """Whether the environment has ended its episode."""
        return self.context[-1].ended

    @property
    def can_plan(self) -> bool:
        """As in every test, a context must be visible. While it is not, the last plan goes on."""
        return not self.ended and all(each.streams.get("visible", True) for each in self.context)


class Trials:
    """Every method meets the same `starts`. Each has `steps` steps of the model's to act in.

    For goals, `rows` (trial, step) are the recording from each context's beginning to its goal.
    """

    def __init__(self, config: PlanningConfig, recorded: Recorded, harness: Harness) -> None:
        self._config, self._open, self._episodes = config, recorded.simulator, harness.episodes
        self.rows: Any = None
        first, began = recorded.tested[0], time.perf_counter()
        if harness.episodes.actions is None:
            raise UnsupportedError("The environment has no actions to plan.")
        with self._open() as simulator:
            quick = time.perf_counter() - began < _QUICKLY_MADE_S
            self.actions = Actions(
                simulator.action_space, first.actions[0], config.frame_skip, config.action_range
            )
            taken = harness.in_split("train") & (harness.episodes.steps_left > 1)
            self.idle = self.actions.idle(harness.episodes.actions[taken])
            self.reading = Reading(simulator, first.recording)
            check_replays(simulator, recorded.tested)
            self._side_by_side = quick and not config.pixels and self._apart(simulator, first)
            find = self._for_reward if config.reward else self._for_goals
            self.starts = find(simulator, recorded.tested, harness)

    @contextmanager
    def stage(self) -> Iterator[Callable[[Attempt, Array, bool], None]]:
        """Gives a function that takes some rows of actions, and is told whether more will come."""
        with ExitStack() as stack:
            shared = stack.enter_context(self._open())
            yield partial(self._act, shared, lambda: stack.enter_context(self._open()))

    def shown(self, attempts: Sequence[Attempt]) -> EpisodeSet:
        """The latest context of each attempt, as an episode of its own."""
        before = (self._config.context - 1) * self._config.frame_skip
        taken = [
            self.actions.as_rows(each.actions[len(each.actions) - before :]) for each in attempts
        ]
        actions = np.pad(np.stack(taken), [(0, 0), (0, 1), (0, 0)])
        return replace(
            self.reading.episodes([list(each.context) for each in attempts], self._episodes),
            actions=self.as_recorded(np.concatenate(actions)),
        )

    def as_recorded(self, rows: Array) -> Array:
        """Actions (..., column) in the shape and the type that a model gets."""
        recorded: Any = self._episodes.actions
        return rows.reshape(*rows.shape[:-1], *recorded.shape[1:]).astype(recorded.dtype)

    def film(self, attempt: Attempt, most: int) -> list[Step]:
        """An attempt's start and its first steps, played again and rendered."""
        known, skip = len(attempt.start.actions), self._config.frame_skip
        with self._open() as simulator:
            steps = [simulator.reset(attempt.start.seed, attempt.start.actions)]
            for done, action in enumerate(attempt.actions[known : known + most * skip], 1):
                step = simulator.step(action, frame=not done % skip)
                steps += [] if done % skip else [step]
        return steps

    def _act(
        self,
        shared: Simulator,
        another: Callable[[], Simulator],
        attempt: Attempt,
        rows: Array,
        goes_on: bool,
    ) -> None:
        if attempt.ended:
            return
        if not (simulator := attempt.simulator):
            attempt.simulator = another() if goes_on and self._side_by_side else None
            simulator = attempt.simulator or shared
            simulator.reset(attempt.start.seed, attempt.actions, frame=False)
        skip, actions = self._config.frame_skip, self.actions.as_taken(rows)
        unseen = (len(rows) - self._config.context) * skip if goes_on else len(actions)
        for done, action in enumerate(actions, 1):
            step = simulator.step(action, frame=done > unseen and not done % skip)
            attempt.actions.append(action)
            attempt.reward += float(step.reward) if self._config.reward else 0
            if step.ended or not done % skip:
                attempt.context.append(step)
                attempt.path.append(self.reading.state_only(step))
            if step.ended:
                return

    def _apart(self, simulator: Simulator, episode: Played) -> bool:
        """Whether two copies of the environment, stepped in turn, leave each other alone."""
        try:
            with self._open() as other:
                for each in (simulator, other):
                    each.reset(episode.seed)
                for at, action in enumerate(episode.actions, 1):
                    for each in (simulator, other):
                        check_step(each, episode, at, each.step(action))
        except (ExperimentError, UnsupportedError):
            return False
        return True

    def _for_goals(
        self, simulator: Simulator, tested: Sequence[Played], harness: Harness
    ) -> list[Start]:
        config, skip = self._config, self._config.frame_skip
        self.rows = harness.windows("test", config.window, config.context, config.windows, end=True)
        self.steps = config.horizon
        by_name, starts = {each.recording.id: each for each in tested}, []
        for row in self.rows[:, 0]:
            episode, step = by_name[str(harness.units(row))], harness.step_of[row]
            first, last = step * skip, (step + config.context - 1) * skip
            context = replay(simulator, episode, first, episode.actions[first:last], 0)[::skip]
            name = f"{episode.recording.id}, from step {step}"
            starts.append(Start(name, episode.seed, episode.actions[:last], context))
        return starts

    def _for_reward(
        self, simulator: Simulator, tested: Sequence[Played], harness: Harness
    ) -> list[Start]:
        """Every method's first context is made by the idle action."""
        config, skip = self._config, self._config.frame_skip
        limit = getattr(getattr(simulator.env, "spec", None), "max_episode_steps", None)
        self.whole: int = config.episode_steps or limit or simulator.config.steps
        """The most steps of the environment in an episode."""
        if (steps := self.whole // skip - (config.context - 1)) < 1:
            raise UnsupportedError(f"An episode of {self.whole} steps ends within its context.")
        self.steps = min(steps, config.horizon + 1) if harness.context.rehearsing else steps
        actions, starts = self.actions.as_taken(np.tile(self.idle, (config.context - 1, 1))), []
        for episode in tested[: config.windows]:
            every = replay(simulator, episode, 0, actions, 1)
            context = every[-1:] if every[-1].ended else every[::skip]
            reward = sum(float(each.reward) for each in every)
            starts.append(Start(episode.recording.id, episode.seed, actions, context, reward))
        return starts


def episode_of(trial: str) -> str:
    """The episode in a trial's name."""
    return trial.partition(",")[0]
