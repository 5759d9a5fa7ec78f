"""Standardising, low-rank charts and ridge regression: the closed-form fits.

The tests hold them equal to scikit-learn's. It is not used, since it takes a second to load, and
shares an SVD between strengths only if the targets are copied for each.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..basics.errors import ExperimentError
from .arrays import Array

STRENGTHS = np.logspace(-6, 4, 41)


@dataclass(frozen=True)
class Scaler:
    """Zero mean and unit variance over the first axis. A constant feature is only centred."""

    mean: Array
    scale: Array

    @classmethod
    def fit(cls, train: Array) -> Self:
        """From training rows alone, passing over those that are missing (NaN)."""
        return cls.of(np.nanmean(train, axis=0), np.nanstd(train, axis=0))

    @classmethod
    def fit_alike(cls, train: Array) -> Self:
        """With one scale for all features, so that the faint ones stay faint."""
        return cls.of(train.mean(axis=0), np.sqrt(train.var(axis=0).mean()))

    @classmethod
    def of(cls, mean: Array, scale: Array) -> Self:
        """From each feature's mean and standard deviation."""
        # The spread of a constant is rounding error, and dividing by it would amplify that.
        return cls(mean, np.where(scale > 1e-12 * np.abs(mean), scale, 1.0))

    def __call__(self, values: Array) -> Array:
        return (values - self.mean) / self.scale


@dataclass(frozen=True)
class PrincipalComponents:
    """A coordinate per entity: the leading principal components of its centred responses.

    Train coordinates have unit variance. `basis` is (rank, *response shape), orthonormal, and
    `spread` is the standard deviation of the responses along each direction.
    """

    basis: Array
    spread: Array

    @classmethod
    def fit(cls, responses: Array, rank: int) -> Self:
        """From train entities' responses (entity, ...), already centred."""
        _, singular, basis = np.linalg.svd(_rows(responses), full_matrices=False)
        found = int((singular > 1e-9 * singular[0]).sum())
        if found < rank:
            raise ExperimentError(
                f"The train entities' responses span {found} directions, too few for rank {rank}."
            )
        basis = basis[:rank]
        # Each sign is arbitrary and differs between LAPACK builds; make the largest entry positive.
        basis *= np.sign(basis[np.arange(rank), np.abs(basis).argmax(axis=1)])[:, None]
        spread = singular[:rank] / np.sqrt(len(responses))
        return cls(basis.reshape(rank, *responses.shape[1:]), spread)

    def project(self, responses: Array) -> Array:
        """Each row's coordinates along the components, as (entity, rank)."""
        return _rows(responses) @ _rows(self.basis).T / self.spread

    def reconstruct(self, coordinates: Array) -> Array:
        """The responses that coordinates stand for; also their least-squares fit on train."""
        return np.tensordot(coordinates * self.spread, self.basis, axes=1)


@dataclass(frozen=True)
class Ridge:
    """Minimises mean squared error + strength × |weights|², with a free intercept."""

    weights: Array
    intercept: Array
    strength: float

    @classmethod
    def path(cls, inputs: Array, targets: Array, strengths: Array = STRENGTHS) -> list[Self]:
        """A fit for each strength, from one SVD. Inputs (n, ...) are flattened; targets (n, k)."""
        return cls.paths(inputs, strengths)(targets)

    @classmethod
    def paths(cls, inputs: Array, strengths: Array = STRENGTHS) -> Callable[[Array], list[Self]]:
        """`path` as a function of the targets, so that several sets of them share the SVD."""
        centre = _rows(inputs).mean(axis=0)
        left, singular, right = np.linalg.svd(_rows(inputs) - centre, full_matrices=False)

        def path(targets: Array) -> list[Self]:
            level = targets.mean(axis=0)
            rotated = left.T @ (targets - level)
            fits = []
            for strength in strengths:
                gain = singular / (singular**2 + len(left) * strength)
                weights = right.T @ (gain[:, None] * rotated)
                fits.append(cls(weights, level - centre @ weights, float(strength)))
            return fits

        return path

    @classmethod
    def choose(cls, inputs: Array, targets: Array, dev_error: Callable[[Self], float]) -> Self:
        """The fit whose strength gives the least error on held-out data."""
        return min(cls.path(inputs, targets), key=dev_error)

    def __call__(self, inputs: Array) -> Array:
        return _rows(inputs) @ self.weights + self.intercept


@dataclass(frozen=True)
class RandomFeatures:
    """A fixed nonlinear layer, on which a ridge regression becomes a nonlinear readout."""

    mixing: Array
    shift: Array

    @classmethod
    def draw(cls, width: int, features: int, rng: np.random.Generator) -> Self:
        """For standardised inputs of that width."""
        return cls(rng.normal(size=(width, features)) / np.sqrt(width), rng.normal(size=features))

    def __call__(self, inputs: Array) -> Array:
        return np.tanh(inputs @ self.mixing + self.shift)


def _rows(values: Array) -> Array:
    return values.reshape(len(values), -1)
