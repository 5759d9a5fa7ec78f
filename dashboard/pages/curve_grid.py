"""Every curve of a study in a grid, as `worldlab plot` would draw it, with its controls."""

from collections.abc import Sequence
from dataclasses import replace
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st
from sqlalchemy import Connection

from ...core.analysis import labels
from ...core.analysis.requests.plot import PlotRequest
from ...core.analysis.requests.recipes import Recipe
from ...core.analysis.tables.style import Style
from ...core.analysis.variants import OF_CONFIGS, Variant, differing, names_a_task
from ...core.basics.dotted_keys import shortened, spell_apart
from ...core.basics.text import count
from ...db.read import study_curves, study_results
from ...db.read.curve_reader import ELAPSED, CurveReader
from ..components import address, curve_panel, widgets
from ..drawing import build, kinds
from ..drawing.marks import curves
from ..drawing.panels import Limits, Member, Panel
from ..drawing.style import GREY, in_turn, recoloured

_PAGE, _ACROSS, _MOST_COLOURED = 24, 3, 14
_LIMITS = Limits(panels=100_000, series=200)
_BANDS = {
    "ci": "95% interval",
    "sd": "± standard deviation",
    "se": "± standard error",
    "range": "lowest to highest",
    "none": "mean alone",
    "each": "a line for each",
}
_SCALES = {"auto": "automatic", "linear": "linear", "y": "log y", "x": "log x", "xy": "log x and y"}
_RUNS = {"running": "running too", "finished": "finished only", "failed": "failed too"}


def show(
    connection: Connection,
    study: str,
    variants: Sequence[Variant],
    loaded: Sequence[Variant],
    where: list[str],
) -> None:
    """`loaded` are the `variants` with the results of their finished runs."""
    # An evaluation of a training run has no curves, and its settings would only be in the way.
    variants, loaded = ([v for v in each if not v.is_evaluation] for each in (variants, loaded))
    asked = st.query_params.get("runs", "running")
    states = {"finished": [], "failed": ["running", "failed", "lost"]}.get(asked, ["running"])
    variants, unfinished = _with_unfinished(variants, states)
    loaded = study_results.with_curve_ends(connection, variants) if unfinished else loaded
    if not (names := curve_panel.telling_first(study_curves.names(loaded))):
        if any(run["status"] != "succeeded" for each in variants for run in each.runs):
            widgets.section("Curves", "These runs have none.")
            with st.columns(3)[0]:
                address.choose("Runs", "runs", list(_RUNS), _RUNS.__getitem__)
        return
    widgets.section("Curves")
    chosen, plot, scale, exact = _controls(loaded, names)
    metrics = chosen or [name for name in names if name != plot.x]
    reader = CurveReader(connection, loaded, plot.x, plot.smooth)
    number = address.page_number()
    loaded, grid, parts = build.in_panels(connection, loaded, metrics, where, plot, _LIMITS)
    shown = parts[number * _PAGE :][:_PAGE] or parts[:_PAGE]
    rows = [row for panel in shown for each in panel.members for row in each.cell.rows]
    if not exact:
        reader.load_outlines(rows)

    colours = _Colours(parts, plot)
    st.html(colours.legend())
    across = min(len(shown), _ACROSS)
    faceted = len({panel.title for panel in parts})
    across = faceted if 1 < faceted < across else across
    columns = st.container(horizontal=True, key=f"grid-of-{across}")
    for index, panel in enumerate(shown):
        name = panel.members[0].cell.rows[0]["quantity"]
        with columns.container(), widgets.refusals():
            drawn, log = _chart(panel, plot, reader, colours, scale, across)
            options = {key: getattr(plot, key) for key in ("color", "facet", "pool", "x", "smooth")}
            options |= {"kind": plot.x and "curve", "band": plot.band, "log": log}
            recipe = Recipe("plot", [study], {"metric": [name], "where": where} | options)
            about = f"smoothing: {plot.smooth:g}" if plot.smooth else ""
            widgets.chart(drawn, f"curve-{index}", recipe=recipe, legend=False, about=about)
    with st.container(horizontal=True, vertical_alignment="center"):
        address.turn_pages(number, len(parts) > (number + 1) * _PAGE)
    notes = [build.description(grid, plot, tails=colours.saw_tails)]
    if unfinished:
        notes.append(f"Drawn here, but by no command: {count(unfinished, 'unfinished run')}.")
    if again := sum(
        run["status"] == "running" and not run["counts"] for v in variants for run in v.runs
    ):
        notes.append(f"Not drawn: {count(again, 'run')} still running; the Run page has each.")
    if (size := max(map(reader.points_in_a_bucket, rows))) > 1:
        notes.append(
            f"In a long curve, each point is the mean of up to {size:,.0f}, and a faint upright "
            "line shows a spike among them."
        )
    widgets.notes([" ".join(notes), *build.omissions(loaded, reader.not_finite)])


