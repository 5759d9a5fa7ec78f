"""Episodes from an npz file: the arrays that `worldlab.Episodes` takes, or flat rows of steps."""

import re
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...basics.errors import InputError, listing, located, unreadable
from ...datasets.splits import OWNER
from ...settings.config import validate
from ..arrays import SETTINGS, from_arrays
from ..decoders import npy_header
from ..frames import Clip, FrameFile, are_frames, frame_shape
from ..roles import Found, Roles
from . import flat
from .selection import Selection, Stored

_KIND = "an npz file of numbers and strings (object arrays are pickles)"
_ROLES = ("observations", "actions", "state", "visible")
_ABOUT = ("groups", "lengths")
_SPLIT = re.compile(r"splits[/._](.+)")
_NAMED = re.compile(r"(observations|state)[/._](.+)")


def arrays_in(file: FrameFile, path: Path) -> dict[str, Stored]:
    """Each array, from its header alone. Frames are taken to be one to a row."""
    arrays = {}
    with unreadable(path, _KIND), zipfile.ZipFile(path) as archive:
        for name in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(name) as member:
                shape, transposed, dtype = npy_header(member)
            key = name.removesuffix(".npy")
            reader = partial(_read, path, key, None if transposed else file, shape, dtype)
            arrays[key] = Stored(shape or (1,), dtype, reader)
    return arrays


def read(path: Path, file: FrameFile, arrays: Mapping[str, Stored], selection: Selection) -> Found:
    """An array that is named as a setting, such as `angles`, is that setting."""
    said = {key: _values(path, key).tolist() for key in SETTINGS if key in arrays}
    splits = {m[1]: m[0] for key in arrays if (m := _SPLIT.fullmatch(key))}
    streams = {k: v for k, v in arrays.items() if k not in (*said, *splits.values(), "name")}
    if _is_flat(path, streams, selection):
        found = _with_validation(path, flat.read(path, streams, selection), selection)
    else:
        found = _by_episode(path, file, streams, selection)
    found.name = str(_values(path, "name")) if "name" in arrays else path.stem
    if splits:
        said["splits"] = {name: _values(path, key).tolist() for name, key in splits.items()}
        found.split_by = OWNER
    with located(path):
        found.roles = validate(Roles, found.roles.model_dump() | said, "array")
    return found


