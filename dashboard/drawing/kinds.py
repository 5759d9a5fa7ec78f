"""One panel of each kind of figure."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import altair as alt
import numpy as np
import pandas as pd

from ...core.analysis.curves import Curve, aligned, banded, evenly
from ...core.analysis.requests.plot import PlotRequest
from ...core.analysis.summary import Summary
from ...core.analysis.tasks import aggregates, estimators
from ...core.analysis.variants import Row, Unseeded
from ...core.basics.errors import InputError
from ...core.numerics.arrays import Array
from .marks import curves, seeds
from .panels import Member, Panel

_MOST_STEPS, _MOST_THRESHOLDS = 50, 400


def curve(panel: Panel, plot: PlotRequest, read: Callable[[Row], Curve]) -> alt.LayerChart:
    """Values against steps, or against what `read` gives in their place."""
    axes = (plot.style.name(plot.x or "step"), _value_axis(panel, plot))
    return curves.with_bands(curve_points(panel, plot, read), panel.oracles, axes, "")


def curve_points(
    panel: Panel, plot: PlotRequest, read: Callable[[Row], Curve], buckets: int = curves.BUCKETS
) -> pd.DataFrame:
    """The lines and bands of a panel of curves, each thinned to about so many `buckets`."""

    def by_seed(cell: Summary) -> dict[str, Curve]:
        found: dict[int, list[Curve]] = {}
        for row in (row for row in cell.rows if row["seed"] in cell.by_seed):
            (steps, values), (low, high) = read(row), row.get("ends", (0, 1))
            found.setdefault(row["seed"], []).append((steps, (values - low) / (high - low)))
        pooled = {seed: aligned(each) for seed, each in found.items()}
        return {
            str(seed) if isinstance(seed, Unseeded) else f"seed {seed}": (steps, values.mean(0))
            for seed, (steps, values) in pooled.items()
            if len(steps)
        }

    if plot.over:
        whole = (each for each in panel.members if not each.cell.absent)
        return _joined(
            [
                _over_tasks(each, [[*by_seed(t).values()] for t in each.cell.tasks.values()], plot)
                for each in whole
            ]
        )
    series = [curves.Series(each.label, False, by_seed(each.cell)) for each in panel.members]
    if plot.band == "each":
        series = [replace(s, runs={seed: own}) for s in series for seed, own in s.runs.items()]
    if not (series := [each for each in series if each.runs]):
        return _joined([])
    return curves.points(series, plot.band, buckets)


def sweep(panel: Panel, plot: PlotRequest, axis: str) -> alt.LayerChart:
    """Values against a setting. With no band, each seed has a mark."""
    along = [(each.x, each) for each in panel.members if each.x]
    numeric = all(type(x.value) in (int, float) and math.isfinite(x.value) for x, _ in along)
    rows = []
    for x, each in sorted(along, key=lambda pair: pair[0]):
        low, high = _edges(each.cell, plot)
        about = {"level": x.value if numeric else x.shown or "unset", "low": low, "high": high}
        rows += [row | about | {"n": each.cell.n} for row in _marks(each, panel)]
    axes, band = (plot.style.name(axis), _value_axis(panel, plot)), plot.band != "none"
    return seeds.along(pd.DataFrame(rows), panel.oracles, axes, "", band=band, log=(False, False))


def per_seed(panel: Panel, plot: PlotRequest) -> alt.LayerChart:
    """A mark for each seed, and a bar at their mean."""
    frame = pd.DataFrame([row for each in panel.members for row in _marks(each, panel)])
    frame["method"] = frame["label"]
    return seeds.seed_marks(frame, list(panel.oracles), _value_axis(panel, plot), "", log=False)


def per_unit(panel: Panel, plot: PlotRequest) -> alt.LayerChart:
    """A column for each unit, with a mark for each seed."""
    rows = [
        {"label": each.label, "oracle": panel.oracles[each.label], "mean": each.cell.value}
        | {"seed": str(unit["seed"]), "unit": unit["unit"], "value": unit["value"]}
        for each in panel.members
        for row in each.cell.rows
        for unit in row["units"]
    ]
    axis = _value_axis(panel, plot)
    return seeds.unit_columns(pd.DataFrame(rows), axis, "", log=False, oracles=panel.oracles)


def aggregate(panel: Panel, plot: PlotRequest) -> alt.LayerChart:
    """Each series' estimate, and its interval."""
    rows = [(each.label, each.cell.value, *_edges(each.cell, plot)) for each in panel.members]
    frame = pd.DataFrame(rows, columns=["label", "value", "low", "high"])
    return seeds.intervals(frame, panel.oracles, _value_axis(panel, plot), "")


def profile(panel: Panel, plot: PlotRequest) -> alt.LayerChart:
    """The fraction of runs above each score, which falls by a stair at each run."""
    whole = [each for each in panel.members if math.isfinite(each.cell.value)]
    sides = [aggregates.runs_of(each.cell.tasks) for each in whole]
    parts = []
    for each, runs in zip(whole, sides, strict=True):
        least, most = (end(end(side.values) for side in sides) for end in (min, max))
        scores = np.unique([np.nextafter(least, -np.inf), *runs.values, most])
        scores = scores[evenly(len(scores), _MOST_THRESHOLDS)]
        estimate = partial(estimators.profile, runs, thresholds=scores)
        parts.append(_line(each, scores, *_with_interval(estimate, runs, plot)))
    axes = (f"{_value_axis(panel, plot)}, τ", "fraction of runs above τ")
    return curves.with_bands(_joined(parts), panel.oracles, axes, "", stairs=True)


def _value_axis(panel: Panel, plot: PlotRequest) -> str:
    return panel.metric if plot.normalise is None else f"{panel.metric} (normalised)"


def _marks(member: Member, panel: Panel) -> list[Row]:
    """A row for each seed, as in a `seed_frame`. A cell with no seeds of its own has one blank."""
    about = {"label": member.label, "oracle": panel.oracles[member.label]}
    return [
        about | {"mean": member.cell.value, "seed": str(seed), "value": value}
        for seed, value in member.cell.by_seed.items() or [("", math.nan)]
    ]


def _edges(cell: Summary, plot: PlotRequest) -> tuple[float, float]:
    if plot.over or not math.isfinite(cell.value):
        return cell.interval or (cell.value, cell.value)
    _, low, high = banded(np.array([*cell.by_seed.values()])[:, None], plot.band)
    return low[0], high[0]


def _over_tasks(
    member: Member, tasks: Sequence[Sequence[Curve]], plot: PlotRequest
) -> pd.DataFrame:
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
    return _line(member, steps[at], *found.T)


def _with_interval(
    estimate: Callable[[Array], Array], runs: estimators.Runs, plot: PlotRequest
) -> tuple[Array, Array, Array]:
    value = estimate(runs.weights)
    if plot.band == "none":
        return value, value, value
    return value, *estimators.bootstrap(estimate, [runs], np.random.default_rng(0))


def _line(member: Member, steps: Array, value: Array, low: Array, high: Array) -> pd.DataFrame:
    columns = {"step": steps, "value": value, "low": low, "high": high}
    return pd.DataFrame(columns).assign(label=member.label, of=f"{member.cell.n} runs")


def _joined(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    columns = ["label", "of", "step", "value", "low", "high", "tail"]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)