def _with_unfinished(variants: Sequence[Variant], states: list[str]) -> tuple[list[Variant], int]:
    """The variants as if each seed's latest run in these states counted, and how many do so."""
    found, added = [], 0
    for each in variants:
        counted = set(each.seeds("counted"))
        latest = {run["seed"]: run["id"] for run in each.runs if run["status"] in states}
        extra = {run for seed, run in latest.items() if seed not in counted}
        runs = [run | {"counts": True} if run["id"] in extra else run for run in each.runs]
        found.append(replace(each, runs=runs))
        added += len(extra)
    return found, added


def _controls(
    variants: Sequence[Variant], names: list[str]
) -> tuple[list[str], PlotRequest, str, bool]:
    """The curves that were chosen, the plot, its scale, and whether to read every point."""
    settings = [key for key in differing(variants) if key not in OF_CONFIGS[:2]]
    methods = {row["method"] for each in variants for row in each.results if "score" in row}
    keys = [*settings, *(["method"] if len(methods) > 1 else [])]
    first, second, third, fourth = st.columns([3, 2, 2, 2])
    with first:
        chosen = address.several("Curves", "curve", names, f"All {len(names):,}")
    with third:
        # Curves on different tasks seldom belong in one chart.
        tasks = [key for key in keys if names_a_task(key)][:1]
        options = list(dict.fromkeys([*tasks, "-", *keys]))
        facet = address.choose("A panel for each", "facet", options, _or("curve only"))
    with second:
        colour = address.optional("Colour by", "color", [k for k in keys if k != facet], "Line")
    with fourth:
        free = [key for key in settings if key not in (facet, colour)]
        pool = address.several("Average over", "pool", free, "Seeds only")
    columns = st.columns([3, 2, 2, 3, 3, 2], vertical_alignment="bottom")
    with columns[0]:
        band: Any = address.choose("Seeds", "band", list(_BANDS), _BANDS.__getitem__)
    with columns[1]:
        x = address.optional("X axis", "x", list(dict.fromkeys([ELAPSED, *names])), "step")
    with columns[2]:
        scale = address.choose("Scale", "scale", list(_SCALES), _SCALES.__getitem__)
    with columns[3]:
        address.choose("Runs", "runs", list(_RUNS), _RUNS.__getitem__)
    with columns[4]:
        smooth = address.number("Smoothing", "smooth", 0.0, 0.99, 0.0, 0.01)
    with columns[5]:
        exact = address.flag("Every point", "exact", "Read long curves whole, which takes longer.")
    short: dict[str, str] = {}
    for key in settings:
        texts = spell_apart([each.keys.get(key) for each in variants])
        short |= {f"{key}:{a}": b for a, b in zip(texts, shortened(texts), strict=True) if a != b}
    plot = PlotRequest(
        "curve",
        x=x,
        color=[colour] if colour else [],
        facet=[] if facet == "-" else [facet],
        pool=pool,
        band=band,
        smooth=smooth,
        style=Style(short),
    )
    return chosen, plot, scale, exact


