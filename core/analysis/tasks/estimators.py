"""Estimators over runs on several tasks, and their stratified bootstrap.

Each run has a weight: 1 ÷ (tasks × the runs of its task), so every task counts the same however
many seeds it has. A bootstrap resample only changes the weights, which makes each estimator a few
array operations on a whole batch of resamples. With equal seeds the numbers are rliable's.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from ...numerics.arrays import Array
from ..stats import LEVEL, RESAMPLES

# A batch of weights this large stays in the processor's cache.
_BATCH_ELEMENTS = 2**15


class Runs:
    """The scores of each task's runs, laid end to end in `values`."""

    def __init__(self, tasks: Sequence[Sequence[float] | Array]) -> None:
        self.values = np.concatenate(tasks, dtype=float)
        self.sizes = np.array([len(task) for task in tasks])
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.weights = np.repeat(1 / (len(tasks) * self.sizes), self.sizes)

    def resampled(self, count: int, rng: np.random.Generator) -> Array:
        """Weights [count, runs] after drawing each task's runs again, with replacement."""
        size = len(self.values)
        drawn = rng.random((count, size))
        drawn *= np.repeat(self.sizes, self.sizes)
        chosen = drawn.astype(np.intp)
        chosen += np.repeat(self.starts, self.sizes)
        chosen += size * np.arange(count)[:, None]
        times = np.bincount(chosen.ravel(), minlength=count * size)
        return times.reshape(count, size) * self.weights

    def spans(self) -> Iterator[slice]:
        """Where each task's runs are in `values`."""
        return map(slice, self.starts, self.starts + self.sizes)


Estimator: TypeAlias = Callable[[Runs, Array], Array]
"""From runs and their weights [..., runs] to an estimate [...]."""


def mean(runs: Runs, weights: Array) -> Array:
    """The mean of the tasks' means."""
    return weights @ runs.values


def median(runs: Runs, weights: Array) -> Array:
    """The median of the tasks' means."""
    tasks = len(runs.sizes)
    means = np.sort(np.add.reduceat(weights * (tasks * runs.values), runs.starts, axis=-1))
    return (means[..., (tasks - 1) // 2] + means[..., tasks // 2]) / 2


def interquartile_mean(runs: Runs, weights: Array) -> Array:
    """The mean of all runs without the lowest and highest quarters.

    As in SciPy's `trim_mean`, a quarter is a whole number of runs: 32 of 130.
    """
    order, cut = np.argsort(runs.values), (len(runs.values) // 4) / len(runs.values)
    below = np.cumsum(weights[..., order], axis=-1)
    kept = np.diff(np.clip(below, cut, 1 - cut, out=below), prepend=cut)
    # Rounding must not leave a sliver of weight on a trimmed run, which may be enormous.
    kept *= kept > 1e-12
    return kept @ runs.values[order] / (1 - 2 * cut)


def optimality_gap(runs: Runs, weights: Array) -> Array:
    """The mean amount by which a run falls short of 1. Scores above 1 earn nothing."""
    return weights @ np.maximum(1 - runs.values, 0)


ESTIMATORS: dict[str, Estimator] = {
    "mean": mean,
    "median": median,
    "iqm": interquartile_mean,
    "optimality-gap": optimality_gap,
}


def several(names: Sequence[str], runs: Runs, weights: Array) -> Array:
    """Some of the `ESTIMATORS` at once, so that they share their resamples: [..., names]."""
    return np.stack([ESTIMATORS[name](runs, weights) for name in names], axis=-1)


def profile(runs: Runs, weights: Array, thresholds: Array) -> Array:
    """The fraction of runs that score above each threshold: [..., thresholds]."""
    return weights @ (runs.values[:, None] > thresholds)


def probability_of_improvement(first: Runs, second: Runs, ours: Array, theirs: Array) -> Array:
    """The chance that a run of `first` scores above one of `second` on a task picked at random.

    A tie counts a half. `ours` and `theirs` are the two sides' weights.
    """
    total = np.zeros(ours.shape[:-1])
    for a, b in zip(first.spans(), second.spans(), strict=True):
        left, right = first.values[a, None], second.values[b]
        wins = (left > right) + (left == right) / 2
        total += ((ours[..., a] @ wins) * theirs[..., b]).sum(axis=-1)
    return total * len(first.sizes)


def bootstrap(
    estimate: Callable[..., Array],
    sides: Sequence[Runs],
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """The ends of the 95% percentile interval of `estimate`, which takes each side's weights."""
    batch = max(_BATCH_ELEMENTS // max(len(side.values) for side in sides), 16)
    found = [
        estimate(*(side.resampled(min(batch, RESAMPLES - done), rng) for side in sides))
        for done in range(0, RESAMPLES, batch)
    ]
    low, high = np.quantile(np.concatenate(found), [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
    return low, high
