"""A table as it was read from a file of any format, with the place of every cell kept."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ...basics.errors import InputError
from ...basics.text import check_name
from ...numerics.arrays import Array

Cells: TypeAlias = Sequence[Any] | Array
"""A row or a column. A cell is text, or a number if the format has types. An empty one is ''."""

Words: TypeAlias = Mapping[str, float | None]
"""What a cell may say in place of a number, in lower case. None is no value."""

BLANKS: Words = dict.fromkeys(["", "na", "n/a", "null"]) | {"nan": math.nan}

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


@dataclass(frozen=True)
class FileTable:
    """`keys` has the columns that name things, and `features` those of numbers, by heading."""

    path: Path
    keys: dict[str, list[str]]
    features: dict[str, Cells]
    rows: Sequence[object]
    """Where each row is, after `word`: 'line' and 3."""
    word: str
    decimal: str = "."
    unfinished: bool = False
    """Its last line has no ending, as that of a file that was cut short would not."""
    advice: str = ""
    """What to do about a column of features that holds no number at all."""

    def row(self, row: int) -> str:
        """Where a row is, such as 'line 3'."""
        return f"{self.word} {self.rows[row]}"

    def place(self, row: int, column: str) -> str:
        """Where a cell is, for a message."""
        return f"{self.path}, {self.row(row)}, column {column!r}"

    def values(self, column: str, words: Words = BLANKS) -> list[float | None]:
        """What each cell of a column gives. Text that is no number, and no word, is refused."""
        found = []
        for row, cell in enumerate(self._cells(column)):
            if not isinstance(cell, str):
                found.append(cell)
            elif (value := number(cell, self.decimal)) is not None:
                # A float cannot hold every digit of a large seed, or of nanoseconds since 1970.
                found.append(int(cell) if 2**53 <= value <= 2**64 and cell.isdigit() else value)
            elif cell.casefold() in words:
                found.append(words[cell.casefold()])
            else:
                raise self.refusal(row, column)
        return found

    def numbers(self, column: str, words: Words = BLANKS, *, gaps: bool = False) -> Array:
        """A column of finite numbers. With `gaps`, it has NaN where a cell gives none."""
        if not isinstance(found := self._cells(column), np.ndarray):
            found = np.array([math.nan if v is None else v for v in self.values(column, words)])
        for row in np.flatnonzero(np.isinf(found) if gaps else ~np.isfinite(found))[:1]:
            raise self.refusal(row, column)
        return found

    def refusal(self, row: int, column: str, expected: str = "") -> InputError:
        """The error for a cell that is not what was expected: by default, a number."""
        texts = [spelt(cell, self.decimal) for cell in self._cells(column)]
        found = repr(texts[row][:40]) if texts[row] else "an empty cell"
        worded = not expected and all(number(text, self.decimal) is None for text in texts)
        advice = self.advice if worded else ""
        expected = expected or f"a number such as 1{self.decimal}5"
        return InputError(
            f"{self.place(row, column)}: expected {expected}, but found {found}.{advice}"
        )

    def _cells(self, column: str) -> Cells:
        if column in self.features:
            return self.features[column]
        alike = (c for name, c in self.features.items() if folded_name(name) == folded_name(column))
        return self.keys[column] if column in self.keys else next(alike)


def number(cell: str, decimal: str = ".") -> float | None:
    """The finite number that a cell spells with that decimal mark, or None."""
    if decimal == ",":
        cell = cell.translate({ord(","): ".", ord("."): ","})
    cell = cell.replace("\u2212", "-")
    value = float(cell) if _NUMBER.fullmatch(cell) else math.nan
    return value if math.isfinite(value) else None


def spelt(cell: Any, decimal: str = ".") -> str:
    """A cell as a label. A spreadsheet keeps 7 as 7.0, and accents have two encodings."""
    if isinstance(cell, float | np.floating):
        text = repr(float(cell)).removesuffix(".0").replace(".", decimal)
        return "" if math.isnan(cell) else text
    return unicodedata.normalize("NFC", str(cell))


@lru_cache(maxsize=4096)  # thousands of recordings have the same header
def folded_name(column: object) -> str:
    """A column's name without regard to its case, or to how its accents are encoded."""
    return spelt(column).strip().casefold()


def check_keys(columns: Sequence[str], tables: Sequence[FileTable]) -> None:
    """Refuse empty keys, and near twins such as 'Wood' and 'wood', which would split a group."""
    for column in columns:
        spellings: dict[str, str] = {}
        for table in tables:
            cells = table.keys.get(column, [])
            for cell in dict.fromkeys(cells):
                folded = unicodedata.normalize("NFKC", cell).casefold().rstrip(".")
                try:
                    if (twin := spellings.setdefault(folded, check_name("cell", cell))) != cell:
                        raise InputError(
                            f"{cell!r} is almost {twin!r}; spell them alike, or further apart."
                        )
                except InputError as error:
                    raise InputError(f"{table.place(cells.index(cell), column)}: {error}") from None
