"""Pairs of futures from one start, made by resetting with the same seed and repeating actions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...basics.errors import UnsupportedError
from ...contract.experiment import Context
from ...episodes.roles import Recording
from ...numerics.arrays import Array
from ...worlds.collecting import Played, as_recording
from ...worlds.environments import Simulator, Step
from ..episode_splits import IN_A_REHEARSAL
from ..harness import Harness
from ..source import Recorded, record
from .config import ReplayConfig

Programs = Callable[[Any, list[Any]], tuple[list[Any], list[Any]]]
"""From the action space and the recorded actions after a context, those of the two futures."""


class Trials:
    """`rows` is (future, trial, step) in `harness`, where each future is a short episode.

    It has the id of the test episode that it branched from, and is in the test split too.
    """

    harness: Harness

    def __init__(
        self, config: ReplayConfig, recorded: Recorded, simulator: Simulator, programs: Programs
    ) -> None:
        self._simulator, context, tested = simulator, recorded.context, recorded.tested
        skip = config.frame_skip
        # The environment's steps from a trial's start to the end of its context, and to its own.
        self._shown, self._whole = ((each - 1) * skip for each in (config.context, config.window))
        starts = [
            (episode, start)
            for episode in tested
            for start in range(0, len(episode.actions) + 1 - self._whole, skip)
            if _is_visible(episode, slice(start, start + self._shown + 1, skip))
        ]
        most = IN_A_REHEARSAL if context.rehearsing else config.windows
        chosen = np.sort(context.rng("trials").permutation(len(starts))[:most])

        check_replays(simulator, tested)
        futures: list[Recording] = []
        self.steps: list[int] = []
        """The step of its episode at which each trial's context begins."""
        for done, index in enumerate(chosen):
            context.progress(done / len(chosen), "replaying")
            episode, start = starts[index]
            if pair := self._pair(episode, start, programs):
                futures += pair
                self.steps.append(start // skip)
        self.ended = len(chosen) - len(self.steps)
        self.source = recorded.source({"test": futures})
        starts_of_all = self.source.episodes.starts
        first_rows = starts_of_all[len(starts_of_all) - len(futures) :]
        self.rows: Array = first_rows.reshape(-1, 2).T[..., None] + np.arange(config.window)

    def _pair(self, episode: Played, start: int, programs: Programs) -> list[Recording]:
        """Both futures with their context, or nothing if the episode ends before either does."""
        actions, pair = episode.actions[start : start + self._whole], []
        before, after = actions[: self._shown], actions[self._shown :]
        for program in programs(self._simulator.action_space, after):
            steps = replay(self._simulator, episode, start, before + program, self._shown + 1)
            if len(steps) <= self._whole:
                return []
            pair.append(
                as_recording(self._simulator, episode.recording.id, steps, before + program)
            )
        return pair


def replay(
    simulator: Simulator,
    episode: Played,
    start: int,
    actions: Sequence[Any],
    shared: int,
    *,
    frames: bool = True,
) -> list[Step]:
    """The steps from `start` on. The first `shared` of them must be as they were recorded."""
    steps = [simulator.reset(episode.seed, episode.actions[:start], frame=frames)]
    for action in actions:
        if not steps[-1].ended:
            steps.append(simulator.step(action, frame=frames))
    for at, step in enumerate(steps[:shared], start):
        check_step(simulator, episode, at, step)
    return steps


def check_replays(simulator: Simulator, episodes: Sequence[Played]) -> None:
    """Raise UnsupportedError unless each episode goes again just as it was recorded."""
    for each in episodes:
        replay(simulator, each, 0, each.actions, len(each.actions) + 1, frames=False)


def check_step(simulator: Simulator, episode: Played, at: int, step: Step) -> None:
    """The same for one step. Frames are passed over, since a renderer may round differently."""
    for name, values in step.streams.items():
        then = episode.recording.streams[name]
        if isinstance(then, np.ndarray) and not np.array_equal(values, then[at]):
            apart = np.abs(1.0 * values - then[at]).max()
            raise UnsupportedError(
                f"{simulator.config.name} does not replay exactly: with the same seed and "
                f"actions, {name!r} differs by {apart:.3g} at step {at}. All its randomness must "
                "come from reset(seed=...)."
            )


def _is_visible(episode: Played, steps: slice) -> bool:
    visible: Any = episode.recording.streams.get("visible")
    return visible is None or bool(visible[steps].all())


def replayed(config: ReplayConfig, context: Context, programs: Programs) -> Trials | None:
    """None if, by chance, none of a rehearsal's few trials lasted."""
    env = config.environment
    assert env

    def make() -> Trials:
        recorded = record(config, context)
        with recorded.simulator() as simulator:
            return Trials(config, recorded, simulator, programs)

    trials = context.once(f"{context.split} trials", make)
    trials.harness = Harness(config, context, trials.source)
    if not (trials.steps or context.rehearsing):
        raise UnsupportedError(
            f"{env.name} ended its episode within each of {trials.ended:,} trials; "
            "make them shorter, or give a policy that keeps it going."
        )
    return trials if trials.steps else None
