"""How a table's labels and numbers are to be shown. Nothing here changes a value."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, get_args

from ...basics.dotted_keys import spell
from ...basics.errors import InputError, unknown
from ...basics.formats import fixed
from ...basics.text import check_long
from ...basics.values import listed, natural, shown
from .. import labels
from ..summary import Summary
from ..variants import Row, Variant

Headings: TypeAlias = Literal["flat", "grouped"]
SpreadAs: TypeAlias = Literal["plus-minus", "brackets"]
Counts: TypeAlias = Literal["cells", "notes"]
Notes: TypeAlias = Literal["below", "caption"]

MOST_DECIMALS = 15


@dataclass(frozen=True)
class Style:
    """The defaults give the plain table. docs/paper.md explains each field."""

    names: Mapping[str, str] = field(default_factory=dict)
    order: Sequence[Any] = ()
    headings: Headings | None = None
    percent: bool | Sequence[str] = False
    decimals: int | Mapping[str, int] | None = None
    spread_as: SpreadAs | None = None
    arrows: bool = False
    second_best: bool = False
    counts: Counts | None = None
    notes: Notes = "below"
    caption: str | None = None
    label: str | None = None
    wide: bool = False

    def __post_init__(self) -> None:
        for name, choices in (
            ("headings", Headings),
            ("spread_as", SpreadAs),
            ("counts", Counts),
            ("notes", Notes),
        ):
            if (value := getattr(self, name)) not in (None, *get_args(choices)):
                raise InputError(unknown(f"choice of {name}", value, get_args(choices)))
        if not isinstance(self.names, Mapping):
            raise InputError(f"names must be a dict, but got {shown(self.names)}.")
        for text in (*self.names.values(), self.caption or "", self.label or ""):
            check_long("display name, caption or label", text)
        if self.label and not all(c.isascii() and (c.isalnum() or c in ":._-") for c in self.label):
            raise InputError(
                f"A label has only letters, digits and : . _ -, unlike {self.label!r}."
            )
        every = self.decimals.values() if isinstance(self.decimals, Mapping) else [self.decimals]
        if any(n is not None and natural("number of decimals", n) > MOST_DECIMALS for n in every):
            raise InputError(f"A number has at most {MOST_DECIMALS} decimals.")
        object.__setattr__(self, "names", {spell(k): text for k, text in self.names.items()})
        object.__setattr__(self, "order", tuple(map(spell, listed(self.order))))

    @property
    def for_print(self) -> bool:
        """Whether anything at all was asked for."""
        return self != Style()

    @property
    def grouped(self) -> bool:
        """Whether each key of the columns has a row of headings to itself."""
        return self.headings == "grouped" if self.headings else self.for_print

    @property
    def counts_in_notes(self) -> bool:
        """Whether n leaves the cells."""
        return self.counts == "notes" if self.counts else self.notes == "caption"

    @property
    def metrics(self) -> list[str]:
        """Those that `percent` and `decimals` name."""
        named = [] if isinstance(self.percent, bool) else listed(self.percent)
        return [*named, *(self.decimals if isinstance(self.decimals, Mapping) else ())]

    def name(self, text: str, key: str = "") -> str:
        """The display name of a key, or of a key's value."""
        return self.names.get(f"{key}:{text}", self.names.get(text, text))

    def place(self, text: str, key: str) -> int:
        """Where a key's value comes in `order`. Those that are not there come last."""
        found = (each for each in (f"{key}:{text}", text) if each in self.order)
        return next(map(self.order.index, found), len(self.order))

    def renamed(self, variant: Variant) -> Variant:
        """A variant with display names for its settings, to write notes from."""
        keys = {
            key: self.name(value, key) if isinstance(value, str) else value
            for key, value in variant.keys.items()
        }
        return replace(variant, keys=keys)

    def in_percent(self, row: Row) -> bool:
        """Whether a result's metric is shown in percent."""
        if isinstance(self.percent, bool):
            return self.percent
        return bool({row["metric"], row["quantity"]} & set(listed(self.percent)))

    def number(self, value: float, row: Row, digits: int) -> str:
        """Any one number on the scale of a result's metric."""
        value *= 100 if self.in_percent(row) else 1
        return fixed(value, self._decimals(row), digits)

    def estimate(self, cell: Summary, digits: int) -> tuple[str, str]:
        """A cell's value, and its interval or spread if it has one."""
        row, spread, interval = cell.rows[0], cell.spread, cell.interval
        if interval and self.spread_as == "plus-minus":
            spread, interval = (interval[1] - interval[0]) / 2, None
        if self._decimals(row) is None or not math.isfinite(cell.value):
            by = 100 if self.in_percent(row) else 1
            ends = interval and (by * interval[0], by * interval[1])
            scaled = replace(
                cell, value=by * cell.value, spread=spread and by * spread, interval=ends
            )
            value, after = labels.estimate(scaled, digits)
        else:
            value, after = self.number(cell.value, row, digits), ""
            if interval:
                after = "[{}, {}]".format(*(self.number(end, row, digits) for end in interval))
            elif spread is not None:
                after = f"± {self.number(spread, row, digits)}"
        if after.startswith("±") and self.spread_as == "brackets":
            after = f"({after.removeprefix('± ')})"
        return value, after

    def _decimals(self, row: Row) -> int | None:
        if isinstance(self.decimals, Mapping):
            return self.decimals.get(row["metric"], self.decimals.get(row["quantity"]))
        return self.decimals
