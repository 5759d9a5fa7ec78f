"""Write curve points, many to a statement. A curve holds the history that led to its end.

When a later attempt logs to a curve, the earlier points from that step on are abandoned.
"""

import json
import math
import struct
from collections.abc import Mapping
from itertools import filterfalse, repeat
from typing import Any, TypeAlias

from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    bindparam,
    delete,
    func,
    insert,
    select,
    update,
)
from sqlalchemy.exc import DBAPIError

from ...core.contract import score_names
from .. import outlines
from ..engine.database import is_postgres, upsert
from ..engine.rows import put_rows
from ..schema import OF_CURVES, abandoned_points, curve_points, curves, join_value, split_value
from . import scores

Points: TypeAlias = Mapping[tuple[str, str], Mapping[int, float]]
"""Values by step, for each (method, name)."""

LAST_STEP = select(func.max(curve_points.c.step)).filter_by(curve=curves.c.id).scalar_subquery()

_INSERT = "INSERT INTO curve_points (curve, step, value, logged_at) "
_REPLACE = (
    " ON CONFLICT (curve, step) DO UPDATE"
    " SET value = excluded.value, nonfinite = NULL, logged_at = excluded.logged_at"
)
_WIDTH = 4
_ROWS_AT_ONCE = 2000
_OF_RUN = select(
    *OF_CURVES, LAST_STEP.label("last_step"), curves.c.outline.is_not(None).label("outlined")
).where(curves.c.run == bindparam("run"))
_NEW = insert(curves).returning(*curves.c["method", "name", "id"])


def write(
    connection: Connection,
    run: int,
    attempt: int,
    points: Points,
    before: Mapping[str, float],
    times: Points,
    *,
    provisional: bool = False,
) -> dict[str, float]:
    """Store an attempt's points; a step's last write wins. Returns the scores that have changed.

    `before` are the run's scores. `provisional` is for a run that had finished before this
    attempt: tables keep to the ends that its curves had then, until `settle` is called.
    """
    found = connection.execute(_OF_RUN, {"run": run}) if points and before else ()
    known = {(curve.method, curve.name): curve for curve in found}
    ids = {key: curve.id for key, curve in known.items()}
    about = {"run": run, "attempt": attempt, "settled": "null" if provisional else None}
    new = [
        about | {"method": method, "name": name, "first_step": min(values)}
        for (method, name), values in points.items()
        if (method, name) not in known
    ]
    if new:
        ids |= {(method, name): curve for method, name, curve in connection.execute(_NEW, new)}

    after: dict[str, float] = {}
    appended: list[Any] = []
    replaced: list[Any] = []
    odd: list[dict[str, Any]] = []
    revisited = []
    for key, values in points.items():
        curve, stored, names = ids[key], known.get(key), _score_names(*key)
        if stored and stored.attempt < attempt:
            ends = [before[name] for name in names] if provisional else None
            _go_on_from(connection, stored, attempt, min(values), ends)
        elif stored and stored.attempt > attempt and stored.first_step is not None:
            # They come late, and a later attempt has gone on from `first_step` meanwhile.
            beyond = {step: v for step, v in values.items() if step >= stored.first_step}
            set_aside(connection, run, attempt, {key: beyond}, times)
            if not (values := {step: v for step, v in values.items() if step not in beyond}):
                continue
        logged = times.get(key, {})
        if stored is None or min(values) > stored.last_step:
            rows, extremes = appended, [before.get(each, math.nan) for each in names[1:]]
            ends_now = _scores(values[max(values)], [*values.values(), *extremes])
            after.update(zip(names, ends_now, strict=True))
            if len(values) > outlines.SHORT:
                outlines.extend(connection, curve, values, logged)
        else:
            rows = replaced
            revisited.append((curve, names))
            if stored.outlined:
                outlines.discard(connection, curve)
        if not math.isfinite(sum(values.values())):
            odd += (
                {"curve": curve, "step": step, "logged_at": logged.get(step)} | split_value(value)
                for step, value in values.items()
                if not math.isfinite(value)
            )
            values = {step: value for step, value in values.items() if math.isfinite(value)}
        flat: list[Any] = [curve] * (_WIDTH * len(values))
        flat[1::_WIDTH], flat[2::_WIDTH] = values, values.values()
        flat[3::_WIDTH] = map(logged.get, values)
        rows += flat
    _insert(connection, appended, "")
    _insert(connection, replaced, _REPLACE)
    put_rows(connection, curve_points, odd)
    for curve, names in revisited:
        after.update(zip(names, _stored_scores(connection, curve), strict=True))
    return after


def settle(connection: Connection, run: int) -> None:
    """Let tables have the present ends of a run's curves."""
    connection.execute(update(curves).filter_by(run=run).values(settled=None))


def set_aside(
    connection: Connection, run: int, attempt: int, points: Points, times: Points
) -> None:
    """Store points as abandoned, without their ever having been part of a curve."""
    rows = [
        {"run": run, "attempt": attempt, "method": method, "name": name, "step": step}
        | {"logged_at": times.get((method, name), {}).get(step)}
        | split_value(value)
        for (method, name), values in points.items()
        for step, value in values.items()
    ]
    put_rows(connection, abandoned_points, rows)


