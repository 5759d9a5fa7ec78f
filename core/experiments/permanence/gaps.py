"""Gaps as test rows. A row shows nothing from its gap on, so no model can look ahead."""

from dataclasses import replace
from typing import Self

import numpy as np

from ...basics.errors import UnsupportedError
from ...harness.asking.encoding import Encoding
from ...harness.asking.forecast import Forecast
from ...harness.asking.forecaster import Forecaster
from ...harness.asking.readout import Readout
from ...harness.episode_splits import Windows
from ...harness.harness import Harness
from ...numerics.arrays import Array
from .config import PermanenceConfig


class Gaps:
    """`rows` are (gap, step): the context, then the `future` that begins with the gap.

    Of that future the first `lengths` steps are hidden. If the gap `ended`, the object is back at
    the next. A row that would pass its episode's end repeats the last step, which is not scored.
    """

    def __init__(
        self, harness: Harness, config: PermanenceConfig, rows: Array, lengths: Array, ended: Array
    ) -> None:
        self._harness, self._config = harness, config
        self.rows, self.future = rows, rows[:, config.context :]
        self.lengths, self.ended = lengths, ended
        self.hidden = np.arange(self.future.shape[1]) < lengths[:, None]
        self.true = harness.quantities.values[self.future]
        self.units = harness.units(rows[:, 0])

    @classmethod
    def of_test(cls, harness: Harness, config: PermanenceConfig) -> Self:
        """Those that the test episodes have, or else test windows that take the lengths in turn."""
        if config.hide != "recorded":
            rows = harness.windows("test", config.window, config.context, config.windows)
            return cls(harness, config, rows, np.resize(config.gaps, len(rows)), rows[:, 0] >= 0)
        if not len(starts := _starts(harness, "test", config.context)):
            raise UnsupportedError(
                f"No test episode has a gap after {config.context} visible steps; "
                "shorten the context, or set hide=blank to make gaps."
            )
        return cls._from(harness, config, harness.at_most(starts, config.windows, "gaps"))

    @classmethod
    def first_of_each(cls, harness: Harness, config: PermanenceConfig, split: str) -> Self:
        """The first usable gap of each episode of a split that has one."""
        starts = _starts(harness, split, config.context)
        first = np.unique(harness.episode_of[starts], return_index=True)[1]
        return cls._from(harness, config, starts[first])

    @classmethod
    def _from(cls, harness: Harness, config: PermanenceConfig, starts: Array) -> Self:
        left, longest = harness.episodes.steps_left[starts], config.window - config.context - 1
        offsets = np.arange(config.window) - config.context
        rows = starts[:, None] + np.minimum(offsets, left[:, None] - 1)
        back = harness.visible[rows[:, config.context :]]
        ended = back.any(axis=1)
        lengths = np.where(ended, back.argmax(axis=1), np.minimum(left, longest))
        return cls(harness, config, rows, lengths, ended)

    def predicted(self, forecaster: Forecaster, kept: int) -> Forecast:
        """From the context alone. It keeps its length: the first step kept fills those before."""
        context, steps = self._config.context, np.arange(self.rows.shape[1] - 1)
        first = max(context - max(kept, 1), 0)
        seen, blank = steps[:context].clip(min=first), np.full((len(self.rows), context), not kept)
        actions = np.where(steps < first, -1, self.rows[:, :-1])
        return forecaster.forecast(Windows(self.rows[:, seen], actions, blank))

    def tracked(self, tracker: Forecaster, kept: int) -> Forecast:
        """By a model that gives the state at every step."""
        shown, future = self._starting_afresh(kept)
        return tracker.forecast(shown).at_steps(future)

    def encoded(self, encoding: Encoding, readout: Readout, kept: int) -> Forecast:
        """By reading the state from each step's latent."""
        shown, future = self._starting_afresh(kept)
        count, steps = shown.rows.shape
        batches = self._harness.batches(count, steps, encoding.most(steps))
        states = np.concatenate([readout(encoding.of(shown[batch])) for batch in batches])
        return Forecast(states, self._harness.quantities.meanings).at_steps(future)

    def _starting_afresh(self, kept: int) -> tuple[Windows, Array]:
        """Rows that begin so many steps before each gap, and where in them its future is.

        One whose episode has fewer begins with the episode, and is filled up at its end.
        """
        starts, horizon = self.future[:, :1], self.future.shape[1]
        before = np.minimum(kept, self._harness.step_of[starts])
        steps = np.arange(before.max() + horizon) - before
        later = np.take_along_axis(self.future, steps.clip(0, horizon - 1), axis=1)
        rows = np.where(steps < 0, starts + steps, later)
        shown = Windows(rows, rows, steps >= 0)
        if self._config.hide == "occluder":
            after = steps >= self.lengths[:, None]
            covered = (steps >= 0) & ~after
            shown = replace(shown, blank=after, covered=covered, occluder=self._config.occluder)
        return shown, before + np.arange(horizon)


def _starts(harness: Harness, split: str, context: int) -> Array:
    """The row of the first hidden step of each usable gap."""
    visible = harness.visible
    hidden = np.flatnonzero(harness.in_split(split) & ~visible & (harness.step_of >= context))
    return hidden[visible[hidden[:, None] - 1 - np.arange(context)].all(axis=1)]
