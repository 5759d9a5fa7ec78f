"""The rows of a table that are no data: units under its header, and totals at its foot."""

import math
import re
from collections.abc import Collection, Sequence

from .file_table import Cells, number, spelt

_TOTALS = ("total", "totals", "grand total", "sum", "average")
# A number, text around one, or a word in its place. '1/s' and 'm s-2' are units.
_VALUE = re.compile(
    r"(^|\s)[-+\u2212(]?\.?\d(?!/)|^#|^[-+]?(nan?|n/a|null|none|inf|infinity|true|false)$", re.I
)
_NO_NAME = re.compile(r"-?|\(.*\)|\[.*\]")
# The cells may have been rounded as they were saved.
_ROUNDING = 1e-3


def has_units(keys: Collection[Cells], numbers: Collection[Cells], decimal: str) -> bool:
    """Whether the first row has no value in any column of numbers, and names nothing by a key."""

    def is_unit(cells: Cells) -> bool:
        return len(cells) > 1 and isinstance(cells[0], str) and not _VALUE.search(cells[0])

    def is_name(cells: Cells) -> bool:
        return not _NO_NAME.fullmatch(cells[0]) and _value(cells[1], decimal) is None

    units = all(map(is_unit, [*keys, *numbers])) and any(cells[0] for cells in numbers)
    return units and not any(map(is_name, keys))


def totals_label(columns: Sequence[Cells], keys: Collection[int]) -> int | None:
    """The column in which the last row is called a total: that of a key, or its first cell's."""
    first = next(i for i, cells in enumerate(columns) if spelt(cells[-1]) or i + 1 == len(columns))
    for index in sorted({first, *keys}):
        *above, last = columns[index] if isinstance(columns[index][-1], str) else [""]
        if last.casefold() in _TOTALS and last not in above:
            return index
    return None


def is_summed(numbers: Collection[Cells], decimal: str) -> bool:
    """Whether the last row has numbers, not all 0, and each is the sum of the several above it."""
    columns = [[_value(cell, decimal) for cell in cells] for cells in numbers]
    sums = [(last, sum(filter(None, above))) for *above, last in columns if last is not None]
    agree = all(math.isclose(*pair, rel_tol=_ROUNDING) for pair in sums)
    return agree and any(last for last, _ in sums) and len(columns[0]) > 2


def _value(cell: object, decimal: str) -> float | None:
    return number(spelt(cell, decimal), decimal, grouped=True)
