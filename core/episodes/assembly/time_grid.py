"""Put samples that were taken at uneven times on an even grid."""

from dataclasses import dataclass

import numpy as np

from ...numerics.angles import difference
from ...numerics.arrays import Array

# Timestamps are often rounded, so times this near the grid, in steps, are taken to be on it.
_NEAR = 0.02
_GAP_INTERVALS = 2.5


def unbroken(times: Array, step_s: float, max_gap_s: float | None) -> list[Array]:
    """The samples of each stretch without a gap. Of samples at one time, the last is kept."""
    kept = np.flatnonzero(np.append(np.diff(times) > 0, True))
    intervals = np.diff(times[kept])
    if not len(intervals):
        return [kept]
    limit = max_gap_s or _GAP_INTERVALS * max(step_s, float(np.median(intervals)))
    return np.split(kept, np.flatnonzero(intervals > limit) + 1)


@dataclass(frozen=True)
class TimeGrid:
    """From the sample `times` of one unbroken stretch to steps of `step_s`, from the first on."""

    times: Array
    step_s: float

    @property
    def is_even(self) -> bool:
        """Whether the samples are the steps already, and so are kept as they are."""
        steps = (self.times - self.times[0]) / self.step_s
        return bool((np.abs(steps - np.arange(len(steps))) <= _NEAR).all())

    @property
    def steps(self) -> Array:
        """The time of each step."""
        count = int((self.times[-1] - self.times[0]) / self.step_s + 1e-6) + 1
        return self.times[0] + self.step_s * np.arange(count)

    def interpolated(self, values: Array, angular: Array) -> Array:
        """Values (sample, column) at each step; angles go the short way round."""
        before, after, fraction = self._between()
        change = difference(values[after], values[before], angular)
        return values[before] + fraction[:, None] * change

    def averaged(self, values: Array) -> Array:
        """The mean over each step of values (sample, column) that hold until the next sample."""
        end = max(self.times[-1], self.steps[-1] + self.step_s)
        times = np.append(self.times, end + self.step_s)
        totals = np.cumsum(np.diff(times)[:, None] * values, axis=0)
        edges = np.append(self.steps, self.steps[-1] + self.step_s)
        at_edges = [np.interp(edges, times, np.append(0, total)) for total in totals.T]
        return np.diff(np.stack(at_edges, axis=1), axis=0) / self.step_s

    def held(self) -> Array:
        """The sample that is in force as each step begins."""
        return self._around()[0]

    def nearest(self) -> Array:
        """The sample that is nearest to each step."""
        before, after, fraction = self._between()
        return np.where(fraction < 0.5, before, after)

    def all_true(self, flags: Array) -> Array:
        """Whether the flag is set in each sample that a step is interpolated from."""
        before, after = self._around()
        return flags[before] & flags[after]

    def _around(self) -> tuple[Array, Array]:
        """The samples before and after each step. One that is all but on the step is both."""
        (before, after, _), nearest = self._between(), self.nearest()
        on_it = np.abs(self.times[nearest] - self.steps) <= _NEAR * self.step_s
        return np.where(on_it, nearest, before), np.where(on_it, nearest, after)

    def _between(self) -> tuple[Array, Array, Array]:
        places = np.interp(self.steps, self.times, np.arange(len(self.times))).round(9)
        return np.floor(places).astype(int), np.ceil(places).astype(int), places % 1
