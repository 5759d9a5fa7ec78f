"""Curves as numbers: a value at a step, a mean over a window, smoothing, and a band over seeds."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, TypeAlias

import numpy as np
import scipy

from ..basics.errors import InputError
from ..numerics.arrays import Array
from . import stats
from .requests.plot import Band

Curve: TypeAlias = tuple[Array, Array]
"""Steps in rising order, and a value for each."""

_NUMBER = r"(\d[\d_]{0,24}(?:\.\d+)?(?:[eE]\+?\d{1,2})?[kKM]?)"
_FEW_STEPS = 10_000
_MULTIPLES = {"k": 10**3, "K": 10**3, "M": 10**6}


@dataclass(frozen=True)
class Reading:
    """A metric such as `at(loss, 100k)`, `mean(loss, 900..1000)` or `mean(loss, last 10%)`."""

    metric: str
    curve: str
    kind: Literal["at", "steps", "last percent", "last points"]
    start: float
    end: float | None = None
    """The step that a curve must reach."""

    def of(self, steps: Array, values: Array) -> float | None:
        """None if the curve does not cover it. Nothing is extrapolated."""
        if self.end is not None and steps[-1] < self.end:
            return None
        if self.kind == "at":
            return float(np.interp(self.start, steps, values)) if steps[0] <= self.start else None
        if self.kind == "steps":
            inside = values[(self.start <= steps) & (steps <= self.end)]
        elif self.kind == "last percent":
            inside = values[100.0 * (steps[-1] - steps) <= self.start * (steps[-1] - steps[0])]
        else:
            inside = values[-int(self.start) :] if self.start <= len(values) else values[:0]
        with np.errstate(all="ignore"):
            return float(np.mean(inside)) if len(inside) else None


def reading(metric: str) -> Reading | None:
    """What a metric asks of a curve, if it is written as at(NAME, ...) or mean(NAME, ...)."""
    if not (call := re.fullmatch(r"(at|mean)\((.+),([^,]*)\)", metric.strip(), re.S)):
        return None
    function, name, rest = (part.strip() for part in call.groups())
    if function == "at" and re.fullmatch(_NUMBER, rest):
        return Reading(metric, name, "at", _number(rest), _number(rest))
    window = re.fullmatch(rf"{_NUMBER}\s*\.\.\s*{_NUMBER}", rest)
    if function == "mean" and window and _number(window[1]) <= _number(window[2]):
        return Reading(metric, name, "steps", _number(window[1]), _number(window[2]))
    if function == "mean" and (last := re.fullmatch(rf"last\s*{_NUMBER}\s*(%?)", rest)):
        size = _number(last[1])
        if 0 < size <= 100 if last[2] else size >= 1 and size.is_integer():
            return Reading(metric, name, "last percent" if last[2] else "last points", size)
    raise InputError(
        f"Cannot read the metric {metric!r}. Expected at(NAME, 1000), mean(NAME, 900..1000), "
        "mean(NAME, last 10%) or mean(NAME, last 5), with no comma inside a number."
    )


def smoothed(values: Array, amount: float) -> Array:
    """Below 1, `amount` is the weight of the past in a moving average that starts unbiased.

    From 2, it is the number of points in a centred window, which narrows at the ends. A point that
    is not finite stays as it is, and is in no other's average.
    """
    if amount in (0, 1):
        return values
    finite = np.isfinite(values)
    kept, result = values[finite], values.copy()
    if amount < 1:
        sums, weights = scipy.signal.lfilter([1], [1, -amount], [kept, np.ones_like(kept)])
    else:
        window = np.ones(min(int(amount), 2 * len(kept) + 1))
        middle = slice((len(window) - 1) // 2, (len(window) - 1) // 2 + len(kept))
        sums, weights = (
            np.convolve(each, window)[middle] if len(kept) else each
            for each in (kept, np.ones_like(kept))
        )
    result[finite] = sums / weights
    return result


def aligned(curves: Sequence[Curve]) -> Curve:
    """Each step that any curve has in the range that all cover, and values [curves, steps].

    A curve is interpolated on a straight line between its own points. Of very many steps, only
    about as many are kept as the longest curve has.
    """
    if all(np.array_equal(steps, curves[0][0]) for steps, _ in curves):
        return curves[0][0], np.array([values for _, values in curves])
    every = np.unique(np.concatenate([steps for steps, _ in curves]))
    start, end = max(steps[0] for steps, _ in curves), min(steps[-1] for steps, _ in curves)
    shared = every[(start <= every) & (every <= end)]
    shared = shared[evenly(len(shared), max(_FEW_STEPS, *(len(steps) for steps, _ in curves)))]
    return shared, np.array([np.interp(shared, *curve) for curve in curves])


def against(curve: Curve, x: Curve, name: str) -> Curve:
    """A curve against another of the same run, such as its epoch, in place of the step.

    Points at which that has the same value are averaged, and those outside its range left out.
    """
    if not (np.isfinite(x[1]).all() and (np.diff(x[1]) >= 0).all()):
        raise InputError(f"{name} cannot be the x axis, since it falls or is not finite.")
    inside = (x[0][0] <= curve[0]) & (curve[0] <= x[0][-1])
    if not inside.any():
        raise InputError(f"{name} cannot be the x axis, since it was logged at other steps.")
    places, which = np.unique(np.interp(curve[0][inside], *x), return_inverse=True)
    return places, np.bincount(which, curve[1][inside]) / np.bincount(which)


def evenly(size: int, most: int) -> Array:
    """At most so many positions, from the first to the last."""
    return np.linspace(0, size - 1, min(size, most)).round().astype(int)


def banded(values: Array, band: Band) -> tuple[Array, Array, Array]:
    """The mean of values [seeds, steps], and the low and high edges of its band.

    A step at which a seed is not finite has no mean. The range is then that of the others.
    """
    values, seeds = np.where(np.isfinite(values), values, np.nan), len(values)
    centre = (values / seeds).sum(axis=0)
    if band == "range":
        return centre, np.fmin.reduce(values), np.fmax.reduce(values)
    if band == "none" or seeds == 1:
        return centre, centre, centre
    with np.errstate(over="ignore"):
        half = values.std(axis=0, ddof=1) / (1 if band == "sd" else math.sqrt(seeds))
    if band == "ci":
        half *= scipy.stats.t.ppf((1 + stats.LEVEL) / 2, seeds - 1)
    return centre, centre - half, centre + half


def _number(text: str) -> float:
    return float(Decimal(text.rstrip("kKM").replace("_", "")) * _MULTIPLES.get(text[-1], 1))
