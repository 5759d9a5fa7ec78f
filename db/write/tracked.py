"""Runs that a user's script records itself. Storing the same changes twice alters nothing."""

import json
import time
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    Executable,
    RowMapping,
    Table,
    bindparam,
    case,
    delete,
    func,
    select,
    update,
)

from ...core.basics.hashing import digest
from ...core.basics.values import config_json, without_seed
from .. import schema, studies
from ..engine.database import Inserter, inserter, now
from ..engine.rows import Rows, put_rows, put_tables
from ..schema import UNKNOWN, runs, stored_seed
from . import curves, outcomes, resumed, scores
from .changes import Changes

EXPERIMENT, REQUIRES = "tracked", "{}"

_OF_RUN = (
    *("id", "status", "worker_id", "attempts", "summary", "precedence", "held_results"),
    *("created_at", "started_at"),
)
_FIND = (
    select(*runs.c[_OF_RUN])
    .where(runs.c.run_id == bindparam("run_id"))
    .with_for_update(key_share=True)
)


@dataclass
class Stored:
    """The run's status afterwards, and anything that its script should be told."""

    status: str
    remarks: list[str] = field(default_factory=list)


def store(
    connection: Connection, run_id: str, session: str, changes: Changes, lease_seconds: float
) -> Stored | None:
    """Write the changes and renew the lease. None if the run is not here.

    The state is left alone once the run has ended, been cancelled, or passed to another session.
    """
    new = _add(connection, run_id, session, changes, lease_seconds) if changes.begin else None
    if not (found := new or connection.execute(_FIND, {"run_id": run_id}).mappings().first()):
        return None
    run, attempt, values = dict(found), None, {}
    if run["attempts"] > 1 or run["worker_id"] != session:
        attempt = resumed.Attempt(connection, run, session, changes)
        changes, values = attempt.admitted, attempt.run_values

    before = json.loads(run["summary"])
    number, provisional = (attempt.number, attempt.provisional) if attempt else (1, False)
    changed = curves.write(
        connection, run["id"], number, changes.points, before, provisional=provisional
    )
    if new and not changed:  # its row is complete as it was inserted
        put_tables(connection, _rows(connection, run["id"], changes, before, with_params=True))
        return Stored(run["status"])
    changed |= outcomes.scores_of(changes.results)
    put_tables(connection, _rows(connection, run["id"], changes, changed, with_params=bool(new)))
    if changed:
        values["summary"] = json.dumps(before | changed)
    if held := run["worker_id"] == session and run["status"] in ("running", "lost"):
        values |= _state(changes.end, lease_seconds)
        if changes.end:
            values["precedence"] = resumed.precedence(run, changes.end["status"])
    status = values.get("status", run["status"])
    if attempt:
        values |= attempt.close(lease_seconds, held=held)
    values |= _notes(changes) | {"run": run["id"]}
    connection.execute(_update(now(connection), held), values)
    return Stored(status, attempt.remarks if attempt else [])


def replace(connection: Connection, run: int, session: str, changes: Changes) -> None:
    """Empty a run that came from another tracker, so that its later copy can be stored."""
    outcomes.clear(connection, run, [schema.params, schema.scores])
    connection.execute(delete(schema.tags).filter_by(run=run, set_at=None))
    connection.execute(update(schema.attempts).filter_by(run=run, number=1), {"session": session})
    assert changes.begin
    values = {"status": "running", "worker_id": session, "summary": "{}", "precedence": None}
    connection.execute(update(runs).filter_by(id=run).values(values | _identity(changes.begin)))
    settings = outcomes.param_rows(run, changes.begin["config"], changes.begin["numbers"])
    put_rows(connection, schema.params, settings)


