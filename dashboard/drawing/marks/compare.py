"""The charts of the Compare page."""

import altair as alt
import numpy as np
import pandas as pd

from ..style import GREY, PALETTE, caption, colours, lines_of, scale, value_axis
from .seeds import SHAPE

_VALUE = alt.Tooltip("value:Q", format=".4g")


def paired(frame: pd.DataFrame, axis: str, source: str) -> alt.LayerChart:
    """Each unit's two values, from the columns unit, a and b. Units are ranked by a − b."""
    points = frame.assign(value=frame["a"] - frame["b"])
    points = points[np.isfinite(points["value"])].sort_values("value")
    named = alt.Axis(labelAngle=-40, labelLimit=150, labelOverlap=True, labels=len(points) < 200)
    x = alt.X("unit:N", title="unit, ranked", scale=alt.Scale(domain=[*points["unit"]]), axis=named)
    y = alt.Y("value:Q", title=lines_of(axis, 40), axis=alt.Axis(tickCount=5))
    tooltip = ["unit:N", *(alt.Tooltip(f"{key}:Q", format=".4g") for key in "ab"), _VALUE]
    marks = alt.Chart(points).mark_point(filled=True, size=60, opacity=1, color=PALETTE[0])
    zero = alt.Chart(pd.DataFrame({"value": [0]})).mark_rule(color=GREY).encode(y)
    layers = [zero, marks.encode(x, y, tooltip=tooltip)]
    return alt.LayerChart(layer=layers, height=460, title=caption(source))


def sweep(frame: pd.DataFrame, setting: str, axis: str, source: str) -> alt.Chart:
    """Columns: level (numbers or text), label (the series), oracle, config, seed, value."""
    points = frame[np.isfinite(frame["value"])]
    if pd.api.types.is_numeric_dtype(levels := frame["level"]):
        log = bool(0 < 30 * levels.min() < levels.max())
        ticks = alt.Axis(values=sorted(set(levels)), format=",.6~g", labelOverlap=True)
        x = alt.X("level:Q", title=setting, scale=scale(log), axis=ticks)
    else:
        x = alt.X("level:N", title=setting, axis=alt.Axis(labelAngle=0, labelOverlap=True))
    methods = list(dict.fromkeys(frame["label"]))
    return (
        alt.Chart(points, height=360, title=caption(source))
        .mark_point(size=60, opacity=0.8)
        .encode(
            x,
            alt.Y(
                "value:Q",
                title=lines_of(axis, 36),
                **value_axis(frame.assign(label=frame["config"]), None, 5),
            ),
            colours(
                "label", methods, list(frame["label"][frame["oracle"]]), legend=len(methods) > 1
            ),
            SHAPE,
            tooltip=["config:N", "seed:N", _VALUE],
        )
    )
