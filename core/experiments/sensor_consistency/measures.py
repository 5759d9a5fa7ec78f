"""How far two sensors' predictions agree. Plain functions on arrays."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from ...harness.panels.accuracy import ratio
from ...numerics.arrays import Array


def distances(first: Array, second: Array) -> Array:
    """[i, j] is the mean squared distance from `first`'s entity i to `second`'s entity j."""
    a, b = first.reshape(len(first), -1), second.reshape(len(second), -1)
    return cdist(a, b, "sqeuclidean") / a.shape[1]


@dataclass(frozen=True)
class Agreement:
    """Same and wrong distances of `subjects`, each against the `partners` marked for it.

    A wrong distance is averaged over both ways of giving the two entities to the two sensors.
    For [[1, 4], [6, 2]] with all subjects and partners: same 1 and 2, wrong 5 and 5, gap 10/3.
    """

    matrix: Array
    subjects: Array
    partners: Array

    @classmethod
    def among(cls, matrix: Array) -> Self:
        """The distances of every entity to every other."""
        return cls(matrix, np.arange(len(matrix)), ~np.eye(len(matrix), dtype=bool))

    @classmethod
    def within_groups(cls, matrix: Array, groups: Array, tested: Array) -> Self:
        """Each tested entity against the tested ones of its group, or else the untested ones.

        An entity alone in its group is left out.
        """
        alike = (groups[:, None] == groups) & ~np.eye(len(groups), dtype=bool)
        partners = np.where((alike & tested).any(axis=1, keepdims=True), alike & tested, alike)
        subjects = np.flatnonzero(tested & partners.any(axis=1))
        return cls(matrix, subjects, partners[subjects])

    @property
    def same(self) -> Array:
        """Each subject's distance to itself."""
        return self.matrix.diagonal()[self.subjects]

    @property
    def wrong(self) -> Array:
        """Each subject's mean distance to its partners, taken both ways."""
        both = (self.matrix + self.matrix.T)[self.subjects] / 2
        return (both * self.partners).sum(axis=1) / self.partners.sum(axis=1)

    @property
    def gap(self) -> float:
        """The mean distance to wrong entities, divided by the mean to the same entity."""
        return float(ratio(self.wrong.mean(), self.same.mean()))

    @property
    def wins(self) -> float:
        """The subjects nearer to themselves than to others. A tie within rounding is no win."""
        if np.isnan(self.matrix).any():
            return math.nan
        return int((self.same < self.wrong * (1 - 1e-12)).sum())


def figures(matrix: Array, resamples: int, rng: np.random.Generator) -> dict[str, float]:
    """The gap, its interval, its permutation test and its wins, by their metrics' names."""
    agreement, (low, high) = Agreement.among(matrix), gap_interval(matrix, resamples, rng)
    return {
        "gap": agreement.gap,
        "gap_ci_low": low,
        "gap_ci_high": high,
        "gap_p_value": permutation_p(matrix, resamples, rng),
        "median_ratio": float(np.median(ratio(agreement.wrong, agreement.same))),
        "wins": agreement.wins,
    }


def within_groups(
    agreement: Agreement, groups: Array, resamples: int, rng: np.random.Generator
) -> dict[str, float]:
    """The gap within groups and its interval, as far as there are groups enough for each."""
    values = {"within_group_gap": agreement.gap} if len(agreement.subjects) else {}
    if len(set(groups[agreement.subjects])) > 1:
        low, high = within_group_interval(agreement, groups, resamples, rng)
        values |= {"within_group_gap_ci_low": low, "within_group_gap_ci_high": high}
    return values


def permutation_p(matrix: Array, resamples: int, rng: np.random.Generator) -> float:
    """The chance of so large a gap if the sensors' entities were paired at random; never 0."""
    if np.isnan(matrix).any():  # no comparison with NaN is true, which would look significant
        return math.nan
    rows = np.arange(len(matrix))
    # The matrix's total is fixed, so a smaller diagonal is a larger gap.
    traces = np.array([matrix[rows, rng.permutation(rows)].sum() for _ in range(resamples)])
    return float(1 + (traces <= matrix.trace() * (1 + 1e-12)).sum()) / (1 + resamples)


def gap_interval(matrix: Array, resamples: int, rng: np.random.Generator) -> Array:
    """A 95% percentile bootstrap over entities. Two draws of one entity are never a wrong pair."""
    size = len(matrix)
    draws = rng.multinomial(size, np.full(size, 1 / size), resamples)
    draws = draws[draws.max(axis=1) < size]
    off = ~np.eye(size, dtype=bool)
    wrong = ((draws @ (matrix * off)) * draws).sum(axis=1) / ((draws @ off) * draws).sum(axis=1)
    return _central(ratio(wrong, draws @ matrix.diagonal() / size))


def within_group_interval(
    agreement: Agreement, groups: Array, resamples: int, rng: np.random.Generator
) -> Array:
    """A 95% percentile bootstrap over groups, since the entities of one group share pairs."""
    _, group = np.unique(groups[agreement.subjects], return_inverse=True)
    size = group.max() + 1
    draws = rng.multinomial(size, np.full(size, 1 / size), resamples)[:, group]
    return _central(ratio(draws @ agreement.wrong, draws @ agreement.same))


def _central(gaps: Array) -> Array:
    return np.quantile(gaps, [0.025, 0.975], method="inverted_cdf")


def retrieval_accuracy(first: Array, second: Array) -> float:
    """How often an entity's nearest coordinate from the other sensor is its own; both ways.

    Tied neighbours share the credit, so constant coordinates score chance.
    """
    matrix = distances(first, second)
    nearest = [each == each.min(axis=1, keepdims=True) for each in (matrix, matrix.T)]
    return float(np.mean([ratio(each.diagonal(), each.sum(axis=1)) for each in nearest]))


def linear_cka(first: Array, second: Array) -> float:
    """Centred kernel alignment of two (entity, rank) arrays: 1 for a rotated, rescaled copy."""
    a, b = first - first.mean(axis=0), second - second.mean(axis=0)
    norm = np.linalg.norm
    return float(ratio(float(norm(a.T @ b) ** 2), float(norm(a.T @ a) * norm(b.T @ b))))
