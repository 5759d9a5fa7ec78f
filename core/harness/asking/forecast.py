"""A predicted state, as a point, a Gaussian or samples, and its scores against the truth."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from ...numerics.arrays import Array
from ...numerics.meanings import Meanings
from ..means import within_90

# With fewer, the truth's rank among the samples cannot say whether it is in the central 90%.
LEAST_FOR_COVERAGE = 19


@dataclass(frozen=True)
class Forecast:
    """Predicted states: the mean `state` (row, horizon, column), and any `std` and `samples`.

    `samples` are (sample, row, horizon, column). Every score has the shape of `state`. A rollout
    that blows up is a finding, and never warns.
    """

    state: Array
    meanings: Meanings
    std: Array | None = None
    samples: Array | None = None

    @classmethod
    @np.errstate(all="ignore")
    def of_samples(cls, samples: Array, meanings: Meanings) -> Self:
        """Each column is averaged as its kind asks."""
        mean = meanings.mean(samples)
        squares = (meanings.difference(samples, mean) ** 2).sum(axis=0)
        return cls(mean, meanings, np.sqrt(squares / (len(samples) - 1)), samples)

    @property
    def futures(self) -> Array:
        """The samples, or else the one prediction as if it were one."""
        return self.state[None] if self.samples is None else self.samples

    @property
    def has_coverage(self) -> bool:
        """Whether it says what its 90% interval is."""
        enough = self.samples is None or len(self.samples) >= LEAST_FOR_COVERAGE
        return self.std is not None and enough

    def at_steps(self, steps: Array) -> Self:
        """Only some steps (row, step) of each row."""
        rows = np.arange(len(steps))[:, None]
        parts = {key: getattr(self, key) for key in ("state", "std", "samples")}
        return replace(
            self, **{k: a[..., rows, steps, :] for k, a in parts.items() if a is not None}
        )

    @np.errstate(all="ignore")
    def squared_error(self, true: Array) -> Array:
        """Of the mean. What a finite number of samples adds is taken out, so it can be under 0."""
        return self.meanings.difference(self.state, true) ** 2 - self.excess

    @property
    @np.errstate(all="ignore")
    def excess(self) -> Array | float:
        """What a finite number of samples adds to the squared error of their mean."""
        if self.samples is None or self.std is None:
            return 0.0
        return np.where(self.meanings.choice, 0, self.std**2 / len(self.samples))

    @np.errstate(all="ignore")
    def crps(self, true: Array) -> Array:
        """The continuous ranked probability score, which for a point is its absolute error.

        For samples it is the fair estimator, whose expectation does not depend on their number.
        """
        apart = self.meanings.difference(self.futures, true)
        if self.samples is not None:
            return np.abs(apart).mean(axis=0) - _between(self.samples, self.meanings) / 2
        if self.std is None:
            return np.abs(apart[0])
        z = apart[0] / self.std
        density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
        return self.std * (z * (2 * scipy.special.ndtr(z) - 1) + 2 * density - 1 / np.sqrt(np.pi))

    @np.errstate(all="ignore")
    def surprise(self, true: Array) -> Array:
        """The negative log density of the truth under a Gaussian with its mean and spread."""
        assert self.std is not None
        z = self.meanings.difference(true, self.state) / self.std
        return z**2 / 2 + np.log(self.std * np.sqrt(2 * np.pi))

    @np.errstate(all="ignore")
    def inside_90(self, true: Array) -> Array:
        """Whether the truth is in the central 90%. With samples, its rank may count in part."""
        true = self.meanings.difference(true, self.state)
        if self.samples is None:
            return within_90(true / self.std)
        samples, places = self.meanings.difference(self.samples, self.state), len(self.samples) + 1
        rank = (samples < true).sum(axis=0) + (samples == true).sum(axis=0) / 2
        share = np.minimum(rank + 1, 0.95 * places) - np.maximum(rank, 0.05 * places)
        return np.where(np.isnan(true), np.nan, share.clip(0, 1))


def _between(samples: Array, meanings: Meanings) -> Array:
    """The mean distance between two different samples."""
    size = len(samples)
    total = np.tensordot(2 * np.arange(size) - size + 1, np.sort(samples, axis=0), axes=1)
    others, apart = samples[..., ~meanings.magnitude], meanings[~meanings.magnitude].difference
    later = (apart(others[at + 1 :], others[at]) for at in range(size - 1))
    total[..., ~meanings.magnitude] = sum(np.abs(each).sum(axis=0) for each in later)
    return total / (size * (size - 1) / 2)
