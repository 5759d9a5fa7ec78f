"""Some runs side by side, and whether that is fair."""

import math

import pandas as pd
import streamlit as st
from sqlalchemy import Connection

from ...core.analysis import compare as comparing
from ...core.analysis import fairness, filters, render
from ...core.analysis.table import Layout, tabulate
from ...core.basics.dotted_keys import spell
from ...core.basics.formats import escape_markdown, rounded
from ...core.basics.text import count
from ...core.experiments import registry
from ...db import studies
from ...db.read import labels, lookup, search
from ..charts.compare import paired, sweep
from ..charts.seeds import seed_marks
from ..components import address, curve_panel, widgets
from ..components.comparison import MOST_CONFIGS, Measure, Side, Subjects, measured, spelt
from ..experiment_pages import parts

_MOST_RUNS, _MOST_ROWS, _MOST_SETTINGS = 200, 40, 6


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
        _results(subjects, measures)
    else:
        st.info("None of these has a result that counts: they have not succeeded, or are archived.")
        _settings(subjects)
    runs, names = subjects.runs()
    if found := curve_panel.available(connection, runs):
        widgets.section(
            "Curves",
            "The line is the mean over seeds and the band their range. Runs that were logged at "
            "different steps are drawn singly. A long curve keeps its extremes.",
        )
        with st.columns(3)[0]:
            name = address.choose("Curve", "curve", list(found))
        curve_panel.chart(connection, name, found[name], names, "curves")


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
            else f": {count(len(subjects.groups), 'config')}, each over all its seeds"
        )
        st.caption(f"{count(len(found), 'selected run')}{what}.")
    else:
        left, right = st.columns([1, 2], vertical_alignment="bottom")
        with left:
            name = address.choose("Study", "study", names)
        with right:
            address.link("Or tick runs on the Runs page", "runs", study=name)
        ids = search.ids(connection, filters.Search(filters.equal(study=name)), _MOST_RUNS + 1)
        runs = lookup.list_runs(connection, ids[:_MOST_RUNS][::-1])
        subjects = Subjects(connection, runs, whole=True)
        if len(ids) > _MOST_RUNS:
            st.caption(f"Only the configs of the study's latest {_MOST_RUNS} runs are shown.")
    if subjects.cut:
        st.caption(f"Only the first {MOST_CONFIGS} configs are shown.")
    return subjects


def _results(subjects: Subjects, measures: list[Measure]) -> None:
    columns = st.columns(3)
    with columns[0]:
        by_name = {spelt(measure): measure for measure in measures}
        measure = by_name[address.choose("Metric", "metric", list(by_name))]
    sides = {side.key: side for side in subjects.sides(measure)}
    with columns[1]:
        a = sides[address.choose("A", "a", list(sides), lambda key: sides[key].name)]
    alike = [side for side in sides.values() if side.method == a.method]
    b = None
    if others := [key for key in dict.fromkeys([*(s.key for s in alike), *sides]) if key != a.key]:
        with columns[2]:
            b = sides[address.choose("B", "b", others, lambda key: sides[key].name)]
        _fairness(a, b, alike)
    _settings(subjects)

    rows: list[lookup.Row] = [
        {**row, "label": side.name, "seed": str(row["seed"]), "config": subjects.name(side.group)}
        | {"keys": side.group.keys}
        for side in sides.values()
        for row in side.group.results
    ]
    meaning = registry.meanings(a.group.keys["experiment"]).get(str(measure[0]), "")
    axis = _axis(measure, meaning, {row["denominator"] for row in rows})
    source = ", ".join(
        sorted(
            {labels.dataset(g.keys | {"synthetic": g.synthetic}) for g in subjects.groups} - {""}
        )
    )
    _seeds(pd.DataFrame(rows), axis, source)
    with widgets.refusals():
        grid = tabulate([measured(group, measure) for group in subjects.groups], Layout())
        widgets.grid(grid, "comparison")
    if b:
        _units(subjects, measure, a, b, axis, source)
    _sweep(subjects, pd.DataFrame(rows), a.method, axis, source)


def _axis(measure: Measure, meaning: str, denominators: set[str]) -> str:
    named = " or ".join(sorted(denominators - {""}))
    return spelt(measure) + f": {meaning}" * bool(meaning) + f"\n÷ {named}" * bool(named)


