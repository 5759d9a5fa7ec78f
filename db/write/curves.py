"""Write curve points, many to a statement. A curve holds the history that led to its end.

When a later attempt logs to a curve, the earlier points from that step on are abandoned. Once a run
has finished, its curves stay as they are: later attempts write to `held` ones, which no table or
score reads, and which `settle` joins to them.
"""

import math
import struct
from collections.abc import Iterator, Mapping
from itertools import filterfalse, repeat
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    bindparam,
    delete,
    func,
    insert,
    literal,
    select,
    update,
)
from sqlalchemy.exc import DBAPIError

from ...core.contract import score_names
from .. import outlines
from ..engine.database import is_postgres, upsert
from ..engine.rows import put_rows
from ..schema import (
    ABANDONED,
    HELD,
    LAST_STEP,
    OF_CURVES,
    REPEATED,
    abandoned_points,
    curve_points,
    curves,
    join_value,
    runs,
    split_value,
)
from . import repeats, scores
from .changes import Changes, Repeat
from .repeats import Batch

_Curve = Row[*tuple[Any, ...]]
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
    changes: Changes,
    before: Mapping[str, float],
    *,
    held: bool = False,
) -> dict[str, float]:
    """Store an attempt's points, and give the scores that have changed. `before` are the run's.

    A curve takes the last value that was logged at a step, and `repeats` keeps the others.
    """
    every = _of_run(connection, run) if changes.points and (before or held) else []
    known = {(curve.method, curve.name): curve for curve in every if curve.held == held}
    finished = {(c.method, c.name): c for c in every if held and not c.held}
    ids = {key: curve.id for key, curve in known.items()}
    about = {"run": run, "attempt": attempt, "held": held}
    new = [
        about | {"method": method, "name": name, "first_step": min(values)}
        for (method, name), values in changes.points.items()
        if (method, name) not in known
    ]
    if new:
        ids |= {(method, name): curve for method, name, curve in connection.execute(_NEW, new)}

    after: dict[str, float] = {}
    appended: list[Any] = []
    replaced: list[Any] = []
    odd: list[dict[str, Any]] = []
    revisited = []
    for batch in _batches(run, attempt, changes):
        key = batch.method, batch.name
        curve, stored, names = ids[key], known.get(key), _score_names(*key)
        if stored and stored.attempt < attempt:
            first = min(batch.values)
            passed_over = _falls_short(stored, finished.get(key), first)
            _go_on_from(connection, stored, attempt, 0 if passed_over else first)
        elif stored and stored.attempt > attempt and stored.first_step is not None:
            # They come late, and a later attempt has gone on from `first_step` meanwhile.
            beyond = {step for step in batch.values if step >= stored.first_step}
            _set_aside(connection, batch.only(beyond))
            if not (batch := batch.only(batch.values.keys() - beyond)).values:
                continue
        goes_on = stored is None or min(batch.values) > stored.last_step
        there = {} if goes_on else repeats.stored_at(connection, curve_points, batch, curve=curve)
        values, repeated_at = repeats.keep(connection, batch, there, HELD if held else REPEATED)
        repeats.mark(connection, curve, repeated_at)
        logged = batch.times
        if goes_on:
            rows, extremes = appended, [before.get(each, math.nan) for each in names[1:]]
            ends_now = _scores(values[max(values)], [*values.values(), *extremes])
            after.update(zip(names, ends_now, strict=True))
            if len(values) > outlines.SHORT:
                outlines.extend(connection, curve, values, logged)
        else:
            rows = replaced
            revisited.append((curve, names))
            if stored and stored.outlined:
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
    if held:
        return {}
    for curve, names in revisited:
        after.update(zip(names, _stored_scores(connection, curve), strict=True))
    return after


def settle(connection: Connection, run: int, succeeded: int | None = None) -> None:
    """Join a run's held curves to those that count, and bring its scores up to date.

    Given the attempt that has `succeeded`, a curve that only a failed one has rewritten, getting
    no further than the finished one, is abandoned instead.
    """
    every, changed = _of_run(connection, run), dict[str, float]()
    finished = {(curve.method, curve.name): curve for curve in every if not curve.held}
    for held in (c for c in every if c.held and c.attempt <= (succeeded or c.attempt)):
        curve, own = finished.get((held.method, held.name)), curves.c.id == held.id
        if succeeded and held.attempt < succeeded and _falls_short(held, curve, math.inf):
            assert curve
            _abandon(connection, own, 0, HELD)
            connection.execute(delete(curves).where(own))
            # So that its points are set aside if they are delivered again.
            passed = {"attempt": succeeded, "first_step": held.first_step}
            connection.execute(update(curves).filter_by(id=curve.id), passed)
            continue
        if curve:
            _join(connection, curve, held)
        else:
            repeats.follow(connection, own, 0, HELD, REPEATED)
            connection.execute(update(curves).where(own), {"held": False})
        ends = _stored_scores(connection, (curve or held).id)
        changed.update(zip(_score_names(held.method, held.name), ends, strict=True))
    if changed:
        scores.write(connection, run, changed)
        outlines.complete(connection, run)


