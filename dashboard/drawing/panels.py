"""A table's cells sorted into panels, and within a panel into named series."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from ...core.analysis import labels
from ...core.analysis.requests.plot import PlotRequest
from ...core.analysis.summary import Summary
from ...core.analysis.tables.correlations import Correlation, correlations
from ...core.analysis.tables.grid import STATISTIC, Grid, Head, Label, Place
from ...core.analysis.tables.typeset import repeating_the_method, titled
from ...core.analysis.variants import MEASURE
from ...core.basics.dotted_keys import spell
from ...core.basics.errors import InputError
from ...core.basics.text import count
from ...core.basics.values import group_by
from .style import Legend


class Limits(NamedTuple):
    """The most that a figure may have."""

    panels: int
    series: int


@dataclass(frozen=True)
class Member:
    """One cell. `label` names its series, `group` its colour, and `x` its place along a sweep."""

    label: str
    group: str
    cell: Summary
    x: Label | None


@dataclass(frozen=True)
class Panel:
    """`metric` is the title of its axis of values."""

    title: str
    metric: str
    members: list[Member]
    legend: Legend
    correlation: Correlation | None = None
    """What it draws, if the plot is of that kind."""

    def regrouped(self, group: Callable[[Member], str], legend: Legend) -> Self:
        """The same series, coloured by something else."""
        members = [replace(each, group=group(each)) for each in self.members]
        return replace(self, members=members, legend=legend)


def panels(grid: Grid, plot: PlotRequest, x: str | None, limits: Limits) -> list[Panel]:
    """A panel for each facet, metric and statistic. Whatever else varies makes a series."""
    at = {place: grid.at(place) for place in grid.cells}
    keys = [*grid.row_keys, *grid.column_keys]
    varying = [key for key in keys if len({each[key] for each in at.values()}) > 1]
    of_panels = [*plot.facet, *([STATISTIC] if STATISTIC in keys else [])]
    # A split or a condition that only goes with the metric is named on its axis.
    metrics = len({each["metric"] for each in at.values()})
    of_axis = ["metric"] + [
        key
        for key in MEASURE[1:]
        if key in varying
        and key not in (*of_panels, x)
        and len({(each["metric"], each[key]) for each in at.values()}) == metrics
    ]
    of_axis = [] if "metric" in plot.color else of_axis
    taken = {*of_panels, x, *of_axis, *repeating_the_method(grid)}
    of_series = [key for key in keys if key in (*plot.color, *varying) and key not in taken]
    if not of_series and "method" in keys and "method" not in taken:
        of_series = ["method"]
    # No line joins a scatter plot's marks, so configs may share a colour.
    of_groups = [k for k in of_series if plot.kind != "scatter" or k in (*plot.color, "method")]

    def grouped(by: Sequence[str]) -> list[tuple[str, list[Place]]]:
        found = group_by(at, lambda place: tuple(at[place][key] for key in by))
        heads = sorted(found)
        names = [_name(grid, by, head) for head in heads]
        if len(set(names)) < len(names):  # as when two keys have the same value in turn
            names = [
                ", ".join(f"{k} = {v.shown}" for k, v in zip(by, h, strict=True)) for h in heads
            ]
        return [(name, sorted(found[head])) for name, head in zip(names, heads, strict=True)]

    def named(by: Sequence[str]) -> dict[Place, str]:
        found: dict[Place, str] = {}
        for name, places in grouped(by):
            found |= dict.fromkeys(places, _with_remarks(name, [grid.cells[p] for p in places]))
        return found

    series, groups = named(of_series), named(of_groups)
    oracles = {groups[place] for place, cell in grid.cells.items() if cell.oracle}
    wanted = {
        name: at[place][key].order[0] for place, name in groups.items() for key in of_groups[:1]
    }
    wanted = {name: place for name, place in wanted.items() if place < len(grid.request.order)}
    legend = Legend.in_turn({name: name in oracles for name in groups.values()}, wanted)
    found, facets, rank = [], grouped(of_panels), {place: n for n, place in enumerate(series)}
    for metric, of_metric in grouped(of_axis):
        metric = metric or ", ".join(plot.name(name, "metric") for name in plot.metric)
        metric += "" if plot.normalise is None else " (normalised)"
        for title, places in facets:
            own = sorted(set(places) & set(of_metric), key=rank.__getitem__)
            members = [Member(series[p], groups[p], grid.cells[p], at[p].get(x or "")) for p in own]
            found += [Panel(title, metric, members, legend)] if members else []
    for what, size, most in (
        ("panels", len(found), limits.panels),
        ("series", len(legend.colours), limits.series),
    ):
        if size > most:
            raise InputError(
                f"That makes {size:,} {what}, and a figure has at most {most}. These vary: "
                f"{', '.join(varying)}. Narrow them with --where, or use --facet, --x or --over."
            )
    return found


def correlated(grid: Grid, plot: PlotRequest) -> list[Panel]:
    """A panel for each metric and facet, in which a model's result meets its result of `x`."""
    by_metric = group_by(grid.cells.values(), lambda cell: cell.rows[0]["metric"])
    found = [
        each
        for metric in plot.metric
        for each in correlations(by_metric.get(plot.x, []), by_metric.get(metric, []), plot.facet)
    ]
    if not found:
        raise InputError(
            f"No model has both {plot.x} and {' or '.join(plot.metric)}. Two results are of one "
            "model if they have its name, arguments, weights and training settings."
        )
    made = []
    for each in found:
        first = each.points[0].y.samples[0]
        about = [f"{plot.name(key)} = {plot.name(spell(first[key]), key)}" for key in plot.facet]
        about += [each.title("x")] if len({other.title("x") for other in found}) > 1 else []
        about += [each.data] if len({other.data for other in found}) > 1 else []
        members = [Member(point.name, "", point.y, None) for point in each.points]
        title = " · ".join([*about, each.summary])
        made.append(Panel(title, each.title("y"), members, Legend({}, set()), each))
    return made


def _name(grid: Grid, keys: Sequence[str], head: Head) -> str:
    parts = (titled(key, label, label.shown, grid) for key, label in zip(keys, head, strict=True))
    return ", ".join(filter(None, parts))


def _with_remarks(name: str, cells: Sequence[Summary]) -> str:
    """A series' name, with an oracle's mark and what it lacks. No option takes those out."""

    def lacking(size: str) -> int:
        """Seeds count once for each config, however many of its results are drawn."""
        by_config = group_by(cells, lambda cell: frozenset(s.variant for s in cell.samples))
        return sum(max(getattr(cell, size) for cell in alike) for alike in by_config.values())

    marked = any(cell.oracle for cell in cells) and "oracle" not in name.split(", ")
    name = labels.method({"method": name, "oracle": marked})
    words = {"failed": "failed", "missing": "missing", "nonfinite": "not finite"}
    remarks = [f"{lacking(size)} {word}" for size, word in words.items() if lacking(size)]
    if absent := {task for cell in cells for task in cell.absent}:
        remarks.append(f"lacks {count(len(absent), 'task')}")
    return f"{name} ({', '.join(remarks)})".strip() if remarks else name
