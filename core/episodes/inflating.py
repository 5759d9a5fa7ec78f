"""Read anywhere in an array of an npz file, without inflating all that comes before each time."""

import struct
import zipfile
import zlib
from functools import lru_cache
from typing import IO, Any

_MOST_BOOKMARKS = 1024  # of about 60 kB each
_SMALLEST_BLOCK = 1 << 18
_READ_BYTES = 1 << 14


class ZipMember:
    """One file in a zip, stored or deflated. zipfile's own goes back by starting again.

    A deflated one is read in blocks, and the inflater's state is kept at the start of each.
    """

    def __init__(self, file: IO[bytes], info: zipfile.ZipInfo) -> None:
        file.seek(info.header_offset + 26)
        self._start = info.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
        self._file, self._is_stored = file, info.compress_type == zipfile.ZIP_STORED
        self._size = max(_SMALLEST_BLOCK, info.file_size // _MOST_BOOKMARKS)
        self._bookmarks = _bookmarks(self._start, info.CRC, info.compress_size, info.file_size)
        self._at, self._place, self._inflater = self._bookmarks[0]
        self._inflater = self._inflater.copy()

    def read(self, start: int, size: int) -> bytes:
        """So many bytes, from that place."""
        if self._is_stored:
            self._file.seek(self._start + start)
            return self._file.read(size)
        block = min(start // self._size, len(self._bookmarks) - 1)
        if not block * self._size <= self._at <= start:
            self._at, self._place, inflater = self._bookmarks[block]
            self._inflater = inflater.copy()
        while self._at < start:
            self._next(start - self._at)
        parts = []
        while self._at < start + size:
            parts.append(self._next(start + size - self._at))
        return b"".join(parts)

    def _next(self, most: int) -> bytes:
        self._file.seek(self._place)
        packed = self._file.read(_READ_BYTES)
        data = self._inflater.decompress(packed, min(most, self._size - self._at % self._size))
        if not data and (self._inflater.eof or not packed):
            raise EOFError
        self._place += len(packed) - len(self._inflater.unconsumed_tail)
        self._at += len(data)
        block, past = divmod(self._at, self._size)
        if not past and block not in self._bookmarks:
            self._bookmarks[block] = (self._at, self._place, self._inflater.copy())
        return data


@lru_cache(maxsize=4)
def _bookmarks(start: int, *identity: int) -> dict[int, tuple[int, int, Any]]:
    """For each block reached so far: its place in the content and in the file, and the inflater.

    They outlive a reader, since finding them again means inflating the whole.
    """
    return {0: (0, start, zlib.decompressobj(-zlib.MAX_WBITS))}
