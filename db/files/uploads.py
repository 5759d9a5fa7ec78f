"""Store a large file before any row refers to it, a chunk at a time, so that no writer waits.

Each upload has a name and chunks of its own, in the database or its store. It becomes a blob in
one small transaction at its end, so one that is cut short is never read, and `db gc` frees it.
"""

import hashlib
import io
import time
import uuid
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, bindparam, delete, event, func, insert, select, update

from ...core.basics.errors import InputError
from .. import schema
from ..engine.database import Database, UnavailableError, is_postgres, now
from ..engine.location import Location
from ..schema import upload_chunks, uploads
from . import blobs, garbage, stores
from .blobs import CHUNK_BYTES, LARGE_BYTES, Content, Uploaded
from .stores import REQUESTS_AT_ONCE, Store

# How long `db gc` spares an upload that has gone silent, and a whole one that awaits its run.
LEASE_SECONDS, HOLD_SECONDS = 300, 86_400

_RENEW_SECONDS = 5
_PAGES_TO_A_SYNC = 8000
_ADD_CHUNK = insert(upload_chunks)
_STILL_OURS = (
    select(uploads.c.upload)
    .where(uploads.c.upload == bindparam("upload"), uploads.c.held_until > 0)
    .with_for_update(read=True)
)
_FREED = "The upload of a large file stalled, and was freed meanwhile; try again."


