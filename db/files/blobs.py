"""Bytes stored by content hash, in chunks, so that workers need no shared disk."""

import hashlib
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Table, insert, select

from ...core.basics.errors import InputError
from ...core.basics.hashing import digest
from ..engine.database import upsert
from ..schema import blob_chunks, blobs

CHUNK_BYTES = 4 << 20


def put(connection: Connection, data: bytes) -> str:
    """Store `data` unless it is there already, and return its SHA-256."""
    sha256 = digest(data)
    if _is_new(connection, sha256, len(data)):
        write_chunks(connection, blob_chunks, data, sha256=sha256)
    return sha256


def put_file(connection: Connection, path: Path) -> str:
    """As `put`, holding one chunk at a time."""
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        if _is_new(connection, sha256, file.tell()):
            file.seek(0)
            for position, data in enumerate(iter(lambda: file.read(CHUNK_BYTES), b"")):
                chunk = {"sha256": sha256, "position": position, "data": data}
                connection.execute(insert(blob_chunks), chunk)
    return sha256


def _is_new(connection: Connection, sha256: str, size_bytes: int) -> bool:
    new = upsert(connection, blobs).values(sha256=sha256, size_bytes=size_bytes)
    return bool(connection.scalar(new.on_conflict_do_nothing().returning(blobs.c.sha256)))


def get(connection: Connection, sha256: str) -> bytes:
    """The bytes with that hash, checked against it."""
    data = read_chunks(connection, blob_chunks, sha256=sha256)
    if digest(data) != sha256:
        raise InputError(f"The stored file {sha256[:12]} is damaged; restore it from a backup.")
    return data


def copy(source: Connection, target: Connection, sha256: str) -> None:
    """Bring a blob from another database, unless it is here."""
    if not target.scalar(select(blobs.c.sha256).filter_by(sha256=sha256)):
        put(target, get(source, sha256))


def write_chunks(connection: Connection, table: Table, data: bytes, **key: Any) -> None:
    """Store bytes in chunks, as rows of (*key, position, data)."""
    for position, start in enumerate(range(0, len(data), CHUNK_BYTES)):
        chunk = {"position": position, "data": data[start : start + CHUNK_BYTES]}
        connection.execute(insert(table), key | chunk)


def read_chunks(connection: Connection, table: Table, **key: Any) -> bytes:
    """The inverse of `write_chunks`; empty where nothing was written."""
    chunks = select(table.c.data).filter_by(**key).order_by(table.c.position)
    return b"".join(connection.scalars(chunks))
