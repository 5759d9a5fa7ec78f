"""A long curve in a few hundred buckets, so that a page can draw it without reading every point.

The same points give the same buckets however they arrive. This needs no NumPy, since tracked
scripts keep outlines too.
"""

import math
import struct
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

MOST_BUCKETS = 256
# How a bucket is stored; `DTYPE` says the same to NumPy.
_PACKED = struct.Struct("<qqqdddd")
DTYPE = [(name, "<i8") for name in ("first", "last", "size")]
DTYPE += [(name, "<f8") for name in ("total", "low", "high", "logged_at")]


class Bucket(NamedTuple):
    """The points from step `first` to step `last`. `logged_at` is the first one's time, or NaN.

    `total` is not finite if any point is not. `low` and `high` are those of the finite ones.
    """

    first: int
    last: int
    size: int
    total: float
    low: float
    high: float
    logged_at: float


def last_step(outline: bytes) -> int:
    """The highest step that an outline covers, or -1 if it is empty."""
    return Bucket(*_PACKED.unpack(outline[-_PACKED.size :])).last if outline else -1


def extended(
    outline: bytes, steps: Sequence[int], values: Sequence[float], times: Sequence[float | None]
) -> bytes:
    """An outline with more points, whose steps rise and are all beyond its own."""
    if not steps:
        return outline
    buckets = [Bucket(*each) for each in _PACKED.iter_unpack(outline)]
    first = buckets[0].first if buckets else steps[0]
    # A bucket spans 2^shift steps, so that growing a curve only ever joins whole buckets.
    shift = next(n for n in range(64) if (steps[-1] >> n) - (first >> n) < MOST_BUCKETS)
    start = 0
    while start < len(steps):
        end = bisect_left(steps, ((steps[start] >> shift) + 1) << shift, start)
        buckets.append(_bucket(steps[start], steps[end - 1], values[start:end], times[start]))
        start = end
    joined: dict[int, Bucket] = {}
    for bucket in buckets:
        place = bucket.first >> shift
        joined[place] = _both(joined[place], bucket) if place in joined else bucket
    return b"".join(_PACKED.pack(*bucket) for bucket in joined.values())


def _bucket(first: int, last: int, values: Sequence[float], at: float | None) -> Bucket:
    total = sum(values)
    finite = values if math.isfinite(total) else list(filter(math.isfinite, values))
    low, high = min(finite, default=math.inf), max(finite, default=-math.inf)
    return Bucket(first, last, len(values), total, low, high, math.nan if at is None else at)


def _both(a: Bucket, b: Bucket) -> Bucket:
    ends = min(a.low, b.low), max(a.high, b.high)
    return Bucket(a.first, b.last, a.size + b.size, a.total + b.total, *ends, a.logged_at)
