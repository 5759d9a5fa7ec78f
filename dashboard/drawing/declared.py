"""A declared plot of a metric, as a chart."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from sqlalchemy import Connection

from ...core.analysis import labels
from ...core.analysis.requests.recipes import Recipe
from ...core.analysis.summary import samples
from ...core.analysis.variants import Row, Variant
from ...core.contract.plots import Plot
from ...db.read import study_results
from .export import Chart
from .marks.seeds import along, seed_frame, seed_marks, unit_columns


@dataclass(frozen=True)
class Drawn:
    """A chart, and the values behind it, some of which it may be unable to show."""

    chart: Chart
    values: Any
    log: bool = False
    recipe: Recipe | None = None


def conditions(connection: Connection, variant: Variant, plot: Plot) -> list[str]:
    """Those under which the variant has the plot's metric. With none, there is nothing to draw."""
    rows = [row for row in variant.results if _belongs(plot, row)]
    if plot.of_units and not rows:
        rows = _units(connection, variant, plot)
    return sorted({row["condition"] for row in rows})


def draw(connection: Connection, variant: Variant, plot: Plot, condition: str) -> Drawn | None:
    """The chart of one condition, unless it has no values."""
    kept = variant.keeping(lambda row: _belongs(plot, row) and row["condition"] == condition)
    frame = seed_frame(samples([kept]))
    if plot.of_units:
        frame = _with_means(_units(connection, variant, plot, condition=condition), frame)
    if plot.methods and not frame.empty:
        frame = frame[frame["method"].isin(plot.methods)]
    if frame.empty:
        return None
    # Oracles go last. An exact model's 0 is a finding, which a log scale would hide.
    frame = frame.sort_values(["oracle", "method"], kind="stable")
    log = plot.log and bool((frame.groupby("label")["value"].max().fillna(1) > 0).all())
    first: Any = frame.iloc[0]
    title = " · ".join(filter(None, [plot.metric, condition]))
    title += f"\n÷ {first['denominator']}" if first["denominator"] else ""
    source, reference = labels.data_of([variant]), plot.reference
    if log and reference and reference[0] <= 0:
        reference = None
    if plot.kind == "sweep":
        oracles = dict(zip(frame["label"], frame["oracle"], strict=True))
        axes = (plot.axis, title)
        chart = along(
            frame, oracles, axes, source, reference=reference, log=(False, log or None), band=True
        )
    elif plot.kind == "each-unit":
        chart = unit_columns(frame, title, source, log=log)
    else:
        methods = list(frame["method"].unique())
        chart = seed_marks(frame, methods, title, source, reference=reference, log=log or None)
    return Drawn(chart, frame["value"], log, recipe(frame, log=log, sweep=plot.kind == "sweep"))


def recipe(frame: Any, *, log: bool = False, sweep: bool = False) -> Recipe | None:
    """The plot of the same numbers as a frame of results or unit results, if it has any."""
    if not (rows := frame.to_dict("records")):
        return None
    if sweep:
        return Recipe.of_rows("plot", rows, x=rows[0]["axis"], band="range", log=log and "y")
    if "unit" in frame:
        return Recipe.of_rows("plot", rows, kind="units", log=log and "y")
    return Recipe.of_rows("plot", rows, kind="seeds", log=log and "x")


def _belongs(plot: Plot, row: Row) -> bool:
    place = (row["metric"], row["split"], row["axis"]) == (plot.metric, plot.split, plot.axis)
    return place and (plot.kind == "sweep" or row["level"] == plot.level)


def _units(connection: Connection, variant: Variant, plot: Plot, **match: str) -> list[Row]:
    about = {"metric": plot.metric, "split": plot.split, "axis": plot.axis, "level": plot.level}
    return study_results.with_results(connection, [variant], units=True, **about, **match)[
        0
    ].results


def _with_means(units: list[Row], seeds: pd.DataFrame) -> pd.DataFrame:
    """Unit results as the charts take them, each with its method's mean over seeds."""
    means = dict(zip(seeds["label"], seeds.get("mean", ()), strict=True))
    named = [row | {"label": labels.method(row), "seed": str(row["seed"])} for row in units]
    return pd.DataFrame([row | {"mean": means.get(row["label"], float("nan"))} for row in named])
