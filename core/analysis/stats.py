"""Estimators over independent samples, as plain functions on one-dimensional arrays.

The caller decides what is independent: a value for each seed, or one for each unit averaged over
its seeds, and never one for each pair of them.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import stdtr, stdtrit

from ..numerics.arrays import Array

LEVEL = 0.95
RESAMPLES = 10_000

Interval = tuple[float, float]

_MOST_EXACT = 13


def varies(values: Array) -> bool:
    """False for one value, or several that cannot differ, from which no interval follows."""
    return bool(np.isfinite(values).all() and np.ptp(values) > 1e-12 * np.abs(values).max())


def mean(values: Array) -> Array:
    """Over the last axis."""
    return np.mean(values, axis=-1)


def interquartile_mean(values: Array) -> Array:
    """The mean of what is left of the last axis without its lowest and highest quarters."""
    cut = values.shape[-1] // 4
    return mean(np.sort(values, axis=-1)[..., cut : values.shape[-1] - cut])


def standard_deviation(values: Array) -> float:
    """The sample's, without overflow for values as large as a diverged run's."""
    scale = np.abs(values).max()
    return float(scale * np.std(values / scale, ddof=1))


def t_interval(values: Array) -> Interval | None:
    """Student's 95% interval for the mean."""
    if not varies(values):
        return None
    half = (
        stdtrit(len(values) - 1, (1 + LEVEL) / 2)
        * standard_deviation(values)
        / math.sqrt(len(values))
    )
    return float(values.mean() - half), float(values.mean() + half)


def bootstrap_interval(
    values: Array, rng: np.random.Generator, statistic: Callable[[Array], Array] = mean
) -> Interval | None:
    """The 95% percentile interval. It is too narrow for few values: prefer t under about twenty."""
    if not varies(values):
        return None
    estimates = [statistic(rng.choice(values, (100, len(values)))) for _ in range(RESAMPLES // 100)]
    low, high = np.quantile(estimates, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return (float(low), float(high)) if low < high else None


def permutation_p(differences: Array, rng: np.random.Generator) -> float | None:
    """Two-sided, by flipping the signs of paired differences; exact up to 13 of them.

    With n pairs it is never under 2 ÷ 2ⁿ, so three seeds cannot give less than 0.25.
    """
    if not varies(differences):
        return None
    size, observed = len(differences), abs(differences.sum()) - 1e-12 * np.abs(differences).sum()
    if size <= _MOST_EXACT:
        signs = 1 - 2 * (np.arange(2**size)[:, None] >> np.arange(size) & 1)
        return float(np.mean(np.abs(signs @ differences) >= observed))
    sums = [rng.choice([-1, 1], (100, size)) @ differences for _ in range(RESAMPLES // 100)]
    return float(1 + (np.abs(sums) >= observed).sum()) / (1 + RESAMPLES)


def welch(first: Array, second: Array) -> tuple[Interval, float] | None:
    """The 95% interval and two-sided p for the difference in means of two unpaired samples."""
    if min(len(first), len(second)) < 2 or not (varies(first) or varies(second)):
        return None
    errors = np.array(
        [standard_deviation(x) / math.sqrt(len(x)) if varies(x) else 0 for x in (first, second)]
    )
    error = math.hypot(*errors)
    freedom = 1 / np.sum((errors / error) ** 4 / [len(first) - 1, len(second) - 1])
    centre, half = first.mean() - second.mean(), stdtrit(freedom, (1 + LEVEL) / 2) * error
    p = 2 * stdtr(freedom, -abs(centre) / error)
    return (float(centre - half), float(centre + half)), float(p)


def probability_of_improvement(first: Array, second: Array) -> float:
    """The chance that a draw from `first` exceeds one from `second`; a tie counts a half."""
    ordered = np.sort(second)
    below = np.searchsorted(ordered, first, "left") + np.searchsorted(ordered, first, "right")
    return float(below.sum() / (2 * len(first) * len(second)))


def holm(p_values: Array) -> Array:
    """Adjusted so that the chance of any false finding in the family stays at the level."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