def set_aside(connection: Connection, run: int, attempt: int, changes: Changes) -> None:
    """Store points as abandoned, without their ever having been part of a curve."""
    for batch in _batches(run, attempt, changes):
        _set_aside(connection, batch)


def start_again(connection: Connection, run: int, attempt: int) -> None:
    """Abandon all that earlier attempts logged, for one that begins from nothing."""
    earlier = (curves.c.run == run) & (curves.c.attempt < attempt)
    _abandon(connection, earlier, 0, REPEATED)
    gone = connection.execute(delete(curves).where(earlier).returning(*curves.c["method", "name"]))
    scores.remove(connection, run, [name for key in gone.all() for name in _score_names(*key)])


def next_step(connection: Connection, run: int) -> int:
    """One past the highest step of any of a run's curves."""
    last = connection.scalar(select(func.max(LAST_STEP)).where(curves.c.run == run))
    return 0 if last is None else last + 1


def values_so_far(connection: Connection, run: int, name: str) -> list[float]:
    """The values that a curve with no method will have if the run's present attempt succeeds."""
    point, found = curve_points.c, dict[int, float]()
    own = [c for c in _of_run(connection, run) if (c.method, c.name) == ("", name)]
    own.sort(key=lambda curve: curve.held)
    present = connection.scalar(select(runs.c.attempts).filter_by(id=run))
    if len(own) > 1 and own[1].attempt != present and _falls_short(own[1], own[0], math.inf):
        own.pop()
    for curve in own:
        query = select(*point["step", "value", "nonfinite"]).filter_by(curve=curve.id)
        rows = connection.execute(query.order_by(point.step)).all()
        found = {step: value for step, value in found.items() if step < rows[0].step}
        found |= {step: join_value(value, kind) for step, value, kind in rows}
    return list(found.values())


def _of_run(connection: Connection, run: int) -> list[_Curve]:
    return list(connection.execute(_OF_RUN, {"run": run}))


def _batches(run: int, attempt: int, changes: Changes) -> Iterator[Batch]:
    repeated: dict[tuple[str, str], list[Repeat]] = {}
    for each in changes.repeats:
        repeated.setdefault((each[0], each[1]), []).append(each)
    for key, values in changes.points.items():
        yield Batch(run, attempt, *key, values, changes.times.get(key, {}), repeated.get(key, ()))


def _score_names(method: str, name: str) -> list[str]:
    return [score_names.of_curve(kind, name, method) for kind in score_names.OF_CURVES]


def _falls_short(held: _Curve, finished: _Curve | None, next_step: float) -> bool:
    """Whether a failed attempt got no further than the finished one, and what follows is past both.

    What follows then goes on from the finished curve, and not from the failed attempt's.
    """
    return finished is not None and bool(held.last_step <= finished.last_step < next_step)


def _go_on_from(connection: Connection, curve: _Curve, attempt: int, step: int) -> None:
    """Hand a curve to a later attempt."""
    _abandon(connection, curves.c.id == curve.id, step, HELD if curve.held else REPEATED)
    values: dict[str, Any] = {"attempt": attempt, "first_step": step}
    if step <= curve.last_step:
        values["outline"] = None
    if step <= (curve.first_repeat or 0):
        values["first_repeat"] = None
    connection.execute(update(curves).filter_by(id=curve.id), values)


def _join(connection: Connection, curve: _Curve, held: _Curve) -> None:
    """Move a held curve's points to the curve that counts, in place of those that they cover."""
    point, own = curve_points.c, curves.c.id == held.id
    first = connection.execute(select(func.min(point.step)).filter_by(curve=held.id)).scalar_one()
    _go_on_from(connection, curve, held.attempt, first)
    rest = point["step", "value", "nonfinite", "logged_at"]
    source = select(literal(curve.id), *rest).where(point.curve == held.id)
    connection.execute(insert(curve_points).from_select([point.curve, *rest], source))
    repeats.follow(connection, own, 0, HELD, REPEATED)
    repeats.mark(connection, curve.id, held.first_repeat)
    connection.execute(update(curves).filter_by(id=curve.id), {"first_step": held.first_step})
    connection.execute(delete(curve_points).filter_by(curve=held.id))
    connection.execute(delete(curves).where(own))


def _set_aside(connection: Connection, batch: Batch) -> None:
    if not batch.values:
        return
    there = repeats.stored_at(connection, abandoned_points, batch, **batch.whose)
    values, _ = repeats.keep(connection, batch, there, ABANDONED)
    rows = [
        batch.whose | {"step": step, "logged_at": batch.times.get(step)} | split_value(value)
        for step, value in values.items()
    ]
    put_rows(connection, abandoned_points, rows)


def _abandon(
    connection: Connection, which: ColumnElement[bool], first_step: int, repeated_as: str
) -> None:
    repeats.follow(connection, which, first_step, repeated_as, ABANDONED)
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
