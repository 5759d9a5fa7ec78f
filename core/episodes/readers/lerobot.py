"""Episodes from a LeRobot folder: v2.1 has files for each episode, and v3.0 shares them."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ...basics.errors import InputError, unreadable
from ...basics.text import count, read_text
from ...datasets.splits import DEV, SPLITS, TEST
from ...numerics.arrays import Array
from ..decoders import Video
from ..frames import Clip, FrameFile, Frames
from ..roles import Found, Recording, usual_roles
from .arrow_columns import read_columns

INFO = "meta/info.json"

_MAX_META_BYTES = 256 << 20
_DEV = dict.fromkeys(["val", "valid", "validation", "eval"], DEV)
_FIELD = re.compile(r"\{(\w+)(:0?\d?d)?\}")


def read(folder: Path, sensors: Collection[str] = ()) -> Found:
    """If `sensors` names any, no other camera's videos are opened."""
    with unreadable(folder / INFO, "LeRobot's description"):
        info = json.loads(read_text(folder / INFO, _MAX_META_BYTES))
        version, features, fps = info["codebase_version"], info["features"], float(info["fps"])
        kinds = {name: each["dtype"] for name, each in features.items()}
        step_s, data_path = 1 / fps, info["data_path"]
    if not str(version).startswith(("v2.", "v3.")):
        raise InputError(f"{folder / INFO}: expected LeRobot v2.1 or v3.0, but this is {version}.")
    images = dict.fromkeys(name for name, kind in kinds.items() if kind == "image")
    table = lru_cache(maxsize=1)(partial(read_columns, cameras=images))
    video = cache(_indexed)

    recordings, absent = [], 0
    for episode in _episodes(folder, info):
        path = folder / _filled(folder, data_path, episode, "data/")
        if not path.exists():
            absent += 1
            continue
        with unreadable(path, "LeRobot's data"):
            recording = _recording(path, table(path), episode)
            times: Any = recording.times
        for name in (name for name, kind in kinds.items() if kind == "video"):
            about = episode | {"video_key": name}
            file = folder / _filled(folder, info.get("video_path"), about, f"videos/{name}/")
            recording.streams[name] = None
            if file.exists() and (name in sensors or not sensors):
                start_s = episode.get(f"videos/{name}/from_timestamp", 0.0)
                recording.streams[name] = _clip(*video(file), start_s + times, step_s)
        recordings.append(recording)
    if not recordings:
        raise InputError(f"{folder} has none of its data files, {data_path}.")
    notes = [f"Left out for lack of a data file: {count(absent, 'episode')}."] if absent else []
    names = {name: _names(each.get("names")) for name, each in features.items()}
    roles = usual_roles(recordings[0].streams, step_s)
    with unreadable(folder / INFO, "LeRobot's description"):
        splits = _splits(info.get("splits") or {}, recordings, notes)
    roles = roles.model_copy(update={"splits": splits})
    return Found(folder.resolve().name, recordings, roles, names, notes, split_by="LeRobot's files")


def _splits(
    ranges: Mapping[str, str], recordings: Sequence[Recording], notes: list[str]
) -> dict[str, tuple[str, ...]]:
    """Ranges such as '0:50'. Most datasets have only `train`, which is no real split."""
    found = {}
    for name, text in ranges.items():
        if (split := _DEV.get(name, name)) in SPLITS or split.startswith(TEST):
            span = range(*map(int, text.split(":")))
            found[split] = tuple(each.id for each in recordings if int(each.id) in span)
    if DEV in found and TEST not in found:
        notes.append("Its validation episodes are the only ones held out, so they are the test.")
        found[TEST] = found.pop(DEV)
    if TEST in found and not all(found.values()):
        notes.append("Its own splits were not taken, since this copy has none of one of them.")
    return found if TEST in found and all(found.values()) else {}


def _episodes(folder: Path, info: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Each episode's row of the index, with what the templates of its paths need."""
    if info["codebase_version"].startswith("v2."):
        with unreadable(path := folder / "meta/episodes.jsonl", "LeRobot's index"):
            rows = [
                json.loads(x) for x in read_text(path, _MAX_META_BYTES).split("\n") if x.strip()
            ]
            rows = [r | {"episode_chunk": r["episode_index"] // info["chunks_size"]} for r in rows]
        yield from rows
        return
    if not (paths := sorted(folder.glob("meta/episodes/*/[!.]*.parquet"))):
        raise InputError(f"{folder} lacks meta/episodes, the index of a LeRobot v3.0 dataset.")
    for path in paths:
        columns: dict[str, Any] = read_columns(path, {})
        plain = {name: each.tolist() for name, each in columns.items() if each.ndim == 1}
        yield from (dict(zip(plain, row, strict=True)) for row in zip(*plain.values(), strict=True))


def _filled(folder: Path, template: Any, episode: Mapping[str, Any], prefix: str) -> str:
    """A template's path. It is not given to str.format, which would follow attributes."""

    def value(field: re.Match[str]) -> str:
        found = episode.get(prefix + field[1], episode.get(field[1]))
        if found is None:
            raise KeyError(prefix + field[1])
        return format(found, (field[2] or ":")[1:])

    with unreadable(folder / "meta", "LeRobot's index"):
        path = _FIELD.sub(value, template)
    if Path(path).is_absolute() or ".." in Path(path).parts:
        raise InputError(f"{folder / INFO} names {path}, which is outside the dataset.")
    return path


def _recording(path: Path, columns: Mapping[str, Any], episode: Mapping[str, Any]) -> Recording:
    index = episode["episode_index"]
    rows, where = np.flatnonzero(columns["episode_index"] == index), f"{path}, episode {index}"
    if len(rows) != episode["length"]:
        raise InputError(
            f"{where} has {len(rows):,} rows, but the index gives {episode['length']}."
        )
    streams = {name: each[rows] for name, each in columns.items()}
    return Recording(
        f"{index:04}", where, streams, times=streams["timestamp"].ravel().astype(float)
    )


def _indexed(path: Path) -> tuple[Clip, Array]:
    """All of a video's frames, and the time of each in seconds."""
    file = FrameFile.at(path)
    with unreadable(path, "a video"), file.open() as opened:
        video = Video(opened)
        positions, stream = video.positions(), video.stream
        whole = Clip(file, (stream.height, stream.width, 3), positions, "video")
        seconds = positions * float(stream.time_base)
    Frames([whole])[np.array([len(whole) - 1])]
    return whole, seconds


def _clip(whole: Clip, seconds: Array, wanted_s: Array, step_s: float) -> Clip:
    nearest = np.interp(wanted_s, seconds, np.arange(len(seconds))).round().astype(int)
    for lacking in wanted_s[np.abs(seconds[nearest] - wanted_s) > step_s / 2][:1]:
        assert isinstance(whole.source, FrameFile)
        raise InputError(
            f"{whole.source.path} is cut short or has lost frames: it has none at {lacking:.3f} s, "
            f"and ends at {seconds[-1]:.3f} s."
        )
    return whole[nearest]


def _names(names: Any) -> list[str]:
    """A feature's names are a list, a list in a list, or a list under a key such as 'motors'."""
    if isinstance(names, dict):
        names = list(names.values())
    if not isinstance(names, list):
        return []
    return [str(n) for each in names for n in (each if isinstance(each, list) else [each])]
