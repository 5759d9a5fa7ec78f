"""A mark for each seed, and a bar at their mean."""

from collections.abc import Mapping, Sequence

import altair as alt
import numpy as np
import pandas as pd

from .style import GREY, caption, colours, lines_of, scale

SHAPE = alt.Shape(
    "oracle:N", scale=alt.Scale(domain=[False, True], range=["circle", "diamond"]), legend=None
)
_VALUE = alt.Tooltip("value:Q", format=".4g")


def seed_marks(
    frame: pd.DataFrame,
    methods: Sequence[str],
    axis: str,
    source: str,
    *,
    grey: Sequence[str] = (),
    reference: tuple[float, str] | None = None,
    log: bool = False,
) -> alt.LayerChart:
    """Columns: label (the row), method (its colour), oracle, seed, value. Oracles are diamonds."""
    marks, means = _with_means(
        frame[["label", "method", "oracle", "seed", "value"]], ["label", "method"], log
    )
    rows = list(dict.fromkeys(frame["label"]))
    x = alt.X("value:Q", title=lines_of(axis), scale=scale(log), axis=alt.Axis(tickCount=6))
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
        .encode(x, y, colour, SHAPE, tooltip=["label:N", "seed:N", _VALUE]),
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


def along(
    frame: pd.DataFrame,
    oracles: Mapping[str, bool],
    axes: tuple[str, str],
    source: str,
    *,
    reference: tuple[float, str] | None = None,
    log: tuple[bool, bool] = (False, False),
) -> alt.LayerChart:
    """Columns: label (a key of `oracles`), oracle, seed, level, value, n. Lines join the means."""
    marks, means = _with_means(
        frame[["label", "oracle", "seed", "level", "value", "n"]], ["label", "level"], log[1]
    )
    levels = sorted(set(frame["level"]))
    ticks = alt.Axis(values=levels, format=",.6~g", labelOverlap=True)
    x = alt.X("level:Q", title=axes[0], scale=scale(log[0]), axis=ticks)
    y = alt.Y("value:Q", title=axes[1], scale=scale(log[1]), axis=alt.Axis(tickCount=5))
    colour = colours(
        "label", list(oracles), [label for label in oracles if oracles[label]], columns=4
    )
    tooltip = ["label:N", "seed:N", "level:Q", _VALUE, "n:Q"]
    layers = [
        alt.Chart(means).mark_line(strokeWidth=1.8).encode(x, y, colour),
        alt.Chart(marks)
        .mark_point(size=40, opacity=0.7)
        .encode(x, y, colour, SHAPE, tooltip=tooltip),
    ]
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
    frame: pd.DataFrame, keys: list[str], log: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The marks and means that can be drawn. A value that is not finite leaves no mean."""
    marks = frame.replace([np.inf, -np.inf], np.nan)
    means = marks.groupby(keys, as_index=False).agg(value=("value", lambda v: v.mean(skipna=False)))
    least = 0 if log else -np.inf
    return marks[marks["value"] > least], means[means["value"] > least]
