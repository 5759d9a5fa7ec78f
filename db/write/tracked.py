"""Runs that a user's script records itself. Storing the same changes twice alters nothing."""

import json
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from sqlalchemy import (
    Boolean,
    ColumnElement,
    Connection,
    Double,
    Executable,
    RowMapping,
    bindparam,
    case,
    delete,
    func,
    select,
    update,
)

from ...core.basics.hashing import digest
from ...core.basics.values import config_json, seed_in, shared_settings
from ...core.contract import score_names
from .. import outlines, schema, studies
from ..engine.database import Inserter, inserter, now
from ..engine.rows import put_rows, put_tables
from ..schema import UNKNOWN, deleted_runs, runs, stored_seed, true_seed
from . import outcomes, ranks, records, resumed, rivals
from .changes import Changes

EXPERIMENT, REQUIRES = "tracked", "{}"
# What `store` gives as the status of a run that someone has deleted.
DELETED = "deleted"

_OF_RUN = (
    *records.OF_RUN,
    *("status", "worker_id", "attempts", "precedence", "held_results", "created_at", "started_at"),
    "binned_at",
)
_FIND = (
    select(*runs.c[_OF_RUN])
    .where(runs.c.run_id == bindparam("run_id"))
    .with_for_update(key_share=True)
)
_IS_GONE = select(deleted_runs.c.run_id).where(deleted_runs.c.run_id == bindparam("run_id"))


@dataclass
class Receipt:
    """The run's status afterwards, and anything that its script should be told."""

    status: str
    remarks: list[str] = field(default_factory=list)
    news: list[str] = field(default_factory=list)
    """What it should be told although all of it was stored."""


def store(
    connection: Connection, run_id: str, session: str, changes: Changes, lease_seconds: float
) -> Receipt | None:
    """Write the changes and renew the lease. None if the run has never been here.

    The state is left alone once the run has ended, been cancelled, or passed to another session.
    """
    gone = Receipt(DELETED, ["has been deleted, so nothing more of it is stored."])
    if changes.begin and is_gone(connection, run_id):
        return gone
    new = _add(connection, run_id, session, changes, lease_seconds) if changes.begin else None
    if not (found := new or connection.execute(_FIND, {"run_id": run_id}).mappings().first()):
        return gone if is_gone(connection, run_id) else None
    run, attempt, values = dict(found), None, {}
    if new:
        assert changes.begin
        config, numbers = changes.begin["config"], changes.begin.get("numbers", {})
        settings = {schema.params: outcomes.param_rows(run["id"], config, numbers)}
        if not (changes.points or changes.config):  # its row is complete as it was inserted
            made = records.rows(connection, run["id"], 1, changes, json.loads(run["summary"]))
            put_tables(connection, made | settings)
            ranks.put_in_order(connection, run["id"], changes)
            return Receipt(run["status"], news=rivals.remarks(connection, run["id"], changes))
        put_tables(connection, settings)
    elif run["attempts"] > 1 or run["worker_id"] != session:
        attempt = resumed.Admission(connection, run, session, changes)
        changes, values = attempt.admitted, attempt.run_values

    number, provisional = (attempt.number, attempt.provisional) if attempt else (1, False)
    values |= records.write(connection, run, number, changes, provisional=provisional)
    if changes.end and (changes.points or score_names.has_curves(json.loads(run["summary"]))):
        outlines.complete(connection, run["id"])
    if changes.config:
        values |= _reconfigure(connection, run["id"], changes.config)
    if held := run["worker_id"] == session and run["status"] in ("running", "lost"):
        values |= _state(changes.end, lease_seconds)
        if changes.end:
            values["precedence"] = resumed.precedence(run, changes.end["status"])
    status = values.get("status", run["status"])
    if attempt:
        values |= attempt.close(lease_seconds, held=held)
    connection.execute(_update(now(connection), held), values | {"run": run["id"]})
    if held:
        ranks.put_in_order(connection, run["id"], changes)
    news = rivals.remarks(connection, run["id"], changes)
    if changes.end and run["binned_at"] is not None:
        news.append(f"has been deleted; `worldlab restore {run_id[:8]}` brings all of it back.")
    return Receipt(status, attempt.remarks if attempt else [], news)


def was_deleted(connection: Connection, run_id: str) -> bool:
    """Whether someone has deleted the run with this id, into the bin or for good."""
    binned = select(runs.c.run_id).where(runs.c.run_id == run_id, runs.c.binned_at.is_not(None))
    return bool(connection.scalar(binned)) or is_gone(connection, run_id)


def is_gone(connection: Connection, run_id: str) -> bool:
    """Whether it has been emptied out of the bin."""
    return bool(connection.scalar(_IS_GONE, {"run_id": run_id}))