class Upload(io.RawIOBase):
    """A file to write to, and then to `finish`. Closing it before that frees what it has stored.

    Its methods raise UnavailableError if the database or the store is away.
    """

    def __init__(self, location: Location) -> None:
        self._database, self._name = _own_database(location), uuid.uuid4().hex
        self._hash, self._buffer = hashlib.sha256(), bytearray()
        self._stored_bytes, self._renewed = 0, time.monotonic()
        self._store: Store | None = None
        self._hashing = ThreadPoolExecutor(1)
        self._sending: ThreadPoolExecutor | None = None
        self._under_way = deque[Future[None]]()
        self._unfinished = False

    def writable(self) -> bool:
        """As a file's."""
        return True

    def tell(self) -> int:
        """The bytes written so far."""
        return self._stored_bytes + len(self._buffer)

    def write(self, data: Any) -> int:
        """Add bytes. Whole chunks are the quickest."""
        if self._stored_bytes and not self._buffer and len(data) == CHUNK_BYTES:
            self._add(bytes(data))
            return len(data)
        self._buffer += data
        while self.tell() > LARGE_BYTES and len(self._buffer) >= CHUNK_BYTES:
            self._add(bytes(self._buffer[:CHUNK_BYTES]))
            del self._buffer[:CHUNK_BYTES]
        return len(data)

    def finish(self, *, moves: bool = False) -> bytes | Uploaded:
        """The content itself if it is small, and otherwise its hash once it is stored.

        A blob that is there already stays, unless it is borrowed or this upload `moves` it.
        """
        if not self._stored_bytes:
            return bytes(self._buffer)
        if self._buffer:
            self._add(bytes(self._buffer))
        self._wait(0)
        sha256 = self._hash.hexdigest()
        with self._database.write() as connection:
            self._renew(connection)
            # A server that has crashed may have come back without its latest chunks.
            here = connection.scalar(
                select(func.count()).filter(upload_chunks.c.upload == self._name)
            )
            if not self._store and here != -(-self._stored_bytes // CHUNK_BYTES):
                raise UnavailableError("The database lost part of a large file; try again.")
            is_new = blobs.add_row(connection, sha256, self._stored_bytes)
            borrowed = (
                select(uploads).filter_by(sha256=sha256).where(stores.is_borrowed(connection))
            )
            if is_used := is_new or moves or bool(connection.execute(borrowed).first()):
                connection.execute(update(uploads).filter_by(sha256=sha256).values(sha256=None))
                connection.execute(delete(schema.blob_chunks).filter_by(sha256=sha256))
                its = update(uploads).filter_by(upload=self._name)
                connection.execute(its.values(sha256=sha256, held_until=0))
            if not moves:
                _hold(connection, sha256)
        self._unfinished = not is_used
        return Uploaded(sha256)

    def close(self) -> None:
        """End it. What cannot be freed now is left for `db gc`."""
        if not self.closed:
            super().close()
            for pool in filter(None, [self._hashing, self._sending]):
                pool.shutdown(cancel_futures=True)
            with closing(self._database), suppress(InputError):
                if self._unfinished:
                    garbage.abandon(self._database, self._name, self._store)

    def _begin(self, first: bytes) -> None:
        with self._database.read() as connection:
            url = stores.current(connection)
        self._store = Store(url) if url else None
        with self._database.write() as connection:
            row = {"upload": self._name, "size_bytes": 0, "head": blobs.sha256_of(first)}
            row |= {"store": url, "owner": url and stores.owner(connection)}
            until = now(connection) + LEASE_SECONDS
            connection.execute(insert(uploads).values(**row, held_until=until))
        self._unfinished = True
        alone = self._database.location.path and not url
        self._sending = ThreadPoolExecutor(1 if alone else REQUESTS_AT_ONCE)

    def _add(self, data: bytes) -> None:
        if not self._stored_bytes:
            self._begin(data)
        position = self._stored_bytes // CHUNK_BYTES
        self._stored_bytes += len(data)
        self._under_way.append(self._hashing.submit(self._hash.update, data))
        assert self._sending
        write = self._store.write if self._store else self._insert
        self._under_way.append(self._sending.submit(write, self._name, position, data))
        if time.monotonic() - self._renewed > _RENEW_SECONDS:
            self._wait(0)  # or on SQLite the two would compete for its lock
            with self._database.write() as connection:
                self._renew(connection)
        self._wait(2 * REQUESTS_AT_ONCE)

    def _insert(self, upload: str, position: int, data: bytes) -> None:
        with self._database.write() as connection:
            if is_postgres(connection):
                connection.exec_driver_sql("SET LOCAL synchronous_commit = off")
            if not connection.scalar(_STILL_OURS, {"upload": upload}):
                raise UnavailableError(_FREED)
            connection.execute(_ADD_CHUNK, {"upload": upload, "position": position, "data": data})

    def _renew(self, connection: Connection) -> None:
        ours = update(uploads).filter_by(upload=self._name).where(uploads.c.held_until > 0)
        until = now(connection) + LEASE_SECONDS
        renewed = ours.values(size_bytes=self._stored_bytes, held_until=until)
        if not connection.execute(renewed).rowcount:
            raise UnavailableError(_FREED)
        self._renewed = time.monotonic()

    def _wait(self, most: int) -> None:
        while len(self._under_way) > most:
            self._under_way.popleft().result()


def ahead(database: Database, contents: Collection[Content]) -> dict[Content, Content]:
    """What to give `blobs.put` in place of each, so that its transaction is short."""
    found: dict[Content, Content] = {each: each for each in contents}
    if sum(map(blobs.size_of, found)) > LARGE_BYTES:
        for each in found:
            if not isinstance(each, Uploaded):
                found[each] = Uploaded(store(database, each), each)
                database.give_way()
    return found


def store(
    database: Database,
    content: Path | bytes,
    check: Callable[[], None] = lambda: None,
    known: str | None = None,
) -> str:
    """Store a file or some bytes unless they are there, and give their hash, which may be `known`.

    `check` is called before each chunk, and may raise.
    """
    if (size_bytes := blobs.size_of(content)) <= LARGE_BYTES:
        with database.write() as connection:
            return blobs.put(connection, content)
    with blobs.opened(content) as file:
        # Most files are new, and their first chunk shows it without a pass over all the rest.
        head = blobs.sha256_of(file.read(CHUNK_BYTES))
        with database.read() as connection:
            ours = select(uploads.c.sha256).where(~stores.is_borrowed(connection))
            alike = set(connection.scalars(ours.filter_by(head=head, size_bytes=size_bytes)))
        known = known or (blobs.sha256_of(content) if any(alike) else None)
        if known and known in alike and is_held(database, known):
            return known
        file.seek(0)

        def parts() -> Iterator[bytes]:
            while data := file.read(CHUNK_BYTES):
                check()
                yield data

        sha256 = _upload(database, parts())
    if known not in (None, sha256):
        raise blobs.changed(content)
    return sha256


def copy(source: Connection, target: Database, sha256: str, size_bytes: int) -> None:
    """As `ahead`, for a blob that `blobs.copy` may be about to bring."""
    with target.read() as connection:
        if connection.scalar(select(schema.blobs.c.sha256).filter_by(sha256=sha256)):
            return
    if size_bytes > LARGE_BYTES:
        _upload(target, blobs.chunks(source, sha256))
        return
    with target.write() as connection:
        blobs.copy(source, connection, sha256)
    target.give_way()


def move(database: Database, sha256: str) -> None:
    """Write a large blob anew, to where new ones go. `db gc` frees the place that it leaves."""

    _upload(database, blobs.chunks(database, sha256), moves=True)


def is_held(database: Database, sha256: str) -> bool:
    """Whether a blob is there. If so, `db gc` now spares it until a row refers to it."""
    with database.write() as connection:
        return _hold(connection, sha256)


def _hold(connection: Connection, sha256: str) -> bool:
    held = update(schema.blobs).values(held_until=now(connection) + HOLD_SECONDS)
    return bool(connection.execute(held.filter_by(sha256=sha256)).rowcount)


def _upload(database: Database, parts: Iterable[bytes], *, moves: bool = False) -> str:
    with Upload(database.location) as upload:
        upload.writelines(parts)
        return blobs.sha256_of(upload.finish(moves=moves))


def _own_database(location: Location) -> Database:
    """SQLite then waits for the disk once in several chunks, and never while it holds its lock."""
    database = Database(location)
    if location.path:
        tuning = f"PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = {_PAGES_TO_A_SYNC}"
        event.listen(database.engine, "connect", lambda c, _: c.executescript(tuning))
    return database
