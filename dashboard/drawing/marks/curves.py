"""Learning curves and performance profiles: a line for each series, within its band."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import altair as alt
import numpy as np
import pandas as pd

from ....core.analysis.curves import Curve, aligned, banded, evenly
from ....core.analysis.requests.plot import Band, PlotRequest
from ....core.analysis.summary import Summary
from ....core.analysis.tasks import aggregates, estimators
from ....core.analysis.variants import seed_name
from ....core.basics.errors import InputError
from ....core.numerics.arrays import Array
from ....db.read.curve_reader import CurveReader
from .. import export
from ..panels import Member, Panel
from ..style import Legend, scale, tooltips

BUCKETS = 400

_MOST_DOTS, _MOST_STEPS, _MOST_THRESHOLDS = 30, 50, 400
# 250k and 1.5M, but never 500m for a half.
_SHORT = "!datum.label || abs(datum.value) < 1000 ? datum.label : format(datum.value, '~s')"


Line: TypeAlias = dict[str, Any]
"""A label, `of` (which line of that label), `tail`, and arrays of step, value, low and high.

A mean's also has `runs`, with each run's values.
"""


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


def over_steps(panel: Panel, plot: PlotRequest, read: CurveReader, buckets: int) -> alt.LayerChart:
    """Values against steps, or against what `read` gives in their place."""

    def by_seed(cell: Summary) -> dict[str, Curve]:
        found: dict[int, list[Curve]] = {}
        for row in (row for row in cell.rows if row["seed"] in cell.by_seed):
            (steps, values), (low, high) = read(row), row.get("ends", (0, 1))
            found.setdefault(row["seed"], []).append((steps, (values - low) / (high - low)))
        pooled = {seed: aligned(each) for seed, each in found.items()}
        return {
            seed_name(seed): (steps, values.mean(0))
            for seed, (steps, values) in pooled.items()
            if len(steps)
        }

    lines = []
    if plot.over:
        for each in (member for member in panel.members if not member.cell.absent):
            tasks = [[*by_seed(task).values()] for task in each.cell.tasks.values()]
            lines.append(_over_tasks(each, tasks, plot))
    else:
        lines = over_runs({m.label: by_seed(m.cell) for m in panel.members}, plot.band, buckets)
    for each, row in ((m, row) for m in panel.members for row in m.cell.rows):
        for x, *ends in read.spikes(row):
            of, both = f"run {row['run_id'][:8]}, extremes near {x:,.6g}", np.array(ends)
            lines.append(_line(each.label, of, np.array([x, x]), both, both, both, tail=True))
    groups = {each.label: each.group for each in panel.members if each.label != each.group}
    for line in (line for line in lines if line["label"] in groups):
        line |= {"label": groups[line["label"]], "of": f"{line['label']}: {line['of']}"}
    return with_bands(lines, panel.legend, (plot.name(plot.x or "step"), panel.metric))


def profile(panel: Panel, plot: PlotRequest) -> alt.LayerChart:
    """The fraction of runs above each score, which falls by a stair at each run."""
    whole = [each for each in panel.members if math.isfinite(each.cell.value)]
    sides = [aggregates.runs_of(each.cell.tasks) for each in whole]
    lines = []
    for each, runs in zip(whole, sides, strict=True):
        least, most = (end(end(side.values) for side in sides) for end in (min, max))
        scores = np.unique([np.nextafter(least, -np.inf), *runs.values, most])
        scores = scores[evenly(len(scores), _MOST_THRESHOLDS)]
        found = _with_interval(partial(estimators.profile, runs, thresholds=scores), runs, plot)
        lines.append(_line(each.label, f"{each.cell.n} runs", scores, *found))
    axes = (f"{panel.metric}, τ", "fraction of runs above τ")
    return with_bands(lines, panel.legend, axes, stairs=True)


def over_runs(
    series: Mapping[str, Mapping[str, Curve]], band: Band, buckets: int = BUCKETS
) -> list[Line]:
    """The thinned lines of some series, each of which has a curve for each of its runs."""
    found = [(label, runs) for label, runs in series.items() if runs]
    if band == "each":
        found = [(label, {run: own}) for label, runs in found for run, own in runs.items()]
    buckets = max(buckets // max(len(found) // 4, 1), buckets // 4)
    return [line for label, runs in found for line in _lines(label, runs, band, buckets)]


def with_bands(
    lines: Sequence[Line], legend: Legend, axes: tuple[str, str], *, stairs: bool = False
) -> alt.LayerChart:
    """The chart's data has a column for each key of a line. A `tail` is drawn faintly."""
    drawn, colour = _joined(lines), legend.colour("label", columns=2, lines=True)
    ticks = alt.Axis(tickCount=6, labelExpr=_SHORT if drawn["step"].max() >= 1e4 else alt.Undefined)
    x = alt.X("step:Q", title=axes[0], axis=ticks, scale=alt.Scale(nice=False))
    numbers = alt.Axis(tickCount=5, format=".6~g")
    y: dict[str, Any] = {"title": axes[1], "scale": scale(log=False), "axis": numbers}
    shape: Any = "step-after" if stairs else "linear"
    # Each channel is an object, since Altair is slow to make one from text, and a page has many.
    shared = (x, colour, alt.Detail("of:N"))
    tooltip = [*map(alt.Tooltip, ["label:N", "of:N", "step:Q"]), *tooltips("value", "low", "high")]
    look: dict[str, Any] = {"strokeWidth": 1.6, "interpolate": shape}
    if drawn.groupby(["label", "of"]).size().max() <= _MOST_DOTS and not stairs:
        look["point"] = alt.OverlayMarkDef(size=14)
    else:
        # A line is one mark, so a screen reader gets one label. By default one is made per point.
        look["description"] = alt.ExprRef("datum.label + ': ' + datum.of")
    area = alt.Chart().mark_area(opacity=0.22, interpolate=shape, aria=False, tooltip=False)
    area = area.encode(*shared, alt.Y("low:Q", stack=None, **y), alt.Y2("high:Q"))
    faint = alt.OpacityValue(1, condition={"test": "datum.tail", "value": 0.45})
    channels = (*shared, alt.Y("value:Q", **y), *legend.dashes(colour), faint)
    line = alt.Chart().mark_line(**look).encode(*channels, tooltip=tooltip)
    height = 360 + 24 * (len(legend.colours) // 2)
    chart = alt.LayerChart(data=drawn, layer=[area, line], height=height)
    export.describe(chart, table=partial(_table, lines))
    return chart


def _table(lines: Sequence[Line]) -> list[dict[Any, Any]]:
    """A row for each point that is drawn, with each run's value beside a mean."""
    parts = (_joined([line]).drop(columns="tail").assign(**line.get("runs", {})) for line in lines)
    return [row for part in parts for row in part.to_dict("records")]


def _line(
    label: str, of: str, steps: Array, value: Array, low: Array, high: Array, *, tail: bool = False
) -> Line:
    numbers = {"step": steps, "value": value, "low": low, "high": high}
    return numbers | {"label": label, "of": of, "tail": tail}


def _joined(lines: Sequence[Line]) -> pd.DataFrame:
    lines = lines or [_line("", "", *[np.zeros(0)] * 4)]
    sizes = [len(line["step"]) for line in lines]
    columns = {
        key: np.repeat([line[key] for line in lines], sizes)
        if np.isscalar(first)
        else np.concatenate([line[key] for line in lines])
        for key, first in lines[0].items()
        if key != "runs"
    }
    for key in ("low", "high", "value"):
        columns[key] = np.where(np.isfinite(columns[key]), columns[key], np.nan)
    return pd.DataFrame(columns)


def _lines(label: str, runs: Mapping[str, Curve], band: Band, buckets: int) -> list[Line]:
    """The runs' mean over the steps that all of them cover, and each run alone beyond those.

    A mean of whichever runs had got that far would jump where one of them ends.
    """

    def line(of: str, steps: Array, values: Array, *, tail: bool, most: int) -> Line:
        value, low, high = banded(values, band)
        at = thin(low, high, buckets=most)
        at = at[np.isfinite(low[at])]
        each = dict(zip(runs, values[:, at], strict=True)) if len(values) > 1 else {}
        return _line(label, of, steps[at], value[at], low[at], high[at], tail=tail) | {"runs": each}

    shared, together = aligned(list(runs.values()))
    name = f"mean of {len(runs)} runs" if len(runs) > 1 else next(iter(runs))
    lines = [line(name, shared, together, tail=False, most=buckets)]
    for run, (steps, values) in runs.items():
        beyond = {run: np.ones(len(steps), dtype=bool)}
        if len(shared):
            beyond = {f"{run}, earlier": steps < shared[0], f"{run}, later": steps > shared[-1]}
        most, tail = max(buckets // len(runs), 50), bool(len(shared))
        lines += [
            line(of, steps[at], values[None, at], tail=tail, most=most)
            for of, at in beyond.items()
            if at.any()
        ]
    return [each for each in lines if len(each["step"])]


def _over_tasks(member: Member, tasks: Sequence[Sequence[Curve]], plot: PlotRequest) -> Line:
    """The aggregate at some of the steps that every run covers."""
    steps, values = aligned([each for task in tasks for each in task])
    if not len(steps):
        raise InputError(f"The runs of {member.label} have no range of steps in common.")
    at, ends = evenly(len(steps), _MOST_STEPS), np.cumsum([len(task) for task in tasks])[:-1]
    found = np.full((len(at), 3), np.nan)
    for index, scores in enumerate(values[:, at].T):
        if np.isfinite(scores).all():
            runs = estimators.Runs(np.split(scores, ends))
            estimate = partial(estimators.ESTIMATORS[member.cell.statistic], runs)
            found[index] = _with_interval(estimate, runs, plot)
    return _line(member.label, f"{member.cell.n} runs", steps[at], *found.T)


def _with_interval(
    estimate: Callable[[Array], Array], runs: estimators.Runs, plot: PlotRequest
) -> tuple[Array, Array, Array]:
    value = estimate(runs.weights)
    if plot.band == "none":
        return value, value, value
    return value, *estimators.bootstrap(estimate, [runs], np.random.default_rng(0))
