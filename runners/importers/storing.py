"""Store another tracker's runs as tracked runs. Importing again changes only what is new."""

import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sqlalchemy import select, update

from ...core.basics.errors import InputError
from ...core.basics.hashing import digest
from ...core.basics.text import storable
from ...core.basics.values import config_json
from ...db.engine.database import Database, now, take_turns
from ...db.files import blobs, uploads
from ...db.queue import lifecycle
from ...db.schema import runs
from ...db.write import tracked
from ...db.write.changes import Changes
from ...db.write.masked import masked


@dataclass(frozen=True)
class Incoming:
    """One whole run. Where its beginning's `at` is None, it is dated by its import."""

    run_id: str
    changes: Changes
    archived: bool = False
    former_id: str = ""
    """The id of a table's run before ids named the file."""
    known_by_time: bool = False
    """Whether its name and its beginning identify it, whichever file it is in."""
    parts: Sequence[str] = ()
    """Runs that an earlier import may have made of parts of this one. They are archived."""


@dataclass
class Imported:
    """Runs added, updated and unchanged; what was altered on the way; and runs left behind."""

    counts: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    remarks: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)


def id_from(*parts: object) -> str:
    """The id that a run gets whenever, and wherever, it is imported."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, config_json(parts)))


def source_of(path: Path, part: str | None = None) -> str:
    """What tells a file or folder, or a part of one, from any other: 'ppo/progress.csv #3fa2c1'.

    It is the end of the path and a digest of all of it, so it is the same from any folder.
    """
    whole = path.resolve()
    end = storable("/".join(whole.parts[1:][-3:]))[-80:]
    return f"{end}{f', {storable(part)}' if part else ''} #{digest(bytes(whole))[:6]}"


def store_all(
    tracker: str,
    incoming: Iterable[Incoming | InputError],
    database: Database,
    imported: Imported,
    progress: Callable[[int], None],
) -> None:
    """Each run arrives whole, so an interrupted import can be run again."""
    for done, run in enumerate(incoming, 1):
        if isinstance(run, InputError):
            imported.refused.append(str(run))
        elif (outcome := _store(database, f"{tracker}-", run)) == tracked.DELETED:
            imported.notes["runs had been deleted here, and stay so"] += 1
        else:
            imported.counts[outcome] += 1
        progress(done)


def _store(database: Database, prefix: str, run: Incoming) -> str:
    # The session's name is that of the content, which is how a later import knows what changed.
    changes, session = run.changes, prefix + _content(run)[:20]
    assert changes.begin
    assert changes.end
    moment = {"at": time.time()} if changes.begin["at"] is None else {}
    begin = changes.begin | moment | {"imported": True}
    changes = masked(replace(changes, begin=begin, end=changes.end | moment))
    own = runs.c["id", "worker_id", "source", "binned_at"]
    query = select(*own).filter_by(run_id=run.run_id)
    if sum(map(blobs.size_of, changes.contents())) > blobs.LARGE_BYTES:
        with database.read() as connection:
            before = connection.execute(query).first()
            is_wanted = not tracked.was_deleted(connection, run.run_id)
        if is_wanted and not (before and _stays(before.worker_id, prefix, session)):
            stored = uploads.ahead(database, changes.contents())
            changes.move_contents(lambda _, content: stored[content])
    with database.write() as connection:
        take_turns(connection)
        before = connection.execute(query).first()
        if tracked.was_deleted(connection, run.run_id) or (before and before.binned_at):
            return tracked.DELETED
        if before and before.source != begin["source"]:
            moved = {"source": begin["source"], "changed_at": now(connection)}
            connection.execute(update(runs).filter_by(id=before.id).values(moved))
        if before and _stays(before.worker_id, prefix, session):
            return "unchanged"
        if before:
            tracked.replace(connection, before.id, session, changes)
        tracked.store(connection, run.run_id, session, changes, 0)
        if retired := [*run.parts, *([run.run_id] if run.archived else [])]:
            ids = connection.scalars(select(runs.c.id).where(runs.c.run_id.in_(retired))).all()
            lifecycle.archive(connection, ids, archived=True)
    return "updated" if before else "added"


def _stays(stored_session: str, prefix: str, session: str) -> bool:
    """One that has been resumed here has gone further than its tracker knows."""
    return stored_session == session or not stored_session.startswith(prefix)


def _content(run: Incoming) -> str:
    assert run.changes.begin
    # Not the owner, who may only be whoever imports it; nor the source, which may have been moved.
    begin = {key: value for key, value in run.changes.begin.items() if key != "source"}
    own = replace(run.changes, begin=begin | {"owner": ""})
    own.move_contents(lambda _, content: bytes.fromhex(blobs.sha256_of(content)))
    return digest(repr((own, run.archived)).encode())
