"""Learning curves."""

import altair as alt
import numpy as np
import pandas as pd

from .style import colours, scale

BUCKETS = 500


def thin(points: pd.DataFrame, buckets: int = BUCKETS) -> pd.DataFrame:
    """One curve, by step, cut to the ends and each bucket's extremes, so that a spike survives."""
    points = points[np.isfinite(points["value"])].sort_values("step").reset_index(drop=True)
    if len(points) <= 2 * buckets:
        return points
    values = points["value"].groupby(np.arange(len(points)) * buckets // len(points))
    return points.iloc[sorted({0, len(points) - 1, *values.idxmin(), *values.idxmax()})]


def curves(frame: pd.DataFrame, name: str) -> alt.Chart:
    """Columns: method, step, value. The scale is log when the values span a factor of 50."""
    points = pd.concat(
        thin(each) for _, each in frame[["method", "step", "value"]].groupby("method")
    )
    log = bool(0 < 50 * points["value"].min() < points["value"].max())
    return (
        alt.Chart(points, height=320)
        .mark_line(point=alt.OverlayMarkDef(size=12))
        .encode(
            alt.X("step:Q"),
            alt.Y("value:Q", title=name, scale=scale(log)),
            colours("method", sorted(set(frame["method"]))),
            tooltip=["method:N", "step:Q", alt.Tooltip("value:Q", format=".4g")],
        )
    )
