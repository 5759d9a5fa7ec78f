"""A run's attempts. Its own row stands for the latest until that is copied to `attempts`."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, case, exists, func, literal, select, true

from ..engine.database import upsert
from ..schema import UNKNOWN, attempts, runs

# What a run's own row says of its latest attempt, as the columns of `attempts`.
_LATEST: dict[str, Any] = {each.name: runs.c.get(each.name) for each in attempts.c} | {
    "run": runs.c.id,
    "number": runs.c.attempts,
    "session": func.coalesce(runs.c.worker_id, ""),
    "status": case((runs.c.ending_unknown, UNKNOWN), else_=runs.c.status),
    "worked": true(),
}


def record(connection: Connection, which: ColumnElement[bool], **ending: Any) -> None:
    """Copy the latest attempt of each run that matches, unless it is there. `ending` overrides."""
    given = {key: literal(v) if isinstance(v, str) else v for key, v in ending.items()}
    copied = upsert(connection, attempts).from_select(list(_LATEST), _latest(which, given))
    connection.execute(copied.on_conflict_do_nothing())


def of_run(connection: Connection, run: int) -> list[dict[str, Any]]:
    """Every attempt of a run in order, as rows of `attempts`."""
    latest = _latest((runs.c.id == run) & (runs.c.status != "queued"), {})
    found = [
        dict(row)
        for query in (select(attempts).filter_by(run=run), latest)
        for row in connection.execute(query).mappings()
    ]
    return sorted(found, key=lambda row: (row["number"], row["started_at"] or 0, row["session"]))


def _latest(which: ColumnElement[bool], ending: dict[str, Any]) -> Select[Any]:
    copied = exists().where(attempts.c.run == runs.c.id, attempts.c.number == runs.c.attempts)
    columns = (value.label(name) for name, value in (_LATEST | ending).items())
    return select(*columns).where(which, runs.c.attempts > 0, ~copied)
