"""Gaussian beliefs over the coordinate, as products of a factor from each sensor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import chdtri
from torch import Tensor

from ...numerics.arrays import Array

_COVERAGE = 0.9
# A variance as a fraction of the prior's. At 0 a factor is a point, and at 1 it is flat.
_SHARPEST, _FLATTEST = 1e-6, 0.99


@dataclass(frozen=True)
class Factor:
    """One sensor's evidence: a centre (row, rank) and, unless it is a point, its precision."""

    centre: Tensor
    precision: Tensor | None


@dataclass(frozen=True)
class Belief:
    """A mean (row, rank) and, unless it is a point, the Cholesky factor of its precision."""

    mean: Tensor
    root: Tensor | None

    def miss(self, truth: Tensor) -> Tensor:
        """For each row, the squared error of the mean."""
        return (truth - self.mean).square().sum(dim=1)

    def surprise(self, truth: Tensor) -> Tensor:
        """For each row, the negative log density of `truth`; for a point, its squared error."""
        if self.root is None:
            return self.miss(truth)
        log_scale = self.root.diagonal(dim1=1, dim2=2).log().sum(dim=1)
        return (
            self.squared_distance(truth) + truth.shape[1] * math.log(2 * math.pi)
        ) / 2 - log_scale

    def squared_distance(self, truth: Tensor) -> Tensor:
        """Mahalanobis; chi-squared with `rank` degrees of freedom if the belief is calibrated."""
        assert self.root is not None
        return ((truth - self.mean)[:, None] @ self.root).square().sum(dim=(1, 2))

    def coverage(self, truth: Tensor) -> float:
        """The fraction of rows whose 90% ellipsoid holds the truth; NaN if any has diverged."""
        distance = self.squared_distance(truth).cpu().numpy()
        inside = distance <= chdtri(truth.shape[1], 1 - _COVERAGE)
        return float(np.where(np.isnan(distance), np.nan, inside).mean())

    def sample(self, noise: Tensor) -> Tensor:
        """(draw, row, rank) from standard normal `noise` (draw, rank). A point has one draw."""
        if self.root is None:
            return self.mean[None]
        return self.mean + torch.linalg.solve_triangular(self.root.mT, noise.T, upper=True).permute(
            2, 0, 1
        )


def combine(factors: Sequence[Factor]) -> Belief:
    """The product of the factors and one standard normal prior. Points are averaged."""
    precisions = [factor.precision for factor in factors if factor.precision is not None]
    if not precisions:
        return Belief(torch.stack([factor.centre for factor in factors]).mean(dim=0), None)
    first = factors[0].centre
    prior = torch.eye(first.shape[1], dtype=first.dtype, device=first.device)
    # The _ex form gives NaN for a diverged compiler, where the plain one would raise.
    root, failed = torch.linalg.cholesky_ex(prior + sum(precisions))
    root = torch.where(failed[:, None, None] > 0, math.nan, root)
    pulls = [p @ factor.centre[..., None] for p, factor in zip(precisions, factors, strict=True)]
    return Belief(torch.cholesky_solve(torch.stack(pulls).sum(dim=0), root)[..., 0], root)


def factor_of(means: Array, covariance: Array) -> Factor:
    """The factor whose product with the prior has these means (row, rank) and this covariance.

    A regression's answer has been shrunk by the prior already, which must be counted only once.
    """
    if not np.isfinite(covariance).all():
        means, covariance = np.full_like(means, np.nan), np.eye(len(covariance))
    variances, axes = np.linalg.eigh(covariance)
    variances = variances.clip(_SHARPEST, _FLATTEST)
    precision = (axes * (1 / variances - 1)) @ axes.T
    centres = means @ (axes / (1 - variances)) @ axes.T
    return Factor(torch.tensor(centres), torch.tensor(precision).expand(len(means), -1, -1))


def of_another(entities: int, rng: np.random.Generator) -> Array:
    """For each entity, whose record it gets: round a random cycle, so that none keeps its own."""
    cycle = rng.permutation(entities)
    return np.roll(cycle, 1)[np.argsort(cycle)]
