"""Every rollout's signed energy residual."""

from collections.abc import Sequence

import altair as alt
import numpy as np
import pandas as pd

from ..marks.seeds import SHAPE
from ..style import GREY, caption, colours

_TICKS = (-1, -0.3, 0, 0.3, 1, 3, 10, 100, 1e4, 1e8)


def residuals(
    frame: pd.DataFrame, methods: Sequence[str], grey: Sequence[str], tolerance: float, source: str
) -> alt.LayerChart:
    """Columns: label, method, oracle, unit, value. Linear near zero and log beyond, so that a
    rollout that blows up stays in view."""
    points = frame.loc[np.isfinite(frame["value"]), ["label", "method", "oracle", "unit", "value"]]
    points["jitter"] = np.random.default_rng(0).uniform(-1, 1, len(points))
    ticks = alt.Axis(values=list(_TICKS), format=".6~g")
    x = alt.X(
        "value:Q",
        title="predicted − true energy ratio",
        scale=alt.Scale(type="symlog", constant=0.3, nice=False, padding=10),
        axis=ticks,
    )
    y = alt.Y(
        "label:N",
        title=None,
        scale=alt.Scale(domain=list(dict.fromkeys(frame["label"]))),
        axis=alt.Axis(labelLimit=260),
    )
    band = (
        alt.Chart(pd.DataFrame({"value": [-tolerance], "end": [tolerance]}))
        .mark_rect(color=GREY, opacity=0.25)
        .encode(x, x2="end:Q")
    )
    marks = (
        alt.Chart(points)
        .mark_point(size=22, strokeWidth=1, opacity=0.6, yOffset=alt.ExprRef("datum.jitter * 11"))
        .encode(
            x,
            y,
            colours("method", methods, grey, legend=False),
            SHAPE,
            tooltip=[
                "label:N",
                alt.Tooltip("unit:N", title="rollout"),
                alt.Tooltip("value:Q", format=".3g"),
            ],
        )
    )
    return alt.LayerChart(layer=[band, marks], height=alt.Step(36), title=caption(source))
