"""Episodes from a dataset.toml and its tables: a file for each, or one with an episode column."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ...basics.errors import InputError, listing, located
from ...basics.text import portable_path
from ...datasets.readers import file_patterns
from ...datasets.readers.dataset_file import TextTables
from ...datasets.readers.file_table import BLANKS, FileTable, check_keys
from ...datasets.readers.recordings import seconds_per_unit
from ...datasets.readers.table_files import Wanted, read_table
from ...numerics.arrays import Array
from ...settings.config import validate
from ..roles import Found, Recording, Roles, listed
from .selection import unskipped

_WORDS = {**BLANKS, "true": 1.0, "false": 0.0}
_DEGREES = ("deg", "degree", "degrees", "°")
# Later times are since 1970, and scaling them would lose their last digits.
_LONG_AGO = 1e8


class EpisodesFile(TextTables, Roles):
    """The keys of a dataset file for episodes."""

    name: str
    """What configs call the dataset."""
    kind: Literal["episodes"]
    """Always `episodes`."""
    path: str
    """A table, relative to this file; or a pattern with `{episode}`, and perhaps `{group}`."""
    sheet: str | None = None
    """Which sheet of a workbook, if several hold a table."""
    episode: str | None = None
    """The column that names the episode, where a table holds several."""
    time: str | None = None
    """The column of timestamps. Unset: each row is a step."""
    time_unit: Literal["s", "ms", "us", "ns"] = "s"
    """The unit of the timestamps. A heading such as `t_ms`, or a row of units, goes before `s`."""
    synthetic: bool = False
    """Whether the data was generated. Every result on it is then marked."""

    @property
    def numbers(self) -> list[str]:
        """The columns of numbers that some role takes."""
        roles = (self.observations, self.state, self.actions, self.visible or ())
        return list(dict.fromkeys(name for role in roles for name in listed(role)))


def read(path: Path, values: Mapping[str, Any]) -> Found:
    """The episodes that a dataset file describes. `values` are its keys."""
    with located(path):
        file = validate(EpisodesFile, values, "dataset key")
        if not file.observations:
            raise InputError("The dataset key 'observations' is required.")
    numbers = [*file.numbers, *filter(None, [file.time])]
    whole = f"value of {file.episode!r}" if file.episode else "table"
    recordings, notes, units = [], [f"Each {whole} is an episode."], dict[str, str]()
    if file.step_s and not file.time:
        notes.append(unskipped(file.step_s))
    for where, keys in _files(path.parent, file.path).items():
        labels = [file.group] if file.group and "group" not in keys else []
        wanted = Wanted([*filter(None, [file.episode]), *labels], numbers)
        check_keys(wanted.keys, [table := read_table(where, wanted, file, file.sheet)])
        _check_units(table, file, units)
        if table.unfinished:
            notes.append(f"{where.name} has no last line ending: check that it was not cut short.")
        recordings += _recordings(table, file, keys, labels)
    if len({each.id for each in recordings}) < len(recordings):
        raise InputError(f"{path}: several files give an episode the same name.")
    return Found(file.name, recordings, file, notes=notes[:7], synthetic=file.synthetic)


def _files(folder: Path, path: str) -> dict[Path, dict[str, str]]:
    """Each table, with the episode and group that its name gives."""
    if not file_patterns.is_pattern(folder, path):
        return {folder / portable_path(path): {}}
    pattern = file_patterns.FilePattern(folder, path)
    names = pattern.matches(["episode", "group"], optional="group")
    return {pattern.source.path / name: names[name] for name in sorted(names, key=_in_order)}


def _check_units(table: FileTable, file: EpisodesFile, earlier: dict[str, str]) -> None:
    """What a row of units says must agree with the other tables, and with `angles`."""
    named = [each for each in (file.observations, file.state) if isinstance(each, dict)]
    wholes = {name: columns for each in named for name, columns in each.items()}
    radians = listed({name: wholes.get(name, name) for name in listed(file.angles or ())})
    for column in file.numbers:
        where, unit = f"{table.path}, column {column!r}", table.unit(column)
        if unit and earlier.setdefault(column, unit) != unit:
            raise InputError(f"{where} is in {unit}, but in {earlier[column]} in another table.")
        if column in radians and unit.casefold() in _DEGREES:
            raise InputError(f"{where} is in {unit}; list it under degrees, and not under angles.")


def _times(table: FileTable, column: str, unit: str) -> Array:
    stamps = table.numbers(column)
    since = (stamps - stamps.min()).round(6) if stamps.min() > _LONG_AGO else stamps
    return since * seconds_per_unit(table, column, stamps, unit)


def _recordings(
    table: FileTable, file: EpisodesFile, keys: Mapping[str, str], labels: list[str]
) -> list[Recording]:
    def numbers(column: str) -> Array:
        """The last action may be blank, as may what is hidden. Other gaps are refused later."""
        return table.numbers(column, _WORDS, gaps=True).astype(float)

    streams = {name: numbers(name) for name in file.numbers}
    times = _times(table, file.time, file.time_unit) if file.time else None
    groups = np.array(
        table.keys[labels[0]] if labels else [keys.get("group", "")] * len(table.rows)
    )
    names = table.keys[file.episode] if file.episode else [""] * len(table.rows)
    members: dict[tuple[str, str], list[int]] = {}
    for row, (group, name) in enumerate(zip(groups.tolist(), names, strict=True)):
        members.setdefault((group, name), []).append(row)
    if labels and not file.episode and len(members) > 1:
        raise InputError(f"{table.path} is in several groups: {listing(np.unique(groups))}.")
    return [
        Recording(
            "/".join(filter(None, [group, keys.get("episode"), name])) or table.path.stem,
            f"{table.path}, episode {name!r}" if name else str(table.path),
            {key: values[rows] for key, values in streams.items()},
            group or None,
            None if times is None else times[rows],
            list(map(table.row, rows)),
        )
        for (group, name), rows in sorted(members.items(), key=lambda m: _in_order("/".join(m[0])))
    ]


def _in_order(name: str) -> list[str]:
    """Sorts 2 before 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
