"""A mark for each seed, and a bar at their mean."""

from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from ....core.analysis import labels
from ....core.analysis.summary import Sample, summarise
from ....core.analysis.variants import OF_RESULTS
from ..style import GREY, caption, colours, dashes, lines_of, scale, value_axis

SHAPE = alt.Shape(
    "oracle:N", scale=alt.Scale(domain=[False, True], range=["circle", "diamond"]), legend=None
)
_MOST_UNITS_NAMED = 110
_VALUE = alt.Tooltip("value:Q", format=".4g")


def seed_frame(found: Sequence[Sample], names: Sequence[str] = ()) -> pd.DataFrame:
    """A row for each seed of each sample, with the sample's `label` and `mean`.

    The label is from `names` if they are given, and otherwise the method's.
    """
    rows = []
    for index, sample in enumerate(found):
        name = " · ".join(filter(None, [labels.method(sample.rows[0]), sample.ground]))
        about = {"label": names[index] if names else name, "mean": summarise([sample]).value}
        rows += [row | about | {"seed": str(row["seed"])} for row in sample.rows]
    return pd.DataFrame(rows, columns=None if rows else [*OF_RESULTS, "label", "value"])


def seed_marks(
    frame: pd.DataFrame,
    methods: Sequence[str],
    axis: str,
    source: str,
    *,
    grey: Sequence[str] = (),
    reference: tuple[float, str] | None = None,
    log: bool | None = None,
) -> alt.LayerChart:
    """The rows of a `seed_frame`, by label and coloured by method. Oracles are grey diamonds."""
    of_marks = [name for name in ("seed", "unit") if name in frame]
    marks, means = _with_means(frame, ["label", "method", "oracle"], of_marks, bool(log))
    grey = [*grey, *frame["method"][frame["oracle"]]]
    rows = list(dict.fromkeys(frame["label"]))
    x = alt.X("value:Q", title=lines_of(axis), **value_axis(frame, log, 6))
    y = alt.Y(
        "label:N",
        title=None,
        scale=alt.Scale(domain=rows),
        axis=alt.Axis(labelLimit=420, grid=True),
    )
    colour = colours("method", methods, grey, legend=False)
    mean = alt.Tooltip("value:Q", title="mean", format=".4g")
    layers = [
        alt.Chart(means)
        .mark_tick(thickness=3, size=20, opacity=1)
        .encode(x, y, colour, tooltip=["label:N", mean]),
        alt.Chart(marks)
        .mark_point(size=70, strokeWidth=1.5, opacity=0.85)
        .encode(x, y, colour, SHAPE, tooltip=["label:N", *(f"{n}:N" for n in of_marks), _VALUE]),
    ]
    if reference:
        line = alt.Chart(pd.DataFrame([reference], columns=["value", "name"])).encode(x)
        layers.append(line.mark_rule(color=GREY, strokeDash=[5, 4]))
        layers.append(
            line.mark_text(color=GREY, align="right", dx=-5, dy=-6).encode(
                y=alt.value(0), text="name:N"
            )
        )
    return alt.LayerChart(layer=layers, height=alt.Step(28), title=caption(source))


def intervals(
    frame: pd.DataFrame, oracles: Mapping[str, bool], axis: str, source: str
) -> alt.LayerChart:
    """Columns: label, value, low and high. Each label has a bar from low to high, and a tick."""
    colour = colours("label", list(oracles), [k for k in oracles if oracles[k]], legend=False)
    rows = alt.Scale(domain=list(oracles))
    y = alt.Y("label:N", title=None, scale=rows, axis=alt.Axis(labelLimit=420, grid=True))
    x: dict[str, Any] = {"title": axis, "scale": scale(log=False), "axis": alt.Axis(tickCount=4)}
    numbers = (alt.Tooltip(f"{key}:Q", format=".4g") for key in ("value", "low", "high"))
    base = alt.Chart(frame).encode(y, colour, tooltip=["label:N", *numbers])
    layers = [
        base.mark_bar(size=11, opacity=0.45).encode(alt.X("low:Q", **x), x2="high:Q"),
        base.mark_tick(thickness=2, size=15, opacity=1).encode(alt.X("value:Q", **x)),
    ]
    return alt.LayerChart(layer=layers, height=alt.Step(28), title=caption(source))


