"""Episodes from a Minari dataset, stored as HDF5, Arrow or Parquet."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...basics.errors import InputError, unreadable
from ...basics.text import read_text
from ..frames import are_frames
from ..roles import Found, Recording, Roles
from . import hdf5
from .arrow_columns import read_columns
from .selection import Selection, streams_of

METADATA = "metadata.json"

_MAX_META_BYTES = 64 << 20
_CHOICES = ("Discrete", "MultiDiscrete", "MultiBinary")


def read(folder: Path, selection: Selection) -> Found:
    """`folder` holds the metadata. A member of a Dict space is named as 'observations/KEY'."""
    with unreadable(folder / METADATA, "Minari's metadata"):
        about = json.loads(read_text(folder / METADATA, _MAX_META_BYTES))
        seen = dict(_spaces("observations", json.loads(about["observation_space"])))
        actions = dict(_spaces("actions", json.loads(about["action_space"])))
        steps = {name: _step_of(space) for name, space in (seen | actions).items()}
    usable = [name for name, step in steps.items() if selection.takes(name, *step)]
    choices = tuple(name for name in usable if (seen | actions)[name]["type"] in _CHOICES)
    acting = tuple(name for name in usable if name in actions)
    discrete = bool(acting) and set(acting) <= set(choices)
    roles = Roles(
        observations={name.removeprefix("observations/"): name for name in usable if name in seen},
        actions=acting,
        actions_lead="from",
        discrete=discrete,
        choices=tuple(name for name in choices if name in seen or not discrete),
    )
    wanted = selection.wanted(roles)
    if about.get("data_format", "hdf5") == "hdf5":
        recordings = _from_hdf5(folder / "main_data.hdf5", wanted)
    else:
        cameras = {name: step[0] for name, step in steps.items() if are_frames(*step)}
        recordings = _from_arrow(folder, cameras, set(steps) - set(usable) - wanted, selection)
    name = about.get("dataset_id") or folder.resolve().parent.name
    # An environment's spec says that a simulator made it.
    return Found(str(name), recordings, roles, synthetic=bool(about.get("env_spec")))


def _spaces(name: str, space: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """The innermost spaces of a space, by the path under which their values are stored."""
    inner = space.get("subspaces")
    if inner is None:
        yield name, space
    for key, each in inner.items() if isinstance(inner, dict) else enumerate(inner or ()):
        yield from _spaces(f"{name}/{key}", each)


def _step_of(space: Mapping[str, Any]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The shape and type of a space's values. Those of a choice do not matter."""
    if space["type"] == "Box":
        return tuple(space["shape"]), np.dtype(space["dtype"])
    return (), np.dtype(int if space["type"] in _CHOICES else str)


def _from_hdf5(path: Path, wanted: set[str]) -> list[Recording]:
    recordings = []
    with hdf5.opened(path, "Minari's HDF5") as (file, root):
        for index in sorted(int(key.removeprefix("episode_")) for key in root):
            arrays, where = (
                hdf5.arrays_in(file, root[f"episode_{index}"]),
                f"{path}, episode {index}",
            )
            recordings.append(Recording(f"{index:04}", where, streams_of(where, arrays, wanted)))
    return recordings


def _from_arrow(
    folder: Path, cameras: Mapping[str, Any], unread: set[str], selection: Selection
) -> list[Recording]:
    recordings = []
    for index in sorted(int(each.name) for each in folder.iterdir() if each.name.isdecimal()):
        if len(parts := list(folder.glob(f"{index}/part-*"))) != 1:
            raise InputError(
                f"{folder / str(index)}: expected one part file, but found {len(parts)}."
            )
        streams: dict[str, Any] = read_columns(parts[0], cameras, selection, unread)
        # Minari pads these by a row, to the length of the observations.
        padded = (name for name in streams if name.partition("/")[0] in ("actions", "rewards"))
        streams |= {name: streams[name][:-1] for name in padded}
        recordings.append(Recording(f"{index:04}", str(parts[0]), streams))
    return recordings
