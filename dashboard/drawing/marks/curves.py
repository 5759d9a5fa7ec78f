"""Learning curves: a line for each series, and a band where it has several seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from ....core.analysis.curves import Band, Curve, aligned, banded
from ....core.numerics.arrays import Array
from ..style import caption, colours, dashes, scale

BUCKETS = 400

_MOST_DOTS = 30
# 250k and 1.5M, but never 500m for a half.
_SHORT = "!datum.label || abs(datum.value) < 1000 ? datum.label : format(datum.value, '~s')"


@dataclass(frozen=True)
class Series:
    """One line of a chart: the steps and values of each of its runs."""

    label: str
    oracle: bool
    runs: Mapping[str, Curve]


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
    """Each series' mean and range."""
    drawn = points(series)
    oracles = {each.label: each.oracle for each in series}
    return with_bands(
        drawn, oracles, ("step", name), source, log=suits_log(drawn) and drawn["low"].min() > 0
    )


def suits_log(drawn: pd.DataFrame) -> bool:
    """Whether some lines are all above 0, and span a factor of 20."""
    return bool(0 < 20 * drawn["value"].min() < drawn["value"].max())


def points(series: Sequence[Series], band: Band = "range", buckets: int = BUCKETS) -> pd.DataFrame:
    """What `with_bands` draws, thinned."""
    buckets = max(buckets // max(len(series) // 4, 1), buckets // 4)
    return joined([part for each in series for part in _parts(each, band, buckets)])


def joined(parts: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """Some lines as one frame. Each has an array or one value for every column."""
    sizes = [len(part["step"]) for part in parts]
    columns = {
        key: np.repeat([part[key] for part in parts], sizes)
        if np.isscalar(first)
        else np.concatenate([part[key] for part in parts])
        for key, first in parts[0].items()
    }
    for key in ("low", "high", "value"):
        columns[key] = np.where(np.isfinite(columns[key]), columns[key], np.nan)
    return pd.DataFrame(columns).dropna(subset="low")


def with_bands(
    drawn: pd.DataFrame,
    oracles: Mapping[str, bool],
    axes: tuple[str, str],
    source: str,
    *,
    log: bool = False,
    stairs: bool = False,
) -> alt.LayerChart:
    """Columns: label, of (which line of that label), step, value, low and high.

    `oracles` says of every label whether it is one. A line with a true `tail` is drawn faintly.
    """
    grey = [label for label in oracles if oracles[label]]
    colour = colours("label", list(oracles), grey, legend=any(oracles), columns=2)
    ticks = alt.Axis(tickCount=6, labelExpr=_SHORT if drawn["step"].max() >= 1e4 else alt.Undefined)
    x = alt.X("step:Q", title=axes[0], axis=ticks, scale=alt.Scale(nice=False))
    y: dict[str, Any] = {
        "title": axes[1],
        "scale": scale(log),
        "axis": alt.Axis(tickCount=5, format=".6~g"),
    }
    shape: Any = "step-after" if stairs else "linear"
    # Each channel is an object, since Altair is slow to make one from text, and a page has many.
    shared = (x, colour, alt.Detail("of:N"))
    tooltip = list(map(alt.Tooltip, ["label:N", "of:N", "step:Q"]))
    tooltip += [alt.Tooltip(f"{key}:Q", format=".4g") for key in ("value", "low", "high")]
    look: dict[str, Any] = {"strokeWidth": 1.6, "interpolate": shape}
    if drawn.groupby(["label", "of"]).size().max() <= _MOST_DOTS and not stairs:
        look["point"] = alt.OverlayMarkDef(size=14)
    else:
        # A line is one mark, so a screen reader gets one label. By default one is made per point.
        look["description"] = alt.ExprRef("datum.label + ': ' + datum.of")
    area = alt.Chart().mark_area(opacity=0.22, interpolate=shape, aria=False, tooltip=False)
    area = area.encode(*shared, alt.Y("low:Q", stack=None, **y), alt.Y2("high:Q"))
    faint = alt.OpacityValue(1, condition={"test": "datum.tail", "value": 0.45})
    channels = (*shared, alt.Y("value:Q", **y), *dashes(colour, grey), faint)
    line = alt.Chart().mark_line(**look).encode(*channels, tooltip=tooltip)
    return alt.LayerChart(
        data=drawn,
        layer=[area, line],
        height=360 + 24 * (len(oracles) // 2),
        title=caption(source),
    )


def _parts(series: Series, band: Band, buckets: int) -> list[dict[str, Any]]:
    """The runs' mean over the steps that all of them cover, and each run alone beyond those.

    A mean of whichever runs had got that far would jump where one of them ends.
    """

    def part(name: str, steps: Array, values: Array, *, tail: bool, most: int) -> dict[str, Any]:
        value, low, high = banded(values, band)
        at = thin(low, high, buckets=most)
        columns = {"low": low[at], "high": high[at], "step": steps[at], "value": value[at]}
        return columns | {"label": series.label, "of": name, "tail": tail}

    runs, (shared, together) = series.runs, aligned(list(series.runs.values()))
    name = f"mean of {len(runs)} runs" if len(runs) > 1 else next(iter(runs))
    parts = [part(name, shared, together, tail=False, most=buckets)]
    for run, (steps, values) in runs.items():
        beyond = {run: np.ones(len(steps), dtype=bool)}
        if len(shared):
            beyond = {f"{run}, earlier": steps < shared[0], f"{run}, later": steps > shared[-1]}
        most, tail = max(buckets // len(runs), 50), bool(len(shared))
        parts += [
            part(of, steps[at], values[None, at], tail=tail, most=most)
            for of, at in beyond.items()
            if at.any()
        ]
    return [each for each in parts if len(each["step"])]
