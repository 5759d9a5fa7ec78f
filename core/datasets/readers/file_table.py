"""One sensor's table, from rows of text, with the place of every cell kept."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...basics.errors import InputError, unknown
from ...numerics.arrays import Array

MAX_TABLE_BYTES = 1 << 30
MAX_TITLE_LINES = 50

Rows = list[tuple[int, list[str]]]

_DELIMITERS = ",;\t|"
_ABSENT = {"", "na", "n/a", "nan", "null"}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)


@dataclass(frozen=True)
class Table:
    """Key cells as typed, and features as numbers; a row of NaN is a missing recording."""

    path: Path
    rows: list[str]
    """Where each row is, such as 'line 3'."""
    keys: dict[str, list[str]]
    features: list[str]
    values: Array
    decimal: str
    unfinished: bool = False
    """Its last line has no ending, as that of a file that was cut short would not."""

    def place(self, row: int, column: str) -> str:
        """Where a cell is, for a message."""
        return f"{self.path}, {self.rows[row]}, column {column!r}"


@dataclass(frozen=True)
class Wanted:
    """Which columns besides the keys are features: `only` those `needed`, or all not `ignored`."""

    needed: Sequence[str] = ()
    only: bool = False
    ignored: Sequence[str] = ()
    as_text: bool = False
    """Whether to leave the features unread among the keys, for a table that may have gaps."""
    if_there: Sequence[str] = ()
    """Further keys, which a table need not have."""

    def takes(self, name: str) -> bool:
        """Whether the column of this name is a feature."""
        listed = [each.strip() for each in (self.needed if self.only else self.ignored)]
        return bool(name) and names_all(listed, [name]) == self.only


def number(cell: str, decimal: str = ".") -> float | None:
    """The finite number that a cell spells with that decimal mark, or None."""
    if decimal == ",":
        cell = cell.translate({ord(","): ".", ord("."): ","})
    cell = cell.replace("\u2212", "-")
    value = float(cell) if _NUMBER.fullmatch(cell) else math.nan
    return value if math.isfinite(value) else None


def folded_name(column: str) -> str:
    """A column's name without regard to its case, or to how its accents are encoded."""
    return unicodedata.normalize("NFC", column).strip().casefold()


def names_all(cells: Sequence[str], columns: Sequence[str]) -> bool:
    """Whether a row is a header with these columns, in any case."""
    return set(map(folded_name, columns)) <= set(map(folded_name, cells))


def parse_table(
    path: Path, text: str, keys: Sequence[str], decimal: str | None, wanted: Wanted
) -> Table:
    """Parse delimited text. The delimiter is the one under which some row names the columns."""
    top = re.split(r"\r\n?|\n", text, maxsplit=MAX_TITLE_LINES)[:MAX_TITLE_LINES]
    candidates = [
        (delimiter, (line, cells))
        for line, content in enumerate(top, start=1)
        for delimiter in _DELIMITERS
        for _, cells in _rows(path, content, delimiter)
    ]
    at = _find_header(path, [row for _, row in candidates], [*keys, *wanted.needed], "line")
    delimiter, header = candidates[at]
    body = (row for row in _rows(path, text, delimiter) if row[0] > header[0])
    table = _table(path, header, body, keys, decimal, wanted, delimiter)
    return replace(table, unfinished=not text.endswith(("\n", "\r")))


def from_rows(path: Path, rows: Rows, keys: Sequence[str], decimal: str, wanted: Wanted) -> Table:
    """A table from rows whose cells need no splitting, as a spreadsheet's."""
    at = _find_header(path, rows[:MAX_TITLE_LINES], [*keys, *wanted.needed], "row")
    return _table(path, rows[at], rows[at + 1 :], keys, decimal, wanted, None)


def _table(
    path: Path,
    top: tuple[int, list[str]],
    body: Iterable[tuple[int, list[str]]],
    keys: Sequence[str],
    decimal: str | None,
    wanted: Wanted,
    delimiter: str | None,
) -> Table:
    (header_line, header), word = top, "line" if delimiter else "row"
    while not header[-1]:
        header.pop()
    folded = list(map(folded_name, header))
    for index, name in enumerate(folded):
        if name and name in folded[:index]:
            raise InputError(f"{path}, {word} {header_line}: two columns are named {name!r}.")

    lines, rows = [], []
    for line, cells in body:
        if not any(cells):
            continue
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise InputError(
                f"{path}, {word} {line}: expected {len(header)} cells, but found {len(cells)}."
            )
        lines.append(f"{word} {line}")
        rows.append(cells)
    if not rows:
        raise InputError(f"{path} has a header but no rows.")
    for index, name in enumerate(header):
        if not name and not wanted.only and any(row[index] for row in rows):
            raise InputError(
                f"{path}, {word} {header_line}: column {index + 1} has values but no name; "
                "name it, or remove it if it only numbers the rows."
            )

    key_columns = {key: folded.index(folded_name(key)) for key in keys}
    others = {key: header.index(key) for key in wanted.if_there if key in header}
    columns = [
        i for i, name in enumerate(header) if wanted.takes(name) and i not in key_columns.values()
    ]
    if not columns:
        raise InputError(f"{path} has no feature columns.")
    features = marked = [[row[index] for index in columns] for row in rows]
    if wanted.as_text:  # a key that is a number shows the decimal mark if no feature does
        marked = features + [[row[index] for index in key_columns.values()] for row in rows]
        key_columns |= {name: folded.index(folded_name(name)) for name in wanted.needed}
    table = Table(
        path,
        lines,
        {
            key: [unicodedata.normalize("NFC", row[index]) for row in rows]
            for key, index in (others | key_columns).items()
        },
        [header[index] for index in columns],
        np.full((len(rows), len(columns)), np.nan),
        decimal or _decimal_mark(path, marked, delimiter),
    )
    if not wanted.as_text:
        _fill(table, features)
    return table


def _rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.") from None


def _find_header(path: Path, rows: Rows, columns: Sequence[str], word: str) -> int:
    """The place of the first row that names every column."""
    nearest = []
    for at, (line, cells) in enumerate(rows):
        if not (absent := [name for name in columns if not names_all(cells, [name])]):
            return at
        if any(cells):
            nearest.append((len(absent), line, -len(cells), absent[0], cells))
    if not nearest:
        raise InputError(f"{path} is empty, or has no header in its first {MAX_TITLE_LINES} lines.")
    _, line, _, key, cells = min(nearest)
    raise InputError(f"{path}, {word} {line}: {unknown('column', key, cells)}")


def _decimal_mark(path: Path, rows: list[list[str]], delimiter: str | None) -> str:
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
            'set decimal = "," or "." in the dataset file, or give an import --decimal.'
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
            texts = all(number(each[column], table.decimal) is None for each in rows)
            hint = " A column that is no feature can be listed under ignore." if texts else ""
            raise InputError(
                f"{table.place(row, table.features[column])}: expected a finite number such as "
                f"1{table.decimal}5, but found {found}.{hint}"
            )
        table.values[row] = values
