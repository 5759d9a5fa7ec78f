"""What a figure was asked to be."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, get_args

from ...basics.errors import InputError, unknown
from ...basics.text import check_long
from ...basics.values import finite, natural, shown
from ..curves import Band
from ..tables.style import Style
from ..tasks.references import Given

Kind: TypeAlias = Literal["curve", "sweep", "seeds", "units", "aggregate", "profile"]
Length: TypeAlias = str | float

_POINTS = {"in": 72, "cm": 72 / 2.54, "mm": 72 / 25.4, "pt": 72 / 72.27, "bp": 1}


@dataclass(frozen=True)
class PlotRequest:
    """docs/plots.md explains each field. Of `style`, only the names and the order are used."""

    kind: Kind | None = None
    x: str | None = None
    color: Sequence[str] = ()
    facet: Sequence[str] = ()
    pool: Sequence[str] = ()
    band: Band = "ci"
    smooth: float = 0
    over: Sequence[str] = ()
    normalise: Given | None = None
    stat: str | Sequence[str] = "mean"
    log: Literal["x", "y", "xy"] | None = None
    xlabel: str | None = None
    ylabel: str | None = None
    xlim: Sequence[float] | None = None
    ylim: Sequence[float] | None = None
    title: str | None = None
    style: Style = field(default_factory=Style)
    note: bool = True
    wrap: int | None = None
    width: Length | None = None
    height: Length | None = None

    def __post_init__(self) -> None:
        for what, value, choices in (
            ("kind of plot", self.kind or "curve", get_args(Kind)),
            ("band", self.band, get_args(Band)),
            ("log axis", self.log or "x", ("x", "y", "xy")),
        ):
            if value not in choices:
                raise InputError(unknown(what, value, choices))
        amount = finite("smoothing", self.smooth)
        if not (0 <= amount < 1 or (1 <= amount <= 10_000 and amount.is_integer())):
            raise InputError("Smoothing is a weight below 1, or a number of points up to 10,000.")
        for text in (self.xlabel, self.ylabel, self.title):
            check_long("label", text or "")
        for axis, ends in (("x", self.xlim), ("y", self.ylim)):
            if ends is not None:
                _check_range(axis, ends, log=axis in (self.log or ""))
        if self.wrap is not None and not natural("number of panels in a row", self.wrap):
            raise InputError("A row has at least one panel.")
        for length in (self.width, self.height):
            if length is not None:
                points(length)
        if self.over and self.band not in ("ci", "none"):
            raise InputError(f"The band {self.band} is over seeds; over tasks, use ci or none.")
        if self.stat != "mean" and not self.over:
            raise InputError("In a plot, --stat needs --over.")


def points(length: Length) -> float:
    """A printed length in the points of a PDF. A bare number is in inches."""
    parts = re.fullmatch(r"(\d+\.?\d*|\.\d+) *(in|cm|mm|pt|bp)?", str(length).strip().lower())
    size = float(parts[1]) * _POINTS[parts[2] or "in"] if parts else 0
    if not 0.25 * 72 <= size <= 50 * 72:
        raise InputError(
            f"Expected a length from 0.25in to 50in, such as 3.25in, 8.5cm or 240pt, "
            f"but got {shown(length)}."
        )
    return size


def _check_range(axis: str, ends: Any, *, log: bool) -> None:
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        raise InputError(f"{axis}lim is two numbers, but got {shown(ends)}.")
    low, high = (finite(f"end of {axis}lim", end) for end in ends)
    if not low < high or (log and low <= 0):
        raise InputError(f"{axis}lim must rise, and on a log scale start above 0.")
