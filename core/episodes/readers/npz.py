"""Episodes from an npz file of the arrays that `worldlab.Episodes` takes."""

import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from ...basics.errors import InputError, listing, unreadable
from ...basics.values import MAX_IN_MEMORY_BYTES
from ..arrays import from_arrays
from ..decoders import npy_header
from ..frames import Clip, FrameFile, are_frames, frame_shape
from ..roles import Found

_ROLES = ("observations", "actions", "state", "visible")
_ABOUT = ("groups", "angles", "step_s", "name", "lengths")
_SPLIT = re.compile(r"splits[/._](.+)")
_NAMED = re.compile(r"(observations|state)[/._](.+)")


def read(path: Path) -> Found:
    """A dict's members are arrays such as 'state/angle'. `lengths` cuts padded episodes short."""
    file = FrameFile.at(path)
    with unreadable(path, "an npz file of numbers and strings (object arrays are pickles)"):
        arrays = _arrays(path, file)
    about = {key: arrays.pop(key) for key in _ABOUT if key in arrays}
    splits = {m[1]: arrays.pop(key) for key in list(arrays) if (m := _SPLIT.fullmatch(key))}
    if "lengths" in about:
        arrays = {key: _cut(path, key, each, about["lengths"]) for key, each in arrays.items()}
    given: dict[str, Any] = {role: arrays.get(role) for role in _ROLES}
    others = {key: each for key, each in arrays.items() if key not in _ROLES}
    for key in list(others):
        if (named := _NAMED.fullmatch(key)) and named[1] not in arrays:
            given[named[1]] = (given[named[1]] or {}) | {named[2]: others.pop(key)}
    streams = {key: each for key, each in others.items() if _is_stream(each)}
    found = from_arrays(given, about | {"splits": splits}, streams, f"{path}, ")
    if not found.recordings:
        raise InputError(f"{path} has no episodes; its arrays are {listing(arrays) or 'none'}.")
    found.name = str(about.get("name", path.stem))
    return found


def _is_stream(value: Any) -> bool:
    return isinstance(value, list) or value.ndim > 1


def _arrays(path: Path, file: FrameFile) -> dict[str, Any]:
    """Each array, but for frames a list of clips."""
    arrays: dict[str, Any] = {}
    with zipfile.ZipFile(path) as archive, np.load(path, allow_pickle=False) as stored:
        for key in stored.files:
            with archive.open(f"{key}.npy") as member:
                shape, transposed, dtype = npy_header(member)
            if are_frames(shape[2:], dtype) and not transposed:
                positions = np.arange(shape[0] * shape[1]).reshape(shape[:2])
                arrays[key] = [Clip(file, frame_shape(shape[2:]), p, "npz", key) for p in positions]
            elif np.prod(shape, dtype=float) * dtype.itemsize > MAX_IN_MEMORY_BYTES:
                raise InputError(f"{path}: {key!r} is over the limit of 1 GiB; frames are uint8.")
            else:
                arrays[key] = stored[key] if key in _ABOUT else np.atleast_1d(stored[key])
    return arrays


def _cut(path: Path, key: str, episodes: Any, lengths: Any) -> Any:
    if not _is_stream(episodes):
        return episodes
    fits = np.shape(lengths) == (len(episodes),) and lengths.dtype.kind in "iu"
    if not fits or lengths.min() < 1 or lengths.max() > len(episodes[0]) + 1:
        raise InputError(f"{path}: lengths must give the steps of each episode of {key!r}.")
    return [each[:length] for each, length in zip(episodes, lengths, strict=True)]
