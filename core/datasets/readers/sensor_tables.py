"""A dataset from a dataset.toml and a table, or raw recordings, for each sensor."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...basics.errors import InputError, listing, located
from ...basics.text import check_name, portable_path, read_toml, storable
from ...numerics.arrays import Array
from ...settings.config import validate
from .. import spectra
from ..dataset import Axis, Dataset, condition_label
from ..splits import resolve
from . import file_patterns
from .dataset_file import DatasetFile, SensorFile
from .extraction import Extractor
from .file_table import FileTable, check_keys, number
from .table_files import Wanted, read_table

MAX_VALUES = 250_000_000


def read_dataset(
    path: Path, name: str | None = None, extractor: Extractor | None = None
) -> Dataset:
    """Read a dataset. The order of rows changes nothing, and absent recordings become NaN."""
    values = read_toml(path)
    with located(path):
        file = validate(DatasetFile, values, "dataset key")
        name = check_name("dataset name", file.name if name is None else name)
        for sensor in file.sensors:
            check_name("sensor name", sensor)
    tables, bands = {}, {}
    report: dict[str, Any] = {"notes": [], "unreadable": {}}
    for sensor, where in sorted(file.sensors.items()):
        if not file_patterns.is_pattern(path.parent, where.path):
            tables[sensor] = _read_table(path.parent, file, where)
            if tables[sensor].unfinished:
                report["notes"].append(
                    f"{where.path} has no last line ending: check that it was not cut short."
                )
            continue
        tables[sensor], bands[sensor], masked, notes = file_patterns.read_recordings(
            path.parent, file, sensor, extractor or Extractor()
        )
        report["unreadable"] |= masked
        report["notes"] += map(storable, notes)
    every = list(tables.values())
    check_keys(file.keys, every)
    _check_zeros(file.entity, every)
    axes = [_axis(file, column, every) for column in file.conditions]
    keys = {sensor: _row_keys(file, axes, table) for sensor, table in tables.items()}
    entities = sorted({entity for rows in keys.values() for entity, _, _ in rows})
    conditions = sorted({condition for rows in keys.values() for _, condition, _ in rows})
    repeats = sorted({repeat for rows in keys.values() for _, _, repeat in rows})

    grid = (len(entities), len(conditions), len(repeats))
    if grid[0] * grid[1] * grid[2] * sum(len(table.features) for table in every) > MAX_VALUES:
        raise InputError(
            f"{path}: {grid[0]:,} entities × {grid[1]:,} conditions × {grid[2]:,} repeats make "
            f"more than {MAX_VALUES:,} values; check which columns are conditions."
        )
    index = [{key: i for i, key in enumerate(each)} for each in (entities, conditions, repeats)]
    sensors = {}
    for sensor, table in tables.items():
        sensors[sensor] = np.full((*grid, len(table.features)), np.nan)
        for key, features in zip(keys[sensor], _recorded(table), strict=True):
            sensors[sensor][tuple(i[part] for i, part in zip(index, key, strict=True))] = features
    dataset = Dataset(
        name=name,
        entities=entities,
        groups=_groups(file.entity, file.group, every, entities) if file.group else None,
        axes=axes,
        conditions=conditions,
        repeats=repeats,
        sensors=sensors,
        features={sensor: list(table.features) for sensor, table in tables.items()},
        synthetic=file.synthetic,
        settings=spectra.described(bands) if bands else {},
        report=report,
    )
    with located(path):
        return dataset.with_splits(resolve(file.splits, dataset.group_of, "entity"))


def _read_table(folder: Path, file: DatasetFile, sensor: SensorFile) -> FileTable:
    path, wanted = folder / portable_path(sensor.path), Wanted(file.keys, others_but=file.ignore)
    if unused := sensor.model_fields_set - {"path", "sheet"}:
        raise InputError(f"{path} is a table of features, so {min(unused)} does not apply to it.")
    return read_table(path, wanted, file, sensor.sheet)


def _recorded(table: FileTable) -> Array:
    """The features as (row, feature). A row has all of them, or is a missing recording."""
    values = np.stack([table.numbers(name, gaps=True) for name in table.features], axis=1)
    gaps = np.isnan(values)
    for row, column in np.argwhere(gaps & ~gaps.all(axis=1, keepdims=True))[:1]:
        raise table.refusal(row, list(table.features)[column])
    return values


def _check_zeros(column: str, tables: Sequence[FileTable]) -> None:
    """A spreadsheet turns 007 into 7, which would make two entities with one sensor each."""
    spelt = [dict.fromkeys(table.keys[column]) for table in tables]
    for mine, table in zip(spelt, tables, strict=True):
        for cell in (cell for cell in mine if re.fullmatch("0[0-9]+", cell)):
            short = cell.lstrip("0") or "0"
            for theirs, other in zip(spelt, tables, strict=True):
                if short in theirs and short not in mine and cell not in theirs:
                    raise InputError(
                        f"{other.place(other.keys[column].index(short), column)}: {short!r} is "
                        f"{cell!r} in {table.path}; spell them alike."
                    )


def _axis(file: DatasetFile, column: str, tables: Sequence[FileTable]) -> Axis:
    if column in file.categorical:
        return Axis(column, "categorical")
    cells = [(t, row, cell) for t in tables for row, cell in enumerate(t.keys[column])]
    texts = [(t, row, cell) for t, row, cell in cells if number(cell, t.decimal) is None]
    if not texts:
        period = file.circular.get(column)
        return Axis(column, "circular" if period else "numeric", period)
    if len(texts) == len(cells) and column not in file.circular:
        return Axis(column, "categorical")
    table, row, cell = texts[0]
    raise InputError(
        f"{table.place(row, column)}: expected a number, but found {cell!r}; "
        "if the column holds labels, list it under categorical in the dataset file."
    )


def _row_keys(
    file: DatasetFile, axes: Sequence[Axis], table: FileTable
) -> list[tuple[str, tuple[str | float, ...], int]]:
    """(entity, condition, repeat) for each row."""
    rows: dict[tuple[str, tuple[str | float, ...], int], int] = {}
    for row, entity in enumerate(table.keys[file.entity]):
        repeat = table.keys[file.repeat][row]
        whole = re.fullmatch(r"(\d{1,9})([.,]0{1,2})?", repeat, re.ASCII)
        if not whole:
            raise table.refusal(row, file.repeat, "a whole number")
        condition = tuple(_level(axis, table.keys[axis.name][row], table.decimal) for axis in axes)
        key = (entity, condition, int(whole[1]))
        if key in rows:
            raise InputError(
                f"{table.path}, {table.row(row)}: {entity!r} under "
                f"{condition_label(axes, condition)!r}, repeat {key[2]}, "
                f"is also on {table.row(rows[key])}."
            )
        rows[key] = row
    return list(rows)


def _level(axis: Axis, cell: str, decimal: str) -> str | float:
    value = None if axis.kind == "categorical" else number(cell, decimal)
    if value is None:
        return cell
    # 360 degrees is 0 degrees, and must not pass for another condition. Adding 0 mends -0.
    return value % axis.period if axis.period else value + 0.0


def _groups(
    entity: str, group: str, tables: Sequence[FileTable], order: Sequence[str]
) -> list[str]:
    found: dict[str, str] = {}
    for table in (table for table in tables if group in table.keys):
        for row, (name, kind) in enumerate(zip(table.keys[entity], table.keys[group], strict=True)):
            if found.setdefault(name, kind) != kind:
                raise InputError(
                    f"{table.place(row, group)}: {name!r} is in {kind!r} here, "
                    f"but in {found[name]!r} elsewhere."
                )
    if absent := [name for name in order if name not in found]:
        raise InputError(f"No table or file name gives the {group} of {listing(absent)}.")
    return [found[name] for name in order]
