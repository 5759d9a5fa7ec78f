"""Estimators over independent samples, as plain functions on one-dimensional arrays.

The caller decides what is independent: a value for each seed, or one for each unit averaged over
its seeds, and never one for each pair of them. SciPy does the arithmetic. What is added here is
an answer of None where values cannot differ, and safety from a diverged run's huge values.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy

from ..numerics.arrays import Array

LEVEL = 0.95
RESAMPLES = 10_000

Interval = tuple[float, float]


def varies(values: Array) -> bool:
    """False for one value, or several that differ only by rounding: no interval follows."""
    return bool(np.isfinite(values).all() and np.ptp(values) > 1e-12 * np.abs(values).max())


def interquartile_mean(values: Array, axis: int = -1) -> Array:
    """The mean of what is left of an axis without its lowest and highest quarters."""
    return scipy.stats.trim_mean(values, 0.25, axis=axis)


def optimality_gap(values: Array, axis: int = -1) -> Array:
    """The mean amount by which the values along an axis fall short of 1."""
    return np.mean(np.maximum(1 - values, 0), axis=axis)


def standard_deviation(values: Array) -> float:
    """The sample standard deviation, without overflow; exactly 0 for equal values."""
    scale = np.abs(values).max()
    return float(scale * np.std(values / scale, ddof=1)) if np.ptp(values) else 0.0


def t_interval(values: Array) -> Interval | None:
    """Student's 95% interval for the mean."""
    if not varies(values):
        return None
    error = standard_deviation(values) / np.sqrt(len(values))
    low, high = scipy.stats.t.interval(LEVEL, len(values) - 1, values.mean(), error)
    return float(low), float(high)


def bootstrap_interval(
    values: Array, rng: np.random.Generator, statistic: Callable[..., Array] = np.mean
) -> Interval | None:
    """The 95% percentile interval. It is too narrow for few values: prefer t under about twenty."""
    if not varies(values):
        return None
    options = {"n_resamples": RESAMPLES, "confidence_level": LEVEL, "method": "percentile"}
    with np.errstate(over="ignore"):  # in the standard error, which is not used
        found = scipy.stats.bootstrap([values], statistic, batch=100, rng=rng, **options)
    low, high = found.confidence_interval
    return (float(low), float(high)) if low < high else None


def permutation_p(differences: Array, rng: np.random.Generator) -> float | None:
    """The two-sided p from flipping the signs of paired differences; exact up to 13 of them.

    With n pairs it is never under 2 ÷ 2ⁿ, so three seeds cannot give less than 0.25.
    """
    if not varies(differences):
        return None
    found = scipy.stats.permutation_test(
        [differences],
        lambda values, axis: np.abs(values.sum(axis)),
        permutation_type="samples",
        alternative="greater",
        n_resamples=RESAMPLES,
        batch=1000,
        rng=rng,
    )
    return float(found.pvalue)


def welch(first: Array, second: Array) -> tuple[Interval, float] | None:
    """The 95% interval and two-sided p for the difference in means of two unpaired samples."""
    if min(len(first), len(second)) < 2 or not (varies(first) or varies(second)):
        return None
    scale = np.abs([*first, *second]).max()
    with warnings.catch_warnings(action="ignore"):  # SciPy warns if one side is constant
        found = scipy.stats.ttest_ind(first / scale, second / scale, equal_var=False)
    low, high = found.confidence_interval(LEVEL)
    return (float(low * scale), float(high * scale)), float(found.pvalue)


def probability_of_improvement(first: Array, second: Array) -> float:
    """The chance that a draw from `first` exceeds one from `second`; a tie counts a half."""
    wins = scipy.stats.mannwhitneyu(first, second, method="asymptotic").statistic
    return float(wins / (len(first) * len(second)))


def rank_correlation(first: Array, second: Array) -> tuple[float, Interval] | None:
    """Spearman's ρ of four pairs or more, and its 95% interval. Infinities rank, and ties share.

    The interval is Fisher's, with the variance (1 + ρ²/2) ÷ (n − 3) of Bonett and Wright. A perfect
    order counts as half a swap of neighbours short of one, or the interval would have no width.
    """
    ranks, n = scipy.stats.rankdata([first, second], axis=1), len(first)
    if not np.ptp(ranks, axis=1).all():
        return None
    value, most = float(np.corrcoef(ranks)[0, 1]), 1 - 6 / (n**3 - n)
    inside = np.clip(value, -most, most)
    error = np.sqrt((1 + inside**2 / 2) / (n - 3))
    low, high = np.tanh(scipy.stats.norm.interval(LEVEL, np.arctanh(inside), error))
    return value, (min(float(low), value), max(float(high), value))


def holm(p_values: Array) -> Array:
    """p-values adjusted so that the chance of any false finding among them stays at the level."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def share_explained(levels: Sequence[Any], values: Array) -> float | None:
    """How much of the variance of the values' ranks goes with the levels, beyond chance.

    This is the adjusted R² of a one-way analysis of variance on ranks, and at least 0. A number
    with over five levels is cut at its quintiles. None where too few values share a level.
    """
    known = ~np.isnan(values)
    kept, ranks = np.array(levels)[known], scipy.stats.rankdata(values[known])
    if kept.dtype.kind == "f" and len(set(kept)) > 5:
        kept = np.searchsorted(np.quantile(kept, [0.2, 0.4, 0.6, 0.8]), kept)
    groups = [ranks[kept == level] for level in np.unique(kept)]
    if len(ranks) < len(groups) + 2 or not ranks.var():
        return None
    within = sum(len(each) * each.var() for each in groups) / (len(ranks) - len(groups))
    return max(1 - float(within / ranks.var(ddof=1)), 0)
