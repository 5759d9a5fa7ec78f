"""Runs that a user's script records itself. Storing the same changes twice alters nothing."""

import json
import time
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    Executable,
    bindparam,
    case,
    delete,
    func,
    insert,
    select,
    update,
)

from ...core.basics.hashing import digest
from ...core.basics.values import config_json, without_seed
from .. import schema, studies
from ..engine.database import now, put_rows
from ..files import blobs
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
    found = connection.execute(_FIND, {"run_id": run_id}).mappings().first()
    if found is None and changes.begin is None:
        return None
    run = dict(found) if found else _begin(connection, run_id, session, changes)
    attempt, values = None, {}
    if run["attempts"] > 1 or run["worker_id"] != session:
        attempt = resumed.Attempt(connection, run, session, changes)
        changes, values = attempt.admitted, attempt.run_values

    before = json.loads(run["summary"])
    number, provisional = (attempt.number, attempt.provisional) if attempt else (1, False)
    changed = curves.write(
        connection, run["id"], number, changes.points, before, provisional=provisional
    )
    changed |= outcomes.write_results(connection, run["id"], changes.results)
    scores.put(connection, run["id"], changed)
    _write_named(connection, run["id"], changes)
    if changed:
        values["summary"] = json.dumps(before | changed)
    if changes.notes is not None:
        values |= {"notes": changes.notes, "notes_at": changes.at}

    if held := run["worker_id"] == session and run["status"] in ("running", "lost"):
        values |= {"status": "running", "lease": lease_seconds, "age": None}
        if changes.end:
            values |= _ending(run, changes.end)
    status = values.get("status", run["status"])
    if attempt:
        values |= attempt.close(lease_seconds, held=held)
    connection.execute(_update(now(connection), held), values | {"run": run["id"]})
    return Stored(status, attempt.remarks if attempt else [])


def replace(connection: Connection, run: int, session: str, changes: Changes) -> None:
    """Empty a run that came from another tracker, so that its later copy can be stored."""
    outcomes.clear(connection, run, [schema.params, schema.scores])
    connection.execute(delete(schema.tags).filter_by(run=run, set_at=None))
    connection.execute(update(schema.attempts).filter_by(run=run, number=1), {"session": session})
    assert changes.begin
    values = {"status": "running", "worker_id": session, "summary": "{}", "precedence": None}
    connection.execute(update(runs).filter_by(id=run).values(values | _identity(changes.begin)))
    outcomes.write_params(
        connection, run, changes.begin["config"], changes.begin.get("numbers", {})
    )


def _write_named(connection: Connection, run: int, changes: Changes) -> None:
    """Store budgets, tags and artifacts."""
    outcomes.write_budgets(connection, run, changes.budgets.values(), enforced=False, at=changes.at)
    own = {"run": run, "set_at": changes.at}
    tags = [own | {"name": name, "value": value} for name, value in changes.tags.items()]
    put_rows(connection, schema.tags, tags)
    files = []
    for name, data in changes.artifacts.items():
        if isinstance(data, Path):
            files.append(own | {"name": name, "sha256": blobs.put_file(connection, data)})
        else:
            files.append(own | {"name": name, "sha256": blobs.put(connection, data)})
    put_rows(connection, schema.artifacts, files)


def _ending(run: dict[str, Any], end: dict[str, Any]) -> dict[str, Any]:
    """The values that an ending gives a run's row."""
    values = {key: value for key, value in end.items() if key not in ("at", "stated")}
    values |= {"lease": None, "age": time.time() - end["at"]}
    if end["status"] == UNKNOWN:
        values |= {"status": "succeeded", "ending_unknown": True}
    if end.get("archived"):
        values["archived_at"] = end["at"]
    return values | {"precedence": resumed.precedence(run, end["status"])}


def _identity(begin: dict[str, Any]) -> dict[str, Any]:
    shared = config_json(without_seed(begin["config"], begin["seed"]))
    return {
        "config": config_json(begin["config"]),
        "config_hash": digest([EXPERIMENT, shared, begin["dataset"], begin["synthetic"]]),
        "seed": stored_seed(begin["seed"]),
    }


def _begin(connection: Connection, run_id: str, session: str, changes: Changes) -> dict[str, Any]:
    assert changes.begin
    begin = changes.begin | _identity(changes.begin)
    numbers = begin.pop("numbers", {})
    studies.begin(connection, begin["study"], begin["owner"])
    begin |= {"experiment": EXPERIMENT, "requires": REQUIRES, "tracked": True, "attempts": 1}
    begin |= {"run_id": run_id, "worker_id": session, "status": "running"}
    begin["age"] = time.time() - begin["at"]
    run = dict(connection.execute(_insert(now(connection)), begin).mappings().one())
    outcomes.write_params(connection, run["id"], changes.begin["config"], numbers)
    studies.count_in(connection, begin["study"], [run["id"]])
    return run


# Built once, since building a statement takes longer than running it.
@cache
def _insert(clock: ColumnElement[float]) -> Executable:
    """Dated back by its `age`, so that a run which arrives late replaces no later one.

    Where the script's clock agrees, its own time is taken, which keeps quick runs in their order.
    """
    at, age = (bindparam(name, type_=Double) for name in ("at", "age"))
    started = case((func.abs(clock - age - at) < 1, at), else_=clock - age)
    return insert(runs).values(created_at=started, started_at=started).returning(*runs.c[_OF_RUN])


@cache
def _update(clock: ColumnElement[float], held: bool) -> Executable:
    touch = update(runs).where(runs.c.id == bindparam("run")).values(changed_at=clock)
    lease, age = (bindparam(name, type_=Double) for name in ("lease", "age"))
    return touch.values(lease_expires_at=clock + lease, finished_at=clock - age) if held else touch
