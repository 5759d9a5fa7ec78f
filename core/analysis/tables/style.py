"""A table's numbers as its options for print ask for them. Nothing here changes a value."""

import math
from collections.abc import Mapping
from dataclasses import replace

from ...basics.formats import fixed
from .. import labels
from ..requests.table import Style, TableRequest
from ..summary import Summary
from ..variants import Row


def in_percent(style: Style, row: Row) -> bool:
    """Whether a result's metric is shown in percent."""
    return style.percent or bool({row["metric"], row["quantity"]} & set(style.percent_of))


def number(request: TableRequest, value: float, row: Row) -> str:
    """Any one number on the scale of a result's metric."""
    value *= 100 if in_percent(request, row) else 1
    return fixed(value, decimals_of(request, row["metric"], row["quantity"]), request.digits)


def estimate(request: TableRequest, cell: Summary) -> tuple[str, str]:
    """A cell's value, and its interval or spread if it has one."""
    row, spread, interval = cell.rows[0], cell.spread, cell.interval
    if interval and request.spread_as == "plus-minus":
        spread, interval = (interval[1] - interval[0]) / 2, None
    if decimals_of(request, row["metric"], row["quantity"]) is None or not math.isfinite(
        cell.value
    ):
        by = 100 if in_percent(request, row) else 1
        ends = interval and (by * interval[0], by * interval[1])
        scaled = replace(cell, value=by * cell.value, spread=spread and by * spread, interval=ends)
        value, after = labels.estimate(scaled, request.digits)
    else:
        value, after = number(request, cell.value, row), ""
        if interval:
            after = "[{}, {}]".format(*(number(request, end, row) for end in interval))
        elif spread is not None:
            after = f"± {number(request, spread, row)}"
    if after.startswith("±") and request.spread_as == "brackets":
        after = f"({after.removeprefix('± ')})"
    return value, after


def decimals_of(style: Style, *names: str) -> int | None:
    """The fixed decimals of what has these names, if it has any."""
    if isinstance(style.decimals, Mapping):
        return next((style.decimals[name] for name in names if name in style.decimals), None)
    return style.decimals
