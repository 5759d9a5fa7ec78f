"""Episodes from stable-worldmodel's HDF5: a dataset for each column, `ep_len` and `ep_offset`."""

from pathlib import Path
from typing import Any

import numpy as np

from ...basics.errors import InputError, listing, unreadable
from ...basics.values import MAX_IN_MEMORY_BYTES
from ..decoders import open_hdf5
from ..frames import Clip, FrameFile, are_frames, frame_shape
from ..roles import Found, Recording, usual_roles

_INDEX = ("ep_len", "ep_offset")


def read(path: Path) -> Found:
    """Columns with a row for each step are streams, and those with one for each episode labels."""
    file = FrameFile.at(path)
    with unreadable(path, "HDF5"), file.open() as opened, open_hdf5(opened) as stored:
        if not all(key in stored for key in _INDEX):
            raise InputError(
                f"{path} lacks ep_len and ep_offset, which stable-worldmodel's files have; "
                f"it holds {listing(stored) or 'nothing'}. For Minari, give the dataset's folder."
            )
        lengths, offsets = (stored[key][:].astype(np.int64) for key in _INDEX)
        if lengths.shape != offsets.shape or (np.append(lengths, offsets) < 0).any():
            raise InputError(f"{path}: ep_len and ep_offset must give each episode's rows.")
        columns = {
            key: _column(path, file, key, each)
            for key, each in stored.items()
            if key not in _INDEX and getattr(each, "shape", None)
        }
    recordings = []
    for index, (start, length) in enumerate(zip(offsets, lengths, strict=True)):
        where, streams = f"{path}, episode {index}", {}
        for key, values in columns.items():
            is_label = len(values) == len(lengths) < lengths.sum()
            streams[key] = values[index : index + 1] if is_label else values[start : start + length]
        if all(len(each) < length for each in streams.values()):
            raise InputError(f"{where}: ep_len gives it {length:,} rows, which the file lacks.")
        recordings.append(Recording(f"{index:04}", where, streams))
    return Found(path.stem, recordings, usual_roles(recordings[0].streams if recordings else {}))


def _column(path: Path, file: FrameFile, key: str, stored: Any) -> Any:
    if are_frames(stored.shape[1:], stored.dtype):
        return Clip(file, frame_shape(stored.shape[1:]), np.arange(len(stored)), "hdf5", key)
    if stored.nbytes > MAX_IN_MEMORY_BYTES:
        raise InputError(f"{path}: {key!r} is over the limit of 1 GiB; frames must be uint8.")
    return stored.asstr()[:].astype(str) if stored.dtype.kind in "OS" else stored[:]
