"""A table as it was read from a file of any format, with the place of every cell kept."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property, lru_cache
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
# NaN and infinity are values in a table of results: the run diverged.
RESULTS: Words = {**BLANKS, "-": None, "none": None} | {
    sign + word: float(sign + word)
    for sign in ("", "+", "-")
    for word in ("nan", "inf", "infinity")
}

IN_DOUBT = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
"""A number whose one mark could be for decimals or for thousands."""

_GROUPED = re.compile(
    r"[+-]?[1-9]\d{0,2}([,'\u2019 \u00a0\u2009\u202f])\d{3}(\1\d{3})*(\.\d*)?", re.ASCII
)
_SWAPPED = str.maketrans(",.", ".,")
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
    if_in_doubt: str = ""
    """How to settle a number such as 1,234. Empty if the user has given the decimal mark."""
    units: dict[str, str] = field(default_factory=dict)
    """What a row of units under the header says of each feature."""
    totals: str = ""
    """Where a last row that sums up the others was. It is left out."""

    def row(self, row: int) -> str:
        """Where a row is, such as 'line 3'."""
        return f"{self.word} {self.rows[row]}"

    def place(self, row: int, column: str) -> str:
        """Where a cell is, for a message."""
        return f"{self.path}, {self.row(row)}, column {column!r}"

    def values(self, column: str, words: Words = BLANKS) -> list[float | None]:
        """What each cell of a column gives. Text that is no number, and no word, is refused."""
        found, thousands = [], self._thousands
        for row, cell in enumerate(self._cells(column)):
            if not isinstance(cell, str):
                found.append(cell)
            elif (value := number(cell, self.decimal, grouped=True)) is not None:
                if thousands in cell and IN_DOUBT.fullmatch(cell) and self._is_in_doubt:
                    raise InputError(f"{self.place(row, column)}: {doubt(cell, self.if_in_doubt)}")
                # A float cannot hold every digit of a large seed, or of nanoseconds since 1970.
                is_long = 2**53 <= value <= 2**64
                found.append(int(Decimal(_plain(cell, self.decimal, True))) if is_long else value)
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
        worded = not expected and all(
            number(text, self.decimal, grouped=True) is None for text in texts
        )
        advice = self.advice if worded else ""
        expected = expected or f"a number such as 1{self.decimal}5"
        return InputError(
            f"{self.place(row, column)}: expected {expected}, but found {found}.{advice}"
        )

    def unit(self, column: str) -> str:
        """A feature's cell in the row of units, without brackets; or ''."""
        alike = (u for name, u in self.units.items() if folded_name(name) == folded_name(column))
        return next(alike, "").strip("[]()- ")

    @property
    def _thousands(self) -> str:
        return self.decimal.translate(_SWAPPED)

    @cached_property
    def _is_in_doubt(self) -> bool:
        """Whether nothing shows that the table separates thousands, as 1,234.5 would."""
        return bool(self.if_in_doubt) and not any(
            number(cell, self.decimal, grouped=True)
            for cells in (*self.features.values(), *self.keys.values())
            for cell in cells
            if isinstance(cell, str) and self._thousands in cell and not IN_DOUBT.fullmatch(cell)
        )

    def _cells(self, column: str) -> Cells:
        if column in self.features:
            return self.features[column]
        alike = (c for name, c in self.features.items() if folded_name(name) == folded_name(column))
        return self.keys[column] if column in self.keys else next(alike)


def number(cell: str, decimal: str = ".", *, grouped: bool = False) -> float | None:
    """The finite number that a cell spells with that decimal mark, or None.

    With `grouped` its thousands may be separated, which in a label would be a list: 128,256.
    """
    is_plain = decimal == "." and _NUMBER.fullmatch(cell)  # as most are, so it is tried first
    is_number = is_plain or _NUMBER.fullmatch(cell := _plain(cell, decimal, grouped))
    value = float(cell) if is_number else math.nan
    return value if math.isfinite(value) else None


def doubt(cell: str, remedy: str) -> str:
    """The complaint about a number such as 1,234."""
    return f"{cell!r} could have a decimal mark or a thousands separator; {remedy}."


def _plain(cell: str, decimal: str, grouped: bool) -> str:
    cell = (cell.translate(_SWAPPED) if decimal == "," else cell).replace("\u2212", "-")
    groups = _GROUPED.fullmatch(cell) if grouped else None
    return cell.replace(groups[1], "") if groups else cell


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
