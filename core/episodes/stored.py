"""Episodes as the database keeps them. Frames go in too, unless they are large."""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..basics.errors import InputError
from ..basics.values import MAX_IN_MEMORY_BYTES
from ..numerics.arrays import Bundle, section
from .frames import Clip, FrameFile

if TYPE_CHECKING:
    from .episode_set import EpisodeSet

SMALL_FILES_BYTES = 64 << 20
SMALL_ARRAYS_BYTES = 512 << 20


def _stays_in_memory(episodes: "EpisodeSet") -> bool:
    """Whether its frames are in arrays too large to copy into the database."""
    clips = (c for each in episodes.cameras.values() for c in each)
    sizes = (len(c) * np.prod(c.shape) for c in clips if not isinstance(c.source, FrameFile))
    return bool(sum(sizes) > SMALL_ARRAYS_BYTES)


def bundle_of(episodes: "EpisodeSet") -> Bundle:
    """Its numbers, and its frames or where they are."""
    arrays, cameras = episodes.arrays(), []
    files: dict[str, FrameFile] = {}
    in_place, in_memory = episodes.stays_in_place, _stays_in_memory(episodes)
    for name, clips in episodes.cameras.items():
        kept = [c if in_memory or isinstance(c.source, FrameFile) else c.packed() for c in clips]
        places: list[list[str]] = []
        for clip in kept:
            if isinstance(file := clip.source, FrameFile):
                if file.sha256 not in files:
                    files[file.sha256] = file if in_place else file.loaded()
                places.append([file.sha256, clip.format, clip.key])
        arrays[f"positions/{name}"] = np.concatenate([clip.positions for clip in kept])
        cameras.append({"name": name, "shape": clips[0].shape, "clips": places})
    for sha256, file in files.items():
        if file.data is not None:
            arrays[f"files/{sha256}"] = np.frombuffer(file.data, np.uint8)
    if (size := sum(array.nbytes for array in arrays.values())) > MAX_IN_MEMORY_BYTES:
        raise InputError(
            f"The dataset {episodes.name!r} would take {size >> 20:,} MiB of the database, and the "
            "limit is 1 GiB; use fewer episodes, or fewer streams."
        )
    labels = episodes.description() | {"cameras": cameras, "fingerprint": episodes.content_hash}
    labels["column_names"] = episodes.column_names
    labels["files"] = [asdict(replace(file, data=None)) for file in files.values()]
    return Bundle(arrays, labels)


def fields_of(name: str, bundle: Bundle) -> dict[str, Any]:
    """The fields of the episodes that `bundle_of` was given."""
    arrays, labels = bundle.arrays, bundle.labels
    contents = {sha256: data.tobytes() for sha256, data in section(arrays, "files").items()}
    files = {
        each["sha256"]: FrameFile(**each | {"data": contents.get(each["sha256"])})
        for each in labels["files"]
    }
    cameras = {}
    for camera in labels["cameras"]:
        if not camera["clips"]:
            raise InputError(
                f"The frames of the dataset {name!r} were too large to store, and stayed in the "
                "process that made it; pass it as data= again, or save it as an npz and add that."
            )
        positions = np.split(arrays[f"positions/{camera['name']}"], arrays["lengths"].cumsum()[:-1])
        cameras[camera["name"]] = [
            Clip(files[sha256], tuple(camera["shape"]), own, kind, key)
            for (sha256, kind, key), own in zip(camera["clips"], positions, strict=True)
        ]
    return {
        "lengths": arrays["lengths"],
        "vectors": {key: arrays[f"vectors/{key}"] for key in labels["vectors"]},
        "cameras": cameras,
        "state": {key: arrays[f"state/{key}"] for key in labels["state"]},
        "actions": arrays.get("actions"),
        "visible": arrays.get("visible"),
        **{key: labels[key] for key in ("ids", "angles", "groups", "step_s", "synthetic")},
        **{key: labels.get(key, {}) for key in ("column_kinds", "column_names")},
    }
