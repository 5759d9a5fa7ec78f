"""Learning curves: a line for each series, and a band where it has several seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from ...core.numerics.arrays import Array
from .style import caption, colours, scale

BUCKETS = 400


@dataclass(frozen=True)
class Series:
    """One line of a chart: the steps and values of each of its runs."""

    label: str
    oracle: bool
    runs: Mapping[str, tuple[Array, Array]]


def thin(*curves: Array, buckets: int = BUCKETS) -> Array:
    """The positions to draw: the ends, and each bucket's extremes, so that a spike survives."""
    size = len(curves[0])
    if size <= 2 * buckets:
        return np.arange(size)
    width = -(-size // buckets)
    kept = [np.array([0, size - 1])]
    for values in curves:
        padded = np.pad(values, (0, -size % width), "edge").reshape(-1, width)
        for pick, blank in ((np.argmin, np.inf), (np.argmax, -np.inf)):
            at = pick(np.where(np.isfinite(padded), padded, blank), axis=1)
            kept.append(np.minimum(at + width * np.arange(len(at)), size - 1))
    return np.unique(np.concatenate(kept))


def curves(series: Sequence[Series], name: str, source: str) -> alt.LayerChart:
    """The scale is log when the values span a factor of 20."""
    buckets = max(BUCKETS // max(len(series) // 4, 1), 100)
    points = pd.concat(part for each in series for part in _parts(each, buckets))
    points = points.replace([np.inf, -np.inf], np.nan).dropna(subset="low")
    log = bool(0 < 20 * points["low"].min() < points["high"].max())
    labels = [each.label for each in series]
    colour = colours(
        "label", labels, [s.label for s in series if s.oracle], legend=any(labels), columns=2
    )
    x = alt.X("step:Q", axis=alt.Axis(tickCount=6), scale=alt.Scale(nice=False))
    y: dict[str, Any] = {
        "title": name,
        "scale": scale(log),
        "axis": alt.Axis(tickCount=5, format=".6~g"),
    }
    numbers = (alt.Tooltip(f"{key}:Q", format=".4g") for key in ("value", "low", "high"))
    base = alt.Chart(points).encode(
        x, colour, detail="of:N", tooltip=["label:N", "of:N", "step:Q", *numbers]
    )
    dots = alt.OverlayMarkDef(size=14) if len(points) < 300 else False
    return alt.LayerChart(
        layer=[
            base.mark_area(opacity=0.22).encode(alt.Y("low:Q", stack=None, **y), y2="high:Q"),
            base.mark_line(point=dots, strokeWidth=1.6).encode(alt.Y("value:Q", **y)),
        ],
        height=360 + 24 * (len(series) // 2),
        title=caption(source),
    )


def _parts(series: Series, buckets: int) -> list[pd.DataFrame]:
    """Runs on the same steps give their mean and range. Others would give a mean of whichever
    had got that far, so each is drawn alone."""
    steps, _ = next(iter(series.runs.values()))
    alike = all(np.array_equal(steps, own) for own, _ in series.runs.values())
    sets = {run: [run] for run in series.runs}
    if alike and len(sets) > 1:
        sets = {f"mean of {len(sets)} runs": list(sets)}
    parts = []
    for name, members in sets.items():
        values = np.array([series.runs[run][1] for run in members])
        values[~np.isfinite(values)] = np.nan
        columns = {"low": np.fmin.reduce(values), "high": np.fmax.reduce(values)}
        at = thin(*columns.values(), buckets=max(buckets // len(sets), 50))
        columns |= {"step": series.runs[members[0]][0], "value": (values / len(values)).sum(axis=0)}
        part = pd.DataFrame({key: each[at] for key, each in columns.items()})
        parts.append(part.assign(label=series.label, of=name))
    return parts
