"""Episodes from a Minari dataset, stored as HDF5, Arrow or Parquet."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...basics.errors import InputError, unreadable
from ...basics.text import read_text
from ..decoders import open_hdf5, picture
from ..frames import Clip, FrameFile, are_frames, frame_shape
from ..roles import Found, Recording, Roles
from .arrow_columns import read_columns

METADATA = "metadata.json"

_MAX_META_BYTES = 64 << 20


def read(folder: Path) -> Found:
    """`folder` holds the metadata. A member of a Dict space is named as 'observations/KEY'."""
    with unreadable(folder / METADATA, "Minari's metadata"):
        about = json.loads(read_text(folder / METADATA, _MAX_META_BYTES))
        sensors = dict(_spaces("observations", json.loads(about["observation_space"])))
        actions = dict(_spaces("actions", json.loads(about["action_space"])))
        cameras = {
            name: space["shape"]
            for name, space in sensors.items()
            if space["type"] == "Box" and are_frames(space["shape"], np.dtype(space["dtype"]))
        }
    if about.get("data_format", "hdf5") == "hdf5":
        recordings = _from_hdf5(folder / "main_data.hdf5")
    else:
        recordings = _from_arrow(folder, cameras)
    roles = Roles(
        observations={name.removeprefix("observations/"): name for name in sensors},
        actions=tuple(actions),
        discrete=[space["type"] for space in actions.values()] == ["Discrete"],
    )
    name = about.get("dataset_id") or folder.resolve().parent.name
    # An environment's spec says that a simulator made it.
    return Found(str(name), recordings, roles, synthetic=bool(about.get("env_spec")))


def _spaces(name: str, space: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """The spaces of numbers within a space, by the path under which their values are stored."""
    inner = space.get("subspaces")
    if inner is None and space["type"] != "Text":
        yield name, space
    for key, each in inner.items() if isinstance(inner, dict) else enumerate(inner or ()):
        yield from _spaces(f"{name}/{key}", each)


def _from_hdf5(path: Path) -> list[Recording]:
    file, recordings = FrameFile.at(path), []
    with unreadable(path, "Minari's HDF5"), file.open() as opened, open_hdf5(opened) as stored:
        for index in sorted(int(key.removeprefix("episode_")) for key in stored):
            streams = dict(_datasets(file, stored[f"episode_{index}"], ""))
            recordings.append(Recording(f"{index:04}", f"{path}, episode {index}", streams))
    return recordings


def _datasets(file: FrameFile, group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, each in group.items():
        name = prefix + key.removeprefix("_index_")
        if not hasattr(each, "shape"):
            yield from _datasets(file, each, f"{name}/")
        elif shape := _frames_in(each):
            yield name, Clip(file, frame_shape(shape), np.arange(len(each)), "hdf5", each.name)
        elif each.shape:
            yield name, each[:]


def _frames_in(dataset: Any) -> tuple[int, ...]:
    """The shape of its frames, if it holds some. Minari may keep each as a JPEG file's bytes."""
    if are_frames(dataset.shape[1:], dataset.dtype):
        return dataset.shape[1:]
    first = dataset[0] if dataset.shape and len(dataset) else None
    if isinstance(first, np.ndarray) and first.dtype == np.uint8:
        return picture(first.tobytes()).shape if first[:3].tobytes() == b"\xff\xd8\xff" else ()
    return ()


def _from_arrow(folder: Path, cameras: Mapping[str, Any]) -> list[Recording]:
    recordings = []
    for index in sorted(int(each.name) for each in folder.iterdir() if each.name.isdecimal()):
        if len(parts := list(folder.glob(f"{index}/part-*"))) != 1:
            raise InputError(
                f"{folder / str(index)}: expected one part file, but found {len(parts)}."
            )
        streams: dict[str, Any] = read_columns(parts[0], cameras)
        # Minari pads these by a row, to the length of the observations.
        padded = (name for name in streams if name.partition("/")[0] in ("actions", "rewards"))
        streams |= {name: streams[name][:-1] for name in padded}
        recordings.append(Recording(f"{index:04}", str(parts[0]), streams))
    return recordings
