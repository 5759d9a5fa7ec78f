"""The files that hold frames. Each is kept in the database, or stays where it is."""

import hashlib
import io
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Self

from ..basics.errors import InputError
from ..basics.text import check_not_pointer


@dataclass(frozen=True)
class FrameFile:
    """With `data` it is in memory, and otherwise at `path`."""

    path: str
    sha256: str
    size: int
    stamp: str = ""
    """Its times of change when it was hashed. While they stand, it need not be hashed again."""
    data: bytes | None = None

    @classmethod
    def at(cls, path: Path) -> Self:
        """A file as it is now."""
        try:
            with path.open("rb") as file:
                check_not_pointer(path, file.read(100))
            return cls(str(path.resolve()), _hash(path), path.stat().st_size, _stamp(path))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None

    def loaded(self) -> Self:
        """The same with its content, so that it can be stored and no longer needs its place."""
        if self.data is not None:
            return self
        path = Path(self.path)
        return replace(self, path=path.name, stamp="", data=path.read_bytes())

    def fault(self) -> str | None:
        """What has happened to the file since it was hashed, if anything."""
        path = Path(self.path)
        try:
            if self.data is not None or _stamp(path) == self.stamp:
                return None
            same = path.stat().st_size == self.size and _hash(path) == self.sha256
        except FileNotFoundError:
            return "is missing on this machine"
        except OSError as error:
            return f"cannot be read ({error.strerror})"
        return None if same else "has changed"

    def open(self) -> IO[bytes]:
        """Its content, to read."""
        return Path(self.path).open("rb") if self.data is None else io.BytesIO(self.data)


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
