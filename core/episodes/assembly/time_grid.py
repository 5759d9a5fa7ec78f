"""Put samples that were taken at uneven times on an even grid."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...basics.errors import InputError
from ...numerics.arrays import Array
from ...numerics.meanings import Meanings
from ..roles import Recording, Roles
from .taking import Taken

MAX_STEPS = 50_000_000

# Timestamps are often rounded, so times this near the grid, in steps, are taken to be on it.
_NEAR = 0.02
_GAP_INTERVALS = 2.5


def step_of(recordings: Sequence[Recording], roles: Roles) -> float | None:
    """The seconds of a step: as they were set, or else the usual interval of the timestamps."""
    intervals, seconds = [], 0.0
    for recording in (each for each in recordings if each.times is not None):
        times: Any = recording.times
        for step in np.flatnonzero(~np.isfinite(times))[:1]:
            raise InputError(f"{recording.place(step)}: the time is {times[step]}.")
        for step in np.flatnonzero(np.diff(times) < 0)[:1] + 1:
            raise InputError(
                f"{recording.place(step)}: time runs backwards, from {times[step - 1]:.9g} s "
                f"to {times[step]:.9g} s."
            )
        intervals.append(np.diff(np.unique(times)))
        seconds += len(intervals[-1]) and len(times) * float(np.median(intervals[-1]))
    every = np.concatenate([np.empty(0), *intervals])
    if intervals and not len(every):
        raise InputError(f"{recordings[0].where}: time never moves on.")
    step_s = roles.step_s or (float(f"{np.median(every):.6g}") if intervals else None)
    if step_s and seconds / step_s > min(MAX_STEPS, 100 * (len(every) + 1)):
        raise InputError(
            f"Samples are about {np.median(every):.3g} s apart, far more than step_s = {step_s:g}; "
            "check step_s, and the unit of the timestamps."
        )
    return step_s


def on_grid(
    whole: Taken, meanings: Mapping[str, Meanings], step_s: float | None, max_gap_s: float | None
) -> Iterator[Taken]:
    """Each of its stretches without a gap, in steps of `step_s`."""
    if whole.times is None or step_s is None:
        yield whole
        return
    for samples in unbroken(whole.times, step_s, max_gap_s):
        grid = TimeGrid(whole.times[samples], step_s)
        yield whole[samples] if grid.is_even else grid.resampled(whole[samples], meanings)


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

    def resampled(self, samples: Taken, meanings: Mapping[str, Meanings]) -> Taken:
        """An action that is a magnitude is averaged, and any other is held, as every choice is."""
        (before, after, fraction), arrays = self._between(), {}
        for key, values in samples.arrays.items():
            if key == "actions":
                smooth, held = self.averaged(values), ~meanings[key].magnitude
            else:
                smooth = meanings[key].between(values[before], values[after], fraction[:, None])
                held = meanings[key].choice
            arrays[key] = np.where(held, values[self.held()], smooth)
        cameras = {name: clip[self.nearest()] for name, clip in samples.cameras.items()}
        visible = None if samples.visible is None else self.all_true(samples.visible)
        return Taken(samples.recording, arrays, cameras, visible, self.steps)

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
