"""The charts of `sensor-consistency`."""

import altair as alt
import numpy as np
import pandas as pd

from ..style import GREY, PALETTE, caption, scale

_KINDS = {"same_distance": "same entity", "wrong_distance": "wrong entities"}


def distances(frame: pd.DataFrame, source: str) -> alt.LayerChart:
    """Each entity's distances, from the columns unit, metric and value, ranked by `same`."""
    points = frame.loc[frame["metric"].isin(_KINDS), ["unit", "metric", "value"]]
    ranked = points[points["metric"] == "same_distance"].sort_values("value")["unit"].tolist()
    points = points[np.isfinite(points["value"]) & (points["value"] > 0)]
    base = alt.Chart(points.assign(kind=points["metric"].map(_KINDS)))
    x = alt.X(
        "unit:N",
        title=None,
        scale=alt.Scale(domain=ranked),
        axis=alt.Axis(labelAngle=-40, labelLimit=170, labelOverlap=len(ranked) > 60),
    )
    y = alt.Y(
        "value:Q",
        title="mean squared distance (standardised)",
        scale=scale(log=True),
        axis=alt.Axis(tickCount=5),
    )
    kinds = list(_KINDS.values())
    legend = alt.Legend(title=None, orient="top")
    marks = base.mark_point(filled=True, size=90, opacity=1).encode(
        x,
        y,
        alt.Color(
            "kind:N", scale=alt.Scale(domain=kinds, range=[PALETTE[2], PALETTE[5]]), legend=legend
        ),
        alt.Shape(
            "kind:N", scale=alt.Scale(domain=kinds, range=["circle", "triangle-up"]), legend=legend
        ),
        tooltip=[
            alt.Tooltip("unit:N", title="entity"),
            "kind:N",
            alt.Tooltip("value:Q", format=".4g"),
        ],
    )
    stems = base.mark_line(color=GREY, strokeWidth=1).encode(x, y, detail="unit:N")
    return alt.LayerChart(layer=[stems, marks], height=440, title=caption(source))
