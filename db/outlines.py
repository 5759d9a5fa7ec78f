"""Keep the outline of each long curve. It only repeats the points, and may lag behind them.

A large batch of points extends it as it is stored, and the end of a run brings it up to date.
"""

from collections.abc import Mapping

from sqlalchemy import Connection, bindparam, select, update

from ..core.numerics import outline
from .engine.database import fetch
from .schema import curve_points, curves, join_value

# A curve with no more points than this has no outline.
SHORT = 2 * outline.MOST_BUCKETS

_POINT = curve_points.c
_PAST_SHORT = select(_POINT.step).filter_by(curve=curves.c.id).order_by(_POINT.step)
_LONG = select(curves.c.id).where(
    curves.c.run == bindparam("run"), _PAST_SHORT.limit(1).offset(SHORT).scalar_subquery() >= 0
)


def caught_up(connection: Connection, curve: int, stored: bytes) -> bytes:
    """A curve's stored outline, with the points that have come since."""
    query = select(*_POINT["step", "value", "nonfinite", "logged_at"]).filter_by(curve=curve)
    query = query.where(_POINT.step > outline.last_step(stored)).order_by(_POINT.step)
    rows = fetch(connection, query)
    values = [join_value(row[1], row[2]) for row in rows]
    return outline.extended(stored, [row[0] for row in rows], values, [row[3] for row in rows])


def extend(
    connection: Connection, curve: int, values: Mapping[int, float], times: Mapping[int, float]
) -> None:
    """Bring an outline up to date, and add points that are about to be appended to its curve."""
    stored = connection.scalar(select(curves.c.outline).filter_by(id=curve)) or b""
    steps = sorted(values)
    fresh = steps, list(map(values.__getitem__, steps)), list(map(times.get, steps))
    if (new := outline.extended(caught_up(connection, curve, stored), *fresh)) != stored:
        connection.execute(update(curves).filter_by(id=curve), {"outline": new})


def discard(connection: Connection, curve: int) -> None:
    """Call it when points of a curve are replaced or taken away."""
    connection.execute(update(curves).filter_by(id=curve), {"outline": None})


def complete(connection: Connection, run: int) -> None:
    """Call it when a run ends."""
    for curve in connection.scalars(_LONG, {"run": run}).all():
        extend(connection, curve, {}, {})
