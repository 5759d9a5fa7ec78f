"""The files of a folder or a zip, listed and read alike. Nothing is unpacked."""

import os
import stat
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from ...basics.errors import InputError

MAX_FILE_BYTES = 64 << 20
MAX_FILES = 2_000_000


class Source:
    """Names are relative, with forward slashes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._opened: tuple[int, zipfile.ZipFile] | None = None

    def names(self) -> list[str]:
        """Every file but the hidden ones, such as those that macOS adds."""
        found = []
        for name in _walk(self.path) if self.path.is_dir() else self._zip().namelist():
            parts = PurePosixPath(name.replace("\\", "/")).parts
            if not name.endswith("/") and not any(p.startswith((".", "__MACOSX")) for p in parts):
                found.append(name)
            if len(found) > MAX_FILES:
                raise InputError(f"{self.path} holds more than {MAX_FILES:,} files.")
        return sorted(found)

    def stamp(self, name: str) -> str:
        """Something that changes when the file does."""
        if not self.path.is_dir():
            info = self._zip().getinfo(name)
            return f"{info.file_size} {info.CRC}"
        try:
            status = os.stat(f"{self.path}/{name}")
        except OSError:
            return ""
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"

    def read(self, name: str) -> bytes:
        """Raises InputError with the reason alone, for the caller to put after the name."""
        try:
            if self.path.is_dir():
                status = (self.path / name).stat()
                _check_size(status.st_size if stat.S_ISREG(status.st_mode) else 0)
                return (self.path / name).read_bytes()
            info = self._zip().getinfo(name)
            _check_size(info.file_size)
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise InputError("it is not compressed by deflate; unpack the zip first")
            with self._zip().open(info) as member:
                return member.read(info.file_size + 1)
        except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            reason = getattr(error, "strerror", None) or str(error) or "it is cut short"
            raise InputError(f"it cannot be read: {reason}") from None

    def _zip(self) -> zipfile.ZipFile:
        # Opened again in a forked process, which would share its parent's position in the file.
        if self._opened is None or self._opened[0] != os.getpid():
            try:
                self._opened = os.getpid(), zipfile.ZipFile(self.path)
            except OSError as error:
                raise InputError(f"Cannot read {self.path}: {error.strerror}.") from None
            except (zipfile.BadZipFile, ValueError, NotImplementedError):
                raise InputError(f"{self.path} is not a whole zip; was it cut short?") from None
        return self._opened[1]


def _check_size(size: int) -> None:
    if not size:
        raise InputError("it is empty")
    if size > MAX_FILE_BYTES:
        raise InputError(f"its {size:,} bytes are over the limit of {MAX_FILE_BYTES >> 20} MiB")


def _walk(root: Path) -> Iterator[str]:
    seen = set()
    for folder, inner, files in os.walk(root, followlinks=True):
        seen.add(os.path.realpath(folder))
        inner[:] = [
            name
            for name in inner
            if not name.startswith(".") and os.path.realpath(f"{folder}/{name}") not in seen
        ]
        prefix = f"{os.path.relpath(folder, root)}/".removeprefix("./")
        yield from (prefix + name for name in files)
