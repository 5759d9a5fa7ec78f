"""Every curve of a study in a grid, as `worldlab plot` would draw it, with its controls."""

from collections.abc import Sequence
from dataclasses import replace
from html import escape
from typing import Any

import streamlit as st
from sqlalchemy import Connection

from ...core.analysis.requests.plot import PlotRequest
from ...core.analysis.variants import OF_CONFIGS, Variant, differing, names_a_task, with_unfinished
from ...core.basics.dotted_keys import shortened, spell_apart
from ...core.basics.text import count
from ...db.read import study_curves, study_results
from ...db.read.curve_reader import ELAPSED
from .. import visit
from ..components import address, curve_panel, widgets
from ..drawing import on_page
from ..drawing.marks.curves import BUCKETS
from ..drawing.panels import Panel
from ..drawing.style import Legend

_PAGE, _ACROSS, _MOST_COLOURED = 24, 3, 14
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
    asked = visit.get("runs", "running")
    states = {"finished": [], "failed": ["running", "failed", "lost"]}.get(asked, ["running"])
    variants, unfinished = with_unfinished(variants, states)
    loaded = study_results.with_curve_ends(connection, variants) if unfinished else loaded
    if not (names := curve_panel.telling_first(study_curves.names(loaded))):
        if any(run["status"] != "succeeded" for each in variants for run in each.runs):
            widgets.section("Curves", "These runs have none.")
            with st.columns(3)[0]:
                address.choose("Runs", "runs", list(_RUNS), _RUNS.__getitem__)
        return
    widgets.section("Curves")
    plot, fitted, exact = _controls(loaded, names)
    drawing = on_page.drawing(connection, replace(plot, studies=[study], where=where), loaded)
    parts, number = _coloured(drawing.panels, plot), address.page_number()
    shown = parts[number * _PAGE :][:_PAGE] or parts[:_PAGE]
    rows = [row for panel in shown for each in panel.members for row in each.cell.rows]
    if not exact:
        drawing.reader.load_outlines(rows)

    st.html(_as_html(parts[0].legend))
    across = min(len(shown), _ACROSS)
    faceted = len({panel.title for panel in parts})
    across = faceted if 1 < faceted < across else across
    columns, charts = st.container(horizontal=True, key=f"grid-of-{across}"), []
    for index, panel in enumerate(shown):
        with columns.container(), widgets.refusals():
            drawn = on_page.chart(drawing, panel, fitted=fitted, buckets=BUCKETS // across // 2)
            drawn.chart.height = {1: 440, 2: 340}.get(across, 280)
            charts.append(drawn.chart)
            own = replace(drawn.request, metric=[panel.members[0].cell.rows[0]["quantity"]])
            widgets.plot(replace(drawn, request=own), f"curve-{index}", legend=False)
    with st.container(horizontal=True, vertical_alignment="center"):
        address.turn_pages(number, len(parts) > (number + 1) * _PAGE)
    notes = [drawing.description(charts)]
    if unfinished:
        notes.append(f"Drawn here, but by no command: {count(unfinished, 'unfinished run')}.")
    if again := sum(
        run["status"] == "running" and not run["counts"] for v in variants for run in v.runs
    ):
        notes.append(f"Not drawn: {count(again, 'run')} still running; the Run page has each.")
    if (size := max(map(drawing.reader.points_in_a_bucket, rows))) > 1:
        notes.append(
            f"In a long curve, each point is the mean of up to {size:,.0f}, and a faint upright "
            "line shows a spike among them."
        )
    widgets.notes([" ".join(notes), *drawing.omissions()])


def _controls(variants: Sequence[Variant], names: list[str]) -> tuple[PlotRequest, bool, bool]:
    """The plot, whether its scale is left to suit each curve, and whether to read every point."""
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
        facet = address.choose(
            "A panel for each", "facet", options, lambda key: "curve only" if key == "-" else key
        )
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
        scale: Any = address.choose("Scale", "scale", list(_SCALES), _SCALES.__getitem__)
    with columns[3]:
        address.choose("Runs", "runs", list(_RUNS), _RUNS.__getitem__)
    with columns[4]:
        smooth = address.number("Smoothing", "smooth", 0.0, 0.99, 0.0, 0.01)
    with columns[5]:
        exact = address.flag("Every point", "exact", "Read long curves whole, which takes longer.")
    plot = PlotRequest(
        metric=chosen or [name for name in names if name != x],
        kind="curve",
        x=x,
        color=[colour] if colour else [],
        facet=[] if facet == "-" else [facet],
        pool=pool,
        band=band,
        smooth=smooth,
        log=None if scale in ("auto", "linear") else scale,
    )
    return plot, scale == "auto", exact


def _coloured(parts: Sequence[Panel], plot: PlotRequest) -> list[Panel]:
    """With a key to colour by, all the lines that share its value share a colour."""
    if not plot.color:
        return list(parts)
    (key,), members = plot.color, [each for panel in parts for each in panel.members]
    texts = shortened(spell_apart([each.cell.samples[0][key] for each in members]))
    groups = {
        each.label: each.label if each.cell.oracle else f"{key} = {text or 'unset'}"
        for each, text in zip(members, texts, strict=True)
    }
    before = parts[0].legend
    legend = Legend.in_turn({groups[name]: name in before.oracles for name in before.colours})
    return [panel.regrouped(lambda each: groups[each.label], legend) for panel in parts]


def _as_html(legend: Legend) -> str:
    """One legend for the whole grid, with the dashes that tell apart lines of one colour."""
    if not any(legend.colours):
        return "<span></span>"
    entries = []
    first = legend.dash_lengths()[:_MOST_COLOURED]
    for (name, colour), dash in zip(legend.colours.items(), first, strict=False):
        fill = f"repeating-linear-gradient(90deg, {colour} 0 {dash}px, #0000 0 {dash + 3}px)"
        look = f"width:24px; height:3px; background:{fill if dash else colour}"
        swatch = f'<span style="display:inline-block; vertical-align:middle; {look}"></span>'
        entries.append(f"<span>{swatch} {escape(name)}</span>")
    if (more := len(legend.colours) - len(entries)) > 0:
        entries.append(f"<span>and {more:,} more: point at a line, or colour by a key</span>")
    look = "display:flex; flex-wrap:wrap; gap:2px 18px; font-size:14px"
    return f'<div style="{look}">{"".join(entries)}</div>'
