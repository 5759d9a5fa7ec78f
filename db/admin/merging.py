"""Merge one database into another, run by run. Merging again changes nothing.

Of two copies of a run, the one that has gone further stays, with the later of each edit. If each
has gone its own way, the other copy is kept too, as an archived run. A run that only the
source has arrives as it is, in the bin or out of it; otherwise the bin is each database's own.
"""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from sqlalchemy import Connection, insert, select

from ...core.basics.errors import listing
from ...core.basics.text import count
from .. import saved, schema
from ..engine.database import Database, take_turns, upsert
from ..engine.rows import put_rows
from ..files import blobs, datasets, uploads
from ..read import lookup
from ..schema import runs
from ..write.tracked import is_gone
from .run_copies import OF_BIN, Copy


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
    merged, deleted, binned = Merged(), 0, 0
    with source.read() as theirs:
        with target.write() as ours:
            take_turns(ours)
            merged.notes, kept = _shared(theirs, ours), _deletions(theirs, ours)
        # A run's row comes after that of the run it builds on, so this has it by then.
        local: dict[int, int] = {}
        run_ids = list(theirs.scalars(select(runs.c.run_id).order_by(runs.c.id)))
        for done, run_id in enumerate(run_ids, 1):
            run = Copy.find(theirs, run_id)
            assert run
            _bring_files(run, target)
            with target.write() as ours:
                take_turns(ours)
                # Locked, so that a worker cannot finish it between this look and the change.
                here = Copy.find(ours, run_id, lock=True)
                upstream = run.row["upstream"]
                if is_gone(ours, run_id):
                    deleted += 1
                elif here and run.binned and not here.binned:
                    kept.append(run_id[:8])
                    local[run.id] = here.id
                elif upstream and not _can_build_on(ours, local.get(upstream), here or run):
                    merged.notes.append(
                        f"Run {run_id[:8]} was left out, since it builds on one that was deleted."
                    )
                else:
                    run.row["upstream"] = upstream and local[upstream]
                    local[run.id] = _run(run, here, ours, merged)
                    binned += bool(here and here.binned and not run.binned)
            progress(done, len(run_ids))
    if kept:
        merged.notes.append(f"Deleted in the source, and kept here: {listing(kept)}.")
    if binned:
        merged.notes.append(
            f"Left {count(binned, 'run')} in the bin here; `worldlab restore` lists what is in it."
        )
    if deleted:
        merged.notes.append(f"Left out {count(deleted, 'run')} that had been deleted here.")
    return merged


def _bring_files(run: Copy, target: Database) -> None:
    """Before the run's own transaction, which every other writer may have to wait for."""
    sizes = run.file_sizes()
    if sum(sizes.values()) > blobs.LARGE_BYTES:
        with target.read() as ours:
            if is_gone(ours, run.row["run_id"]):
                return
        for sha256, size_bytes in sizes.items():
            uploads.copy(run.connection, target, sha256, size_bytes)


def _can_build_on(target: Connection, upstream: int | None, run: Copy) -> bool:
    """Only a run in the bin can build on one in the bin."""
    if upstream is None:
        return False
    return run.binned or target.scalar(select(runs.c.binned_at).filter_by(id=upstream)) is None


def _deletions(theirs: Connection, ours: Connection) -> list[str]:
    """Remember what the source has deleted for good, and name those of them that are kept here."""
    kept = []
    for row in lookup.rows(theirs, select(schema.deleted_runs)):
        if Copy.find(ours, row["run_id"]):
            kept.append(row["run_id"][:8])
        else:
            ours.execute(upsert(ours, schema.deleted_runs).on_conflict_do_nothing(), row)
    return kept


def _shared(theirs: Connection, ours: Connection) -> list[str]:
    """Studies, datasets, saved queries and views. Where both have a name, the target's stays."""
    notes = []
    for table, (noun, _) in saved.KINDS.items():
        known = saved.every(ours, table)
        for name, (content, _) in saved.every(theirs, table).items():
            if name in known and known[name][0] != content:
                notes.append(f"Both have a saved {noun} {name!r}; the target's was kept.")
    uncounted = select(*schema.studies.c["name", "owner", "created_at"])
    for table, query in ((schema.studies, uncounted), *((t, select(t)) for t in saved.KINDS)):
        if rows := lookup.rows(theirs, query):
            ours.execute(upsert(ours, table).on_conflict_do_nothing(), rows)

    before = {row["name"]: row["fingerprint"] for row in datasets.current(ours)}
    for row in lookup.rows(theirs, select(schema.datasets).order_by(schema.datasets.c.id)):
        del row["id"]
        version = {key: row[key] for key in ("name", "fingerprint", "created_at")}
        if not ours.scalar(select(schema.datasets.c.id).filter_by(**version)):
            blobs.copy(theirs, ours, row["sha256"])
            ours.execute(insert(schema.datasets), row)
            its_splits = select(schema.splits).filter_by(fingerprint=row["fingerprint"])
            put_rows(ours, schema.splits, lookup.rows(theirs, its_splits))
    for row in datasets.current(ours):
        if before.get(row["name"], row["fingerprint"]) != row["fingerprint"]:
            notes.append(
                f"The dataset {row['name']!r} now means the source's version, which is later."
            )
    return notes


def _run(theirs: Copy, ours: Copy | None, target: Connection, merged: Merged) -> int:
    """Merge one run, count it, and give its row id in the target."""
    if ours is None:
        merged.added += 1
        return theirs.add_to(target)

    further = _further(theirs, ours)
    kept, other = (theirs, ours) if further else (ours, theirs)
    if apart := other.work_unknown_to(kept):
        other = other.with_values(**{name: ours.row[name] for name in OF_BIN})
        _keep_aside(other, apart[0], target, merged, "target's" if further else "source's")
    changed = ours.take_edits(theirs, with_files=further or not apart)
    if further or not apart:
        changed |= ours.take_attempts(theirs)
    if further:
        ours.take_work(theirs)
    if further or changed:
        merged.updated += 1
    else:
        merged.unchanged += 1
    return ours.id


def _further(theirs: Copy, ours: Copy) -> bool:
    """Whether the source has taken the run further. A worker's success is never replaced."""
    if theirs.row["tracked"]:
        return bool(theirs.work_unknown_to(ours)) and not ours.work_unknown_to(theirs)
    here, there = ours.row["status"], theirs.row["status"]
    if "succeeded" in (here, there):
        return bool(here != "succeeded")
    tried = there in ("failed", "lost") and theirs.row["attempts"] > ours.row["attempts"]
    return bool(tried and here != "running")


def _keep_aside(other: Copy, session: str, target: Connection, merged: Merged, whose: str) -> None:
    """Store a copy that has gone its own way as an archived run, with an id made from its own."""
    run_id = other.row["run_id"]
    aside = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{run_id} {session}"))
    if is_gone(target, aside):
        return
    renamed = other.with_values(run_id=aside, archived=True, archived_at=0.0)
    if (before := Copy.find(target, aside, lock=True)) is None:
        renamed.add_to(target)
    elif _further(renamed, before):
        before.take_edits(renamed, with_files=True)
        before.take_attempts(renamed)
        before.take_work(renamed)
    elif renamed.work_unknown_to(before):
        _keep_aside(renamed, other.row["worker_id"] or "", target, merged, whose)
        return
    merged.notes.append(
        f"Conflict: run {run_id[:8]} went on in both databases. The {whose} copy is kept whole as "
        f"the archived run {aside[:8]}; `worldlab archive` chooses which of them counts."
    )
