"""Where a camera's frames are. They are read in batches, and never all held."""

import hashlib
import io
import zipfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, Self

import numpy as np

from ..basics.errors import InputError, unreadable
from ..basics.hashing import digest
from ..basics.text import check_not_pointer
from ..numerics.arrays import Array
from .decoders import DECODERS, pack

MEMBER_STRIDE = 1 << 40
"""Among several files, a frame's position is its own plus this for each file before its own."""


@dataclass(frozen=True)
class FrameFile:
    """A file that holds frames. With `data` it is in memory or the database, else at `path`.

    With `members` it is those files of a folder, taken as one, and `data` is a zip of them.
    """

    path: str
    sha256: str
    size: int
    stamp: str = ""
    """Its times of change when it was hashed. While they stand, it need not be hashed again."""
    data: bytes | None = None
    members: Sequence[str] = ()

    @classmethod
    def at(cls, path: Path, members: Sequence[str] = ()) -> Self:
        """A file as it is now, or some files of a folder."""
        paths = _paths(path, members)
        try:
            for each in paths:
                with each.open("rb") as file:
                    check_not_pointer(each, file.read(100))
            return cls(
                str(path.resolve()), _hash(paths), _size(paths), _stamp(paths), None, members
            )
        except OSError as error:
            raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from None

    def loaded(self) -> Self:
        """The same with its content, so that it can be stored and no longer needs its place."""
        if self.data is not None:
            return self
        path, content = Path(self.path), io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for name in self.members:
                archive.writestr(zipfile.ZipInfo(name), (path / name).read_bytes())
        data = content.getvalue() if self.members else path.read_bytes()
        return replace(self, path=path.name, stamp="", data=data)

    def fault(self) -> str | None:
        """What has happened to the file since it was hashed, if anything."""
        paths = _paths(Path(self.path), self.members)
        try:
            if self.data is not None or _stamp(paths) == self.stamp:
                return None
            same = _size(paths) == self.size and _hash(paths) == self.sha256
        except FileNotFoundError as error:
            lost = self.members and Path(self.path).is_dir()
            return f"has lost {Path(error.filename).name}" if lost else "is missing on this machine"
        except OSError as error:
            return f"cannot be read ({error.strerror})"
        return None if same else "has changed"

    def open(self, member: int = 0) -> IO[bytes]:
        """Its content, or that of one of its members, to read."""
        if self.data is None:
            return Path(self.path, *self.members[member : member + 1]).open("rb")
        if not self.members:
            return io.BytesIO(self.data)
        return io.BytesIO(zipfile.ZipFile(io.BytesIO(self.data)).read(self.members[member]))


@dataclass(frozen=True)
class Clip:
    """One episode's frames: where each is in a file, or in an array (step, height, width, ...)."""

    source: FrameFile | Array
    shape: tuple[int, int, int]
    positions: Array
    format: str = ""
    key: str = ""

    @classmethod
    def of_array(cls, frames: Array) -> Self:
        """Frames that are in memory."""
        return cls(frames, frame_shape(frames.shape[1:]), np.arange(len(frames)))

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, steps: Any) -> Self:
        return replace(self, positions=self.positions[steps])

    def fingerprint(self) -> str:
        """A hash of the pixels of an array, or of a file and the places in it."""
        if isinstance(self.source, FrameFile):
            return digest([self.source.sha256, self.key, self.positions.tolist()])
        hashed = hashlib.sha256(repr(self.shape).encode())
        for position in self.positions:
            hashed.update(self.source[position].tobytes())
        return hashed.hexdigest()

    def packed(self) -> Self:
        """The frames of an array, compressed into a file that is in memory."""
        assert not isinstance(self.source, FrameFile)
        file, positions = io.BytesIO(), []
        for position in self.positions:
            positions.append(file.tell())
            file.write(pack(self.source[position]))
        source = FrameFile("frames", self.fingerprint(), file.tell(), data=file.getvalue())
        return replace(self, source=source, positions=np.array(positions), format="packed")


class Frames:
    """Reads the clips of one camera, by row of the dataset. One file is open at a time."""

    def __init__(self, clips: Sequence[Clip]) -> None:
        self._clips, self.shape = clips, clips[0].shape
        self._ends = np.cumsum([len(clip) for clip in clips])
        self._open = ExitStack()
        self._opened: tuple[object, Any] = (None, None)
        # Windows overlap, and going back in a compressed file is slow.
        self._latest: dict[int, Array] = {}

    def __getitem__(self, rows: Array) -> Array:
        """The frames of some rows, as uint8 (*rows.shape, height, width, channel)."""
        wanted = np.unique(rows).tolist()
        self._latest = {row: self._latest[row] for row in wanted if row in self._latest}
        self._latest |= {row: self._decode(row) for row in wanted if row not in self._latest}
        frames = np.empty((*rows.shape, *self.shape), np.uint8)
        for place, row in np.ndenumerate(rows):
            frames[place] = self._latest[row]
        return frames

    def _close(self) -> None:
        self._opened = (None, None)
        self._open.close()

    __del__ = _close

    def _decode(self, row: int) -> Array:
        episode = int(np.searchsorted(self._ends, row, side="right"))
        clip = self._clips[episode]
        position = int(clip.positions[row - self._ends[episode]])
        if not isinstance(file := clip.source, FrameFile):
            return file[position].reshape(self.shape)
        member, position = divmod(position, MEMBER_STRIDE) if file.members else (0, position)
        with unreadable(file.path, "frames"):
            if self._opened[0] != (place := (file.sha256, member, clip.key)):
                self._close()
                opened = self._open.enter_context(file.open(member))
                self._opened = (place, DECODERS[clip.format](opened, clip.key))
            return self._opened[1][position].reshape(self.shape)


def frame_shape(shape: Sequence[int]) -> tuple[int, int, int]:
    """(height, width, channel), where a grey frame may have come without the last."""
    return (int(shape[0]), int(shape[1]), int(shape[2]) if len(shape) > 2 else 1)


def are_frames(step_shape: Sequence[int], dtype: np.dtype[Any]) -> bool:
    """Whether a stream whose steps have this shape and type is a camera's."""
    return dtype == np.uint8 and len(step_shape) in (2, 3)


def shrunk(frames: Array, height: int, width: int) -> Array:
    """Frames (..., height, width, channel) averaged over blocks, to at most that size."""
    for axis, size in ((-3, height), (-2, width)):
        edges = np.linspace(0, frames.shape[axis], min(size, frames.shape[axis]) + 1).astype(int)
        blocks = np.split(frames, edges[1:-1], axis)
        frames = np.stack([block.mean(axis, dtype=np.float32) for block in blocks], axis)
    return frames


def fitted(frames: Array, longest: int) -> Array:
    """Frames as uint8 of the same proportions, with no side over `longest`."""
    scale = longest / max(frames.shape[-3:-1])
    height, width = (max(1, round(side * scale)) for side in frames.shape[-3:-1])
    return np.nan_to_num(shrunk(frames, height, width)).round().clip(0, 255).astype(np.uint8)


def _paths(path: Path, members: Sequence[str]) -> list[Path]:
    return [path / name for name in members] or [path]


def _hash(paths: Sequence[Path]) -> str:
    hashed = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: hashed)
    return hashed.hexdigest()


def _size(paths: Sequence[Path]) -> int:
    return sum(path.stat().st_size for path in paths)


def _stamp(paths: Sequence[Path]) -> str:
    every = (path.stat() for path in paths)
    return ", ".join(f"{each.st_size} {each.st_mtime_ns} {each.st_ctime_ns}" for each in every)
