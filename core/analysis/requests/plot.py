"""What a plot is asked to be. A field here is an option wherever a plot can be asked for."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

from ...basics.errors import InputError
from ...basics.values import shown
from .options import Keys, option, single
from .shared import Naming, Request

Kind: TypeAlias = Literal[
    "curve",
    "sweep",
    "scatter",
    "correlation",
    "seeds",
    "units",
    "unit-rows",
    "aggregate",
    "profile",
]
Band: TypeAlias = Literal["ci", "sd", "se", "range", "none", "each"]
Length: TypeAlias = str | float

_POINTS = {"in": 72, "cm": 72 / 2.54, "mm": 72 / 25.4, "pt": 72 / 72.27, "bp": 1}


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


_Length = Annotated[Length | None, single("LENGTH", lambda _, length: points(length) and length)]


@dataclass(frozen=True, kw_only=True)
class PlotRequest(Naming, Request):
    """As the options of `worldlab plot`."""

    kind: Kind | None = option(None, "What to draw.", unset="what suits the metric, x and over")
    x: str | None = option(
        None,
        "A sweep's setting or axis, or another result. For a curve, a curve or elapsed_s.",
        "KEY",
    )
    color: Keys = option((), "The keys of the series.", unset="method, and settings that vary")
    facet: Keys = option((), "A panel for each value.")
    band: Band = option("ci", "Over seeds. ci is a 95% interval; each draws every seed's curve.")
    smooth: float = option(0.0, "Below 1, the weight of the past; from 2, so many points.", "S")
    log: Literal["x", "y", "xy"] | None = option(None, "The axes on a log scale.")
    reference: tuple[float, str] | None = option(
        None, "A dashed line at this value, and its name.", "VALUE NAME"
    )
    tolerance: float | None = option(None, "A grey band from minus this value to plus it.", "VALUE")
    xlabel: str | None = option(None, "The x axis's title.", "TEXT")
    ylabel: str | None = option(None, "The y axis's title.", "TEXT")
    xlim: tuple[float, float] | None = option(None, "The x axis's range.", "LOW HIGH")
    ylim: tuple[float, float] | None = option(None, "The y axis's range.", "LOW HIGH")
    title: str | None = option(None, "Above the whole figure.", "TEXT")
    note: bool = option(True, "The line beneath that says what is drawn.")
    wrap: int | None = option(None, "Panels in a row.", "N", within=(1, 10_000))
    width: _Length = option(None, "As printed, such as 3.25in or 8.5cm.")
    height: _Length = option(None, "Of each panel.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (0 <= self.smooth < 1 or (1 <= self.smooth <= 10_000 and self.smooth % 1 == 0)):
            raise InputError("Smoothing is a weight below 1, or a number of points up to 10,000.")
        for axis, ends in (("x", self.xlim), ("y", self.ylim)):
            if ends and (ends[0] >= ends[1] or (axis in (self.log or "") and ends[0] <= 0)):
                raise InputError(f"{axis}lim must rise, and on a log scale start above 0.")
        if self.tolerance is not None and (
            self.tolerance < 0 or self.value_axis in (self.log or "")
        ):
            raise InputError("A tolerance is at least 0, and does not go on a log scale.")
        if self.over and self.band not in ("ci", "none"):
            raise InputError(f"The band {self.band} is over seeds; over tasks, use ci or none.")
        if self.stat != ("mean",) and not self.over:
            raise InputError("In a plot, --stat needs --over.")

    @property
    def of_units(self) -> bool:
        """Whether it has a mark for each unit."""
        return self.kind in ("units", "unit-rows")

    @property
    def value_axis(self) -> Literal["x", "y"]:
        """The axis along which the metric's values lie, once the kind is known."""
        return "x" if self.kind in ("seeds", "unit-rows", "aggregate", "profile") else "y"
