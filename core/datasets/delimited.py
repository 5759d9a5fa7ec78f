"""One sensor's table, read from delimited text with the place of every cell kept."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import InputError, unknown
from ..text import read_text

MAX_TABLE_BYTES = 1 << 30
MAX_TITLE_LINES = 50

_DELIMITERS = ",;\t|"
_ABSENT = {"", "na", "n/a", "nan", "null"}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)


@dataclass(frozen=True)
class Table:
    """Key cells as typed, and features as numbers; a row of NaN is a missing recording."""

    path: Path
    lines: list[int]
    keys: dict[str, list[str]]
    features: list[str]
    values: Array
    decimal: str

    def place(self, row: int, column: str) -> str:
        """Where a cell is, for a message."""
        return f"{self.path}, line {self.lines[row]}, column {column!r}"


def number(cell: str, decimal: str = ".") -> float | None:
    """The finite number that a cell spells with that decimal mark, or None."""
    if decimal == ",":
        cell = cell.translate({ord(","): ".", ord("."): ","})
    cell = cell.replace("\u2212", "-")
    value = float(cell) if _NUMBER.fullmatch(cell) else math.nan
    return value if math.isfinite(value) else None


def read_table(path: Path, keys: Sequence[str], decimal: str | None = None) -> Table:
    """Read a table whose header names `keys`, in any case; every other column is a feature."""
    text = read_text(path, MAX_TABLE_BYTES)
    delimiter, header_line, header = _find_header(path, text, keys)
    while not header[-1]:
        header.pop()
    folded = [name.casefold() for name in header]
    for index, name in enumerate(folded):
        if name and name in folded[:index]:
            raise InputError(f"{path}, line {header_line}: two columns are named {name!r}.")

    lines, rows = [], []
    for line, cells in _rows(path, text, delimiter):
        if line <= header_line or not any(cells):
            continue
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: expected {len(header)} cells, but found {len(cells)}."
            )
        lines.append(line)
        rows.append(cells)
    if not rows:
        raise InputError(f"{path} has a header but no rows.")
    for index, name in enumerate(header):
        if not name and any(row[index] for row in rows):
            raise InputError(
                f"{path}, line {header_line}: column {index + 1} has values but no name; "
                "name it, or remove it if it only numbers the rows."
            )

    key_columns = {key: folded.index(key.strip().casefold()) for key in keys}
    columns = [i for i, name in enumerate(header) if name and i not in key_columns.values()]
    if not columns:
        raise InputError(f"{path} has no feature columns.")
    features = [[row[index] for index in columns] for row in rows]
    table = Table(
        path,
        lines,
        {key: [row[index] for row in rows] for key, index in key_columns.items()},
        [header[index] for index in columns],
        np.full((len(rows), len(columns)), np.nan),
        decimal or _decimal_mark(path, features, delimiter),
    )
    _fill(table, features)
    return table


def _rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.") from None


def _find_header(path: Path, text: str, keys: Sequence[str]) -> tuple[str, int, list[str]]:
    """The delimiter, line and cells of the first row that names every key."""
    top = re.split(r"\r\n?|\n", text, maxsplit=MAX_TITLE_LINES)[:MAX_TITLE_LINES]
    candidates = []
    for line, content in enumerate(top, start=1):
        for delimiter in _DELIMITERS:
            for _, cells in _rows(path, content, delimiter):
                names = {cell.casefold() for cell in cells}
                absent = [key for key in keys if key.strip().casefold() not in names]
                if not absent:
                    return delimiter, line, cells
                candidates.append((len(absent), line, -len(cells), absent[0], cells))
    if not text.strip() or not candidates:
        raise InputError(f"{path} is empty, or has no header in its first {MAX_TITLE_LINES} lines.")
    _, line, _, key, cells = min(candidates)
    raise InputError(f"{path}, line {line}: {unknown('column', key, cells)}")


def _decimal_mark(path: Path, rows: list[list[str]], delimiter: str) -> str:
    """The mark of the first number that shows which it is; 1,234 does not."""
    doubtful = None
    for cell in (cell for row in rows for cell in row if "," in cell or "." in cell):
        mark = "," if "," in cell else "."
        if _GROUPED.fullmatch(cell) and (mark == "," or delimiter == ";"):
            doubtful = cell
        elif number(cell, mark) is not None:
            return mark
    if doubtful:
        raise InputError(
            f"{path}: {doubtful!r} could have a decimal mark or a thousands separator; "
            'set decimal = "," or "." in the dataset file.'
        )
    return "."


def _fill(table: Table, rows: list[list[str]]) -> None:
    for row, cells in enumerate(rows):
        if all(cell.casefold() in _ABSENT for cell in cells):
            continue
        values = [number(cell, table.decimal) for cell in cells]
        if None in values:
            column = values.index(None)
            found = repr(cells[column][:40]) if cells[column] else "an empty cell"
            raise InputError(
                f"{table.place(row, table.features[column])}: expected a finite number such as "
                f"1{table.decimal}5, but found {found}."
            )
        table.values[row] = values
