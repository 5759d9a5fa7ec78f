"""Choose where a database's large files are kept, and take them there.

A file in a store belongs to one database. Backups and merges copy the bytes, and so share none. A
copy made in any other way has the same rows: it reads the original's files, but never frees them.
"""

from collections.abc import Callable

from sqlalchemy import Connection, delete, exists, func, insert, select, update

from ...core.basics.errors import InputError
from ...core.basics.text import count
from ...core.settings.provenance import SNAPSHOT
from ..engine.database import Database, take_turns
from ..files import garbage, stores
from ..files.blobs import LARGE_BYTES
from ..files.uploads import move
from ..schema import artifacts, blobs, datasets, file_store, uploads

BORROWED = (
    "of the database from which this one was copied, whose `db gc` may free them. "
    "`worldlab db store URL` makes copies for this one. If that database is gone for good, as "
    "after a move or a restore, `worldlab db store --take-over` takes them as they are."
)


def use_store(
    database: Database,
    url: str | None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> int:
    """Have large files go to a store, or with None to the database. Counts those that it moves.

    Each moves whole, while others work, so an interrupted call can be made again.
    """
    with database.write() as connection:
        take_turns(connection)
        connection.execute(delete(file_store))
        if url:
            connection.execute(insert(file_store), {"url": url})
        elsewhere = uploads.c.store.is_distinct_from(url) | stores.is_borrowed(connection)
        # A worker reads datasets and commands' code itself, and must not wait for a store.
        stays = exists().where(datasets.c.sha256 == blobs.c.sha256) | exists().where(
            artifacts.c.sha256 == blobs.c.sha256, artifacts.c.name == SNAPSHOT
        )
        movable = uploads.c.upload.is_not(None) | ~stays
        large = select(blobs.c.sha256).outerjoin(uploads).where(blobs.c.size_bytes > LARGE_BYTES)
        # A copy's unused files are not worth copying, and the original may have freed them.
        wanted = ~(garbage.UNUSED & stores.is_borrowed(connection))
        waiting = connection.scalars(large.where(elsewhere, movable, wanted)).all()
    troubles = set[str]()
    for done, sha256 in enumerate(waiting):
        progress(done + 1, len(waiting))
        try:
            move(database, sha256)
        except InputError as error:
            troubles.add(str(error))
        troubles |= garbage.sweep(database).troubles
    if troubles:
        raise InputError(f"Not every large file could be copied. {min(troubles)}")
    with database.write() as connection:
        theirs = delete(uploads).where(stores.is_borrowed(connection)).returning(uploads.c.sha256)
        unused = list(filter(None, connection.scalars(theirs)))
        connection.execute(delete(blobs).where(blobs.c.sha256.in_(unused)))
    return len(waiting)


def take_over(connection: Connection) -> int:
    """Become the owner of every file that this database has in a store, and count the new ones."""
    taken = (
        update(uploads).where(stores.is_borrowed(connection)).values(owner=stores.owner(connection))
    )
    return connection.execute(taken).rowcount


def describe(connection: Connection) -> list[str]:
    """Where new large files go, and where those that there are lie."""
    url = stores.current(connection)
    said = [f"Files over {LARGE_BYTES >> 20} MiB go to {url or 'the database'}."]
    places = select(uploads.c.store, func.count(), func.sum(blobs.c.size_bytes))
    places = places.select_from(blobs.outerjoin(uploads)).where(blobs.c.size_bytes > LARGE_BYTES)
    for store, files, size_bytes in connection.execute(places.group_by(uploads.c.store)):
        amount = f"{count(files, 'large file')}, {int(size_bytes) / 1e9:,.2f} GB"
        said.append(f"In {store or 'the database'}: {amount}.")
    return said + borrowed(connection)


def borrowed(connection: Connection) -> list[str]:
    """A sentence, if any file's only copy is another database's."""
    stored = select(func.count()).where(
        uploads.c.sha256.is_not(None), stores.is_borrowed(connection)
    )
    files = connection.scalar(stored)
    return [f"This database reads {count(files, 'large file')} {BORROWED}"] if files else []
