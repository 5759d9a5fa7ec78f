"""From studies in the database to a whole figure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import altair as alt
import numpy as np
import pandas as pd
from sqlalchemy import Connection

from ...core.analysis import filters, labels
from ...core.analysis.curves import Curve
from ...core.analysis.tables import notes as table_notes
from ...core.analysis.tables.grid import Grid, Layout
from ...core.analysis.tables.tabulate import tabulate
from ...core.analysis.variants import Row, Variant
from ...core.basics.errors import InputError, unknown
from ...core.basics.text import count
from ...db.read import study_curves, study_results
from ...db.read.narrowing import narrow
from ..charts.style import dashes
from . import kinds, printed
from .panels import Panel, panels
from .request import Kind, Plot


@dataclass(frozen=True)
class Built:
    """`grid` has the cells, and so the runs, behind the chart."""

    chart: printed.Figure
    grid: Grid


def figure(
    connection: Connection,
    studies: Sequence[str],
    metrics: Sequence[str],
    where: filters.Where,
    plot: Plot,
) -> Built:
    """The same runs count as in a table, and nothing is averaged that a table keeps apart."""
    if not metrics:
        raise InputError("A plot needs a metric.")
    found = study_results.variants(connection, studies)
    if plot.kind == "units":
        found = _with_units(connection, found, metrics)
    else:
        found = study_results.with_every_result(connection, found, metrics)
    kind = _kind(found, metrics, plot)
    if kind == "curve":
        names = {f"last({name})": plot.style.name(name, "metric") for name in metrics}
        order = (*plot.style.order, *names)
        style = replace(plot.style, names={**plot.style.names, **names}, order=order)
        metrics, plot = list(names), replace(plot, style=style)
    in_a_run = any(row["axis"] == plot.x for each in found for row in each.results)
    x = "level" if in_a_run else plot.x
    layout = Layout(
        rows=plot.color,
        columns=[*plot.facet, *filter(None, [x])],
        pool=plot.pool,
        statistic=plot.stat,
        spread="bootstrap" if plot.over and plot.band != "none" else "none",
        over=plot.over,
        normalise=plot.normalise,
        style=replace(plot.style, headings="grouped"),
    )
    wanted = filters.matching(metric=metrics, axis=plot.x if in_a_run else None)
    found = narrow(connection, found, wanted, where, shown=[*layout.rows, *layout.columns])
    grid = tabulate(found, layout, ranked=False)

    unfit: list[int] = []

    def points(row: Row) -> Curve | None:
        curve = study_results.points(connection, row)
        unfit.append(int((~np.isfinite(curve[1])).sum()) if curve else 0)
        return curve

    draw: dict[Kind, Callable[[Panel, Plot], alt.LayerChart]] = {
        "curve": partial(kinds.curve, points=points),
        "sweep": partial(kinds.sweep, axis=plot.x or ""),
        "seeds": kinds.per_seed,
        "units": kinds.per_unit,
        "aggregate": kinds.aggregate,
        "profile": kinds.profile,
    }
    parts = panels(grid, plot.facet, x)
    charts = [_scaled(_coloured(draw[kind](panel, plot), panel), plot) for panel in parts]
    origins = table_notes.origins(grid)
    # That data is synthetic is said on the figure itself, with or without the note.
    marks = [note for note in origins if not isinstance(note, labels.Aside)]
    notes = [_description(grid, kind, plot, charts)]
    notes += [n for n in grid.notes[1:] if kind != "curve" or n in marks or n not in origins]
    omitted = _omissions(found, sum(unfit))
    footer, notes = " ".join([*notes[: plot.note], *marks, *omitted]), [*notes, *omitted]
    return Built(printed.assembled(charts, parts, plot, footer, notes), grid)


def _with_units(
    connection: Connection, found: Sequence[Variant], metrics: Sequence[str]
) -> list[Variant]:
    loaded = [study_results.with_units(connection, found, metric) for metric in metrics]
    for metric, variants in zip(metrics, loaded, strict=True):
        if not any(each.results for each in variants):
            raise InputError(f"No run has results of {metric!r} for single units.")
    return [
        replace(same[0], results=[row for each in same for row in each.results])
        for same in zip(*loaded, strict=True)
    ]


def _kind(found: Sequence[Variant], metrics: Sequence[str], plot: Plot) -> Kind:
    """The kind that was asked for or that suits the metrics, if the other options go with it."""
    curves, stored = study_curves.names(found), {r["metric"] for v in found for r in v.results}
    usual: Kind = "curve" if set(metrics) <= set(curves) else "aggregate" if plot.over else "seeds"
    kind = plot.kind or ("sweep" if plot.x else usual)
    for name in metrics:
        if name not in (curves if kind == "curve" else stored):
            if name in curves:
                raise InputError(
                    f"{name} is a curve. For one number of it, write last({name}), "
                    f"at({name}, STEP) or mean({name}, last 10%)."
                )
            known = curves if kind == "curve" else sorted({*curves, *stored})
            raise InputError(unknown("curve" if kind == "curve" else "metric", name, known))
    for option, given, needed_by, taken_by in (
        ("--x", plot.x, ["sweep"], ["sweep"]),
        ("--over", plot.over, ["profile"], ["curve", "sweep", "aggregate", "profile"]),
        ("--stat", plot.stat != "mean", [], ["curve", "sweep", "aggregate"]),
        ("--smooth", plot.smooth, [], ["curve"]),
        ("--pool", plot.pool, [], ["curve", "sweep", "seeds", "aggregate", "profile"]),
        ("--normalise", plot.normalise, [], ["curve", "sweep", "seeds", "aggregate", "profile"]),
    ):
        if kind not in taken_by if given else kind in needed_by:
            verb = "does not take" if given else "needs"
            raise InputError(f"A plot of the kind {kind} {verb} {option}.")
    return kind


def _description(grid: Grid, kind: Kind, plot: Plot, charts: Sequence[Any]) -> str:
    """One or two sentences on what the lines, bands and marks are."""
    cells = grid.cells.values()

    def span(sizes: set[int], noun: str) -> str:
        least, most = min(sizes), max(sizes)
        return count(most, noun) if least == most else f"{least} to {count(most, noun)}"

    among = span({cell.n for cell in cells}, "run" if plot.over else "seed")
    band = table_notes.SPREADS.get(plot.band, "range" if plot.band == "range" else "")
    if plot.over:
        among += f" on {span({len(cell.tasks) for cell in cells}, 'task')}"
        band = table_notes.spread_name(grid.layout)
    if not plot.over and max(cell.n for cell in cells) < 2:
        band = ""
    if kind == "units":
        return f"A mark for each unit and each of {among}."
    if kind == "seeds" or (kind == "sweep" and plot.band == "none" and not plot.over):
        return f"A mark for each of {among}, and their mean."
    centre = "Performance profile" if kind == "profile" else table_notes.centre(grid.layout)
    text = f"{centre} over {among}{band and f', with the {band}'}."
    if 0 < plot.smooth < 1:
        text += f" Smoothed with weight {plot.smooth:g}."
    elif plot.smooth > 1:
        text += f" Smoothed over {plot.smooth:g} points."
    if kind == "curve" and any(any(each.data.get("tail", ())) for each in charts):
        text += " Faint lines are single seeds, where others have no points."
    return text


def _omissions(found: Sequence[Variant], unfit_points: int) -> list[str]:
    """Sentences on what has no line or mark to speak for it."""
    sentences = []
    if failed := sum(bool(v.seeds("failed")) and not v.seeds("counted") for v in found):
        sentences.append(f"Not drawn: {count(failed, 'config')} with only failed seeds.")
    if unfit_points:
        where = count(unfit_points, "point")
        sentences.append(f"No mean is drawn where a seed is not finite: {where}.")
    return sentences


def _coloured(chart: alt.LayerChart, panel: Panel) -> alt.LayerChart:
    """The chart, with the figure's colours in place of the dashboard's."""
    palette = alt.Scale(domain=[*panel.oracles], range=[panel.colours[k] for k in panel.oracles])
    lines = any(layer.mark.type == "line" for layer in chart.layer)
    for layer in chart.layer:
        layer.encoding.color["scale"] = palette
        if lines and (legend := layer.encoding.color["legend"]):
            legend.symbolType, legend.symbolStrokeWidth, legend.symbolSize = "stroke", 2.5, 260
        if layer.mark.type == "line":
            patterns = dashes(layer.encoding.color, [k for k in panel.oracles if panel.oracles[k]])
            layer.encoding.strokeDash = patterns[0] if patterns else alt.Undefined
    return chart


def _scaled(chart: alt.LayerChart, plot: Plot) -> alt.LayerChart:
    """The chart, with the titles, ranges and log scales that were asked for."""
    for axis, title, ends in (("x", plot.xlabel, plot.xlim), ("y", plot.ylabel, plot.ylim)):
        log = axis in (plot.log or "")
        for layer in chart.layer:
            channel = layer.encoding[axis] = layer.encoding[axis].copy()
            column, kind = channel["shorthand"].split(":")
            if title is not None:
                channel["title"] = title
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
                scale.domain, scale.padding = [float(end) for end in ends], 0
                layer.mark = layer.mark.copy()
                layer.mark.clip = True
            channel["scale"] = scale
    return chart


def _positive(frame: pd.DataFrame, column: str, *, edge: bool) -> pd.DataFrame:
    """For a log scale: step 0 is left out, and a band that would pass 0 stops at the bottom."""
    if column == "step" and pd.api.types.is_integer_dtype(frame[column]):
        return frame[frame[column] > 0]
    if not (below := frame[column] <= 0).any():
        return frame
    numbers = frame[[name for name in ("low", "value", "high", "top") if name in frame]]
    if not edge or pd.isna(least := numbers[numbers > 0].min().min()):
        raise InputError(f"A log scale cannot show {frame[column].min():g}.")
    return frame.assign(**{column: frame[column].mask(below, least / 2)})