def unit_columns(
    frame: pd.DataFrame,
    axis: str,
    source: str,
    *,
    log: bool,
    oracles: Mapping[str, bool] | None = None,
) -> alt.LayerChart:
    """Unit results in a column for each unit, in order of their means. Each seed has a mark."""
    marks, _ = _with_means(frame, ["label", "oracle"], ["seed", "unit"], log)
    crowded = marks["unit"].nunique() > _MOST_UNITS_NAMED
    x = alt.X(
        "unit:N",
        title=None,
        sort=alt.EncodingSortField("value", op="mean"),
        axis=alt.Axis(labelFontSize=9, labelLimit=170, labelOverlap=crowded, grid=True),
    )
    y = alt.Y("value:Q", title=lines_of(axis, 44), scale=scale(log), axis=alt.Axis(tickCount=5))
    oracles = oracles or dict(zip(frame["label"], frame["oracle"], strict=True))
    grey = [label for label in oracles if oracles[label]]
    colour = colours("label", list(oracles), grey, legend=any(oracles))
    points = alt.Chart(marks).mark_point(size=30, strokeWidth=1.3, opacity=0.85)
    drawn = points.encode(x, y, colour, SHAPE, tooltip=["unit:N", "label:N", "seed:N", _VALUE])
    return alt.LayerChart(layer=[drawn], height=520, title=caption(source))


def along(
    frame: pd.DataFrame,
    oracles: Mapping[str, bool],
    axes: tuple[str, str],
    source: str,
    *,
    reference: tuple[float, str] | None = None,
    log: tuple[bool, bool | None] = (False, None),
    band: bool = False,
) -> alt.LayerChart:
    """The rows of a `seed_frame` against their level, with lines that join the means.

    The seeds are marks, or with `band` an area: from the lowest to the highest, unless the frame
    has its own `low` and `high`. Levels that are text keep their order.
    """
    marks, means = _with_means(frame, ["label", "oracle", "level"], ["seed", "n"], bool(log[1]))
    if pd.api.types.is_numeric_dtype(frame["level"]):
        ticks = alt.Axis(values=sorted(set(frame["level"])), format=",.6~g", labelOverlap=True)
        x = alt.X("level:Q", title=axes[0], scale=scale(log[0]), axis=ticks)
    else:
        order = list(dict.fromkeys(frame["level"]))
        x = alt.X("level:O", title=axes[0], sort=order, axis=alt.Axis(labelAngle=-30))
    y = alt.Y("value:Q", title=lines_of(axes[1], 44), **value_axis(frame, log[1], 5))
    grey = [label for label in oracles if oracles[label]]
    colour = colours("label", list(oracles), grey, legend=any(oracles), columns=4)
    tooltip = ["label:N", "seed:N", x["shorthand"], _VALUE, "n:Q"]
    layers = [
        alt.Chart(means).mark_line(strokeWidth=1.8).encode(x, y, colour),
        alt.Chart(marks)
        .mark_point(size=40, opacity=0.7)
        .encode(x, y, colour, SHAPE, tooltip=tooltip),
    ]
    if band:
        ends = marks.groupby(["label", "level"])["value"].agg(value="min", top="max").reset_index()
        if "low" in frame:
            ends = frame[["label", "level", "low", "high"]].drop_duplicates().dropna()
            ends = ends.rename(columns={"low": "value", "high": "top"})
        joined = alt.Chart(means).mark_line(strokeWidth=1.8)
        joined = joined.encode(x, y, colour, *dashes(colour, grey))
        dots = alt.Chart(means).mark_circle(size=22, opacity=1)
        area = alt.Chart(ends).mark_area(opacity=0.16).encode(x, y, alt.Y2("top:Q"), colour)
        about = ["label:N", x["shorthand"], _VALUE]
        layers = [area, joined, dots.encode(x, y, colour, tooltip=about)]
    if reference:
        line = alt.Chart(pd.DataFrame([reference], columns=["value", "name"])).encode(y)
        layers.append(line.mark_rule(color=GREY, strokeDash=[5, 4]))
        layers.append(
            line.mark_text(color=GREY, align="right", dy=-8).encode(
                x=alt.value("width"), text="name:N"
            )
        )
    return alt.LayerChart(layer=layers, height=420, title=caption(source))


def _with_means(
    frame: pd.DataFrame, keys: list[str], of_marks: list[str], log: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The marks and the means that can be drawn."""
    marks = frame[[*keys, *of_marks, "value"]].replace([np.inf, -np.inf], np.nan)
    means = frame[[*keys, "mean"]].drop_duplicates().rename(columns={"mean": "value"})
    least = 0 if log else -np.inf
    return marks[marks["value"] > least], means[means["value"] > least]
