"""Episodes from a LeRobot folder: v2.1 has files for each episode, and v3.0 shares them."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ...basics.errors import InputError, unreadable
from ...basics.text import count, read_text
from ...numerics.arrays import Array
from ..decoders import Video
from ..frames import Clip, FrameFile, Frames
from ..roles import Found, Recording, listed
from .arrow_columns import read_columns
from .selection import Selection, by_name

INFO = "meta/info.json"

_MAX_META_BYTES = 256 << 20
_NUMBERS = re.compile(r"(u?int|float)\d+$")
_FIELD = re.compile(r"\{(\w+)(:0?\d?d)?\}")


def read(folder: Path, selection: Selection) -> Found:
    """If the settings name the sensors, no other camera's videos are opened."""
    with unreadable(folder / INFO, "LeRobot's description"):
        info = json.loads(read_text(folder / INFO, _MAX_META_BYTES))
        version, features, fps = info["codebase_version"], info["features"], float(info["fps"])
        kinds = {name: each["dtype"] for name, each in features.items()}
        step_s, data_path = 1 / fps, info["data_path"]
        numbers = {n: features[n].get("shape", ()) for n in kinds if _NUMBERS.match(kinds[n])}
        unread = {n for n in numbers if not selection.takes(n, numbers[n], np.dtype(kinds[n]))}
    if not str(version).startswith(("v2.", "v3.")):
        raise InputError(f"{folder / INFO}: expected LeRobot v2.1 or v3.0, but this is {version}.")
    images = dict.fromkeys(name for name, kind in kinds.items() if kind == "image")
    columns = partial(read_columns, cameras=images, selection=selection)
    table = lru_cache(maxsize=1)(partial(columns, unread=unread - selection.named))
    videos = [name for name, kind in kinds.items() if kind == "video"]
    sensors = listed(selection.given.observations or by_name(videos, ()).observations)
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
        for name in list(videos):
            about = episode | {"video_key": name}
            file = folder / _filled(folder, info.get("video_path"), about, f"videos/{name}/")
            recording.streams[name] = None
            if not file.exists() or name not in sensors:
                continue
            if (indexed := video(file, _is_depth(features[name]))) is None:
                selection.skip(file, name, "pictures of more than 8 bits")
                videos.remove(name)
            else:
                start_s = episode.get(f"videos/{name}/from_timestamp", 0.0)
                recording.streams[name] = _clip(*indexed, start_s + times, step_s)
        recordings.append(recording)
    if not recordings:
        raise InputError(f"{folder} has none of its data files, {data_path}.")
    notes = [f"Left out for lack of a data file: {count(absent, 'episode')}."] if absent else []
    names = {name: _names(each.get("names")) for name, each in features.items()}
    kept = [name for name in recordings[0].streams if not selection.skipped(name)]
    cameras = [name for name in kept if name in images or name in videos]
    with unreadable(folder / INFO, "LeRobot's description"):
        spans = {k: range(*map(int, v.split(":"))) for k, v in (info.get("splits") or {}).items()}
    members = {k: [each.id for each in recordings if int(each.id) in v] for k, v in spans.items()}
    said = {"step_s": step_s, "actions_lead": "from", "splits": selection.own_splits(members)}
    roles = by_name(cameras, set(kept) - set(cameras), **said)
    return Found(folder.resolve().name, recordings, roles, names, notes, split_by="LeRobot's files")


def _is_depth(feature: Mapping[str, Any]) -> bool:
    about = feature.get("info") or feature.get("video_info") or {}
    return bool(about.get("video.is_depth_map") or about.get("is_depth_map"))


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
        columns: dict[str, Any] = read_columns(path, {}, Selection(()))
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


def _indexed(path: Path, is_depth: bool) -> tuple[Clip, Array] | None:
    """All of a video's frames, and the time of each in seconds. None for depth of over 8 bits."""
    file = FrameFile.at(path)
    with unreadable(path, "a video"), file.open() as opened:
        video = Video(opened)
        parts = video.stream.format.components
        if parts[0].bits > 8 and (is_depth or len(parts) == 1):
            return None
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
    """A list, a list in a list or under a key such as 'motors', or a dict of each name's place."""
    if isinstance(names, dict):
        places = all(isinstance(each, int) for each in names.values())
        names = sorted(names, key=names.__getitem__) if places else list(names.values())
    if not isinstance(names, list):
        return []
    return [str(n) for each in names for n in (each if isinstance(each, list) else [each])]
