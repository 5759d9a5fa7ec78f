"""Two sides, unit by unit."""

import altair as alt
import numpy as np
import pandas as pd

from ..style import GREY, PALETTE, caption, lines_of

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