def _rows(
    connection: Connection,
    run: int,
    changes: Changes,
    changed: dict[str, float],
    *,
    with_params: bool,
) -> dict[Table, Rows]:
    """All that some changes add, but for points and the run's own row. `changed` are its scores."""
    at, begin = changes.at, changes.begin if with_params else None
    tags = [{"run": run, "name": k, "value": v, "set_at": at} for k, v in changes.tags.items()]
    settings = outcomes.param_rows(run, begin["config"], begin.get("numbers", {})) if begin else []
    return outcomes.result_rows(run, changes.results) | {
        schema.params: settings,
        schema.scores: scores.rows(run, changed),
        schema.budgets: outcomes.budget_rows(run, changes.budgets.values(), enforced=False, at=at),
        schema.tags: tags,
        schema.artifacts: outcomes.artifact_rows(connection, run, changes.artifacts, at),
    }


def _state(end: dict[str, Any] | None, lease_seconds: float) -> dict[str, Any]:
    """The values of a run's row while it goes on, or once it has ended `age` seconds ago."""
    if not end:
        return {"status": "running", "lease": lease_seconds, "age": None}
    values = {key: value for key, value in end.items() if key not in ("at", "stated")}
    if end["status"] == UNKNOWN:
        values |= {"status": "succeeded", "ending_unknown": True}
    if end.get("archived"):
        values["archived_at"] = end["at"]
    return values | {"lease": None, "age": time.time() - end["at"]}


def _notes(changes: Changes) -> dict[str, Any]:
    return {} if changes.notes is None else {"notes": changes.notes, "notes_at": changes.at}


def _identity(begin: dict[str, Any]) -> dict[str, Any]:
    shared = config_json(without_seed(begin["config"], begin["seed"]))
    return {
        "config": config_json(begin["config"]),
        "config_hash": digest([EXPERIMENT, shared, begin["dataset"], begin["synthetic"]]),
        "seed": stored_seed(begin["seed"]),
    }


def _add(
    connection: Connection, run_id: str, session: str, changes: Changes, lease_seconds: float
) -> RowMapping | None:
    """Insert a run's row as these changes leave it, but for its curves. None if it is there."""
    assert changes.begin
    row = {key: value for key, value in changes.begin.items() if key != "numbers"}
    row |= _identity(changes.begin) | _notes(changes) | _state(changes.end, lease_seconds)
    row |= {"experiment": EXPERIMENT, "requires": REQUIRES, "tracked": True, "attempts": 1}
    row |= {"run_id": run_id, "worker_id": session}
    row["summary"] = json.dumps(outcomes.scores_of(changes.results))
    status = changes.end["status"] if changes.end else "running"
    row["sign"] = resumed.precedence({"created_at": 1, "precedence": None}, status)
    studies.begin(connection, row["study"], row["owner"])
    statement = _insert(now(connection), inserter(connection))
    row["since"] = time.time() - row["at"]
    if added := connection.execute(statement, row).mappings().first():
        studies.count_in(connection, row["study"], [added["id"]])
    return added


# Built once, since building a statement takes longer than running it.
@cache
def _insert(clock: ColumnElement[float], insert: Inserter) -> Executable:
    """Dated back to when it began, so that a run which arrives late replaces no later one.

    Where the script's clock agrees, its own time is taken, which keeps quick runs in their order.
    """
    at, since, sign = (bindparam(name, type_=Double) for name in ("at", "since", "sign"))
    started = case((func.abs(clock - since - at) < 1, at), else_=clock - since)
    new = insert(runs)
    times = {"created_at": started, "started_at": started, "precedence": sign * started}
    new = new.values(changed_at=clock, **times, **_held(clock))
    return new.on_conflict_do_nothing(index_elements=["run_id"]).returning(*runs.c[_OF_RUN])


@cache
def _update(clock: ColumnElement[float], held: bool) -> Executable:
    touch = update(runs).where(runs.c.id == bindparam("run")).values(changed_at=clock)
    return touch.values(_held(clock)) if held else touch


def _held(clock: ColumnElement[float]) -> dict[str, ColumnElement[float]]:
    lease, age = (bindparam(name, type_=Double) for name in ("lease", "age"))
    return {"lease_expires_at": clock + lease, "finished_at": clock - age}
