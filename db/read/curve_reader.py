"""Read the curves behind a table's cells to draw them: whole or in outline, against any x."""

from collections.abc import Sequence

import numpy as np
import scipy
from sqlalchemy import Connection, select

from ...core.analysis.curves import Curve, against, smoothed
from ...core.analysis.variants import Row, Variant
from ...core.basics.errors import InputError, unknown
from ...core.numerics import outline
from ...core.numerics.arrays import Array
from .. import outlines
from ..engine.database import fetch
from ..schema import curves
from ..which_runs import among
from . import lookup, study_curves

# The x axis of seconds since a curve's first point.
ELAPSED = "elapsed_s"

# A bucket has a spike if its range is so many times the median of its neighbours'. The range
# of a few points varies more by chance, so a small bucket needs up to `_IF_SMALL` times more.
_SPIKE, _IF_SMALL, _NEIGHBOURS, _MOST_SPIKES = 2, 12, 9, 8


class CurveReader:
    """Call it with a result that comes from a curve. `x` is another curve's name, or `ELAPSED`.

    After `load_outlines`, a long curve comes as the mean of each bucket of its outline.
    """

    def __init__(
        self, connection: Connection, variants: Sequence[Variant], x: str | None, smooth: float
    ) -> None:
        self._connection, self._x, self._smooth = connection, x, smooth
        rows = [row for each in variants for row in each.results if "score" in row]
        self._axes = {(r["run"], r["method"]): r for r in rows if r["quantity"] == x}
        self._axes |= {(run, None): row for (run, _), row in self._axes.items()}
        if x and x != ELAPSED and not self._axes:
            raise InputError(unknown("curve", x, [*study_curves.names(variants), ELAPSED]))
        self._outlines: dict[int, Array] = {}
        self.not_finite = 0
        """How many of the points, or buckets, that have been read are not finite."""

    def load_outlines(self, rows: Sequence[Row]) -> None:
        """Use the outlines of those of these curves that have one."""
        wanted = {row["id"]: row for row in [*rows, *self._axes.values()]}
        query = select(curves.c.id, curves.c.outline).where(among(wanted, curves.c.id))
        for curve, stored in fetch(self._connection, query.where(curves.c.outline.is_not(None))):
            if outline.last_step(stored) < wanted[curve]["last_step"]:
                stored = outlines.caught_up(self._connection, curve, stored)
            self._outlines[curve] = np.frombuffer(stored, outline.DTYPE)

    def points_in_a_bucket(self, row: Row) -> float:
        """How many points each drawn one stands for."""
        buckets = self._outlines.get(row["id"])
        return 1 if buckets is None else float(buckets["size"].mean())

    def __call__(self, row: Row) -> Curve:
        steps, values = self._read(row)
        self.not_finite += int((~np.isfinite(values)).sum())
        size, amount = self.points_in_a_bucket(row), self._smooth
        values = smoothed(values, amount**size if amount < 1 else max(round(amount / size), 1))
        if self._x is None:
            return steps, values
        return against((steps, values), self._axis(row), self._x)

    def spikes(self, row: Row) -> list[tuple[float, float, float]]:
        """The x, low and high of the buckets whose extremes stand out, which their means hide."""
        if (buckets := self._outlines.get(row["id"])) is None or self._smooth:
            return []
        ranges = np.nan_to_num(buckets["high"] - buckets["low"], neginf=0)
        usual = scipy.ndimage.median_filter(ranges, _NEIGHBOURS, mode="mirror")
        at = np.flatnonzero(ranges > (_SPIKE + _IF_SMALL / buckets["size"]) * usual)
        found = buckets[at[np.argsort(-ranges[at])[:_MOST_SPIKES]]]
        x = _middles(found) if self._x is None else np.interp(_middles(found), *self._axis(row))
        return list(zip(x, found["low"], found["high"], strict=True))

    def _read(self, row: Row) -> Curve:
        if (buckets := self._outlines.get(row["id"])) is not None:
            return _middles(buckets), buckets["total"] / buckets["size"]
        return lookup.points(self._connection, row["id"])

    def _axis(self, row: Row) -> Curve:
        if self._axes:
            own = self._axes.get((row["run"], row["method"])) or self._axes.get((row["run"], None))
            if own is None:
                raise InputError(
                    f"Run {row['run_id'][:8]} has no curve {self._x!r} for the x axis."
                )
            return self._read(own)
        if (buckets := self._outlines.get(row["id"])) is not None:
            steps, times = buckets["first"], buckets["logged_at"]
        else:
            steps, times = lookup.point_times(self._connection, row["id"])
        if not np.isfinite(times).all():
            raise InputError(f"Run {row['run_id'][:8]} did not record when its points were logged.")
        # A clock that is set back does not take the curve back with it.
        return steps, np.maximum.accumulate(times - times[0])


def _middles(buckets: Array) -> Array:
    return buckets["first"] + (buckets["last"] - buckets["first"]) / 2
