"""Some runs side by side, and whether that is fair."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
import streamlit as st
from sqlalchemy import Connection

from ...core.analysis import fairness, filters, labels
from ...core.analysis.compare import compare, pairs
from ...core.analysis.requests.plot import PlotRequest
from ...core.analysis.requests.spelling import at_measure, scoped
from ...core.analysis.requests.table import TableRequest
from ...core.analysis.summary import Sample
from ...core.analysis.tables.differences import in_words
from ...core.analysis.variants import Row, Variant, differing
from ...core.basics.dotted_keys import shortened, spell_apart
from ...core.basics.errors import InputError
from ...core.basics.formats import escape_markdown
from ...core.basics.text import count
from ...db import questions, studies
from ...db.read import lookup, run_files, search, study_results
from .. import visit
from ..components import (
    address,
    comparison,
    curve_panel,
    media_panel,
    refresh,
    sweep_panel,
    widgets,
)
from ..components.comparison import MOST_CONFIGS, Subjects, measured
from ..drawing import on_page
from ..drawing.marks.results import paired
from ..drawing.panels import Panel
from ..drawing.style import Legend
from ..experiment_pages import links

_MOST_RUNS, _MOST_ROWS, _MOST_MEDIA = 200, 40, 12


def show(connection: Connection) -> None:
    """The runs that the address names, or else a study's configs."""
    if (subjects := _subjects(connection)) is None:
        return
    colours = None
    if measures := comparison.measures(subjects.variants):
        colours = _results(connection, subjects, measures)
    else:
        if any(each.seeds("counted") for each in subjects.variants):
            st.info("These runs stored no results and no curves.")
        else:
            st.info("None of these counts: they have not succeeded, or are archived.")
        _settings(subjects.variants)
    runs, names = subjects.runs(connection)
    replaced = () if subjects.singly else study_results.replaced_curves(connection, runs)
    if found := curve_panel.available(connection, runs, replaced):
        widgets.section(
            "Curves",
            "The line is the mean over seeds and the band their range. Where only some have "
            "points, each is drawn alone and faintly. A long curve keeps its extremes.",
        )
        with st.columns(3)[0]:
            name = address.choose("Curve", "curve", list(found))
        curve_panel.chart(connection, name, found[name], names, "curves", colours)
    _media(connection, runs, names)


def _media(connection: Connection, runs: list[Row], names: dict[str, str]) -> None:
    if not (found := run_files.media_names(connection, [run["id"] for run in runs])):
        return
    cut = f" Only the first {_MOST_MEDIA} runs are shown." if len(runs) > _MOST_MEDIA else ""
    widgets.section("Media", f"Each run at the chosen step, or at its latest before that.{cut}")
    with st.columns(3)[0]:
        name = address.choose("Media", "media", found)
    order = list(dict.fromkeys(names.values()))
    shown = sorted(runs, key=lambda run: (order.index(names[run["run_id"]]), run["seed"] or 0))
    media_panel.show(
        connection,
        name,
        {run["id"]: f"{names[run['run_id']]} · {labels.run(run)}" for run in shown[:_MOST_MEDIA]},
    )


def _subjects(connection: Connection) -> Subjects | None:
    if not (names := studies.names(connection)):
        refresh.on_lab()
        widgets.no_runs()
        return None
    if prefixes := visit.get_all("run")[:_MOST_RUNS]:
        found = _linked(connection, prefixes)
        subjects = Subjects(connection, list(found.values()), whole=False)
        refresh.on_runs(found)
        refresh.on_studies({run["study"] for run in found.values()})
        what = (
            ""
            if subjects.singly
            else f": {count(len(subjects.variants), 'config')}, each over all its seeds"
        )
        st.caption(f"{count(len(found), 'selected run')}{what}.")
    else:
        left, right = st.columns([1, 2], vertical_alignment="bottom")
        with left:
            name = address.study(names)
        refresh.on_studies([name], live=True)
        with right:
            address.link("Or tick runs on the Runs page", "runs", study=name)
        ids = search.ids(connection, search.Search(filters.matching(study=name)), _MOST_RUNS + 1)
        runs = lookup.list_runs(connection, ids[:_MOST_RUNS][::-1])
        subjects = Subjects(connection, runs, whole=True)
        if len(ids) > _MOST_RUNS:
            st.caption(f"Only the configs of the study's latest {_MOST_RUNS} runs are shown.")
    for note in subjects.notes:
        st.caption(escape_markdown(note))
    if subjects.cut:
        st.caption(f"Only the first {MOST_CONFIGS} configs are shown.")
    return subjects


def _linked(connection: Connection, prefixes: list[str]) -> dict[int, Row]:
    """Those of a link's runs that are still here, by their row ids."""
    found, absent = {}, []
    for prefix in prefixes:
        try:
            run = lookup.find_run(connection, prefix)
            found[run["id"]] = run
        except InputError as error:
            absent.append(str(error))
    if absent:
        refresh.on_lab()  # for when one is restored
        if not found:
            raise InputError(absent[0])
        st.warning(escape_markdown(f"Left out: {count(len(absent), 'run')}. {absent[0]}"))
    return found


