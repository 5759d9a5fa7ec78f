"""Bytes stored by content hash, in chunks, so that workers need no shared disk.

A small blob is written in the transaction that refers to it, and a large one before: see `uploads`.
"""

import hashlib
import io
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any, TypeAlias

from sqlalchemy import Connection, Executable, bindparam, event, insert, select, update

from ...core.basics.errors import InputError
from ..engine.database import Database, Inserter, RefusedError, inserter, is_postgres
from ..schema import blob_chunks, blobs, upload_chunks, uploads
from .stores import REQUESTS_AT_ONCE, Store

CHUNK_BYTES = 4 << 20
# Up to this, writing a blob keeps SQLite's other writers waiting for about a tenth of a second.
LARGE_BYTES = 32 << 20

_ADD_CHUNK = insert(blob_chunks)
_ITS = blobs.c.sha256 == bindparam("sha256")
_PLACE = select(blobs.c.size_bytes, *uploads.c["upload", "store"]).outerjoin(uploads).where(_ITS)
# This lock keeps `db gc` from the blob until the caller has committed the row that refers to it.
_KEEP = select(blobs.c.held_until).where(_ITS).with_for_update(read=True, key_share=True)
_CHUNK, _UPLOADED_CHUNK = (
    select(key.table.c.data).where(key == bindparam("key"), key.table.c.position == bindparam("at"))
    for key in (blob_chunks.c.sha256, upload_chunks.c.upload)
)


@dataclass(frozen=True)
class Uploaded:
    """Content that has been stored already. `original` serves if `db gc` has freed it since."""

    sha256: str
    original: Path | bytes | None = None


Content: TypeAlias = Path | bytes | Uploaded


def put(connection: Connection, content: Content) -> str:
    """Store a file or some bytes unless they are there already, and return their SHA-256."""
    if not isinstance(content, Uploaded):
        sha256 = sha256_of(content)
        with opened(content) as file:
            _add(connection, sha256, size_of(content), iter(lambda: file.read(CHUNK_BYTES), b""))
        return sha256
    if not _keep(connection, sha256 := content.sha256):
        if content.original is None:
            raise RefusedError(f"`db gc` freed the file {sha256[:12]} before its run arrived.")
        if put(connection, content.original) != sha256:
            raise changed(content.original)
    return sha256


def get(source: Connection | Database, sha256: str) -> bytes:
    """The bytes with that hash, checked against it."""
    whole = io.BytesIO()
    whole.writelines(chunks(source, sha256))
    return whole.getvalue()


def get_if_small(connection: Connection, sha256: str) -> bytes | Uploaded:
    """As `get`, but a large blob is left to be read when it is needed."""
    is_large = (connection.scalar(_PLACE, {"sha256": sha256}) or 0) > LARGE_BYTES
    return Uploaded(sha256) if is_large else get(connection, sha256)


def chunks(source: Connection | Database, sha256: str) -> Iterator[bytes]:
    """As `get`, a few megabytes at a time. Damage is raised after the last.

    From a Database each is read in a transaction of its own, so that none stays open for long.
    """

    def first(query: Executable, **values: Any) -> Any:
        if isinstance(source, Connection):
            return source.execute(query, values).first()
        with source.read() as connection:
            if is_postgres(connection):  # which otherwise sends bytes in hexadecimal
                event.listen(connection, "before_cursor_execute", _in_binary)
            return connection.execute(query, values).first()

    size_bytes, upload, store = first(_PLACE, sha256=sha256) or (0, None, None)
    positions, seen = range(-(-size_bytes // CHUNK_BYTES)), hashlib.sha256()
    if upload and store:
        parts = _fetched(Store(store), upload, positions)
    else:
        query, key = (_UPLOADED_CHUNK, upload) if upload else (_CHUNK, sha256)
        parts = ((first(query, key=key, at=at) or [b""])[0] for at in positions)
    for data in parts:
        seen.update(data)
        yield data
    if seen.hexdigest() != sha256:
        where = f" in {store}, or has been freed there" if store else ""
        raise InputError(
            f"The stored file {sha256[:12]} is damaged{where}; restore it from a backup."
        )


@contextmanager
def stream(source: Connection | Database, sha256: str) -> Iterator[IO[bytes]]:
    """As `chunks`, as a file that is read once. Damage is raised when the block ends."""
    parts = chunks(source, sha256)
    try:
        yield io.BufferedReader(_Joined(parts))
    except OSError:
        raise
    except Exception:  # as a damaged archive gives
        deque(parts, maxlen=0)
        raise
    deque(parts, maxlen=0)


def copy(source: Connection, target: Connection, sha256: str) -> None:
    """Bring a blob from another database, unless it is here."""
    size_bytes = source.scalar(_PLACE, {"sha256": sha256}) or 0
    _add(target, sha256, size_bytes, chunks(source, sha256))


def opened(content: Path | bytes) -> IO[bytes]:
    """A file or some bytes, opened to read."""
    return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)


def size_of(content: Content) -> int:
    """The bytes that are still to be stored."""
    if isinstance(content, Uploaded):
        return 0
    return content.stat().st_size if isinstance(content, Path) else len(content)


def sha256_of(content: Content) -> str:
    """The hash under which it is stored."""
    if isinstance(content, Uploaded):
        return content.sha256
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def changed(content: Path | bytes) -> InputError:
    """The error for a file that no longer has the hash which it had a moment ago."""
    return InputError(f"{content!s:.200} changed while it was being stored; try again.")


def _add(connection: Connection, sha256: str, size_bytes: int, parts: Iterable[bytes]) -> None:
    if add_row(connection, sha256, size_bytes):
        for position, data in enumerate(parts):
            connection.execute(_ADD_CHUNK, {"sha256": sha256, "position": position, "data": data})


def add_row(connection: Connection, sha256: str, size_bytes: int) -> bool:
    """Whether the blob is new. Either way, `db gc` spares it until the transaction ends."""
    row = {"sha256": sha256, "size_bytes": size_bytes}
    while connection.scalar(_add_unless_there(inserter(connection)), row) is None:
        if _keep(connection, sha256):
            return False
    return True


def _keep(connection: Connection, sha256: str) -> bool:
    """Whether it is there. The row that is about to refer to it takes the place of any hold."""
    if (found := connection.execute(_KEEP, {"sha256": sha256}).first()) and found.held_until:
        connection.execute(update(blobs).filter_by(sha256=sha256).values(held_until=None))
    return found is not None


@cache
def _add_unless_there(new: Inserter) -> Executable:
    return new(blobs).on_conflict_do_nothing().returning(blobs.c.sha256)


def _in_binary(connection: Connection, cursor: Any, *rest: object) -> None:
    from psycopg.pq import Format

    cursor.format = Format.BINARY


def _fetched(store: Store, upload: str, positions: range) -> Iterator[bytes]:
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        asked = deque[Future[bytes]]()
        for position in positions:
            asked.append(pool.submit(store.read, upload, position))
            if len(asked) > REQUESTS_AT_ONCE:
                yield asked.popleft().result()
        yield from (each.result() for each in asked)


class _Joined(io.RawIOBase):
    def __init__(self, parts: Iterator[bytes]) -> None:
        self._parts, self._part = filter(None, parts), io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (size := self._part.readinto(buffer)):
            self._part = io.BytesIO(next(self._parts, b""))
        return size or self._part.readinto(buffer)
