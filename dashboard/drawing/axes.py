"""A chart's axes as a request asks for them: titles, ranges, scales and reference values."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from ...core.analysis.requests.plot import PlotRequest
from ...core.basics.errors import InputError
from .style import GREY, lines_of


def as_asked(chart: alt.LayerChart, plot: PlotRequest) -> alt.LayerChart:
    """The same chart, changed in place."""
    _add_guides(chart, plot)
    for axis, title, ends in (("x", plot.xlabel, plot.xlim), ("y", plot.ylabel, plot.ylim)):
        log = axis in (plot.log or "")
        for layer, channel in channels(chart, axis):
            column, kind = channel["shorthand"].split(":")
            if title is not None:
                lines = lines_of(title, 56 if axis == "x" else 44)
                channel["title"] = lines if len(lines) > 1 else title
            if not (log or ends):
                continue
            if kind != "Q":
                raise InputError(f"The {axis} axis has no numbers, so it takes no range or log.")
            scale: Any = channel["scale"].copy()
            if log:
                holder: Any = layer if isinstance(layer.data, pd.DataFrame) else chart
                edge = layer.encoding[f"{axis}2"] is not alt.Undefined
                holder.data = _positive(holder.data, column, edge=edge)
                scale.type = "log"
            if ends:
                scale.domain, scale.padding = list(ends), 0
                layer.mark = layer.mark.copy()
                layer.mark.clip = True
            channel["scale"] = scale
        if log:
            _number_the_ticks(chart, axis, ends)
    return chart


def channels(chart: Any, axis: str) -> Iterator[tuple[Any, Any]]:
    """Each layer that has data on an axis, and its own copy of that channel, to change."""
    for layer in chart.layer:
        if isinstance(layer.encoding[axis], alt.X | alt.Y):
            layer.encoding[axis] = layer.encoding[axis].copy()
            yield layer, layer.encoding[axis]


def unflatten(chart: alt.LayerChart, axis: str, marks: pd.DataFrame, usual: float | None) -> None:
    """If some values would flatten the others to 0, make the axis logarithmic away from 0.

    `usual` is a size that must stay readable; by default, that of the middle series of `marks`.
    """
    sizes = marks["value"].abs().where(np.isfinite).groupby(marks["label"].to_numpy()).max()
    if (sizes := sizes[sizes > 1e-9]).empty:
        return
    if (values := marks["value"]).max() - values.min() < 1e-9 * sizes.max():
        for _, channel in channels(chart, axis):  # or rounding errors would fill the axis
            channel["scale"] = alt.Scale(zero=True, nice=False, padding=14)
    if sizes.max() < 100 * (usual := usual or sizes.quantile(0.5, interpolation="lower")):
        return
    least, most = math.floor(math.log10(usual)) - 1, math.ceil(math.log10(sizes.max()))
    powers = [10.0**n for n in range(least, min(most, 308) + 1, math.ceil((most - least) / 6))]
    ticks = [0, *powers, *(-power for power in powers)]
    scale = alt.Scale(type="symlog", constant=10.0**least, nice=False, padding=14, zero=True)
    for _, channel in channels(chart, axis):
        channel["scale"] = scale
        channel["axis"] = alt.Axis(values=ticks, format=".3~g", labelOverlap="greedy")


def _add_guides(chart: alt.LayerChart, plot: PlotRequest) -> None:
    """The line at the reference value and the band of the tolerance, across the whole panel."""
    axis, column = plot.value_axis, "step" if plot.kind == "profile" else "value"
    along: dict[str, Any] = {axis: chart.layer[-1].encoding[axis]}
    if plot.tolerance:
        band = alt.Chart(pd.DataFrame({column: [-plot.tolerance], "end": [plot.tolerance]}))
        ends = {**along, f"{axis}2": "end:Q"}
        chart.layer = [band.mark_rect(color=GREY, opacity=0.25).encode(**ends), *chart.layer]
    if plot.reference:
        line = alt.Chart(pd.DataFrame([plot.reference], columns=[column, "name"])).encode(**along)
        at_the_end: Any = {"y": alt.value(0)} if axis == "x" else {"x": alt.value("width")}
        name = line.mark_text(color=GREY, align="right", dx=-5, dy=-7)
        rule = line.mark_rule(color=GREY, strokeDash=[5, 4])
        chart.layer = [*chart.layer, rule, name.encode(text="name:N", **at_the_end)]


def _number_the_ticks(chart: alt.LayerChart, axis: str, ends: Sequence[float] | None) -> None:
    """On a short log axis Vega numbers only 1, 2 and 3 of each decade, so none from 0.4 to 0.9."""
    found = list(channels(chart, axis))
    frames: Any = (
        layer.data if isinstance(layer.data, pd.DataFrame) else chart.data for layer, _ in found
    )
    columns = (channel["shorthand"].partition(":")[0] for _, channel in found)
    values = np.concatenate([frame[name] for frame, name in zip(frames, columns, strict=True)])
    if not len(values := np.array(ends) if ends else values[np.isfinite(values)]):
        return
    least, most = float(values.min()), float(values.max())
    if not 0 < 1.5 * least < most < 100 * least:
        return
    steps = (1, 2, 5) if most > 8 * least else (1, 1.5, 2, 3, 4, 5, 6, 8)
    first = math.floor(math.log10(least))
    ticks = [float(f"{step}e{first + decade}") for decade in range(-1, 4) for step in steps]
    for _, channel in found:
        if channel["axis"]["values"] is alt.Undefined:
            channel["axis"] = own = channel["axis"].copy()
            own["values"], own["format"] = ticks, ",.6~g"
            own["tickCount"], own["labelOverlap"] = alt.Undefined, "greedy"


def _positive(frame: pd.DataFrame, column: str, *, edge: bool) -> pd.DataFrame:
    """For a log scale: step 0 is left out, and a band that would pass 0 stops at the bottom."""
    if column == "step" and (
        pd.api.types.is_integer_dtype(frame[column]) or frame[column].min() == 0
    ):
        return frame[frame[column] > 0]
    if not (below := frame[column] <= 0).any():
        return frame
    numbers = frame[[name for name in ("low", "value", "high", "top") if name in frame]]
    if not edge or pd.isna(least := numbers[numbers > 0].min().min()):
        raise InputError(f"A log scale cannot show {frame[column].min():g}.")
    return frame.assign(**{column: frame[column].mask(below, least / 2)})
