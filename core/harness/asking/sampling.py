"""Whether a model's answers are random, and the mean of those that are."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...contract.claims import Evidence, NotMeasuredError
from ...contract.records import Metric
from ...numerics.arrays import Array
from ...numerics.meanings import Meanings
from .forecast import Forecast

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
        if same(first := ask(), ask()):
            return cls()
        seed()
        return cls(True, same(first, ask()))


def check_noise_repeats(run: Evidence, method: str) -> None:
    """Leave a claim about two futures from one start unjudged, if their noise differed."""
    if run.has(method, REPEATABLE.name) and not run.value(method, REPEATABLE.name):
        raise NotMeasuredError(
            f"{method} samples, and two futures could not be given the same noise; draw it from "
            "torch, from NumPy, or from a generator that the model holds"
        )


class MeanOfDraws:
    """Taken as the draws come, since frames are too large to keep. `first` is the first draw."""

    def __init__(self, first: Values, meanings: Mapping[str, Meanings]) -> None:
        self.first, self._meanings, self._count = first, meanings, 1
        # Angles, rotations and choices have no running mean, so those few numbers are kept.
        self._kept = {
            name: [first[name]]
            for name in first.keys() & meanings.keys()
            if not meanings[name].magnitude.all()
        }
        self._sums: dict[str, Array | float] = dict.fromkeys(first, 0.0)
        self._squares = dict(self._sums)

    @np.errstate(all="ignore")
    def add(self, draw: Values) -> None:
        """Count another."""
        self._count += 1
        for name, values in draw.items():
            if name in self._kept:
                self._kept[name].append(values)
            apart = np.subtract(values, self.first[name], dtype=float)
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
        means = {name: each + self._sums[name] / self._count for name, each in self.first.items()}
        return means | {name: self._of_kept(name).state for name in self._kept}

    @np.errstate(all="ignore")
    def excess(self, name: str) -> Array | float:
        """What the finite number of draws adds to the squared error of a mean."""
        if name in self._kept and self.random:
            return self._of_kept(name).excess
        spread = self._squares[name] - self._sums[name] ** 2 / self._count
        return spread / max(self._count - 1, 1) / self._count

    def _of_kept(self, name: str) -> Forecast:
        return Forecast.of_samples(np.stack(self._kept[name]), self._meanings[name])


@np.errstate(all="ignore")
def same(first: Values, second: Values) -> bool:
    """But for rounding, in which a GPU's sums may differ from one call to the next."""
    return all(
        np.allclose(a, second[name], 1e-4, 1e-6 * np.nan_to_num(a.std(), posinf=0), equal_nan=True)
        for name, a in first.items()
    )
