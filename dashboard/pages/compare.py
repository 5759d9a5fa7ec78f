"""Some runs side by side, and whether that is fair."""

from dataclasses import replace

import pandas as pd
import streamlit as st
from sqlalchemy import Connection

from ...core.analysis import fairness, filters, labels
from ...core.analysis.compare import compare, pairs
from ...core.analysis.summary import Sample
from ...core.analysis.tables import render
from ...core.analysis.tables.grid import Layout
from ...core.analysis.tables.tabulate import tabulate
from ...core.analysis.variants import OF_CONFIGS, Row, differing
from ...core.basics.dotted_keys import spell_apart
from ...core.basics.formats import escape_markdown
from ...core.basics.text import count
from ...core.experiments import registry
from ...db import studies
from ...db.read import lookup, run_files, search, study_results
from ..charts.compare import paired, sweep
from ..charts.seeds import seed_frame, seed_marks
from ..components import address, curve_panel, media_panel, widgets
from ..components.comparison import MOST_CONFIGS, Subjects, measured
from ..experiment_pages import parts

_MOST_RUNS, _MOST_ROWS, _MOST_SETTINGS = 200, 40, 6
_MOST_MEDIA = 12


def pulse(connection: Connection) -> object:
    """The picked runs' writes; for a study, how it stands."""
    picked = st.query_params.get_all("run")[:_MOST_RUNS]
    if not picked:
        return parts.pulse(connection)
    return list(
        map(curve_panel.version, lookup.list_runs(connection, lookup.ids_of(connection, picked)))
    )


def show(connection: Connection) -> None:
    """The runs that the address names, or else a study's configs."""
    if (subjects := _subjects(connection)) is None:
        return
    if measures := subjects.measures():
        _results(connection, subjects, measures)
    else:
        if any(each.seeds("counted") for each in subjects.variants):
            st.info("These runs stored no results and no curves.")
        else:
            st.info("None of these counts: they have not succeeded, or are archived.")
        _settings(subjects)
    runs, names = subjects.runs(connection)
    if found := curve_panel.available(connection, runs):
        widgets.section(
            "Curves",
            "The line is the mean over seeds and the band their range. Where only some have "
            "points, each is drawn alone and faintly. A long curve keeps its extremes.",
        )
        with st.columns(3)[0]:
            name = address.choose("Curve", "curve", list(found))
        curve_panel.chart(connection, name, found[name], names, "curves")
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
        widgets.no_runs()
        return None
    if prefixes := st.query_params.get_all("run")[:_MOST_RUNS]:
        found = {run["id"]: run for run in (lookup.find_run(connection, p) for p in prefixes)}
        subjects = Subjects(connection, list(found.values()), whole=False)
        what = (
            ""
            if subjects.singly
            else f": {count(len(subjects.variants), 'config')}, each over all its seeds"
        )
        st.caption(f"{count(len(found), 'selected run')}{what}.")
    else:
        left, right = st.columns([1, 2], vertical_alignment="bottom")
        with left:
            name = address.choose("Study", "study", names)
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


def _results(connection: Connection, subjects: Subjects, measures: list[str]) -> None:
    columns = st.columns(3)
    with columns[0]:
        measure = address.choose("Metric", "metric", measures)
    sides = subjects.sides(measure)
    with columns[1]:
        _, a = sides[address.choose("A", "a", list(sides), lambda key: sides[key][0])]
    alike = {name: sample for name, sample in sides.values() if sample["method"] == a["method"]}
    others = [key for key, (_, sample) in sides.items() if sample is not a]
    b = None
    if others := sorted(others, key=lambda key: sides[key][0] not in alike):
        with columns[2]:
            _, b = sides[address.choose("B", "b", others, lambda key: sides[key][0])]
        _fairness(a, b, alike)
    _settings(subjects)

    names, found = zip(*sides.values(), strict=True)
    axis, source = _axis(measure, found), labels.data_of(subjects.variants)
    cut = f" Only the first {_MOST_ROWS} rows are drawn." if len(names) > _MOST_ROWS else ""
    widgets.section("Seeds", f"A mark is a seed, a bar their mean, and a diamond an oracle.{cut}")
    frame = seed_frame(found[:_MOST_ROWS], names)
    drawn = seed_marks(frame, list(dict.fromkeys(frame["method"])), axis, source)
    widgets.chart(drawn, "seeds", frame["value"])
    with widgets.refusals():
        grid = tabulate([measured(each, measure) for each in subjects.variants], Layout())
        widgets.grid(grid, "comparison")
    if b:
        _units(connection, a, b, axis, source)
    _sweep(alike, axis, source)


def _axis(measure: str, found: tuple[Sample, ...]) -> str:
    """The title of the axis of values: the measure, its meaning and its denominator."""
    first = found[0]
    meaning = registry.meanings(first["experiment"], first.variant.config).get(first["metric"])
    divided = " or ".join(sorted({row["denominator"] for s in found for row in s.rows} - {""}))
    title = f"{measure}: {meaning}" if meaning else measure
    return f"{title}\n÷ {divided}" if divided else title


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
        for row in render.differences(found):
            size = f"{row['A − B']} {row.get('95% interval', '')}".strip()
            chance = f", p = {row['p']}" if "p" in row else ""
            st.markdown("**A − B** = " + escape_markdown(f"{size}{chance}, n = {row['n']}"))
        st.caption(escape_markdown(" ".join(found.notes)))


def _settings(subjects: Subjects) -> None:
    if len(variants := subjects.variants) > 1:
        widgets.section("What differs")
        keys = ["config", *differing(variants)]
        frame = pd.DataFrame(
            {key: spell_apart([v.keys.get(key) for v in variants]) for key in keys}
        )
        height = widgets.height(variants, 8)
        st.container(key="differs").dataframe(frame, hide_index=True, height=height)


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
            "over the seeds that they share.",
        )
        frame = pd.DataFrame([(u, *both) for u, both in found.items()], columns=["unit", "a", "b"])
        widgets.chart(paired(frame, f"A − B: {axis}", source), "units", frame["a"] - frame["b"])


def _sweep(alike: dict[str, Sample], axis: str, source: str) -> None:
    found = list(alike.values())
    swept = [k for k in differing([s.variant for s in found]) if k not in (*OF_CONFIGS, "run")]
    if not swept:
        return
    widgets.section("Sweep", "A's method against each setting that varies. A mark is one run.")
    chosen = []
    if len(swept) > _MOST_SETTINGS:
        with st.columns([2, 1])[0]:
            chosen = address.several("Settings", "setting", swept, "The first few")
    frame = seed_frame(found)[["label", "oracle", "seed", "value"]]
    frame["config"] = [name for name, sample in alike.items() for _ in sample.rows]
    columns = st.columns(min(len(swept), 2))
    for index, key in enumerate(chosen or swept[:_MOST_SETTINGS]):
        levels = [sample[key] for sample in found for _ in sample.rows]
        numeric = all(type(level) in (int, float) and abs(level) < 1e300 for level in levels)
        points = frame.assign(level=[*map(float, levels)] if numeric else spell_apart(levels))
        with columns[index % len(columns)]:
            widgets.chart(sweep(points, key, axis, source), f"sweep-{index}")
