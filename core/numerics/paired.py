"""95% intervals over units, such as test episodes, on which two things were both measured."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from .arrays import Array

# The ends are rounded, so that rounding error in a model's arithmetic cannot settle a tie.
_DIGITS = 5


@dataclass(frozen=True)
class Interval:
    """A 95% interval. A method gives True if all of it agrees, False if none does, or else None."""

    low: float
    high: float

    def under(self, mark: float) -> bool | None:
        """Whether the value is under a mark."""
        return True if self.high < mark else False if self.low >= mark else None

    def over(self, mark: float) -> bool | None:
        """Whether the value is over a mark."""
        return Interval(-self.high, -self.low).under(-mark)

    def between(self, low: float, high: float) -> bool | None:
        """Whether the value is between two marks."""
        return both(self.over(low), self.under(high))


def both(*findings: bool | None) -> bool | None:
    """True if all are, False if any is, and otherwise None."""
    return False if False in findings else None if None in findings else True


def of_mean(values: Array, sizes: Array) -> Interval:
    """For the mean over all members, from each unit's mean and its number of members."""
    mean, reach = _estimate(values * sizes, sizes)
    return _rounded(mean - reach, mean + reach)


def of_ratio(above: Array, below: Array, sizes: Array) -> Interval:
    """For one such mean ÷ another, where the second cannot be negative.

    It is symmetric on a log scale, unless the smaller mean may be 0. Swapping the two gives the
    inverse, and two means of 0 have the ratio 1.
    """
    scale = np.abs([above, below]).max() or 1
    own, other = (each / scale * sizes for each in (above, below))
    if own.sum() > max(other.sum(), 0):
        inverse = of_ratio(below, above, sizes) if other.sum() > 0 else Interval(0, 0)
        return Interval(*(1 / end if end > 0 else math.inf for end in (inverse.high, inverse.low)))
    if other.sum() <= 0:
        return Interval(1, 1)
    ratio, reach = _estimate(own, other)
    if reach >= ratio:
        return _rounded(ratio - reach, ratio + reach)
    return _rounded(ratio / math.exp(reach / ratio), ratio * math.exp(reach / ratio))


def _estimate(above: Array, below: Array) -> tuple[float, float]:
    """A ratio of sums, and half the width of Student's interval for it, by the delta method."""
    ratio, units = above.sum() / below.sum(), len(above)
    error = math.sqrt(units * np.var(above - ratio * below, ddof=1)) / below.sum()
    return ratio, scipy.special.stdtrit(units - 1, 0.975) * error


def _rounded(*ends: float) -> Interval:
    return Interval(*(float(f"{end:.{_DIGITS}g}") for end in ends))
