"""One frame at a time from each kind of file. All are fastest when read forwards."""

import io
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np

from ..basics.errors import InputError
from ..basics.extras import require
from ..numerics.arrays import Array
from .inflating import ZipMember

_SEEK_BEYOND_S = 1.0
_MOST_SEEKS = 12
# A compressed chunk that does not fit is inflated again for each of its frames.
_HDF5_CACHE_BYTES = 64 << 20


class NoFrameError(InputError):
    """A picture that cannot be given as uint8 pixels. `holds` says what such pictures are."""

    def __init__(self, holds: str) -> None:
        super().__init__(f"it holds {holds}")
        self.holds = holds


class Decoder(Protocol):
    """Made from an open file, and a key that says which of its streams holds the frames."""

    def __getitem__(self, position: int) -> Array:
        """The pixels of one frame, in any shape of the right size."""


class Video:
    """A position is a frame's timestamp, in the units of its stream."""

    def __init__(self, file: IO[bytes], key: str = "") -> None:
        import av

        self._container = av.open(file, mode="r")
        # The one that PyAV shares has threads, for which a forked process would wait for ever.
        self._converter = av.video.reformatter.VideoReformatter()
        self.stream: Any = self._container.streams.video[0]
        self._frames: Iterator[Any] = iter(())
        self._at: int | None = None

    def positions(self) -> Array:
        """The position of every frame, in order, found without decoding any."""
        packets = self._container.demux(self.stream)
        whole = [(p.pts, p.is_discard) for p in packets if p.pts is not None and not p.is_corrupt]
        if len(whole) < max(self.stream.frames, 1):
            raise InputError(f"it has {len(whole):,} of its {self.stream.frames:,} frames")
        return np.array(sorted(pts for pts, discarded in whole if not discarded), dtype=np.int64)

    def __getitem__(self, position: int) -> Array:
        ahead_s = math.inf if self._at is None else (position - self._at) * self.stream.time_base
        if not 0 < ahead_s <= _SEEK_BEYOND_S:
            self._seek(position)
        for frame in self._frames:
            self._at = frame.pts
            if frame.pts == position:
                return self._converter.reformat(frame, format="rgb24").to_ndarray()
            if frame.pts > position:
                break
        raise InputError(f"it has no frame at {float(position * self.stream.time_base):.3f} s")

    def _seek(self, position: int) -> None:
        """To a key frame that is shown no later than the position.

        A seek goes by the order of decoding, and HEVC may decode a key frame before frames that
        are shown earlier. Those need the key frame before it, so a seek that lands late goes back.
        """
        target = position
        for _ in range(_MOST_SEEKS):
            self._container.seek(target, stream=self.stream)
            packets = self._container.demux(self.stream)
            first = next(packets)
            if first.pts is None or first.pts <= position:
                break
            target -= max(position - target, first.duration or 1)
        self._frames = (frame for packet in chain([first], packets) for frame in packet.decode())


class Hdf5:
    """A position is a row of the dataset, which holds pixels or the bytes of an image file."""

    def __init__(self, file: IO[bytes], key: str) -> None:
        self._rows = open_hdf5(file)[key]

    def __getitem__(self, position: int) -> Array:
        row = self._rows[position]
        return picture(row.tobytes()) if row.ndim == 1 else row


class Npz:
    """An array whose first `axes` are episodes or steps. A position counts its frames."""

    def __init__(self, file: IO[bytes], key: str, axes: int) -> None:
        with zipfile.ZipFile(file) as archive, archive.open(f"{key}.npy") as member:
            shape, _, _ = npy_header(member)
            self._start, self._size = member.tell(), math.prod(shape[axes:])
            self._member = ZipMember(file, archive.getinfo(f"{key}.npy"))

    def __getitem__(self, position: int) -> Array:
        data = self._member.read(self._start + position * self._size, self._size)
        return np.frombuffer(data, np.uint8)


