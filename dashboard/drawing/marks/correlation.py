"""One result against another, with a numbered point for each model."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from ....core.analysis.requests.plot import PlotRequest
from ....core.analysis.tables.correlations import Correlation, numbers
from .. import axes
from ..style import PALETTE, lines_of, scale

_SHAPE = alt.Shape(
    "diverged:N", scale=alt.Scale(domain=[False, True], range=["circle", "cross"]), legend=None
)
_WIDE_RANGE = (20, 1e6)


def points(found: Correlation, plot: PlotRequest, among: Sequence[Correlation]) -> alt.LayerChart:
    """Models are numbered alike `among` some charts. One that diverged is a cross at the edge."""
    frame = pd.DataFrame({"model": [each.name for each in found.points]})
    frame["number"] = frame["model"].map(numbers(among))
    frame["diverged"] = [bool(p.x.nonfinite or p.y.nonfinite) for p in found.points]
    channels, tooltip, linear = list[Any](), list[Any](["model:N"]), []
    for axis, channel, ends in (("x", alt.X, plot.xlim), ("y", alt.Y, plot.ylim)):
        values = np.array([each.value for each in found.cells(axis)])
        better, finite = found.row(axis)["better"], values[np.isfinite(values)]
        log = axis in (plot.log or "") or (not ends and _is_wide(finite))
        linear += [] if log or ends else [axis]
        frame[axis] = values
        frame[f"{axis}_drawn"] = np.nan_to_num(values, nan=_beyond(finite, better, log))
        title = found.title(axis, lambda metric: plot.name(metric, "metric"))
        lines = [
            *lines_of(title, 40 if axis == "x" else 30),
            *([f"{better} is better"] if better else []),
        ]
        ticks = alt.Axis(tickCount=4, format=".3~g", labelOverlap=True)
        channels.append(channel(f"{axis}_drawn:Q", title=lines, scale=scale(log), axis=ticks))
        tooltip.append(alt.Tooltip(f"{axis}:Q", title=title, format=".4g"))
    base = alt.Chart(frame)
    dots = base.mark_point(filled=True, size=55, opacity=0.9, color=PALETTE[0])
    by_turns = alt.ExprRef("datum.number % 2 ? -7 : 7")  # neighbours in rank often lie close
    texts = base.mark_text(align="left", dx=6, dy=by_turns, fontSize=10, color=PALETTE[0])
    layers = [
        dots.encode(*channels, _SHAPE, tooltip=tooltip),
        texts.encode(*channels, text="number:N"),
    ]
    chart = alt.LayerChart(layer=layers, height=340)
    for axis in linear:
        axes.unflatten(chart, axis, frame.assign(value=frame[axis], label=frame["number"]), None)
    return chart


def titled(found: Correlation, among: Sequence[Correlation]) -> alt.LayerChart:
    """The same as a report has it, under its correlation."""
    return points(found, PlotRequest(), among).properties(
        title=alt.TitleParams(found.summary, fontSize=13)
    )


def _is_wide(values: np.ndarray) -> bool:
    least, most = _WIDE_RANGE
    return bool(len(values) and 0 < least * values.min() < values.max() < most * values.min())


def _beyond(values: np.ndarray, better: str, log: bool) -> float:
    """A place a little past the worst of some values."""
    if not len(values):
        return 1.0
    if log:
        return float(values.min() / 2 if better == "higher" else values.max() * 2)
    room = 0.15 * (np.ptp(values) or 1)
    return float(values.min() - room if better == "higher" else values.max() + room)
