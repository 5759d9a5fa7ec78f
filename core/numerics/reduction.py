"""Directions of a wide latent in which a ridge regression does about as well as in all of them.

Principal components alone lose a faint signal among many noisy numbers, and a random projection
loses far more. `benchmarks/wide_latents.py` measures each beside the unreduced regression.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from .arrays import Array
from .linear import Scaler

COMPONENTS, SINGLE_NUMBERS = 512, 32
ROWS_FOR_COMPONENTS = 2048
MOST_VALUES_HELD = 2**28

_COLUMNS_AT_ONCE = 2048
# Past this, a value is no longer a float32.
_MOST_SQUARED = 1e70


@dataclass(frozen=True)
class Reduction:
    """Standardises latents, and projects them on the orthonormal rows of `basis`.

    So a ridge regression on the result is the one on all the standardised numbers, with its
    weights confined to those directions. They span the leading principal components of some
    rows, each target's covariance with the latent, and the numbers most correlated with a target.
    """

    scaler: Scaler
    basis: Array

    @classmethod
    @np.errstate(all="ignore")
    def fit(cls, batches: Iterable[Array], targets: Array, rng: np.random.Generator) -> Self:
        """In one pass over training latents (row, width), whose `targets` are (row, column).

        If any of them is not finite, then nothing that it reduces is.
        """
        targets, done = Scaler.fit(targets)(targets), 0
        for batch in batches:
            if not done:
                # Measured from one of them, a small change in a large value survives as a float32.
                origin, width = batch[0].copy(), batch.shape[1]
                held = min(len(targets), ROWS_FOR_COMPONENTS, max(MOST_VALUES_HELD // width, 2))
                places, sample = rng.permutation(len(targets)), np.empty((held, width), np.float32)
                sums, squares, cross = *np.zeros((2, width)), np.zeros((targets.shape[1], width))
            moved, rows = batch - origin, slice(done, done := done + len(batch))
            sample[places[rows][places[rows] < held]] = moved[places[rows] < held]
            sums += moved.sum(axis=0)
            squares += np.einsum("ij,ij->j", moved, moved)
            cross += targets[rows].T @ moved
        shift = sums / done
        scaler = Scaler.of(origin + shift, np.sqrt((squares / done - shift**2).clip(min=0)))
        if not squares.max() < _MOST_SQUARED:
            return cls(scaler, np.full((1, width), np.nan, np.float32))
        sample -= shift
        sample /= scaler.scale
        components = _components(sample)
        del sample
        return cls(scaler, _extended(components, _telling(cross / scaler.scale)))

    @np.errstate(all="ignore")
    def __call__(self, latents: Array) -> Array:
        """(..., direction) for latents (..., width)."""
        flat = latents.reshape(-1, latents.shape[-1])
        scaled = np.subtract(flat, self.scaler.mean, out=np.empty(flat.shape, np.float32))
        scaled /= self.scaler.scale.astype(np.float32)
        return (scaled @ self.basis.T).astype(float).reshape(*latents.shape[:-1], -1)

    def widened(self, directions: Array) -> Array:
        """Directions (direction, count) of the result, as those of the standardised latent."""
        return (self.basis.T @ directions.astype(np.float32)).astype(float)


def _components(rows: Array) -> Array:
    """The leading right singular vectors. Rows are squared as float64, to keep the faint ones."""

    def blocks() -> Iterator[Array]:
        for start in range(0, rows.shape[1], _COLUMNS_AT_ONCE):
            yield rows[:, start : start + _COLUMNS_AT_ONCE].astype(float)

    squares, vectors = np.linalg.eigh(sum(block @ block.T for block in blocks()))
    kept = np.flatnonzero(squares > 1e-12 * squares[-1])[-COMPONENTS:]
    mixing = (vectors[:, kept] / np.sqrt(squares[kept])).T
    return np.hstack([(mixing @ block).astype(np.float32) for block in blocks()])


def _telling(correlations: Array) -> Array:
    """Unit vectors: each target's correlations, and the axes of the highest, by target in turn."""
    ranked = np.argsort(-np.abs(correlations), axis=1)[:, :SINGLE_NUMBERS].T.ravel()
    best = list(dict.fromkeys(ranked))[:SINGLE_NUMBERS]
    axes = np.equal.outer(best, np.arange(correlations.shape[1]))
    lengths = np.linalg.norm(correlations, axis=1, keepdims=True)
    return np.vstack([axes, correlations / np.where(lengths, lengths, 1)], dtype=np.float32)


def _extended(basis: Array, units: Array) -> Array:
    """An orthonormal basis, with what it lacks of some unit vectors."""
    for _ in range(2):  # once leaves rounding errors as large as a small remainder
        units -= units @ basis.T @ basis
    _, lengths, lacking = np.linalg.svd(units, full_matrices=False)
    return np.vstack([basis, lacking[lengths > 1e-4]])
