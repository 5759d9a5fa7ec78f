"""From studies in the database to a whole figure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import altair as alt
import pandas as pd
from sqlalchemy import Connection

from ...core.analysis import filters, labels
from ...core.analysis.requests.plot import Kind, PlotRequest
from ...core.analysis.tables import notes as table_notes
from ...core.analysis.tables.grid import Grid, Layout
from ...core.analysis.tables.tabulate import tabulate
from ...core.analysis.variants import Variant
from ...core.basics.errors import InputError, unknown
from ...core.basics.text import count
from ...db.read import study_curves, study_results
from ...db.read.curve_reader import CurveReader
from ...db.read.narrowing import narrow
from . import kinds, printed
from .panels import FOR_PRINT, Limits, Panel, panels
from .style import recoloured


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
    plot: PlotRequest,
) -> Built:
    """The same runs count as in a table, and nothing is averaged that a table keeps apart."""
    if not metrics:
        raise InputError("A plot needs a metric.")
    found = study_results.variants(connection, studies)
    if plot.kind == "units":
        found = _with_units(connection, found, metrics)
    else:
        found = study_results.with_every_result(connection, found, metrics)
    plot = replace(plot, kind=(kind := _kind(found, metrics, plot)))
    reader = CurveReader(connection, found, plot.x if kind == "curve" else None, plot.smooth)
    found, grid, parts = in_panels(connection, found, metrics, where, plot)
    draw: dict[Kind, Callable[[Panel, PlotRequest], alt.LayerChart]] = {
        "curve": partial(kinds.curve, read=reader),
        "sweep": partial(kinds.sweep, axis=plot.x or ""),
        "seeds": kinds.per_seed,
        "units": kinds.per_unit,
        "aggregate": kinds.aggregate,
        "profile": kinds.profile,
    }
    charts = [scaled(_coloured(draw[kind](panel, plot), panel), plot) for panel in parts]
    origins = table_notes.origins(grid)
    # That data is synthetic is said on the figure itself, with or without the note.
    marks = [note for note in origins if not isinstance(note, labels.Aside)]
    tails = kind == "curve" and any(any(cast(Any, each.data).get("tail", ())) for each in charts)
    notes = [description(grid, plot, tails=tails)]
    notes += [n for n in grid.notes[1:] if kind != "curve" or n in marks or n not in origins]
    omitted = omissions(found, reader.not_finite)
    footer, notes = " ".join([*notes[: plot.note], *marks, *omitted]), [*notes, *omitted]
    return Built(printed.assembled(charts, parts, plot, footer, notes), grid)


def in_panels(
    connection: Connection,
    found: Sequence[Variant],
    metrics: Sequence[str],
    where: filters.Where,
    plot: PlotRequest,
    limits: Limits = FOR_PRINT,
) -> tuple[list[Variant], Grid, list[Panel]]:
    """The variants that pass the filter, their cells, and those cells as a plot of a known kind."""
    style, x = replace(plot.style, headings="grouped"), plot.x
    if plot.kind == "curve":
        names = {f"last({name})": style.name(name, "metric") for name in metrics}
        style = replace(style, names={**style.names, **names}, order=(*style.order, *names))
        metrics, x = list(names), None
    in_a_run = any(row["axis"] == x for each in found for row in each.results)
    wanted = filters.matching(metric=metrics, axis=x if in_a_run else None)
    x = "level" if in_a_run else x
    layout = Layout(
        rows=plot.color,
        columns=[*plot.facet, *filter(None, [x])],
        pool=plot.pool,
        statistic=plot.stat,
        spread="bootstrap" if plot.over and plot.band != "none" else "none",
        over=plot.over,
        normalise=plot.normalise,
        style=style,
    )
    kept = narrow(connection, found, wanted, where, shown=[*layout.rows, *layout.columns])
    grid = tabulate(kept, layout, ranked=False)
    return kept, grid, panels(grid, plot.facet, x, limits)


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


def _kind(found: Sequence[Variant], metrics: Sequence[str], plot: PlotRequest) -> Kind:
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
        ("--x", plot.x, ["sweep"], ["sweep", "curve"]),
        ("--band each", plot.band == "each", [], ["curve"]),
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


def description(grid: Grid, plot: PlotRequest, *, tails: bool) -> str:
    """One or two sentences on what the lines, bands and marks are."""
    cells, kind = grid.cells.values(), plot.kind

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
    if plot.band == "each":
        text = f"A line for each of {among}."
    if 0 < plot.smooth < 1:
        text += f" Smoothed with weight {plot.smooth:g}."
    elif plot.smooth > 1:
        text += f" Smoothed over {plot.smooth:g} points."
    if tails:
        text += " Faint lines are single seeds, where others have no points."
    return text


def omissions(found: Sequence[Variant], unfit_points: int) -> list[str]:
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
    if any(layer.mark.type == "line" for layer in chart.layer):
        for legend in filter(None, (layer.encoding.color["legend"] for layer in chart.layer)):
            legend.symbolType, legend.symbolStrokeWidth, legend.symbolSize = "stroke", 2.5, 260
    return recoloured(chart, panel.colours, [k for k in panel.oracles if panel.oracles[k]])


def scaled(chart: alt.LayerChart, plot: PlotRequest) -> alt.LayerChart:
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
