"""Stable-Baselines3's monitor files as runs. Each has a row for every episode that ended.

A vectorised training writes a file for each environment. As in that library's own plots, their
episodes are put in order of time, and a step is the sum of the lengths so far.
"""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from ...core.basics.errors import InputError
from ...core.basics.text import check_name, decode, read_bytes, storable
from ...core.basics.values import MAX_INTEGER
from ...core.datasets.readers.dataset_file import TextTables
from ...core.datasets.readers.file_table import RESULTS
from ...core.datasets.readers.table_files import Wanted, parse_table
from ...core.datasets.readers.typed_tables import MAX_TABLE_BYTES
from ...core.settings import provenance
from ...db.write.changes import Changes
from .endings import Furthest
from .histories import Logged, add_curve
from .names import name_under, seed_in_name, without_seed
from .storing import Imported, Incoming, id_from, source_of

SUFFIX = "monitor.csv"

_WANTED = Wanted(numbers=["r", "l", "t"], others_but=())
_CURVES = {"r": "episode_return", "l": "episode_length"}
_WORDS = {**RESULTS, "true": 1.0, "false": 0.0}
# The last number in a file's name, unless that is a seed.
_RANK = re.compile(r"(?i)(?<!seed)(?<!seed[ _=-])(?<!\d)\d+(?=\D*$)")


class _Episode(NamedTuple):
    ended_at: float
    length: int
    values: dict[str, float]


@dataclass(frozen=True)
class _Monitor:
    path: Path
    started_at: float
    env_id: str
    episodes: list[_Episode]

    @property
    def stem(self) -> str:
        return self.path.name.removesuffix(SUFFIX).rstrip("._")


def is_monitor(path: Path) -> bool:
    """Whether a file begins as a monitor's does."""
    with suppress(OSError), path.open("rb") as file:
        return bool(re.match(rb'#\s*\{.*"t_start"', file.readline(1000)))
    return False


def read(root: Path, study: str, vectorised: bool | None, said: Imported) -> list[Incoming]:
    """A run for each training under a folder. One file stands for the training that it is of."""
    paths = root.parent.glob(f"*{SUFFIX}") if root.is_file() else root.rglob(f"*{SUFFIX}")
    folders: dict[Path, list[Path]] = {}
    for path in sorted({*paths, root}):
        if path.is_file() and not path.name.startswith("._"):
            folders.setdefault(path.parent, []).append(path)
    if not folders:
        raise InputError(f"{root} has no monitor files, which are named *{SUFFIX}.")
    runs: dict[str, Incoming] = {}
    for folder, files in folders.items():
        try:
            for training in _trainings(map(_monitor, files), vectorised, said):
                if root.is_file() and root not in (each.path for each in training):
                    continue
                run = _incoming(root, _place(training, len(files)), study, training, said)
                if runs.setdefault(run.run_id, run) is not run:
                    said.remarks.append(f"{training[0].path} is a copy, and was left out.")
        except InputError as error:
            said.refused.append(f"{folder} was left out. {error}")
    furthest = Furthest(run.changes for run in runs.values())
    for run in runs.values():
        furthest.doubt_if_short(run.changes, said.notes)
    return list(runs.values())


def _monitor(path: Path) -> _Monitor:
    data = read_bytes(path, MAX_TABLE_BYTES)
    first, _, rest = decode(path, data).partition("\n")
    try:
        about = json.loads(first.removeprefix("#"))
        started_at, env_id = float(about["t_start"]), storable(str(about.get("env_id")))
    except (ValueError, TypeError, KeyError):
        raise InputError(f'{path}, line 1: expected #{{"t_start": ...}}.') from None
    if "\n" not in rest.strip():
        return _Monitor(path, started_at, env_id, [])
    table = parse_table(path, data, _WANTED, TextTables(decimal="."))
    columns = {name: table.values(column, _WORDS) for column, name in _CURVES.items()}
    for column in (each for each in table.features if each not in _WANTED.numbers):
        with suppress(InputError):  # what a script adds with `info_keywords` may be text
            columns[column] = table.values(column, _WORDS)
    episodes, since, last = [], started_at, 0.0
    for row, (seconds, length) in enumerate(zip(*map(table.numbers, "tl"), strict=True)):
        if length % 1 or not 0 <= length <= MAX_INTEGER // len(table.rows):
            raise table.refusal(row, "l", "a whole number of steps")
        # A training that is resumed appends to its file, and its clock starts again.
        since, last = since + (last if seconds < last else 0), float(seconds)
        values = {name: each for name, cells in columns.items() if (each := cells[row]) is not None}
        episodes.append(_Episode(since + last, int(length), values))
    return _Monitor(path, started_at, env_id, episodes)


def _trainings(
    monitors: Iterable[_Monitor], vectorised: bool | None, said: Imported
) -> list[list[_Monitor]]:
    """A training's files differ only by a number, and all began before any had an episode."""
    found: list[list[_Monitor]] = []
    latest: dict[tuple[str, str], list[_Monitor]] = {}
    for monitor in sorted(monitors, key=lambda each: each.started_at):
        if not monitor.episodes:
            said.notes["monitor files have no episode"] += 1
            continue
        fellows = latest.get(kind := (_RANK.sub("*", monitor.stem), monitor.env_id), [])
        first_end = min((each.episodes[0].ended_at for each in fellows), default=0)
        if vectorised is False or monitor.started_at > first_end or not fellows:
            fellows = latest[kind] = []
            found.append(fellows)
        elif vectorised is None and not monitor.stem.isdigit():
            raise InputError(
                f"{fellows[0].path.name} and {monitor.path.name} began together. Give "
                "--vectorised if they are environments of one training, or else --separate."
            )
        fellows.append(monitor)
    return found


def _place(training: Sequence[_Monitor], files: int) -> Path:
    """What names a training: its folder, and its files' name without an environment's number."""
    stem = training[0].stem
    if len(training) > 1 or (stem, files) == ("0", 1):
        stem = _RANK.sub("", stem).strip("._-")
    return training[0].path.parent / stem


def _incoming(
    root: Path, place: Path, study: str, training: Sequence[_Monitor], said: Imported
) -> Incoming:
    first = training[0]
    name = check_name("run's name", name_under(root, place))
    episodes = sorted((e for each in training for e in each.episodes), key=lambda e: e.ended_at)
    config = {"folder": without_seed(name)}
    config |= {} if first.env_id == "None" else {"env_id": first.env_id}
    ended_at = episodes[-1].ended_at
    changes = Changes(
        begin={"study": study, "owner": provenance.owner(), "config": config, "numbers": {}}
        | {"seed": seed_in_name(name), "dataset": None, "synthetic": False}
        | {"at": first.started_at, "source": source_of(place)},
        name=name,
        end={"status": "succeeded", "error": None}
        | {"at": ended_at, "duration_s": ended_at - first.started_at},
    )
    curves: dict[str, list[Logged]] = {}
    for step, episode in zip(accumulate(each.length for each in episodes), episodes, strict=True):
        for curve, value in episode.values.items():
            curves.setdefault(curve, []).append(Logged(step, float(value), episode.ended_at))
    for curve, history in curves.items():
        add_curve(changes, curve, history, said.notes)
    if len(training) > 1:
        said.notes["monitor files were joined as the environments of a training"] += len(training)
    return Incoming(id_from("monitor", study, first.started_at, first.path.name), changes)
