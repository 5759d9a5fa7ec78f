"""The arrays in an HDF5 file."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...basics.errors import unreadable
from ..decoders import open_hdf5, picture
from ..frames import Clip, FrameFile, are_frames, frame_shape
from .selection import Stored


@contextmanager
def opened(path: Path, kind: str = "HDF5") -> Iterator[tuple[FrameFile, Any]]:
    """The file, and its root group."""
    file = FrameFile.at(path)
    with unreadable(path, kind), file.open() as content, open_hdf5(content) as root:
        yield file, root


def arrays_in(file: FrameFile, group: Any, prefix: str = "") -> dict[str, Stored]:
    """Each dataset that has rows, named by its path in the group. Read them while it is open."""
    arrays: dict[str, Stored] = {}
    for key, each in group.items():
        name = prefix + key.removeprefix("_index_")  # as Minari calls the members of a Tuple
        if hasattr(each, "items"):
            arrays |= arrays_in(file, each, f"{name}/")
        elif not getattr(each, "shape", None):
            continue
        elif shape := _frames_in(each):
            clip = partial(Clip, file, frame_shape(shape), np.arange(len(each)), "hdf5", each.name)
            arrays[name] = Stored((len(each), *shape), np.dtype(np.uint8), clip)
        else:
            arrays[name] = Stored(each.shape, each.dtype, partial(_values, each))
    return arrays


def _values(dataset: Any) -> Any:
    values = dataset[:]
    is_text = values.size and isinstance(values.flat[0], bytes)
    return dataset.asstr("utf-8", "replace")[:].astype(str) if is_text else values


def _frames_in(dataset: Any) -> tuple[int, ...]:
    """The shape of its frames, if it holds some. Minari may keep each as a JPEG file's bytes."""
    if are_frames(dataset.shape[1:], dataset.dtype):
        return dataset.shape[1:]
    first = dataset[0] if len(dataset) and dataset.dtype in (np.uint8, object) else None
    if isinstance(first, np.ndarray) and first.dtype == np.uint8:
        return picture(first.tobytes()).shape if first[:3].tobytes() == b"\xff\xd8\xff" else ()
    return ()
