"""A panel of results: a mark for each seed or unit, and their means or intervals."""

import math
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from ....core.analysis import labels
from ....core.analysis.curves import banded
from ....core.analysis.evaluations import model_name
from ....core.analysis.requests.plot import PlotRequest
from ....core.analysis.summary import Summary
from ....core.analysis.variants import seed_name
from ....core.basics.dotted_keys import shortened, spell_apart
from ..panels import Panel
from ..style import GREY, PALETTE, caption, lines_of, name_tooltips, scale, tooltips, widths

_SHAPE = alt.Shape(
    "oracle:N", scale=alt.Scale(domain=[False, True], range=["circle", "diamond"]), legend=None
)
_MOST_UNITS_NAMED = 110
_OF_MARKS = ("label", "group", "oracle", "seed", "value")
_OF_UNITS = ("unit", "method", "measure")


def values(panel: Panel, plot: PlotRequest) -> pd.DataFrame:
    """A row for each seed of each cell, or for each of its units. The index says which cell."""
    rows, cells = list[tuple[Any, ...]](), []
    own: list[tuple[Any, ...]]
    for index, each in enumerate(panel.members):
        if plot.of_units:
            units = (unit for row in each.cell.rows for unit in row["units"])
            about = (each.cell.rows[0]["method"], labels.measure(each.cell.rows[0]))
            own = [(str(unit["seed"]), unit["value"], unit["unit"], *about) for unit in units]
        else:
            own = [(str(seed), value) for seed, value in each.cell.by_seed.items()]
        rows += [(each.label, each.group, each.cell.oracle, *mark) for mark in own]
        cells += [index] * len(own)
    columns = [*_OF_MARKS, *(_OF_UNITS if plot.of_units else ())]
    return pd.DataFrame(rows, cells, columns).astype({"value": float})


def table(panel: Panel, plot: PlotRequest) -> list[dict[str, Any]]:
    """A row for each cell: its value, the ends of its band if it has one, and each seed's value."""
    levels = levels_of(panel, plot).tolist() if plot.kind == "sweep" else None
    banded = plot.kind != "seeds" and plot.band != "none"
    return [
        {"label": each.label}
        | ({"level": levels[index]} if levels else {})
        | {"value": each.cell.value}
        | (dict(zip(("low", "high"), _edges(each.cell, plot), strict=True)) if banded else {})
        | {"n": each.cell.n}
        | {seed_name(seed): value for seed, value in each.cell.by_seed.items()}
        for index, each in enumerate(panel.members)
    ]


def rows(panel: Panel, plot: PlotRequest) -> alt.LayerChart:
    """A row for each series, with its marks and a bar at their mean. Oracles are diamonds."""
    marks, channels = _finite(values(panel, plot)), _in_rows(panel)
    x, look = alt.X("value:Q", **_value_axis(panel, 6)), dict[str, Any](size=70, opacity=0.85)
    if plot.of_units:
        marks = marks.assign(jitter=np.random.default_rng(0).uniform(-1, 1, len(marks)))
        look = {"size": 26, "opacity": 0.6, "yOffset": alt.ExprRef("datum.jitter * 7")}
    mean = alt.Tooltip("value:Q", title="mean", format=".4g")
    bars = alt.Chart(_finite(_means(panel))).mark_tick(thickness=3, size=20, opacity=1)
    points = alt.Chart(marks).mark_point(strokeWidth=1.5, **look)
    layers = [
        bars.encode(x, *channels, tooltip=[*name_tooltips("label"), mean]),
        points.encode(x, *channels, _SHAPE, tooltip=_about(marks)),
    ]
    return alt.LayerChart(layer=layers, height=alt.Step(28))


def intervals(panel: Panel, plot: PlotRequest) -> alt.LayerChart:
    """A row for each series, with a tick at its estimate and a bar for its interval."""
    low, high = zip(*(_edges(each.cell, plot) for each in panel.members), strict=True)
    numbers = tooltips("value", "low", "high")
    base = alt.Chart(_means(panel).assign(low=low, high=high))
    base, x = (
        base.encode(*_in_rows(panel), tooltip=name_tooltips("label") + numbers),
        _value_axis(panel, 4),
    )
    layers = [
        base.mark_bar(size=11, opacity=0.45).encode(alt.X("low:Q", **x), x2="high:Q"),
        base.mark_tick(thickness=2, size=15, opacity=1).encode(alt.X("value:Q", **x)),
    ]
    return alt.LayerChart(layer=layers, height=alt.Step(28))


def unit_columns(panel: Panel, plot: PlotRequest) -> alt.LayerChart:
    """A column for each unit, in order of their means. Each seed has a mark."""
    marks = _finite(values(panel, plot))
    crowded = marks["unit"].nunique() > _MOST_UNITS_NAMED
    x = alt.X(
        "unit:N",
        title=None,
        sort=alt.EncodingSortField("value", op="mean"),
        axis=alt.Axis(labelFontSize=9, labelLimit=170, labelOverlap=crowded, grid=True),
    )
    channels = (x, alt.Y("value:Q", **_value_axis(panel, 5)), panel.legend.colour("group"), _SHAPE)
    points = alt.Chart(marks).mark_point(size=30, strokeWidth=1.3, opacity=0.85)
    return alt.LayerChart(layer=[points.encode(*channels, tooltip=_about(marks))], height=520)


