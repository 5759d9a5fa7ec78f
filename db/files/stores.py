"""A place outside the database for large files: a folder, or a bucket of S3 or the like.

An upload is a folder of numbered chunks there. Each is written in one request, so an upload that
is killed leaves nothing that a listing would not show, as a multipart one would.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from sqlalchemy import ColumnElement, Connection, and_, exists, false, select

from ...core.basics.errors import InputError
from ..engine.database import UnavailableError, is_postgres
from ..schema import file_store, uploads

# Without it, the empty folder that an unmounted disk leaves would pass for the store.
MARK = "worldlab-store.txt"
REQUESTS_AT_ONCE = 4

_NO_METADATA = "AWS_EC2_METADATA_DISABLED"
_CONNECT_SECONDS, _SILENT_SECONDS = 5, 30
_BUCKET = re.compile(r"s3://[a-z0-9][a-z0-9._-]+(/[\w.=+-]+)*/?(\?[^#]*)?", re.ASCII)
_OPTIONS = {"region": r"[\w-]+", "endpoint": r"https?://([\w.-]+|\[[0-9a-f:]+\])(:\d+)?/?"}
# The text that was given is never repeated, since a password could be anywhere in it.
_MALFORMED = (
    "Expected the store as a folder or s3://BUCKET/PREFIX, with at most "
    "?endpoint=https://HOST:PORT&region=REGION. It must hold no password: set AWS_ACCESS_KEY_ID "
    "and AWS_SECRET_ACCESS_KEY, or use ~/.aws/credentials."
)


class StoreError(UnavailableError):
    """The store cannot be used just now, though the database can."""


class Store:
    """One that answers. Its methods raise StoreError, and may be called from several threads."""

    def __init__(self, url: str, *, create: bool = False) -> None:
        from pyarrow import fs  # only now, since it loads NumPy

        self.url, self._local = url, url.startswith("/")
        self._root = url if self._local else url.removeprefix("s3://").partition("?")[0].rstrip("/")
        with self._reporting():
            self._files = fs.LocalFileSystem() if self._local else _s3(url)
            if create:
                self._put(f"{self._root}/{MARK}", b"worldlab keeps large files here.\n")
        self._check_mark()

    def write(self, upload: str, position: int, data: bytes) -> None:
        """Store a chunk, so that it outlasts a power cut."""
        with self._reporting():
            self._put(f"{self._root}/{upload}/{position:08}", data)

    def read(self, upload: str, position: int) -> bytes:
        """A chunk, or nothing if the store has lost it."""
        with (
            self._reporting(),
            suppress(FileNotFoundError),
            self._files.open_input_file(f"{self._root}/{upload}/{position:08}") as file,
        ):
            return bytes(file.read())
        self._check_mark()
        return b""

    def remove(self, upload: str) -> None:
        """Delete whatever there is of an upload."""
        if not re.fullmatch("[0-9a-f]{32}", upload):
            raise InputError(f"The database names the upload {upload!r:.60}, which is not ours.")
        with self._reporting(), suppress(FileNotFoundError):
            self._files.delete_dir(f"{self._root}/{upload}")

    def _put(self, path: str, data: bytes) -> None:
        folder = os.path.dirname(path)
        if self._local:
            self._files.create_dir(folder, recursive=folder == self._root)
        with self._files.open_output_stream(path, compression=None) as file:
            file.write(data)
        for each in (path, folder) if self._local else ():
            descriptor = os.open(each, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def _check_mark(self) -> None:
        with self._reporting():
            if not self._files.get_file_info(f"{self._root}/{MARK}").is_file:
                raise OSError(f"it has no {MARK}; is it mounted here, at that path?")

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = " ".join(str(error).split()).rstrip(".")
            end = "" if reason.endswith("?") else "."
            raise StoreError(f"Cannot use the store {self.url}: {reason}{end}") from None


def checked(given: str) -> str:
    """A store's address as the database keeps it. One that could hold a password is refused."""
    path = given.removeprefix("file://") if given.startswith("file:///") else given
    if path.strip() and not re.search(r"^\w+:|:[^/]*@", path):
        return os.path.abspath(Path(path).expanduser())
    if not _BUCKET.fullmatch(given):
        raise InputError(_MALFORMED)
    for name, value in parse_qsl(urlsplit(given).query, keep_blank_values=True):
        if name not in _OPTIONS or not re.fullmatch(_OPTIONS[name], value):
            raise InputError(_MALFORMED)
    return given


def current(connection: Connection) -> str | None:
    """Where new large files go, unless that is the database itself."""
    return connection.scalar(select(file_store.c.url))


def owner(connection: Connection) -> str:
    """What tells this database from any copy of it, which has all the same rows."""
    if is_postgres(connection):
        query = (
            "SELECT system_identifier || '/' || oid FROM pg_control_system(), pg_database "
            "WHERE datname = current_database()"
        )
        return str(connection.exec_driver_sql(query).scalar())
    path = connection.exec_driver_sql("PRAGMA database_list").all()[0].file
    return f"{path}#{os.stat(path).st_ino}"


def is_borrowed(connection: Connection) -> ColumnElement[bool]:
    """Which uploads lie in a store and belong to another database."""
    owned = uploads.c.owner.is_not(None)
    if not connection.scalar(select(exists().where(owned))):
        return false()
    return and_(owned, uploads.c.owner != owner(connection))


def _s3(url: str) -> Any:
    """Left to itself, the library asks a cloud's metadata service for a region and for keys."""
    from pyarrow import fs

    options = dict(parse_qsl(urlsplit(url).query))
    usual = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
    asked = _NO_METADATA in os.environ
    os.environ.setdefault(_NO_METADATA, "true")
    try:
        return fs.S3FileSystem(
            region=options.get("region", usual),
            endpoint_override=options.get("endpoint", "").rstrip("/") or None,
            connect_timeout=_CONNECT_SECONDS,
            request_timeout=_SILENT_SECONDS,
            background_writes=False,
            allow_delayed_open=True,  # which makes a chunk one request
        )
    finally:
        if not asked:  # the user's own code may rely on that service
            os.environ.pop(_NO_METADATA, None)
