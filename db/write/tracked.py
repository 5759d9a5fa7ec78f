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
    insert,
    select,
    update,
)

from ...core.basics.hashing import digest
from ...core.basics.values import config_json, without_seed
from .. import schema, studies
from ..engine.database import now, put_rows
from ..files import blobs
from ..schema import runs
from . import curves, outcomes, scores

EXPERIMENT, REQUIRES = "tracked", "{}"

_CLEARED = dict.fromkeys(["finished_at", "duration_s", "peak_memory_mb", "error", "traceback"])
_FIND = (
    select(*runs.c["id", "status", "worker_id", "summary"])
    .where(runs.c.run_id == bindparam("run_id"))
    .with_for_update(key_share=True)
)


@dataclass
class Changes:
    """What a script has said since it last wrote. Times are by the script's own clock."""

    begin: dict[str, Any] | None = None
    """For a new run: study, owner, config, seed, dataset, synthetic, at, and its provenance."""
    points: dict[tuple[str, str], dict[int, float]] = field(default_factory=dict)
    results: list[dict[str, Any]] = field(default_factory=list)
    budgets: dict[str, dict[str, Any]] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    notes: str | None = None
    artifacts: dict[str, Path] = field(default_factory=dict)
    end: dict[str, Any] | None = None
    """Columns of the run, its status among them, and `at`."""

    def absorb(self, later: "Changes") -> None:
        """Become the effect of these changes and then those."""
        self.begin, self.end = self.begin or later.begin, later.end or self.end
        for key, values in later.points.items():
            self.points.setdefault(key, {}).update(values)
        self.results += later.results
        self.budgets |= later.budgets
        self.tags |= later.tags
        self.artifacts |= later.artifacts
        self.notes = self.notes if later.notes is None else later.notes


def store(
    connection: Connection, run_id: str, session: str, changes: Changes, lease_seconds: float
) -> str | None:
    """Write the changes and renew the lease. Gives the run's status, or None if it is not here.

    Records are always taken. The state is left alone once the run has ended, been cancelled, or
    been resumed by another session.
    """
    found = connection.execute(_FIND, {"run_id": run_id}).first()
    if found is None and changes.begin is None:
        return None
    run, status, holder, summary = found or (
        _begin(connection, run_id, session, changes),
        *("running", session, "{}"),
    )

    before = json.loads(summary)
    changed = curves.write(connection, run, changes.points, before)
    changed |= outcomes.write_results(connection, run, changes.results)
    scores.put(connection, run, changed)
    outcomes.write_budgets(connection, run, changes.budgets.values(), enforced=False)
    tags = [{"run": run, "name": name, "value": value} for name, value in changes.tags.items()]
    put_rows(connection, schema.tags, tags)
    files = [
        {"run": run, "name": name, "sha256": blobs.put_file(connection, file)}
        for name, file in changes.artifacts.items()
    ]
    put_rows(connection, schema.artifacts, files)

    values: dict[str, Any] = {"summary": json.dumps(before | changed)} if changed else {}
    if changes.notes is not None:
        values["notes"] = changes.notes
    if held := holder == session and status in ("running", "lost"):
        values |= {"status": "running", "lease": lease_seconds, "age": None}
        if changes.end:
            values |= changes.end | {"lease": None}
            values["age"] = time.time() - values.pop("at")
    connection.execute(_update(now(connection), held), values | {"run": run})
    return str(values.get("status", status))


def resume(
    connection: Connection, run: int, session: str, lease_seconds: float, where: dict[str, Any]
) -> None:
    """Hand a run to a new session, as another attempt with the provenance in `where`."""
    connection.execute(
        update(runs)
        .filter_by(id=run)
        .values(
            status="running",
            worker_id=session,
            attempts=runs.c.attempts + 1,
            started_at=now(connection),
            changed_at=now(connection),
            lease_expires_at=now(connection) + lease_seconds,
            **_CLEARED,
            **where,
        )
    )


def replace(connection: Connection, run: int, session: str, changes: Changes) -> None:
    """Empty a run that came from another tracker, so that its later copy can be stored."""
    outcomes.clear(connection, run, [schema.params, schema.scores, schema.tags])
    assert changes.begin
    values = _identity(changes.begin) | {"status": "running", "worker_id": session, "summary": "{}"}
    connection.execute(update(runs).filter_by(id=run).values(values))
    outcomes.write_params(
        connection, run, changes.begin["config"], changes.begin.get("numbers", {})
    )


def _identity(begin: dict[str, Any]) -> dict[str, Any]:
    shared = config_json(without_seed(begin["config"], begin["seed"]))
    return {
        "config": config_json(begin["config"]),
        "config_hash": digest([EXPERIMENT, shared, begin["dataset"], begin["synthetic"]]),
        "seed": begin["seed"],
    }


def _begin(connection: Connection, run_id: str, session: str, changes: Changes) -> int:
    assert changes.begin
    begin = changes.begin | _identity(changes.begin)
    begin["age"] = time.time() - begin.pop("at")
    numbers = begin.pop("numbers", {})
    studies.begin(connection, begin["study"], begin["owner"])
    own = {"experiment": EXPERIMENT, "requires": REQUIRES, "tracked": True, "attempts": 1}
    run: int = connection.execute(
        _insert(now(connection)),
        begin | own | {"run_id": run_id, "worker_id": session, "status": "running"},
    ).scalar_one()
    outcomes.write_params(connection, run, changes.begin["config"], numbers)
    studies.count_in(connection, begin["study"], [run])
    return run


# Built once, since building a statement takes longer than running it.
@cache
def _insert(clock: ColumnElement[float]) -> Executable:
    """Dated back by its `age`, so that a run which arrives late supersedes no later one."""
    started = clock - bindparam("age", type_=Double)
    return insert(runs).values(created_at=started, started_at=started).returning(runs.c.id)


@cache
def _update(clock: ColumnElement[float], held: bool) -> Executable:
    touch = update(runs).where(runs.c.id == bindparam("run")).values(changed_at=clock)
    lease, age = (bindparam(name, type_=Double) for name in ("lease", "age"))
    return touch.values(lease_expires_at=clock + lease, finished_at=clock - age) if held else touch
