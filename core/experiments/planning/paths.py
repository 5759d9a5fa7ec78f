"""The way that each method went, beside its goal, kept for the plot of kind 'rollouts'."""

from collections.abc import Sequence

import numpy as np

from ...contract.plots import GOAL
from ...contract.records import Artifact
from ...episodes.frames import fitted
from ...harness import rollouts
from ...harness.config import ROLLOUTS
from ...harness.harness import Harness
from ...numerics.arrays import Array, Bundle
from .trials import Attempt, Trials


class KeptPaths:
    """The first method that is added chooses the trials: its best, median and worst come first."""

    def __init__(self, harness: Harness, trials: Trials) -> None:
        self._harness, self._trials = harness, trials
        self._chosen: list[int] = []
        self._ranks: dict[int, str] = {}
        self._arrays: dict[str, Array] = {}

    def add(self, method: str, attempts: Sequence[Attempt], losses: Array) -> None:
        """`losses` has a number for each trial, of which the least is the best."""
        quantities, steps = self._harness.quantities, self._trials.steps + 1
        if not self._chosen:
            order = np.argsort(losses, kind="stable").tolist()
            self._ranks = {order[0]: "best", order[len(order) // 2]: "median", order[-1]: "worst"}
            others = [at for at in range(len(attempts)) if at not in self._ranks]
            most = rollouts.most_examples(quantities, steps)
            self._chosen = [*self._ranks, *others][:most]
        paths = np.full((len(self._chosen), steps, len(quantities.meanings)), np.nan)
        for path, attempt in zip(paths, (attempts[at] for at in self._chosen), strict=True):
            went = self._trials.reading.states([attempt.start.context[-1], *attempt.path])
            path[: len(went)] = went
        self._arrays |= rollouts.by_panel(quantities, method, quantities.meanings.unwound(paths))
        if self._harness.sensors.cameras:
            self._film(method, [attempts[at] for at in self._ranks])

    def artifact(self) -> Artifact:
        """All that was kept."""
        if self._trials.rows is not None:
            self._add_goals(self._trials.rows[:, self._harness.config.context - 1 :])
        remarks = {at: f", the {rank} trial" for at, rank in self._ranks.items()}
        examples = [self._trials.starts[at].name + remarks.get(at, "") for at in self._chosen]
        return Artifact(ROLLOUTS, Bundle(self._arrays, {"examples": examples}).to_bytes())

    def _add_goals(self, rows: Array) -> None:
        """From the recordings (trial, step) that lead from each start to its goal."""
        quantities, sensors = self._harness.quantities, self._harness.sensors
        recorded = quantities.meanings.unwound(quantities.values[rows[self._chosen]])
        goals = recorded[:, -1:].repeat(rows.shape[1], axis=1)
        self._arrays |= rollouts.by_panel(quantities, GOAL, goals)
        for name in sensors.cameras:
            frames = fitted(sensors.read(name, rows[list(self._ranks), -1:]), rollouts.LONGEST_SIDE)
            self._arrays[rollouts.key(name, GOAL)] = frames.repeat(self._filmed + 1, axis=1)

    @property
    def _filmed(self) -> int:
        return min(self._trials.steps, rollouts.MOST_STEPS_OF_FRAMES)

    def _film(self, method: str, attempts: Sequence[Attempt]) -> None:
        """A film whose episode ends early stays on its last frame."""
        films = [self._trials.film(each, self._filmed) for each in attempts]
        films = [each + each[-1:] * (self._filmed + 1 - len(each)) for each in films]
        for name in self._harness.sensors.cameras:
            frames = np.stack([self._trials.reading.frames(name, each) for each in films])
            self._arrays[rollouts.key(name, method)] = fitted(frames, rollouts.LONGEST_SIDE)
