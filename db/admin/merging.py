"""Merge one database into another, run by run. Merging again changes nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Select, Table, insert, select, update

from ...core.analysis.variants import Row
from .. import schema, studies
from ..engine.database import Database, take_turns, upsert
from ..files import blobs, datasets
from ..read import lookup
from ..schema import curve_points, curves, runs
from ..write import outcomes

_ROWS_AT_ONCE = 10_000
_RECORDS = (
    schema.params,
    schema.scores,
    schema.tags,
    schema.budgets,
    schema.results,
    schema.unit_results,
    schema.logs,
    schema.artifacts,
    schema.saved_states,
)


@dataclass
class Merged:
    """Counts of runs, and anything that the user should know."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    notes: list[str] = field(default_factory=list)


def merge(
    source: Database,
    target: Database,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Merged:
    """Copy one moment of `source`. Each run arrives whole, so an interrupted merge can be rerun."""
    merged = Merged()
    with source.read() as theirs:
        with target.write() as ours:
            take_turns(ours)
            merged.notes = _shared(theirs, ours)
        # A run's row comes after that of the run it builds on, so this has it by then.
        local: dict[int, int] = {}
        ids = list(theirs.scalars(select(runs.c.id).order_by(runs.c.id)))
        for their_id in ids:
            (run,) = lookup.rows(theirs, select(runs).filter_by(id=their_id))
            del run["id"]
            run["upstream"] = run["upstream"] and local[run["upstream"]]
            with target.write() as ours:
                take_turns(ours)
                local[their_id] = _run(theirs, ours, their_id, run, merged)
            progress(len(local), len(ids))
    return merged


def _shared(theirs: Connection, ours: Connection) -> list[str]:
    """Studies, datasets and saved queries. Where both have a name, the target's stays."""
    notes, known = (
        [],
        {row["name"]: row["sql"] for row in lookup.rows(ours, select(schema.queries))},
    )
    for row in lookup.rows(theirs, select(schema.queries)):
        if known.get(row["name"], row["sql"]) != row["sql"]:
            notes.append(f"Both have a saved query {row['name']!r}; the target's was kept.")
    uncounted = select(*schema.studies.c["name", "owner", "created_at"])
    for table, query in ((schema.studies, uncounted), (schema.queries, select(schema.queries))):
        if rows := lookup.rows(theirs, query):
            ours.execute(upsert(ours, table).on_conflict_do_nothing(), rows)

    before = {row["name"]: row["fingerprint"] for row in datasets.current(ours)}
    for row in lookup.rows(theirs, select(schema.datasets).order_by(schema.datasets.c.id)):
        del row["id"]
        version = {key: row[key] for key in ("name", "fingerprint", "created_at")}
        if not ours.scalar(select(schema.datasets.c.id).filter_by(**version)):
            _blob(theirs, ours, row["sha256"])
            ours.execute(insert(schema.datasets), row)
    for row in datasets.current(ours):
        if before.get(row["name"], row["fingerprint"]) != row["fingerprint"]:
            notes.append(
                f"The dataset {row['name']!r} now means the source's version, which is later."
            )
    return notes


def _run(theirs: Connection, ours: Connection, their_id: int, run: Row, merged: Merged) -> int:
    # Locked, so that a worker cannot finish it between this look and the change.
    mine = ours.execute(
        select(*runs.c["id", "status", "attempts", "worker_id", "changed_at"])
        .filter_by(run_id=run["run_id"])
        .with_for_update()
    ).first()
    if mine is None:
        our_id: int = ours.execute(insert(runs).returning(runs.c.id), run).scalar_one()
        studies.count_in(ours, run["study"], [our_id])
        merged.added += 1
    elif _further(run, mine):
        our_id = mine.id
        ours.execute(
            update(runs)
            .filter_by(id=our_id)
            .values({k: v for k, v in run.items() if k != "archived"})
        )
        outcomes.clear(ours, our_id, _RECORDS)
        merged.updated += 1
    else:
        merged.unchanged += 1
        if (
            run["tracked"]
            and run["worker_id"] != mine.worker_id
            and run["attempts"] >= mine.attempts
        ):
            merged.notes.append(
                f"Run {run['run_id'][:8]} went on in both databases; the target's was kept."
            )
        return mine.id

    for artifact in lookup.artifacts(theirs, their_id):
        _blob(theirs, ours, artifact["sha256"])
    for table in _RECORDS:
        _rows(theirs, ours, table, select(table).filter_by(run=their_id), run=our_id)
    for curve in lookup.rows(theirs, select(curves).filter_by(run=their_id)):
        new = insert(curves).values(run=our_id, method=curve["method"], name=curve["name"])
        points = select(curve_points).filter_by(curve=curve["id"])
        _rows(
            theirs,
            ours,
            curve_points,
            points,
            curve=ours.execute(new.returning(curves.c.id)).scalar_one(),
        )
    return our_id


def _further(run: Row, mine: Any) -> bool:
    """Whether the source has taken the run further. A worker's success is never replaced."""
    if run["tracked"] and run["worker_id"] == mine.worker_id:
        return bool(run["changed_at"] > mine.changed_at)
    if run["tracked"]:
        return bool(run["attempts"] > mine.attempts and run["started_at"] >= mine.changed_at)
    if mine.status == "succeeded" or run["status"] == "succeeded":
        return bool(mine.status != "succeeded")
    tried = run["status"] in ("failed", "lost") and run["attempts"] > mine.attempts
    return bool(mine.status == "queued" and tried)


def _blob(theirs: Connection, ours: Connection, sha256: str) -> None:
    if not ours.scalar(select(schema.blobs.c.sha256).filter_by(sha256=sha256)):
        blobs.put(ours, blobs.get(theirs, sha256))


def _rows(
    theirs: Connection, ours: Connection, table: Table, query: Select[Any], **key: int
) -> None:
    found = theirs.execute(
        query.execution_options(yield_per=_ROWS_AT_ONCE) if table is curve_points else query
    )
    for rows in found.mappings().partitions(_ROWS_AT_ONCE):
        ours.execute(insert(table), [{**row, **key} for row in rows])