def _fairness(a: Side, b: Side, alike: list[Side]) -> None:
    found = comparing.compare(("A", "B"), [a.group], [b.group], "seed")
    both = {"A": a.members, "B": b.members}
    unfair = fairness.oracles(both) + fairness.unchecked(both) + fairness.differences(both)
    with st.container(key="fairness"):
        if unfair:
            reasons = "".join(f"\n- {escape_markdown(each)}" for each in unfair)
            st.warning(f"**A and B are not like for like.**\n{reasons}")
        else:
            word = ", by their scripts' word" * bool(fairness.declared(both))
            st.success(
                f"**Fair{word}:** A and B had the same information, training effort and data."
            )
        if len(alike) > 2 and (wider := fairness.differences({s.name: s.members for s in alike})):
            kinds = ", ".join(each.partition(" differ:")[0].lower() for each in wider)
            st.warning(escape_markdown(f"Among all {len(alike)} configs, these differ: {kinds}."))
    for row in found.differences:
        interval = (
            ""
            if row.low is None or row.high is None
            else render.interval_text((row.low, row.high), 3)
        )
        p = "" if row.p is None else f", p = {rounded(row.p, 2)}"
        size = rounded(row.difference) if math.isfinite(row.difference) else "not finite"
        st.markdown(
            f"**A − B** = {escape_markdown(f'{size} {interval}'.strip() + f'{p}, n = {row.n}')}"
        )
    st.caption(escape_markdown(" ".join(found.notes)))


def _settings(subjects: Subjects) -> None:
    groups = subjects.groups
    keys = dict.fromkeys(key for group in groups for key in group.keys if key != "config")
    values = {key: [spell(g.keys[key]) if key in g.keys else "" for g in groups] for key in keys}
    if len(groups) > 1:
        widgets.section("What differs")
        differing = {key: each for key, each in values.items() if len(set(each)) > 1}
        frame = pd.DataFrame({"config": [group.keys["config"] for group in groups]} | differing)
        st.container(key="differs").dataframe(
            frame, hide_index=True, height=widgets.height(groups, 8)
        )


def _seeds(frame: pd.DataFrame, axis: str, source: str) -> None:
    names = list(dict.fromkeys(frame["label"]))
    cut = f" Only the first {_MOST_ROWS} rows are drawn." * (len(names) > _MOST_ROWS)
    widgets.section("Seeds", f"A mark is a seed, a bar their mean, and a diamond an oracle.{cut}")
    frame = frame[frame["label"].isin(names[:_MOST_ROWS])]
    grey = list(frame["method"][frame["oracle"]])
    drawn = seed_marks(frame, list(dict.fromkeys(frame["method"])), axis, source, grey=grey)
    widgets.chart(drawn, "seeds", frame["value"])


def _units(subjects: Subjects, measure: Measure, a: Side, b: Side, axis: str, source: str) -> None:
    groups = subjects.load("v_unit_results", [a.group, b.group])
    sides = {side.key: side for side in subjects.sides(measure, groups)}
    if a.key not in sides or b.key not in sides:
        return
    if not (pairs := comparing.pairs(sides[a.key].members, sides[b.key].members, "unit")):
        return
    widgets.section(
        "Paired by unit",
        "A − B for each surface, entity or trajectory that both were measured on, averaged over "
        "the seeds that they share.",
    )
    frame = pd.DataFrame(
        [(unit, *both) for unit, both in pairs.items()], columns=["unit", "a", "b"]
    )
    widgets.chart(paired(frame, f"A − B: {axis}", source), "units", frame["a"] - frame["b"])


def _sweep(subjects: Subjects, frame: pd.DataFrame, method: str, axis: str, source: str) -> None:
    frame = frame[frame["method"] == method]
    own = ("study", "experiment", "dataset", "config", "run")
    keys = dict.fromkeys(key for each in frame["keys"] for key in each if key not in own)
    swept = [key for key in keys if len({spell(each.get(key)) for each in frame["keys"]}) > 1]
    if not swept:
        return
    widgets.section("Sweep", "A's method against each setting that varies. A mark is one run.")
    with st.columns([2, 1])[0]:
        chosen = (
            address.several("Settings", "setting", swept, "The first few")
            if len(swept) > _MOST_SETTINGS
            else []
        )
    columns = st.columns(min(len(swept), 2))
    for index, key in enumerate(chosen or swept[:_MOST_SETTINGS]):
        levels = [each.get(key) for each in frame["keys"]]
        numeric = all(type(level) in (int, float) and abs(level) < 1e300 for level in levels)
        points = frame[["oracle", "config", "seed", "value"]].assign(
            level=[float(level) if numeric else spell(level) for level in levels],
            label=[labels.method(row) for row in frame.to_dict("records")],  # type: ignore[arg-type]
        )
        with columns[index % len(columns)]:
            widgets.chart(sweep(points, key, axis, source), f"sweep-{index}")
