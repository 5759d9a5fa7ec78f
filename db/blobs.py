"""Bytes stored by content hash, in chunks, so that workers need no shared disk."""

from typing import Any

from sqlalchemy import Connection, Table, insert, select

from worldlab.core.errors import InputError
from worldlab.core.hashing import digest

from .database import upsert
from .schema import blob_chunks, blobs

CHUNK_BYTES = 4 << 20


def put(connection: Connection, data: bytes) -> str:
    """Store `data` unless it is there already, and return its SHA-256."""
    sha256 = digest(data)
    new = upsert(connection, blobs).values(sha256=sha256, size_bytes=len(data))
    if connection.scalar(new.on_conflict_do_nothing().returning(blobs.c.sha256)):
        write_chunks(connection, blob_chunks, data, sha256=sha256)
    return sha256


def get(connection: Connection, sha256: str) -> bytes:
    """The bytes with that hash, checked against it."""
    data = read_chunks(connection, blob_chunks, sha256=sha256)
    if digest(data) != sha256:
        raise InputError(f"The stored file {sha256[:12]} is damaged; restore it from a backup.")
    return data


def write_chunks(connection: Connection, table: Table, data: bytes, **key: Any) -> None:
    """Rows of (*key, position, data)."""
    for position, start in enumerate(range(0, len(data), CHUNK_BYTES)):
        chunk = {"position": position, "data": data[start : start + CHUNK_BYTES]}
        connection.execute(insert(table), key | chunk)


def read_chunks(connection: Connection, table: Table, **key: Any) -> bytes:
    """The inverse of `write_chunks`; empty where nothing was written."""
    chunks = select(table.c.data).filter_by(**key).order_by(table.c.position)
    return b"".join(connection.scalars(chunks))