def replace(connection: Connection, run: int, session: str, changes: Changes) -> None:
    """Empty a run that came from another tracker, so that its later copy can be stored."""
    outcomes.clear(connection, [run], [*schema.WORK, schema.step_files])
    for table in (schema.tags, schema.artifacts):  # but for what has been added here
        connection.execute(delete(table).filter_by(run=run, set_at=None))
    connection.execute(update(schema.attempts).filter_by(run=run, number=1), {"session": session})
    assert changes.begin
    values = _identity(changes.begin) | {"status": "running", "worker_id": session, "error": None}
    values |= {"summary": "{}", "precedence": None, "ending_unknown": False}
    values["source"] = changes.begin.get("source")
    connection.execute(update(runs).filter_by(id=run).values(values))
    settings = outcomes.param_rows(run, changes.begin["config"], changes.begin["numbers"])
    put_rows(connection, schema.params, settings)


def rehash(connection: Connection) -> int:
    """Give stored runs the hashes that they would get today, and count those that change."""
    own = runs.c["id", "config", "config_hash", "seed", "dataset", "synthetic", "ignored"]
    changed = 0
    for run in connection.execute(select(*own).filter_by(tracked=True)).all():
        plain = {"config": json.loads(run.config), "ignored": json.loads(run.ignored or "[]")}
        new = _identity(run._asdict() | plain | {"seed": true_seed(run.seed)})["config_hash"]
        if new != run.config_hash:
            connection.execute(update(runs).filter_by(id=run.id).values(config_hash=new))
            changed += 1
    return changed


def _reconfigure(connection: Connection, run: int, settings: dict[str, Any]) -> dict[str, Any]:
    """Add to a run's config, and give its new identity. A seed that is the config's follows it."""
    own = runs.c["config", "seed", "dataset", "synthetic", "ignored"]
    row = dict(connection.execute(select(*own).filter_by(id=run)).mappings().one())
    before, seed = json.loads(row["config"]), true_seed(row["seed"])
    config = before | settings
    if seed in (None, seed_in(before)):
        seed = seed_in(config)
    outcomes.replace_params(connection, run, config)
    ignored = json.loads(row["ignored"] or "[]")
    return _identity(row | {"config": config, "seed": seed, "ignored": ignored})


def _state(end: dict[str, Any] | None, lease_seconds: float) -> dict[str, Any]:
    """The values of a run's row while it goes on, or once it has ended `age` seconds ago."""
    if not end:
        return {"status": "running", "lease": lease_seconds, "age": None}
    values = {key: value for key, value in end.items() if key not in ("at", "stated", "task")}
    if end["status"] == UNKNOWN:
        values |= {"status": "succeeded", "ending_unknown": True}
    if end.get("archived"):
        values["archived_at"] = end["at"]
    return values | {"lease": None, "age": time.time() - end["at"]}


def _identity(begin: Mapping[str, Any]) -> dict[str, Any]:
    ignored = begin.get("ignored", ())
    shared = config_json(shared_settings(begin["config"], begin["seed"], ignored))
    return {
        "config": config_json(begin["config"]),
        "config_hash": digest([EXPERIMENT, shared, begin["dataset"], begin["synthetic"]]),
        "seed": stored_seed(begin["seed"]),
        "ignored": config_json(ignored) if ignored else None,
    }


def _add(
    connection: Connection, run_id: str, session: str, changes: Changes, lease_seconds: float
) -> RowMapping | None:
    """Insert a run's row as these changes leave it, but for its curves. None if it is there."""
    assert changes.begin
    row = {key: value for key, value in changes.begin.items() if key != "numbers"}
    row["slack"] = sys.float_info.max if row.pop("imported", False) else 1.0
    row |= _identity(changes.begin) | records.texts(changes, {})
    row |= _state(changes.end, lease_seconds)
    row |= {"experiment": EXPERIMENT, "requires": REQUIRES, "tracked": True, "attempts": 1}
    row |= {"run_id": run_id, "worker_id": session}
    row["summary"] = json.dumps(records.scores_of(changes.results))
    row["finished"] = bool(changes.end and changes.end["status"] == "succeeded")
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

    Where the script's clock agrees to within `slack` seconds, its own time is taken, which keeps
    quick runs in their order.
    """
    at, since, slack = (bindparam(name, type_=Double) for name in ("at", "since", "slack"))
    started = case((func.abs(clock - since - at) < slack, at), else_=clock - since)
    new = insert(runs)
    precedence = case((bindparam("finished", type_=Boolean), started))
    times = {"created_at": started, "started_at": started, "precedence": precedence}
    new = new.values(changed_at=clock, **times, **_held(clock))
    return new.on_conflict_do_nothing(index_elements=["run_id"]).returning(*runs.c[_OF_RUN])


@cache
def _update(clock: ColumnElement[float], held: bool) -> Executable:
    touch = update(runs).where(runs.c.id == bindparam("run")).values(changed_at=clock)
    return touch.values(_held(clock)) if held else touch


def _held(clock: ColumnElement[float]) -> dict[str, ColumnElement[float]]:
    lease, age = (bindparam(name, type_=Double) for name in ("lease", "age"))
    return {"lease_expires_at": clock + lease, "finished_at": clock - age}
