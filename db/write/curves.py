"""Write curve points, many to a statement."""

import math
import struct
from collections.abc import Collection, Mapping
from itertools import repeat
from typing import Any, TypeAlias

from sqlalchemy import Connection, func, insert, select
from sqlalchemy.exc import DBAPIError

from ...core.analysis import score_names
from ..engine.database import is_postgres, put_rows
from ..schema import curve_points, curves, join_value, split_value

Points: TypeAlias = Mapping[tuple[str, str], Mapping[int, float]]
"""Values by step, for each (method, name)."""

LAST_STEP = select(func.max(curve_points.c.step)).filter_by(curve=curves.c.id).scalar_subquery()

_INSERT = "INSERT INTO curve_points (curve, step, value) "
_REPLACE = " ON CONFLICT (curve, step) DO UPDATE SET value = excluded.value, nonfinite = NULL"


def write(
    connection: Connection, run: int, points: Points, before: Mapping[str, float]
) -> dict[str, float]:
    """Store points; a step's last write wins. Returns which of the run's scores changed."""
    known = _curves(connection, run, points) if points else {}
    after: dict[str, float] = {}
    appended: list[Any] = []
    replaced: list[Any] = []
    odd, revisited = [], []
    for (method, name), values in points.items():
        curve, last_step = known[method, name]
        names = [score_names.of_curve(kind, name, method) for kind in score_names.OF_CURVES]
        if last_step is None or min(values) > last_step:
            rows, extremes = appended, [before.get(each, math.nan) for each in names[1:]]
            found = _scores(values[max(values)], [*values.values(), *extremes])
            after.update(zip(names, found, strict=True))
        else:
            rows = replaced
            revisited.append((curve, names))
        for step, value in values.items():
            if value - value == 0:
                rows += curve, step, value
            else:
                odd.append({"curve": curve, "step": step} | split_value(value))
    _insert(connection, appended, "")
    _insert(connection, replaced, _REPLACE)
    put_rows(connection, curve_points, odd)
    for curve, names in revisited:
        after.update(zip(names, _stored_scores(connection, curve), strict=True))
    return after


def next_step(connection: Connection, run: int) -> int:
    """One past the highest step of any of a run's curves."""
    last = connection.scalar(select(func.max(LAST_STEP)).where(curves.c.run == run))
    return 0 if last is None else last + 1


def _curves(
    connection: Connection, run: int, wanted: Collection[tuple[str, str]]
) -> dict[tuple[str, str], tuple[int, int | None]]:
    """The id and last step of each, made if need be."""
    query = select(*curves.c["method", "name", "id"], LAST_STEP).where(curves.c.run == run)
    known = {(row[0], row[1]): (row[2], row[3]) for row in connection.execute(query).all()}
    if new := [{"run": run, "method": m, "name": n} for m, n in wanted if (m, n) not in known]:
        made = connection.execute(insert(curves).returning(*curves.c["method", "name", "id"]), new)
        known |= {(method, name): (curve, None) for method, name, curve in made}
    return known


def _scores(last: float, values: list[float]) -> tuple[float, float, float]:
    numbers = [value for value in values if value == value] or [math.nan]
    return last, min(numbers), max(numbers)


def _stored_scores(connection: Connection, curve: int) -> tuple[float, float, float]:
    point = curve_points.c
    last = select(point.value, point.nonfinite).filter_by(curve=curve).order_by(point.step.desc())
    kinds = select(point.nonfinite, func.min(point.value), func.max(point.value))
    ends = connection.execute(kinds.filter_by(curve=curve).group_by(point.nonfinite))
    values = [join_value(value, kind) for kind, *both in ends for value in both]
    return _scores(join_value(*connection.execute(last.limit(1)).one()), values)


def _insert(connection: Connection, flat: list[Any], ending: str) -> None:
    """`flat` is curve, step, value, curve, ...

    Not executemany: it gives up the GIL for every row, and beside a busy training loop waits 5 ms
    each time to have it back.
    """
    if len(flat) > 3000 and not ending and is_postgres(connection):
        _copy(connection, flat)
    elif flat and is_postgres(connection):
        arrays = tuple(f"{{{str(flat[start::3])[1:-1]}}}" for start in range(3))
        source = "SELECT * FROM unnest(%s::bigint[], %s::bigint[], %s::float8[])"
        connection.exec_driver_sql(_INSERT + source + ending, arrays)
    else:
        for start in range(0, len(flat), 15_000):
            part = tuple(flat[start : start + 15_000])
            marks = ",".join(["(?,?,?)"] * (len(part) // 3))
            connection.exec_driver_sql(f"{_INSERT}VALUES {marks}{ending}", part)


def _copy(connection: Connection, flat: list[Any]) -> None:
    """In COPY's binary form: each row is a count of fields, then each field after its length."""
    import psycopg

    columns = (part for start in range(3) for part in (repeat(8), flat[start::3]))
    rows = b"".join(map(struct.Struct(">hiqiqid").pack, repeat(3), *columns))
    driver: Any = connection.connection.driver_connection
    statement = "COPY curve_points (curve, step, value) FROM STDIN (FORMAT binary)"
    try:
        with driver.cursor() as cursor, cursor.copy(statement) as copy:
            copy.write(b"PGCOPY\n\xff\r\n\0" + bytes(8) + rows + b"\xff\xff")
    except psycopg.Error as error:
        raise DBAPIError.instance(statement, None, error, psycopg.Error) from None
