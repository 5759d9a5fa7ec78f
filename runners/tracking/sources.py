"""What a script may give as an artifact: a file, a folder, a stream or bytes."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, TypeAlias

from ...core.basics import archives
from ...core.basics.errors import InputError
from ...core.basics.text import check_name
from ...core.basics.values import MAX_IN_MEMORY_BYTES

Source: TypeAlias = Path | bytes | Mapping[str, Path]
"""A file, some bytes, or a folder's files by their paths within it."""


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
        own_name, source = getattr(given, "name", None), read_stream(given)
        own_name = os.path.basename(own_name) if isinstance(own_name, str) else None
    else:
        kind = type(given).__name__
        raise InputError(f"An artifact is a path or bytes or an open file, but got a {kind}.")
    name = check_name("artifact's name", own_name if name is None else name)
    if isinstance(source, Mapping):
        name = name.rstrip(archives.FOLDER) + archives.FOLDER
    check_size(f"The artifact {name!r}", source)
    return name, source


def readable(path: Path) -> Path:
    """`path`, if it is a file that can be read."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        raise InputError(f"The artifact {str(path)!r:.200} is not a file that can be read.")
    return path


def read_stream(stream: Any) -> bytes:
    """All of a stream. One that can go back is read from its start, and left where it was."""
    try:
        position = stream.tell() if getattr(stream, "seekable", bool)() else None
        if position is not None:
            stream.seek(0)
        parts, size_bytes = [], 0
        while size_bytes <= MAX_IN_MEMORY_BYTES and (part := stream.read(1 << 22)):
            parts.append(part.encode() if isinstance(part, str) else part)
            size_bytes += len(parts[-1])
        if position is not None:
            stream.seek(position)
    except (OSError, ValueError) as error:
        raise InputError(f"The stream is closed, or not open for reading ({error}).") from None
    return b"".join(parts)


def check_size(subject: str, source: Source) -> None:
    """Refuse what is too large to store."""
    if isinstance(source, bytes):
        size_bytes = len(source)
    else:
        files = [source] if isinstance(source, Path) else source.values()
        size_bytes = sum(file.stat().st_size for file in files)
    if size_bytes > MAX_IN_MEMORY_BYTES:
        raise InputError(f"{subject} is over the limit of 1 GiB.")


def write_to(out: IO[bytes], source: Source) -> None:
    """Write a source's content as it is now."""
    if isinstance(source, bytes):
        out.write(source)
    elif isinstance(source, Path):
        with source.open("rb") as file:
            shutil.copyfileobj(file, out, 1 << 20)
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