def _or(nothing: str) -> Any:
    return lambda key: nothing if key == "-" else key


class _Colours:
    """One colour for each line, or for each value of the chosen key, in every chart of the grid."""

    def __init__(self, parts: Sequence[Panel], plot: PlotRequest) -> None:
        self._plot, self.saw_tails = plot, False
        self.oracles: dict[str, bool] = {}
        for each in sorted(
            (each for panel in parts for each in panel.members),
            key=lambda each: list(parts[0].oracles).index(each.label),
        ):
            self.oracles[self.name(each)] = each.cell.oracle
        self.palette = in_turn(name for name in self.oracles if not self.oracles[name])
        self.palette |= {name: GREY for name in self.oracles if self.oracles[name]}

    def name(self, member: Member) -> str:
        """What the legend calls a line."""
        if not self._plot.color or member.cell.oracle:
            return member.label
        (key,) = self._plot.color
        (text,) = spell_apart([member.cell.samples[0][key]])
        return f"{key} = {self._plot.style.name(text, key) or 'unset'}"

    def legend(self) -> str:
        """As HTML, with the dashes that tell apart lines of one colour."""
        if not any(self.oracles):
            return "<span></span>"
        entries, seen = [], list[str]()
        for name in list(self.oracles)[:_MOST_COLOURED]:
            colour = self.palette[name]
            dash = 3 * (seen.count(colour) + self.oracles[name]) - 1
            seen.append(colour)
            fill = f"repeating-linear-gradient(90deg, {colour} 0 {dash}px, #0000 0 {dash + 3}px)"
            look = f"width:24px; height:3px; background:{fill if dash > 0 else colour}"
            swatch = f'<span style="display:inline-block; vertical-align:middle; {look}"></span>'
            entries.append(f"<span>{swatch} {escape(name)}</span>")
        if (more := len(self.oracles) - len(entries)) > 0:
            entries.append(f"<span>and {more:,} more: point at a line, or colour by a key</span>")
        look = "display:flex; flex-wrap:wrap; gap:2px 18px; font-size:14px"
        return f'<div style="{look}">{"".join(entries)}</div>'


def _chart(
    panel: Panel, plot: PlotRequest, reader: CurveReader, colours: _Colours, scale: str, across: int
) -> tuple[Any, str | None]:
    """A panel's chart, and which of its axes are logarithmic."""
    frame = kinds.curve_points(panel, plot, reader, curves.BUCKETS // across // 2)
    colours.saw_tails |= bool(frame["tail"].any())
    log = {"auto": "y" if curves.suits_log(frame) else None, "linear": None}.get(scale, scale)
    if spikes := [
        {"low": ends, "high": ends, "step": np.array([x, x]), "value": ends, "tail": True}
        | {"label": each.label, "of": f"run {row['run_id'][:8]}, extremes near {x:,.6g}"}
        for each in panel.members
        for row in each.cell.rows
        for x, *both in reader.spikes(row)
        for ends in [np.array(both)]
    ]:
        frame = pd.concat([frame, curves.joined(spikes)], ignore_index=True)
        log = None if scale == "auto" and frame["value"].min() <= 0 else log
    if plot.color:
        legend = {each.label: colours.name(each) for each in panel.members}
        frame = frame.assign(
            of=frame["label"] + ": " + frame["of"], label=frame["label"].map(legend)
        )
    source = labels.data_of([s.variant for each in panel.members for s in each.cell.samples])
    drawn = curves.with_bands(frame, colours.oracles, (plot.x or "step", ""), source)
    drawn = recoloured(drawn, colours.palette, [k for k in colours.oracles if colours.oracles[k]])
    title = " · ".join(filter(None, [panel.metric, panel.title]))
    drawn = build.scaled(drawn, replace(plot, log=log, ylabel=title))  # type: ignore[arg-type]
    return drawn.properties(height={1: 440, 2: 340}.get(across, 280)), log