def paired(frame: pd.DataFrame, axis: str, source: str) -> alt.LayerChart:
    """Each unit's two values, from the columns unit, a and b. Units are ranked by a − b."""
    points = frame.assign(value=frame["a"] - frame["b"])
    points = points[np.isfinite(points["value"])].sort_values("value")
    named = alt.Axis(labelAngle=-40, labelLimit=150, labelOverlap=True, labels=len(points) < 200)
    x = alt.X("unit:N", title="unit, ranked", scale=alt.Scale(domain=[*points["unit"]]), axis=named)
    y = alt.Y("value:Q", title=lines_of(axis, 40), axis=alt.Axis(tickCount=5))
    tooltip = name_tooltips("unit") + tooltips("a", "b", "value")
    marks = alt.Chart(points).mark_point(filled=True, size=60, opacity=1, color=PALETTE[0])
    zero = alt.Chart(pd.DataFrame({"value": [0]})).mark_rule(color=GREY).encode(y)
    layers = [zero, marks.encode(x, y, tooltip=tooltip)]
    return alt.LayerChart(layer=layers, height=460, title=caption(source))


def sweep(panel: Panel, plot: PlotRequest) -> alt.LayerChart:
    """Values against a setting or an axis. Except in a scatter plot, lines join the means.

    A series has a band, or else a mark for each seed.
    """
    levels, x = _levels(panel, plot)
    y = alt.Y("value:Q", **_value_axis(panel, 5))
    marks = values(panel, plot)
    marks = _finite(marks.assign(level=levels[marks.index]))
    colour = panel.legend.colour("group", columns=4, lines=plot.kind == "sweep")
    points = alt.Chart(marks).mark_point(size=40, opacity=0.7)
    place = alt.Tooltip(x["shorthand"])
    points = points.encode(x, y, colour, _SHAPE, tooltip=[*_about(marks), place])
    if plot.kind == "scatter":
        return alt.LayerChart(layer=[points], height=360)
    means, channels = _means(panel).assign(level=levels), (x, y, colour, alt.Detail("label:N"))
    own = [m.cell.rows[0]["method"] == model_name(m.cell.samples[0].variant) for m in panel.members]
    lines, width = widths(means, np.array(own))
    base = alt.Chart(_finite(lines)).encode(*channels)
    layers = [base.mark_line(strokeWidth=width).encode(*panel.legend.dashes(colour)), points]
    if plot.band != "none":
        low, high = zip(*(_edges(each.cell, plot) for each in panel.members), strict=True)
        area = alt.Chart(_finite(means.assign(value=low, top=high))).mark_area(opacity=0.16)
        dots = base.mark_circle(size=22, opacity=1)
        about = [*name_tooltips("label"), place, *tooltips("value"), alt.Tooltip("n:Q")]
        dots = dots.encode(tooltip=about)
        layers = [area.encode(*channels, alt.Y2("top:Q")), layers[0], dots]
    return alt.LayerChart(layer=layers, height=420)


def levels_of(panel: Panel, plot: PlotRequest) -> np.ndarray:
    """Where each cell lies along the x axis: all as numbers, or else all as text."""
    found = [m.x.value if m.x else m.cell.samples[0][plot.x or ""] for m in panel.members]
    if all(type(each) in (int, float) and abs(each) < 1e300 for each in found):
        return np.array(found, dtype=float)
    texts = shortened([plot.name(text, plot.x or "") for text in spell_apart(found)], 12)
    return np.array([m.x.shown if m.x else t for m, t in zip(panel.members, texts, strict=True)])


def _levels(panel: Panel, plot: PlotRequest) -> tuple[np.ndarray, alt.X]:
    levels, title = levels_of(panel, plot), plot.name(plot.x or "")
    if levels.dtype == float:
        ticks = alt.Axis(values=sorted(set(levels.tolist())), format=",.6~g", labelOverlap=True)
        return levels, alt.X("level:Q", title=title, scale=scale(log=False), axis=ticks)
    levels = np.where(levels == "", "unset", levels)
    ranked = sorted(
        (m.x or text, text) for m, text in zip(panel.members, levels.tolist(), strict=True)
    )
    order, ticks = [*dict.fromkeys(text for _, text in ranked)], alt.Axis(labelAngle=-30)
    return levels, alt.X("level:O", title=title, sort=order, axis=ticks)


def _in_rows(panel: Panel) -> tuple[alt.Y, alt.Color]:
    names = alt.Scale(domain=[each.label for each in panel.members])
    y = alt.Y("label:N", title=None, scale=names, axis=alt.Axis(labelLimit=420, grid=True))
    return y, panel.legend.colour("group", shown=False)


def _value_axis(panel: Panel, ticks: int) -> dict[str, Any]:
    return {"title": panel.metric, "scale": scale(log=False), "axis": alt.Axis(tickCount=ticks)}


def _means(panel: Panel) -> pd.DataFrame:
    means = [(m.label, m.group, m.cell.oracle, m.cell.n, m.cell.value) for m in panel.members]
    return pd.DataFrame(means, columns=["label", "group", "oracle", "n", "value"])


def _edges(cell: Summary, plot: PlotRequest) -> tuple[float, float]:
    if plot.over or not math.isfinite(cell.value):
        return cell.interval or (cell.value, cell.value)
    _, low, high = banded(np.array([*cell.by_seed.values()])[:, None], plot.band)
    return low[0], high[0]


def _finite(frame: pd.DataFrame) -> pd.DataFrame:
    return frame[np.isfinite(frame["value"])].reset_index(drop=True)


def _about(marks: pd.DataFrame) -> list[Any]:
    names = (name for name in ("label", "seed", "unit") if name in marks)
    return name_tooltips(*names) + tooltips("value")