def start_again(connection: Connection, run: int, attempt: int) -> None:
    """Abandon all that earlier attempts logged, for one that begins from nothing."""
    earlier = (curves.c.run == run) & (curves.c.attempt < attempt)
    _abandon(connection, earlier, 0)
    gone = connection.execute(delete(curves).where(earlier).returning(*curves.c["method", "name"]))
    scores.remove(connection, run, [name for key in gone.all() for name in _score_names(*key)])


def next_step(connection: Connection, run: int) -> int:
    """One past the highest step of any of a run's curves."""
    last = connection.scalar(select(func.max(LAST_STEP)).where(curves.c.run == run))
    return 0 if last is None else last + 1


def _score_names(method: str, name: str) -> list[str]:
    return [score_names.of_curve(kind, name, method) for kind in score_names.OF_CURVES]


def _go_on_from(
    connection: Connection,
    curve: Row[*tuple[Any, ...]],
    attempt: int,
    step: int,
    ends: list[float] | None,
) -> None:
    """Hand a curve to a later attempt. `ends` are its scores, if tables are to keep to them."""
    values: dict[str, Any] = {"attempt": attempt, "first_step": step}
    if ends and curve.settled is None:
        settled = dict(zip(score_names.OF_CURVES, ends, strict=True))
        values["settled"] = json.dumps(settled | {"last_step": curve.last_step})
    _abandon(connection, curves.c.id == curve.id, step)
    connection.execute(update(curves).filter_by(id=curve.id), values)


def _abandon(connection: Connection, which: ColumnElement[bool], first_step: int) -> None:
    point = curve_points.c
    later = point.curve.in_(select(curves.c.id).where(which)) & (point.step >= first_step)
    columns = (*curves.c["run", "attempt", "method", "name"], *point["step", "value", "nonfinite"])
    columns += (point.logged_at,)
    source = select(*columns).where(point.curve == curves.c.id, which, point.step >= first_step)
    moved = upsert(connection, abandoned_points).from_select(abandoned_points.c.keys(), source)
    connection.execute(moved.on_conflict_do_nothing())
    connection.execute(delete(curve_points).where(later))


def _scores(last: float, values: list[float]) -> tuple[float, float, float]:
    numbers = list(filterfalse(math.isnan, values)) or [math.nan]
    return last, min(numbers), max(numbers)


def _stored_scores(connection: Connection, curve: int) -> tuple[float, float, float]:
    point = curve_points.c
    last = select(point.value, point.nonfinite).filter_by(curve=curve).order_by(point.step.desc())
    kinds = select(point.nonfinite, func.min(point.value), func.max(point.value))
    ends = connection.execute(kinds.filter_by(curve=curve).group_by(point.nonfinite))
    values = [join_value(value, kind) for kind, *both in ends for value in both]
    return _scores(join_value(*connection.execute(last.limit(1)).one()), values)


def _insert(connection: Connection, flat: list[Any], ending: str) -> None:
    """`flat` is curve, step, value, time, curve, ...

    Not executemany: it gives up the GIL for every row, and beside a busy training loop waits 5 ms
    each time to have it back.
    """
    if is_postgres(connection) and len(flat) > 1000 * _WIDTH and not ending and None not in flat:
        _copy(connection, flat)
    elif flat and is_postgres(connection):
        lists = (str(flat[start::_WIDTH])[1:-1].replace("None", "NULL") for start in range(_WIDTH))
        arrays = tuple(f"{{{each}}}" for each in lists)
        source = "SELECT * FROM unnest(%s::bigint[], %s::bigint[], %s::float8[], %s::float8[])"
        connection.exec_driver_sql(_INSERT + source + ending, arrays)
    else:
        for start in range(0, len(flat), _WIDTH * _ROWS_AT_ONCE):
            part = tuple(flat[start : start + _WIDTH * _ROWS_AT_ONCE])
            marks = ",".join(["(?,?,?,?)"] * (len(part) // _WIDTH))
            connection.exec_driver_sql(f"{_INSERT}VALUES {marks}{ending}", part)


def _copy(connection: Connection, flat: list[Any]) -> None:
    """In COPY's binary form: each row is a count of fields, then each field after its length."""
    import psycopg

    columns = (part for start in range(_WIDTH) for part in (repeat(8), flat[start::_WIDTH]))
    rows = b"".join(map(struct.Struct(">hiqiqidid").pack, repeat(_WIDTH), *columns))
    driver: Any = connection.connection.driver_connection
    statement = "COPY curve_points (curve, step, value, logged_at) FROM STDIN (FORMAT binary)"
    try:
        with driver.cursor() as cursor, cursor.copy(statement) as copy:
            copy.write(b"PGCOPY\n\xff\r\n\0" + bytes(8) + rows + b"\xff\xff")
    except psycopg.Error as error:
        raise DBAPIError.instance(statement, None, error, psycopg.Error) from None
