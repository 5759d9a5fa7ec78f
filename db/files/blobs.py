"""Bytes stored by content hash, in chunks, so that workers need no shared disk."""

import hashlib
import io
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from sqlalchemy import Connection, Executable, bindparam, insert, select

from ...core.basics.errors import InputError
from ..engine.database import Inserter, inserter
from ..schema import blob_chunks, blobs

CHUNK_BYTES = 4 << 20

_ADD_CHUNK = insert(blob_chunks)
_SIZE = select(blobs.c.size_bytes).where(blobs.c.sha256 == bindparam("sha256"))
# This lock keeps `db gc` from the blob until the caller has committed the row that refers to it.
_KEEP = _SIZE.with_for_update(read=True, key_share=True)
_CHUNK = select(blob_chunks.c.data).where(
    blob_chunks.c.sha256 == bindparam("sha256"), blob_chunks.c.position == bindparam("position")
)


def put(connection: Connection, content: Path | bytes) -> str:
    """Store a file or some bytes unless they are there already, and return their SHA-256."""
    with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        size_bytes = file.seek(0, io.SEEK_END)
        file.seek(0)
        _add(connection, sha256, size_bytes, iter(lambda: file.read(CHUNK_BYTES), b""))
    return sha256


def get(connection: Connection, sha256: str) -> bytes:
    """The bytes with that hash, checked against it."""
    return b"".join(chunks(connection, sha256))


def chunks(connection: Connection, sha256: str) -> Iterator[bytes]:
    """As `get`, a few megabytes at a time. Damage is raised after the last."""
    seen = hashlib.sha256()
    size_bytes = connection.scalar(_SIZE, {"sha256": sha256}) or 0
    for position in range(-(-size_bytes // CHUNK_BYTES)):
        data = connection.scalar(_CHUNK, {"sha256": sha256, "position": position}) or b""
        seen.update(data)
        yield data
    if seen.hexdigest() != sha256:
        raise InputError(f"The stored file {sha256[:12]} is damaged; restore it from a backup.")


def copy(source: Connection, target: Connection, sha256: str) -> None:
    """Bring a blob from another database, unless it is here."""
    size_bytes = source.scalar(_SIZE, {"sha256": sha256}) or 0
    _add(target, sha256, size_bytes, chunks(source, sha256))


def _add(connection: Connection, sha256: str, size_bytes: int, parts: Iterable[bytes]) -> None:
    row = {"sha256": sha256, "size_bytes": size_bytes}
    while connection.scalar(_add_unless_there(inserter(connection)), row) is None:
        if connection.scalar(_KEEP, {"sha256": sha256}) is not None:
            return
    for position, data in enumerate(parts):
        connection.execute(_ADD_CHUNK, {"sha256": sha256, "position": position, "data": data})


@cache
def _add_unless_there(new: Inserter) -> Executable:
    return new(blobs).on_conflict_do_nothing().returning(blobs.c.sha256)