def _read(
    path: Path, key: str, file: FrameFile | None, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> Any:
    if not are_frames(shape[1:], dtype):
        return np.atleast_1d(_values(path, key))
    if file is None:
        return Clip.of_array(_values(path, key))
    return Clip(file, frame_shape(shape[1:]), np.arange(shape[0]), "flat npz", key)


def _values(path: Path, key: str) -> Any:
    with unreadable(path, _KIND), np.load(path, allow_pickle=False) as stored:
        return stored[key]


def _is_flat(path: Path, arrays: Mapping[str, Stored], selection: Selection) -> bool:
    """Whether a row is a step, rather than an episode. Raises InputError if it could be either."""
    if selection.given.episode_steps:
        return True
    if "lengths" in arrays:
        return False
    roles = [each for key, each in arrays.items() if key in _ROLES or _NAMED.fullmatch(key)]
    # Frames (step, height, width, channel) have one axis fewer than it seems.
    shapes = [e.shape[:2] if _has_channels(e) else e.shape for e in roles or arrays.values()]
    if not flat.marks(arrays):
        if max(map(len, shapes), default=0) != 2:
            return False
        if any(key.startswith("next_") for key in arrays):
            return True
    else:
        actions = arrays["actions"].shape if "actions" in arrays else ()
        if any(len(shape) > 4 for shape in shapes) or (len(actions) > 2 and actions[1] > 1):
            return False
        seen = arrays.get("observations")
        if seen is None or len(seen.shape) < 3 or seen.is_camera or seen.shape[1] == 1:
            return True
        if actions and actions[1:] not in ((seen.shape[1],), (seen.shape[1] - 1,)):
            return True
    sizes = listing(f"{key} {each.shape}" for key, each in arrays.items())
    raise InputError(
        f"{path}: a row of {sizes} could be a step or an episode. For steps, give the most that an "
        "episode has, with --set episode_steps=N; for episodes, add their lengths as `lengths`."
    )


def _has_channels(array: Stored) -> bool:
    return (
        array.is_camera
        and len(array.shape) == 4
        and (array.shape[-1] <= 8 or array.shape[1] in (1, 3))
    )


def _with_validation(path: Path, found: Found, selection: Selection) -> Found:
    """OGBench keeps the validation episodes of NAME.npz in NAME-val.npz."""
    if not (other := path.with_stem(f"{path.stem}-val")).exists():
        return found
    more = flat.read(other, arrays_in(FrameFile.at(other), other), selection).recordings
    more = [replace(each, id=f"val/{each.id}") for each in more]
    splits = selection.own_splits({"val": [each.id for each in more]})
    roles = found.roles.model_copy(update={"splits": splits})
    return Found(found.name, [*found.recordings, *more], roles, split_by=f"the file {other.name}")


def _by_episode(
    path: Path, file: FrameFile, stored: Mapping[str, Stored], selection: Selection
) -> Found:
    """A dict's members are arrays such as 'state/angle'. `lengths` cuts padded episodes short."""
    about = {key: _values(path, key) for key in _ABOUT if key in stored}
    arrays = {}
    for key, each in stored.items():
        member = _NAMED.fullmatch(key)
        if member and member[1] == "observations" and member[2] not in selection.named:
            needed = selection.takes(member[2], each.shape[2:], each.dtype)
        else:
            needed = bool(member) or key in (*_ROLES, *flat.LASTS)
        if needed or key in selection.named:
            arrays[key] = _episodes(path, file, key, each)
        elif len(each.shape) > 1 and not member:
            arrays[key] = np.broadcast_to(np.nan, each.shape[:2])
    if "lengths" in about:
        arrays = {key: _cut(path, key, each, about["lengths"]) for key, each in arrays.items()}
    for key in (key for key in flat.LASTS if key in arrays and _is_stream(arrays[key])):
        _check_ends(path, key, arrays[key])
    given: dict[str, Any] = {role: arrays.get(role) for role in _ROLES}
    others = {key: each for key, each in arrays.items() if key not in _ROLES}
    for key in list(others):
        if (named := _NAMED.fullmatch(key)) and named[1] not in arrays:
            given[named[1]] = (given[named[1]] or {}) | {named[2]: others.pop(key)}
    streams = {key: each for key, each in others.items() if _is_stream(each)}
    found = from_arrays(given, about, streams, f"{path}, ")
    if not found.recordings:
        raise InputError(f"{path} has no episodes; its arrays are {listing(stored) or 'none'}.")
    selection.ends = "Each row of its arrays is an episode."
    return found


def _episodes(path: Path, file: FrameFile, key: str, stored: Stored) -> Any:
    """An array (episode, step, ...), but for frames a list of clips."""
    shape = stored.shape
    if are_frames(shape[2:], stored.dtype):
        with zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as member:
            transposed = npy_header(member)[1]
        if not transposed:
            positions = np.arange(shape[0] * shape[1]).reshape(shape[:2])
            return [Clip(file, frame_shape(shape[2:]), each, "npz", key) for each in positions]
    return np.atleast_1d(replace(stored, read=partial(_values, path, key)).loaded(path, key))


def _is_stream(value: Any) -> bool:
    return isinstance(value, list) or value.ndim > 1


def _check_ends(path: Path, key: str, episodes: Any) -> None:
    for index, flags in enumerate(episodes):
        for step in np.argwhere(flags[:-2])[:1, 0]:
            raise InputError(
                f"{path}, episode {index}: {key} says that it ends at step {step}, but it goes on. "
                "Expected arrays (episode, step, ...) with `lengths` if they are padded, or else "
                "flat ones (step, ...), with one environment's steps after another's."
            )


def _cut(path: Path, key: str, episodes: Any, lengths: Any) -> Any:
    if not _is_stream(episodes):
        return episodes
    fits = np.shape(lengths) == (len(episodes),) and lengths.dtype.kind in "iu"
    if not fits or lengths.min() < 1 or lengths.max() > len(episodes[0]) + 1:
        raise InputError(f"{path}: lengths must give the steps of each episode of {key!r}.")
    return [each[:length] for each, length in zip(episodes, lengths, strict=True)]
