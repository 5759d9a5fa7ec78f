"""Free the stored files that nothing refers to any longer, while others go on writing."""

from contextlib import closing
from dataclasses import dataclass, field
from functools import cache

from sqlalchemy import ColumnElement, Connection, and_, delete, exists, func, select, update

from ..engine.database import Database, connect_sqlite, now
from ..schema import artifacts, blob_chunks, blobs, datasets, step_files, upload_chunks, uploads
from . import stores
from .stores import Store, StoreError

UNUSED = and_(
    *(
        ~exists().where(each.c.sha256 == blobs.c.sha256)
        for each in (artifacts, step_files, datasets)
    )
)
# So that no writer waits long for its turn.
_BYTES_AT_ONCE, _FILES_AT_ONCE, _CHUNKS_AT_ONCE = 64 << 20, 200, 8
_BEING_FREED = -1


@dataclass
class Freed:
    """The bytes of each file that was freed, and what was left."""

    sizes: list[int] = field(default_factory=list)
    arriving: int = 0
    """Large files that may still be on their way in."""
    borrowed: int = 0
    """Those in a store that are another database's to free."""
    troubles: set[str] = field(default_factory=set)


def collect(database: Database, *, dry_run: bool = False) -> Freed:
    """Delete them, a little to a transaction. `dry_run` deletes none."""
    with database.read() as connection:
        query = select(blobs, uploads.c.upload, uploads.c.owner).outerjoin(uploads)
        unused = list(connection.execute(query.where(_is_garbage(connection))))
        held = connection.scalar(select(func.count()).select_from(blobs).where(UNUSED))
    if dry_run:
        freed = sweep(database, dry_run=True)
        with database.read() as connection:
            ours = [e for e in unused if not e.owner or e.owner == stores.owner(connection)]
        freed.sizes += [each.size_bytes for each in ours]
    else:
        small = _drop_blobs(database, {e.sha256: 0 if e.upload else e.size_bytes for e in unused})
        freed = sweep(database)
        freed.sizes += small
    freed.arriving += (held or 0) - len(unused)
    return freed


def sweep(database: Database, *, dry_run: bool = False) -> Freed:
    """Free the uploads that are of no blob: those cut short, and those whose blob has gone."""
    freed, store_at = Freed(), cache(Store)
    with database.read() as connection:
        over = (uploads.c.held_until < now(connection)).label("over")
        found = connection.execute(select(uploads, over).filter_by(sha256=None)).all()
        owner = any(each.store for each in found) and stores.owner(connection)
    for each in found:
        try:
            if each.store and each.owner != owner:
                freed.borrowed += 1
            elif each.over and (dry_run or _condemn(database, each.upload)):
                if not dry_run:
                    _remove(database, each.upload, store_at(each.store) if each.store else None)
                freed.sizes.append(each.size_bytes)
            else:
                freed.arriving += 1
        except StoreError as error:
            freed.troubles.add(str(error))
    return freed


def abandon(database: Database, upload: str, store: Store | None) -> None:
    """Free an upload for the process that was writing it."""
    with database.write() as connection:
        its = update(uploads).filter_by(upload=upload)
        connection.execute(its.values(held_until=0))
        # A commit that seemed to fail may have made it a blob after all.
        if connection.scalar(select(uploads.c.sha256).filter_by(upload=upload)):
            return
    _remove(database, upload, store)


def shrink(database: Database) -> bool:
    """Give a SQLite file's free space back, while writers wait. False if a reader prevented it."""
    assert database.location.path
    with closing(connect_sqlite(database.location.path, read_only=False)) as connection:
        connection.execute("VACUUM")
        return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]


def _is_garbage(connection: Connection) -> ColumnElement[bool]:
    return and_(UNUSED, func.coalesce(blobs.c.held_until, 0) < now(connection))


def _drop_blobs(database: Database, waiting: dict[str, int]) -> list[int]:
    """Gives the sizes of those that had their own chunks. An upload is left for `sweep`."""
    freed: list[int] = []
    while waiting:
        some, size_bytes = list[str](), 0
        while waiting and size_bytes < _BYTES_AT_ONCE and len(some) < _FILES_AT_ONCE:
            sha256, size = waiting.popitem()
            some.append(sha256)
            size_bytes += size
        with database.write() as connection:
            # A writer that is about to refer to one holds its lock, and is passed over. One that
            # has done so meanwhile shows in the second look.
            query = select(blobs.c.sha256).where(blobs.c.sha256.in_(some))
            locked = connection.scalars(query.with_for_update(skip_locked=True)).all()
            still = select(blobs, uploads.c.upload).outerjoin(uploads)
            still = still.where(blobs.c.sha256.in_(locked), _is_garbage(connection))
            going = {each.sha256: each for each in connection.execute(still)}
            theirs = update(uploads).where(uploads.c.sha256.in_(going))
            connection.execute(theirs.values(sha256=None))
            for table in (blob_chunks, blobs):
                connection.execute(delete(table).where(table.c.sha256.in_(going)))
        freed += [each.size_bytes for each in going.values() if not each.upload]
        database.give_way()
    return freed


def _condemn(database: Database, upload: str) -> bool:
    """After this its writer can no longer renew or finish it. False if that has just happened."""
    with database.write() as connection:
        over = update(uploads).filter_by(upload=upload, sha256=None)
        over = over.where(uploads.c.held_until < now(connection))
        return bool(connection.execute(over.values(held_until=_BEING_FREED)).rowcount)


def _remove(database: Database, upload: str, store: Store | None) -> None:
    """Its row goes last, so that what is left after a kill can still be found."""
    if store:
        store.remove(upload)
    positions = select(upload_chunks.c.position).filter_by(upload=upload).limit(_CHUNKS_AT_ONCE)
    some = delete(upload_chunks).filter_by(upload=upload)
    while True:
        with database.write() as connection:
            if not connection.execute(some.where(upload_chunks.c.position.in_(positions))).rowcount:
                connection.execute(delete(uploads).filter_by(upload=upload))
                return
        database.give_way()
