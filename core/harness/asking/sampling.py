"""Whether a model's answers are random, and the mean of those that are."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...contract.claims import Evidence, NotMeasuredError
from ...contract.records import Metric
from ...numerics.angles import difference
from ...numerics.arrays import Array

Values = Mapping[str, Array]
"""What a model predicts, by sensor, or under 'state' or 'latent'. Frames go from 0 to 255."""

REPEATABLE = Metric("noise_repeats", "For a model that samples: 1 if a seed repeats its draws")


@dataclass(frozen=True)
class Noise:
    """Whether a model samples, and whether seeding then gives it the same noise again."""

    random: bool = False
    repeats: bool = True

    @classmethod
    def of(cls, ask: Callable[[], Values], seed: Callable[[], None]) -> Self:
        """Found by asking the same question again."""
        seed()
        if _same(first := ask(), ask()):
            return cls()
        seed()
        return cls(True, _same(first, ask()))


def check_noise_repeats(run: Evidence, method: str) -> None:
    """Leave a claim about two futures from one start unjudged, if their noise differed."""
    if run.has(method, REPEATABLE.name) and not run.value(method, REPEATABLE.name):
        raise NotMeasuredError(
            f"{method} samples, and two futures could not be given the same noise; draw it from "
            "torch, from NumPy, or from a generator that the model holds"
        )


class MeanOfDraws:
    """Taken as the draws come, since frames are too large to keep. `first` is the first draw."""

    def __init__(self, first: Values, angular: Values) -> None:
        self.first, self._angular, self._count = first, angular, 1
        self._sums: dict[str, Array | float] = dict.fromkeys(first, 0.0)
        self._squares = dict(self._sums)

    @np.errstate(all="ignore")
    def add(self, draw: Values) -> None:
        """Count another."""
        self._count += 1
        for name, values in draw.items():
            apart = difference(values, self.first[name], self._angular.get(name, np.array(False)))
            self._sums[name] += apart
            self._squares[name] += apart**2

    @property
    def random(self) -> bool:
        """Whether there is more than one."""
        return self._count > 1

    def mean(self) -> Values:
        """The mean of each."""
        if not self.random:
            return self.first
        return {name: each + self._sums[name] / self._count for name, each in self.first.items()}

    @np.errstate(all="ignore")
    def excess(self, name: str) -> Array | float:
        """What the finite number of draws adds to the squared error of a mean."""
        spread = self._squares[name] - self._sums[name] ** 2 / self._count
        return spread / max(self._count - 1, 1) / self._count


@np.errstate(all="ignore")
def _same(first: Values, second: Values) -> bool:
    """But for rounding, in which a GPU's sums may differ from one call to the next."""
    return all(
        np.allclose(a, second[name], 1e-4, 1e-6 * np.nan_to_num(a.std(), posinf=0), equal_nan=True)
        for name, a in first.items()
    )
