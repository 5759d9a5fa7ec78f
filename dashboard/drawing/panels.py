"""A table's cells sorted into panels, and within a panel into named series."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...core.analysis import labels
from ...core.analysis.summary import Summary
from ...core.analysis.tables.grid import STATISTIC, Grid, Head, Label, Place
from ...core.analysis.tables.typeset import repeating_the_method, titled
from ...core.analysis.variants import MEASURE
from ...core.basics.errors import InputError
from ...core.basics.text import count
from .style import GREY, PALETTE


class Limits(NamedTuple):
    """The most that a figure may have."""

    panels: int
    series: int


FOR_PRINT = Limits(panels=120, series=28)


@dataclass(frozen=True)
class Member:
    """One cell. `label` names its series, and `x` is where it lies along a sweep."""

    label: str
    cell: Summary
    x: Label | None


@dataclass(frozen=True)
class Panel:
    """`oracles` and `colours` have every series of the whole figure."""

    title: str
    metric: str
    members: list[Member]
    oracles: dict[str, bool]
    colours: dict[str, str]


def panels(grid: Grid, facet: Sequence[str], x: str | None, limits: Limits) -> list[Panel]:
    """A panel for each facet, metric and statistic. Whatever else varies makes a series."""
    at, style = {place: grid.at(place) for place in grid.cells}, grid.layout.style
    keys = [*grid.row_keys, *grid.column_keys]
    varying = [key for key in keys if len({each[key] for each in at.values()}) > 1]
    of_panels = [*facet, *([STATISTIC] if STATISTIC in keys else [])]
    # A split or a condition that only goes with the metric is named on its axis.
    metrics = len({each["metric"] for each in at.values()})
    of_axis = ["metric"] + [
        key
        for key in MEASURE[1:]
        if key in varying
        and key not in (*of_panels, x)
        and len({(each["metric"], each[key]) for each in at.values()}) == metrics
    ]
    taken = {*of_panels, x, *of_axis, *repeating_the_method(grid)}
    asked = [key for key in keys if key in grid.layout.rows or key in varying]
    of_series = [key for key in asked if key not in taken]
    if not of_series and "method" in keys and "method" not in taken:
        of_series = ["method"]

    def grouped(by: Sequence[str]) -> list[tuple[str, list[Place]]]:
        found: dict[Head, list[Place]] = {}
        for place, own in at.items():
            found.setdefault(tuple(own[key] for key in by), []).append(place)
        return [(_name(grid, by, head), places) for head, places in sorted(found.items())]

    series: dict[Place, str] = {}
    oracles: dict[str, bool] = {}
    wanted: dict[str, int] = {}
    for name, places in grouped(of_series):
        cells = [grid.cells[place] for place in places]
        oracle = any(cell.oracle for cell in cells)
        label = _with_remarks(labels.method({"method": name, "oracle": oracle}), cells)
        if label in oracles:
            raise InputError(f"Two series would both be called {label!r}; rename one with --name.")
        oracles[label] = oracle
        if of_series and (place := at[places[0]][of_series[0]].order[0]) < len(style.order):
            wanted[label] = place
        series |= dict.fromkeys(places, label)
    order, colours = list(oracles), _colours(oracles, wanted)
    found = []
    facets = grouped(of_panels)
    for metric, of_metric in grouped(of_axis):
        for title, places in facets:
            own = sorted(set(places) & set(of_metric), key=lambda p: (order.index(series[p]), p))
            members = [Member(series[p], grid.cells[p], at[p][x] if x else None) for p in own]
            found += [Panel(title, metric, members, oracles, colours)] if members else []
    for what, size, most in (
        ("panels", len(found), limits.panels),
        ("series", len(order), limits.series),
    ):
        if size > most:
            raise InputError(
                f"That makes {size:,} {what}, and a figure has at most {most}. These vary: "
                f"{', '.join(varying)}. Narrow them with --where, or use --facet, --x or --over."
            )
    return found


def _colours(oracles: dict[str, bool], wanted: dict[str, int]) -> dict[str, str]:
    """The palette in turn. A series has the colour of its place in the order, if that is free."""
    found = {label: GREY for label in oracles if oracles[label]}
    for label in sorted(oracles, key=lambda label: label not in wanted):
        first = PALETTE[wanted.get(label, 0) % len(PALETTE)]
        found.setdefault(label, min([first, *PALETTE], key=list(found.values()).count))
    return found


def _name(grid: Grid, keys: Sequence[str], head: Head) -> str:
    parts = (titled(key, label, label.shown, grid) for key, label in zip(keys, head, strict=True))
    return ", ".join(filter(None, parts))


def _with_remarks(name: str, cells: Sequence[Summary]) -> str:
    """A series' name, with whatever is lacking from it. No option takes that out of a legend."""

    def lacking(size: str) -> int:
        """Seeds count once for each config, however many of its results are drawn."""
        most: dict[object, int] = {}
        for cell in cells:
            configs = frozenset(sample.variant for sample in cell.samples)
            most[configs] = max(most.get(configs, 0), getattr(cell, size))
        return sum(most.values())

    words = {"failed": "failed", "missing": "missing", "nonfinite": "not finite"}
    remarks = [f"{lacking(size)} {word}" for size, word in words.items() if lacking(size)]
    if absent := {task for cell in cells for task in cell.absent}:
        remarks.append(f"lacks {count(len(absent), 'task')}")
    return f"{name} ({', '.join(remarks)})".strip() if remarks else name