class Lance:
    """A column of image files, whose key is 'VERSION/COLUMN'. `file` is in the table's `data`."""

    def __init__(self, file: IO[bytes], key: str) -> None:
        version, _, self._name = key.partition("/")
        folder = str(Path(file.name).parents[1])
        self._table = require("lance", "Reading Lance").dataset(folder, version=int(version))

    def __getitem__(self, position: int) -> Array:
        return cell_pixels(self._table.take([position], columns=[self._name])[self._name][0])


class Column:
    """A column of a Parquet or Arrow file, whose cells are pixels or the bytes of image files."""

    def __init__(self, file: IO[bytes], key: str) -> None:
        self._file, self._key = file, key
        self._start: float = math.inf
        self._cells: Any = []

    def __getitem__(self, position: int) -> Array:
        if position < self._start:
            self._batches, self._start, self._cells = self._read(), 0, []
        while position >= self._start + len(self._cells):
            self._start += len(self._cells)
            self._cells = next(self._batches)
        return cell_pixels(self._cells[position - self._start])

    def _read(self) -> Iterator[Any]:
        first, *inner = self._key.split("/")
        for batch in table_batches(self._file, [first]):
            cells = batch[first]
            for name in inner:
                cells = cells.field(name)
            yield cells


class Packed:
    """Frames that `pack` compressed one by one. A position is where a frame's bytes start."""

    def __init__(self, file: IO[bytes], key: str = "") -> None:
        self._file = file

    def __getitem__(self, position: int) -> Array:
        self._file.seek(position)
        size = int.from_bytes(self._file.read(4), "little")
        return np.frombuffer(zlib.decompress(self._file.read(size)), np.uint8)


DECODERS: dict[str, Callable[[IO[bytes], str], Decoder]] = {
    "video": Video,
    "hdf5": Hdf5,
    "npz": partial(Npz, axes=2),
    "flat npz": partial(Npz, axes=1),
    "lance": Lance,
    "column": Column,
    "packed": Packed,
}


def pack(frame: Array) -> bytes:
    """One frame as `Packed` reads it."""
    data = zlib.compress(frame.tobytes(), 1)
    return len(data).to_bytes(4, "little") + data


def picture(data: bytes) -> Array:
    """The pixels of a PNG or JPEG file. Raises NoFrameError for another kind, or for depth."""
    from PIL import Image, UnidentifiedImageError

    try:
        image = Image.open(io.BytesIO(data), formats=["PNG", "JPEG"])
    except UnidentifiedImageError:
        raise NoFrameError("files that are not PNG or JPEG") from None
    if image.mode.startswith(("I", "F")):
        raise NoFrameError("pictures of more than 8 bits")
    return np.asarray(image if image.mode in ("L", "LA", "RGB", "RGBA") else image.convert("RGB"))


def cell_pixels(cell: Any) -> Array:
    """The pixels in one cell of an Arrow table."""
    if hasattr(cell.type, "value_type"):
        return cell.values.to_numpy()
    value = cell.as_py()
    if (data := value.get("bytes") if isinstance(value, dict) else value) is None:
        raise NoFrameError("no pictures, or only their paths")
    return picture(data)


def table_batches(file: IO[bytes], columns: list[str] | None = None) -> Iterator[Any]:
    """A Parquet or Arrow file, a few rows at a time."""
    from pyarrow import ipc, parquet

    file.seek(0)
    if file.read(4) == b"PAR1":
        return parquet.ParquetFile(file).iter_batches(256, columns=columns, use_threads=False)
    reader = ipc.open_file(file, options=ipc.IpcReadOptions(use_threads=False))
    return map(reader.get_batch, range(reader.num_record_batches))


def open_hdf5(file: IO[bytes]) -> Any:
    """Opened from a file object, so that it takes no lock and follows no link to another file."""
    require("hdf5plugin", "Reading HDF5")  # importing it registers the compressions that it has
    return require("h5py", "Reading HDF5").File(file, "r", rdcc_nbytes=_HDF5_CACHE_BYTES)


def npy_header(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """An array's shape, whether it is in Fortran order, and its type, without its content."""
    if np.lib.format.read_magic(member) == (1, 0):
        return np.lib.format.read_array_header_1_0(member)
    return np.lib.format.read_array_header_2_0(member)
