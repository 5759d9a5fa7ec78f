"""Normalised scores: (value − low) ÷ (high − low), with each task's own low and high."""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...basics.dotted_keys import spell
from ...basics.errors import InputError, listing
from ...basics.values import shown
from ..filters import as_number
from ..requests.shared import Scores
from ..variants import Row, Variant

_ENDS = ("low", "high")
_REMEDY = "save the table by itself, with numbers such as 1234.5"


@dataclass(frozen=True)
class _Reference:
    source: str
    keys: list[str]
    ends: dict[tuple[Any, ...], tuple[float, float]]


def source(given: Scores) -> str:
    """What a note calls the reference scores."""
    return "the scores given" if isinstance(given, Mapping) else Path(given).name


def normalised(variants: Sequence[Variant], given: Scores, over: Sequence[str]) -> list[Variant]:
    """The variants with every value normalised. Each row keeps its two `ends`."""
    if isinstance(given, Mapping):
        reference = _from_mapping(given, over)
    else:
        reference = _from_file(Path(given), over, {key for each in variants for key in each.keys})
    quantities = {row["quantity"] for each in variants for row in each.results}
    if len(quantities) > 1 and "metric" not in reference.keys:
        raise InputError(
            f"{reference.source} cannot be the scale of {listing(sorted(quantities))} at once. "
            "Choose one with --metric, or give the file a column named metric."
        )

    def place(variant: Variant, row: Row) -> tuple[Any, ...]:
        values = variant.keys | {"metric": row["quantity"]}
        return tuple(values.get(key) for key in reference.keys)

    places = [place(each, row) for each in variants for row in each.results]
    if lacking := {", ".join(map(spell, at)) for at in places if _key(at) not in reference.ends}:
        raise InputError(
            f"{reference.source} has no low and high for {', '.join(reference.keys)} = "
            f"{listing(sorted(lacking))}. Add them, or leave them out with --where."
        )
    found = [
        replace(v, results=[_scaled(r, *reference.ends[_key(place(v, r))]) for r in v.results])
        for v in variants
    ]
    ways = {(row["quantity"], row["better"]) for each in found for row in each.results}
    if len(ways) > len(quantities):
        raise InputError(
            f"In {reference.source}, high is the better end on some tasks, and not on others."
        )
    return found


def _scaled(row: Row, low: float, high: float) -> Row:
    """Where no direction was recorded, the reference gives it: `high` is the better end."""
    backwards = row["better"] == ("lower" if high > low else "higher")
    better = "lower" if backwards else "higher"
    return row | {
        "value": (row["value"] - low) / (high - low),
        "better": better,
        "ends": (low, high),
    }


def _from_file(path: Path, over: Sequence[str], settings: set[str]) -> _Reference:
    # Only here, since the readers are slow to load and most tables need none.
    from ...datasets.readers.dataset_file import TextTables
    from ...datasets.readers.table_files import Wanted, read_table

    others = sorted({"metric", *settings} - {*over, *_ENDS})
    table = read_table(path, Wanted(over, _ENDS, if_there=others, remedy=_REMEDY), TextTables())
    if not (keys := list(table.keys)):
        raise InputError(
            f"{path} has no column that names the task; expected one of {listing(others)}."
        )
    ends: dict[tuple[Any, ...], tuple[float, float]] = {}
    for row, pair in enumerate(zip(*map(table.numbers, _ENDS), strict=True)):
        at, where = _key([table.keys[key][row] for key in keys]), table.place(row, keys[0])
        if at in ends and not any(table.keys[key][row] for key in keys):
            raise InputError(f"{where}: the cell is empty.")
        if at in ends:
            raise InputError(f"{where}: {table.keys[keys[0]][row]!r} has an earlier row too.")
        ends[at] = _checked(pair, where)
    return _Reference(str(path), keys, ends)


def _from_mapping(given: Mapping[Any, Sequence[float]], over: Sequence[str]) -> _Reference:
    if len(over) != 1:
        raise InputError("A dict of reference scores needs one key in `over`, to name its tasks.")
    ends = {_key([task]): _checked(pair, f"normalise[{task!r}]") for task, pair in given.items()}
    return _Reference("normalise", list(over), ends)


def _checked(pair: Any, where: str) -> tuple[float, float]:
    try:
        low, high = map(float, pair)
    except (TypeError, ValueError):
        raise InputError(f"{where}: expected (low, high), but got {shown(pair)}.") from None
    if low == high or not math.isfinite(high - low):
        raise InputError(f"{where}: low and high must be two different numbers.")
    return low, high


def _key(values: Sequence[Any]) -> tuple[Any, ...]:
    """Values as a file and a config both spell them: 0.10 is 0.1, and TRUE is true."""

    def plain(value: Any) -> Any:
        text = unicodedata.normalize("NFC", "" if value is None else spell(value))
        text = text.replace("\u00a0", " ")
        if (number := as_number(text)) is not None and math.isfinite(number):
            return number
        return text.lower() if text.lower() in ("true", "false") else text

    return tuple(map(plain, values))
