"""What a script may give as an artifact: a file, a folder, a stream or bytes."""

import io
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from ...core.basics import archives
from ...core.basics.errors import InputError
from ...core.basics.text import check_name
from ...core.basics.values import MAX_IN_MEMORY_BYTES
from ...db.files.blobs import CHUNK_BYTES, LARGE_BYTES, opened, size_of


class Stream:
    """An open file's content. One that can go back is read from its start, and left where it was.

    One that cannot is remembered for a second reading only while it is small.
    """

    def __init__(self, stream: Any) -> None:
        self._stream, self._bytes_read = stream, 0
        self._remembered: list[bytes] = []

    def __iter__(self) -> Iterator[bytes]:
        stream = self._stream
        try:
            if getattr(stream, "seekable", bool)():
                position = stream.tell()
                stream.seek(0)
                try:
                    yield from self._rest()
                finally:
                    stream.seek(position)
                return
            if self._bytes_read > LARGE_BYTES:
                raise InputError("The spool has no room for the stream, which cannot be reread.")
            yield from self._remembered
            for part in self._rest():
                self._bytes_read += len(part)
                if self._bytes_read <= LARGE_BYTES:
                    self._remembered.append(part)
                yield part
        except InputError:
            raise
        except (OSError, ValueError) as error:
            raise InputError(f"The stream is closed, or not open for reading ({error}).") from None

    def _rest(self) -> Iterator[bytes]:
        while part := self._stream.read(CHUNK_BYTES):
            yield part.encode() if isinstance(part, str) else part


Source: TypeAlias = Path | bytes | Stream | Mapping[str, Path]
"""A file, some bytes, a stream, or a folder's files by their paths within it."""


def named_source(given: Any, name: str | None) -> tuple[str, Source]:
    """An artifact's name and where its content is. A folder's name ends in a slash."""
    source: Source
    if isinstance(given, str | os.PathLike):
        path = Path(given)
        own_name: object = os.path.basename(os.path.abspath(path))
        source = _files_in(path) if os.path.isdir(path) else readable(path)
    elif isinstance(given, bytes | bytearray | memoryview):
        own_name, source = None, bytes(given)
    elif hasattr(given, "read"):
        own_name, source = getattr(given, "name", None), Stream(given)
        own_name = os.path.basename(own_name) if isinstance(own_name, str) else None
    else:
        kind = type(given).__name__
        raise InputError(f"An artifact is a path or bytes or an open file, but got a {kind}.")
    name = check_name("artifact's name", own_name if name is None else name)
    if isinstance(source, Mapping):
        name = name.rstrip(archives.FOLDER) + archives.FOLDER
    return name, source


def readable(path: Path) -> Path:
    """`path`, if it is a file that can be read."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        raise InputError(f"The artifact {str(path)!r:.200} is not a file that can be read.")
    return path


def read_stream(stream: Any) -> bytes:
    """All of a stream, or else enough of it for `check_size` to refuse."""
    content = io.BytesIO()
    for part in Stream(stream):
        content.write(part)
        if content.tell() > MAX_IN_MEMORY_BYTES:
            break
    return content.getvalue()


def check_size(subject: str, content: Path | bytes) -> None:
    """Refuse media that are too large to hold in memory."""
    if size_of(content) > MAX_IN_MEMORY_BYTES:
        raise InputError(f"{subject} is over the limit of 1 GiB.")


def write_to(out: Any, source: Source) -> None:
    """Write a source's content, as it is now, to an open file."""
    if isinstance(source, Path | bytes):
        with opened(source) as file:
            shutil.copyfileobj(file, out, CHUNK_BYTES)
    elif isinstance(source, Stream):
        out.writelines(source)
    else:
        archives.pack(out, source)


def _files_in(folder: Path) -> dict[str, Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.")

    found = {}
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent).resolve()
        # A link to a folder above would be followed for ever.
        folders[:] = [each for each in folders if not here.is_relative_to((here / each).resolve())]
        for file in (Path(parent, name) for name in names):
            found[file.relative_to(folder).as_posix()] = readable(file)
    if not found:
        raise InputError(f"The folder {folder} has no files.")
    return found
