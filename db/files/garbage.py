"""Free the stored files that nothing refers to any longer, while others go on writing."""

from contextlib import closing

from sqlalchemy import and_, delete, exists, select

from ..engine.database import Database, connect_sqlite
from ..schema import artifacts, blob_chunks, blobs, datasets, step_files

_UNUSED = and_(
    *(
        ~exists().where(each.c.sha256 == blobs.c.sha256)
        for each in (artifacts, step_files, datasets)
    )
)
# So that no writer waits long for its turn.
_BYTES_AT_ONCE, _FILES_AT_ONCE = 64 << 20, 200


def collect(database: Database, *, dry_run: bool = False) -> list[int]:
    """Delete them, a few to a transaction, and give each one's bytes. `dry_run` deletes none."""
    with database.read() as connection:
        waiting = list(connection.execute(select(blobs).where(_UNUSED)))
    if dry_run:
        return [each.size_bytes for each in waiting]
    freed: list[int] = []
    while waiting:
        some, size_bytes = list[str](), 0
        while waiting and size_bytes < _BYTES_AT_ONCE and len(some) < _FILES_AT_ONCE:
            size_bytes += waiting[-1].size_bytes
            some.append(waiting.pop().sha256)
        with database.write() as connection:
            # A writer that is about to refer to one holds its lock, and is passed over. One that
            # has done so meanwhile shows in the second look.
            query = select(blobs.c.sha256).where(blobs.c.sha256.in_(some))
            locked = connection.scalars(query.with_for_update(skip_locked=True)).all()
            still = select(blobs).where(blobs.c.sha256.in_(locked), _UNUSED)
            sizes = {each.sha256: each.size_bytes for each in connection.execute(still)}
            for table in (blob_chunks, blobs):
                connection.execute(delete(table).where(table.c.sha256.in_(sizes)))
        freed += sizes.values()
    return freed


def shrink(database: Database) -> bool:
    """Give a SQLite file's free space back, while writers wait. False if a reader prevented it."""
    assert database.location.path
    with closing(connect_sqlite(database.location.path, read_only=False)) as connection:
        connection.execute("VACUUM")
        return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
