"""A dataset from a dataset.toml and one table per sensor."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from ..config import Config, validate
from ..errors import InputError, unknown
from ..text import check_name, read_toml
from .dataset import Axis, Dataset, condition_label
from .delimited import Table, number, read_table

MAX_VALUES = 250_000_000


class DatasetFile(Config):
    """The keys of a dataset file."""

    name: str
    """What configs call the dataset."""
    entity: str
    """The column that names the surface or object."""
    group: str | None = None
    """The column that names each entity's kind."""
    conditions: tuple[str, ...] = Field(min_length=1)
    """The columns that name the condition. One that holds only numbers is numeric."""
    repeat: str
    """The column that numbers the repeats."""
    sensors: dict[str, str] = Field(min_length=1)
    """Each sensor's table, relative to this file."""
    circular: dict[str, PositiveFloat] = Field(default_factory=dict)
    """The period of each condition that comes round, such as `direction = 360`."""
    categorical: tuple[str, ...] = ()
    """Conditions whose numbers are only labels."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the tables leave it in doubt."""
    synthetic: bool = False
    """Whether the data was generated. Every result on it is then marked."""

    @property
    def keys(self) -> list[str]:
        """The columns that are not features."""
        return [self.entity, *filter(None, [self.group]), *self.conditions, self.repeat]

    @model_validator(mode="after")
    def _columns_fit(self) -> Self:
        if len({key.strip().casefold() for key in self.keys}) < len(self.keys):
            raise ValueError("entity, group, conditions and repeat must name different columns.")
        for name in [*self.circular, *self.categorical]:
            if name not in self.conditions:
                raise ValueError(unknown("condition column", name, self.conditions))
        if both := set(self.circular) & set(self.categorical):
            raise ValueError(f"The condition {min(both)!r} cannot be circular and categorical.")
        return self


def read_dataset(path: Path, name: str | None = None) -> Dataset:
    """Read a dataset. The order of rows changes nothing, and absent recordings become NaN."""
    values = read_toml(path)
    try:
        file = validate(DatasetFile, values, "dataset key")
        name = check_name("dataset name", file.name if name is None else name)
        for sensor in file.sensors:
            check_name("sensor name", sensor)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    tables = {
        sensor: read_table(path.parent / relative.replace("\\", "/"), file.keys, file.decimal)
        for sensor, relative in sorted(file.sensors.items())
    }
    every = list(tables.values())
    _check_keys(file.keys, every)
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
        for key, features in zip(keys[sensor], table.values, strict=True):
            sensors[sensor][tuple(i[part] for i, part in zip(index, key, strict=True))] = features
    return Dataset(
        name=name,
        entities=entities,
        groups=_groups(file.entity, file.group, every, entities) if file.group else None,
        axes=axes,
        conditions=conditions,
        repeats=repeats,
        sensors=sensors,
        features={sensor: table.features for sensor, table in tables.items()},
        synthetic=file.synthetic,
    )


def _check_keys(columns: Sequence[str], tables: Sequence[Table]) -> None:
    """Refuse empty keys, and near twins such as 'Wood' and 'wood', which would split a group."""
    for column in columns:
        spellings: dict[str, str] = {}
        for table in tables:
            cells = table.keys[column]
            for cell in dict.fromkeys(cells):
                folded = unicodedata.normalize("NFKC", cell).casefold().rstrip(".")
                try:
                    if (twin := spellings.setdefault(folded, check_name("cell", cell))) != cell:
                        raise InputError(
                            f"{cell!r} is almost {twin!r}; spell them alike, or further apart."
                        )
                except InputError as error:
                    raise InputError(f"{table.place(cells.index(cell), column)}: {error}") from None


def _axis(file: DatasetFile, column: str, tables: Sequence[Table]) -> Axis:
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
    file: DatasetFile, axes: Sequence[Axis], table: Table
) -> list[tuple[str, tuple[str | float, ...], int]]:
    """(entity, condition, repeat) for each row."""
    rows: dict[tuple[str, tuple[str | float, ...], int], int] = {}
    for row, entity in enumerate(table.keys[file.entity]):
        repeat = table.keys[file.repeat][row]
        whole = re.fullmatch(r"(\d{1,9})([.,]0{1,2})?", repeat, re.ASCII)
        if not whole:
            raise InputError(
                f"{table.place(row, file.repeat)}: expected a whole number, but found {repeat!r}."
            )
        condition = tuple(_level(axis, table.keys[axis.name][row], table.decimal) for axis in axes)
        key = (entity, condition, int(whole[1]))
        if key in rows:
            raise InputError(
                f"{table.path}, line {table.lines[row]}: {entity!r} under "
                f"{condition_label(axes, condition)!r}, repeat {key[2]}, "
                f"is also on line {table.lines[rows[key]]}."
            )
        rows[key] = row
    return list(rows)


def _level(axis: Axis, cell: str, decimal: str) -> str | float:
    value = None if axis.kind == "categorical" else number(cell, decimal)
    if value is None:
        return cell
    # 360 degrees is 0 degrees, and must not pass for another condition. Adding 0 mends -0.
    return value % axis.period if axis.period else value + 0.0


def _groups(entity: str, group: str, tables: Sequence[Table], order: Sequence[str]) -> list[str]:
    found: dict[str, str] = {}
    for table in tables:
        for row, (name, kind) in enumerate(zip(table.keys[entity], table.keys[group], strict=True)):
            if found.setdefault(name, kind) != kind:
                raise InputError(
                    f"{table.place(row, group)}: {name!r} is in {kind!r} here, "
                    f"but in {found[name]!r} elsewhere."
                )
    return [found[name] for name in order]
