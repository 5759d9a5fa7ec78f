"""Episodes from robomimic's HDF5, which LIBERO also writes: a group for each, under `data`."""

import json
import re
from pathlib import Path
from typing import Any

from ..frames import FrameFile
from ..roles import Found, Recording
from .hdf5 import arrays_in
from .selection import Selection, Stored, all_observed, streams_of

_ROBOSUITE = 1
_QUATERNION = re.compile(r"(^|_)quat(_|$)")


def holds(root: Any) -> bool:
    """Whether an HDF5 file has this layout."""
    return hasattr(data := root.get("data"), "items") and any(k.startswith("demo") for k in data)


def read(path: Path, file: FrameFile, root: Any, selection: Selection) -> Found:
    """An observation is named by its key, without 'obs/'. The splits are those under `mask`."""
    data = root["data"]
    demos = sorted(data, key=lambda name: (len(name), name))
    environment = json.loads(data.attrs.get("env_args", "{}"))
    simulated = environment.get("type") == _ROBOSUITE
    hertz = environment.get("env_kwargs", {}).get("control_freq")
    seen = arrays_in(file, data[demos[0]].get("obs", {}))
    # LIBERO takes each action, and then records what it sees.
    libero = "problem_info" in data.attrs and bool(seen)
    if {"ee_pos", "ee_ori"} <= set(seen):
        seen.pop("ee_states", None)  # the same two, side by side
    roles = all_observed(
        seen or {k: v for k, v in _arrays(file, data[demos[0]]).items() if k == "states"},
        selection,
        actions=("actions",) if "actions" in data[demos[0]] else (),
        actions_lead="to" if libero else "from" if environment else None,
        discrete=False if simulated else None,
        quaternions=tuple(k for k in seen if _QUATERNION.search(k) and seen[k].shape[1:] == (4,)),
        step_s=1 / hertz if hertz else None,
    )
    wanted, recordings = selection.wanted(roles), []
    for demo in demos:
        where = f"{path}, {demo}"
        streams: dict[str, Any] = streams_of(where, _arrays(file, data[demo]), wanted)
        if libero and "states" in wanted:  # these alone are from before the row's action
            streams = {k: v[1:] if k == "states" else v[:-1] for k, v in streams.items()}
        recordings.append(Recording(demo, where, streams))
    masks = arrays_in(file, root.get("mask", {}))
    members = {name: set(each.read().tolist()) for name, each in masks.items()}
    splits = selection.own_splits({k: [d for d in demos if d in v] for k, v in members.items()})
    roles = roles.model_copy(update={"splits": splits})
    selection.ends = "Each demonstration is an episode."
    return Found(path.stem, recordings, roles, synthetic=simulated, split_by="robomimic's masks")


def _arrays(file: FrameFile, demo: Any) -> dict[str, Stored]:
    others = {key: each for key, each in demo.items() if key not in ("obs", "next_obs")}
    return arrays_in(file, others) | arrays_in(file, demo.get("obs", {}))
