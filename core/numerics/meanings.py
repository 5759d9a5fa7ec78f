"""What each column of an array is, and the arithmetic that follows from that.

Values stay as they were recorded. Columns are the last axis, and NaN passes through.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Self

import numpy as np

from .arrays import Array


class Kind(StrEnum):
    """A quaternion is four columns, in any order of w, x, y and z."""

    MAGNITUDE = "magnitude"
    RADIANS = "radians"
    DEGREES = "degrees"
    QUATERNION = "quaternion"
    CHOICE = "choice"


TURNS = {Kind.RADIANS: 2 * np.pi, Kind.DEGREES: 360.0}
_PAIRS = np.triu_indices(4)


@dataclass(frozen=True)
class Meaning:
    """Of one column. A choice is one of `choices`."""

    kind: Kind = Kind.MAGNITUDE
    choices: tuple[int, ...] = ()


class Meanings:
    """Of all the columns of an array. Those of quaternions belong together four by four."""

    def __init__(self, each: Iterable[Meaning]) -> None:
        self.each = list(each)
        kinds = np.array([one.kind for one in self.each], dtype=str)
        self.magnitude, self.choice = kinds == Kind.MAGNITUDE, kinds == Kind.CHOICE
        self._turn = np.array([TURNS.get(one.kind, 1.0) for one in self.each])
        self.angular = np.isin(kinds, list(TURNS))
        self._quaternions = np.flatnonzero(kinds == Kind.QUATERNION).reshape(-1, 4)
        self._kept = self.magnitude | self.angular
        self._to_radians = np.where(self.angular, 2 * np.pi / self._turn, 1)[self._kept]

    def __len__(self) -> int:
        return len(self.each)

    def __getitem__(self, columns: Array) -> Self:
        return type(self)(self.each[at] for at in np.arange(len(self))[columns])

    @np.errstate(all="ignore")
    def difference(self, a: Array, b: Array) -> Array:
        """a − b. Angles go the short way round, and two choices are 0 or 1 apart.

        Quaternions are made of unit length, and a's takes the sign that is nearer to b's.
        """
        apart = np.subtract(a, b, dtype=float)
        if self.magnitude.all():
            return apart
        apart = np.where(self.angular, apart - self._turn * np.round(apart / self._turn), apart)
        for four in self._quaternions:
            apart[..., four] = _beside(a[..., four], b[..., four]) - _unit(b[..., four])
        return np.where(self.choice, (np.rint(a) != np.rint(b)) + 0 * apart, apart)

    @cached_property
    def of_differences(self) -> Self:
        """The meanings of what `difference` gives."""
        return type(self)(one if one.kind in TURNS else Meaning() for one in self.each)

    @np.errstate(all="ignore")
    def near(self, values: Array, like: Array) -> Array:
        """The same states, each written as near to `like` as its turns and signs allow."""
        near = np.where(self.angular, like + self.difference(values, like), values)
        for four in self._quaternions:
            near[..., four] = _beside(values[..., four], like[..., four])
        return near

    def unwound(self, paths: Array) -> Array:
        """Paths (..., step, column) without the jumps of a full turn, or of a sign."""
        steps = [paths[..., 0, :]]
        for step in range(1, paths.shape[-2]):
            steps.append(self.near(paths[..., step, :], steps[-1]))
        return np.stack(steps, axis=-2)

    @np.errstate(all="ignore")
    def between(self, a: Array, b: Array, share: Array) -> Array:
        """At an even speed from a, at a `share` (..., 1) of 0, to b at 1. A choice stays a's."""
        values = a + np.where(self.choice, 0, share * self.difference(b, a))
        for four in self._quaternions:
            start, end = _unit(a[..., four]), _beside(b[..., four], a[..., four])
            arc = 2 * np.arcsin(np.linalg.norm(end - start, axis=-1, keepdims=True) / 2) / np.pi
            of_start, of_end = (part * np.sinc(part * arc) for part in (1 - share, share))
            values[..., four] = (of_start * start + of_end * end) / np.sinc(arc)
        return values

    def mean(self, values: Array) -> Array:
        """Over the first axis. That of choices is the commonest."""
        mean, others = values.mean(axis=0), self[~self.magnitude]
        points = others.embedded(values[..., ~self.magnitude])
        mean[..., ~self.magnitude] = others.from_embedded(points.mean(axis=0))
        return mean

    @cached_property
    def of_lifted(self) -> Self:
        """The meanings of what `lifted` gives."""
        angular = np.zeros(self.lifted(np.ones(len(self))).size, bool)
        angular[: self._kept.sum()] = self.angular[self._kept]
        return type(self)(Meaning(Kind.RADIANS) if each else Meaning() for each in angular)

    @np.errstate(all="ignore")
    def lifted(self, values: Array) -> Array:
        """As magnitudes and radians alone, which can be stepped by adding to them.

        A quaternion becomes the ten products of its columns, which are the same for q and −q,
        and a choice a column for each alternative.
        """
        parts = [values[..., self._kept] * self._to_radians]
        for four in self._quaternions:
            q = _unit(values[..., four])
            parts.append(q[..., _PAIRS[0]] * q[..., _PAIRS[1]])
        for at in np.flatnonzero(self.choice):
            column = values[..., at, None]
            parts.append((np.rint(column) == self.each[at].choices) + 0.0 * column)
        return np.concatenate(parts, axis=-1)

    @np.errstate(all="ignore")
    def from_lifted(self, points: Array) -> Array:
        """The inverse of `lifted`. Any other point gives the state that is nearest to it."""
        values, start = np.empty((*points.shape[:-1], len(self))), len(self._to_radians)
        values[..., self._kept] = points[..., :start] / self._to_radians
        for four in self._quaternions:
            values[..., four] = _leading_axis(points[..., start : start + 10])
            start += 10
        for at in np.flatnonzero(self.choice):
            choices = np.array(self.each[at].choices)
            scores = points[..., start : start + len(choices)]
            values[..., at] = choices[scores.argmax(axis=-1)] + 0 * scores.sum(axis=-1)
            start += len(choices)
        return values

    def embedded(self, values: Array) -> Array:
        """As magnitudes alone: what is lifted but for the angles, their cosines, their sines."""
        if self.magnitude.all():
            return values
        points, angular = self.lifted(values), self.of_lifted.angular
        angles = points[..., angular]
        return np.concatenate([points[..., ~angular], np.cos(angles), np.sin(angles)], axis=-1)

    def from_embedded(self, points: Array) -> Array:
        """The inverse of `embedded`. Of a cosine and a sine, only their direction counts."""
        angular = self.of_lifted.angular
        plain, lifted = int((~angular).sum()), np.empty((*points.shape[:-1], len(angular)))
        cosines, sines = np.split(points[..., plain:], 2, axis=-1)
        lifted[..., ~angular], lifted[..., angular] = (
            points[..., :plain],
            np.arctan2(sines, cosines),
        )
        return self.from_lifted(lifted)

    def features(self, train: Array) -> Callable[[Array], Array]:
        """`embedded`, and then each angle itself that never comes round in `train` (row, column).

        A joint with stops is often linear in its angle, and so not in its cosine and sine.
        """
        angles, seen = self[self.angular], train[:, self.angular]
        centre = angles.mean(seen.astype(float))
        stops = np.abs(angles.difference(seen, centre)).max(axis=0) < 0.45 * angles._turn

        def features(values: Array) -> Array:
            turned = angles.difference(values[..., self.angular], centre)[..., stops]
            return np.concatenate([self.embedded(values), turned], axis=-1)

        return features


def _unit(q: Array) -> Array:
    """A hidden step is all zeros, and stays so."""
    length = np.linalg.norm(q.astype(float), axis=-1, keepdims=True)
    return q / np.where(length == 0, 1, length)


def _beside(q: Array, other: Array) -> Array:
    return _unit(q) * np.where((q * other).sum(axis=-1, keepdims=True) < 0, -1, 1)


def _leading_axis(products: Array) -> Array:
    """The unit quaternion whose ten products are nearest to these."""
    matrix = np.zeros((*products.shape[:-1], 4, 4))
    finite = np.isfinite(products).all(axis=-1, keepdims=True)
    matrix[..., *_PAIRS] = np.where(finite, products, 0)
    return np.where(finite, np.linalg.eigh(matrix, UPLO="U").eigenvectors[..., -1], np.nan)