def _results(connection: Connection, subjects: Subjects, measures: list[str]) -> dict[str, str]:
    """Gives each side's colour, for the charts that follow."""
    columns = st.columns(3)
    with columns[0]:
        measure = address.choose("Metric", "metric", measures)
    sides = subjects.sides(measure)
    with columns[1]:
        _, a = sides[address.choose("A", "a", list(sides), lambda key: sides[key][0])]
    alike = {name: sample for name, sample in sides.values() if sample["method"] == a["method"]}
    b = None
    if others := {key: sample for key, (_, sample) in sides.items() if sample is not a}:
        with columns[2]:
            b = others[
                address.choose("B", "b", comparison.nearest(a, others), lambda k: sides[k][0])
            ]
        role = comparison.role(a)
        _fairness(a, b, {name: s for name, s in sides.values() if comparison.role(s) == role})
    # In a study of several tests, the others' configs would differ in everything.
    tests = {sample.variant.keys["experiment"] for _, sample in sides.values()}
    _settings([each for each in subjects.variants if each.keys["experiment"] in tests])

    axis = comparison.axis(measure, [sample for _, sample in sides.values()])
    widgets.section("Seeds", "A mark is a seed, a bar their mean, and a diamond an oracle.")
    legend = Legend.in_turn({name: sample.oracle for name, sample in sides.values()})
    named = {(row["run_id"], s["method"]): name for name, s in sides.values() for row in s.rows}
    places = {name: place for place, name in enumerate(legend.colours)}

    def as_sides(panel: Panel, most: int | None = None) -> Panel:
        """With the names, colours and order that the sides have all over the page."""
        found = [
            (named[m.cell.rows[0]["run_id"], m.cell.rows[0]["method"]], m) for m in panel.members
        ]
        found.sort(key=lambda pair: places[pair[0]])
        members = [replace(each, label=name, group=name) for name, each in found[:most]]
        return replace(panel, members=members, legend=legend)

    variants = [measured(each, measure) for each in subjects.variants]
    asked = at_measure(a.rows[0])
    plot = PlotRequest(**asked)
    with widgets.refusals():
        drawing = on_page.drawing(connection, replace(plot, kind="seeds", xlabel=axis), variants)
        drawn = on_page.chart(drawing, as_sides(drawing.panels[0], _MOST_ROWS))
        if len(drawing.panels[0].members) > _MOST_ROWS:
            st.caption(f"Only the first {_MOST_ROWS} rows are drawn.")
        # Runs that are compared singly are not what any command gives.
        widgets.plot(drawn, "seeds", offered=not subjects.singly)
        table = plot.to(TableRequest)
        offered = None if subjects.singly else scoped(table, variants)
        widgets.grid(questions.table(connection, table, variants), "comparison", offered)
    if b:
        _units(connection, a, b, axis, labels.data_of(variants))
    if sweep_panel.swept([sample.variant for sample in alike.values()]):
        widgets.section("Sweep", f"A's method against each setting. {sweep_panel.EXPLAINED}")
        where = [*asked["where"], filters.equals("method", a["method"])]
        with widgets.refusals():
            sweep_panel.show(
                connection, replace(plot, where=where, ylabel=axis), variants, as_sides
            )
    return legend.colours


def _fairness(a: Sample, b: Sample, alike: dict[str, Sample]) -> None:
    with widgets.refusals():
        found = compare({n: [replace(s.variant, results=s.rows)] for n, s in (("A", a), ("B", b))})
        box = {"fair": st.success, "unknown": st.info, "unfair": st.warning}[found.fairness.verdict]
        reasons = "".join(f"\n- {escape_markdown(each)}" for each in found.fairness.sentences)
        with st.container(key="fairness"):
            box(f"**{found.fairness.heading}**\n{reasons}")
            wider = fairness.check({name: sample.rows for name, sample in alike.items()})
            kinds = [
                each.partition(" differ:")[0] for each in wider.differences if " differ:" in each
            ]
            if len(alike) > 2 and kinds:
                said = f"Among all {len(alike)} configs, these differ: {', '.join(kinds).lower()}."
                st.warning(escape_markdown(said))
        for row in found.differences:
            st.markdown(escape_markdown(in_words(found, row)))
        st.caption(escape_markdown(" ".join(found.notes)))


def _settings(variants: Sequence[Variant]) -> None:
    if len(variants) > 1:
        widgets.section("What differs")
        keys = ["config", *differing(variants)]
        frame = pd.DataFrame(
            {key: shortened(spell_apart([v.keys.get(key) for v in variants])) for key in keys}
        )
        with st.container(key="differs"):
            widgets.unsortable(frame, height=widgets.height(variants, 8))


def _units(connection: Connection, a: Sample, b: Sample, axis: str, source: str) -> None:
    sides = []
    for side in (a, b):
        match = {key: side[key] for key in ("method", "split", "condition", "axis", "level")}
        match["metric"] = side.rows[0]["quantity"]
        (units,) = study_results.with_results(connection, [side.variant], units=True, **match)
        seeds = {row["seed"] for row in side.rows}
        sides.append(replace(side, rows=[row for row in units.results if row["seed"] in seeds]))
    if found := pairs(sides[0], sides[1], "unit"):
        widgets.section(
            "Paired by unit",
            "A − B for each surface, entity or trajectory that both were measured on, averaged "
            "over the seeds that they share. Click a mark to open its unit.",
            about=["A", "B"],
        )
        frame = pd.DataFrame([(u, *both) for u, both in found.items()], columns=["unit", "a", "b"])
        drawn = paired(frame, f"A − B: {axis}", source)
        measure = labels.measure(sides[0].rows[0])
        opens = links.of_units(a.variant, method=a["method"], metric=measure)
        widgets.chart(drawn, "units", frame["a"] - frame["b"], opens=opens)
