"""Search the runs, and pick some to compare."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import streamlit as st
from sqlalchemy import Connection

from ...core.analysis import filters
from ...core.analysis.filters import Search
from ...core.basics.text import count
from ...core.experiments import registry
from ...db import schema, studies
from ...db.read import grouping, labels, lookup, search
from ...db.read.lookup import Row
from ...db.read.search import SCORE, SETTING
from ...db.write import scores
from ..components import address, run_table, widgets
from ..experiment_pages import parts

PAGE = 50

_MOST_COUNTED = 1000
_LIVE_SECONDS = 30
_USUAL_COLUMNS = 3
_FILTER = (
    "Any setting, score or column, with <, <=, >, >=, =, != or ~ (contains), joined by 'and'. "
    "A curve gives last(NAME), min(NAME) and max(NAME)."
)


def pulse(connection: Connection) -> object:
    """Runs beginning and ending; and every so often while any is running, for its scores."""
    running = search.ids(connection, Search(filters.equal(status="running")), 1)
    return parts.pulse(connection), running and time.time() // _LIVE_SECONDS


def show(connection: Connection) -> None:
    """One page of the runs that match."""
    if not (names := studies.names(connection)):
        widgets.no_runs()
        return
    left, right = st.columns([2, 3])
    with left:
        text = address.text("Search", "q", "words in ids, names, configs, tags, notes or errors")
    with right:
        where = address.text("Filter", "where", "lr < 0.01 and min(loss) < 0.5", _FILTER)
    equal = filters.equal(**_facets(connection, names))
    columns, sorting, switches = st.columns([5, 3, 3], vertical_alignment="bottom")
    with switches, st.container(horizontal=True):
        sign = "-" * address.flag("Descending", "descending")
        grouped = address.flag("Group seeds", "group")
    key = st.query_params.get("sort")
    with widgets.refusals():
        typed = filters.parse(where)
        asked = Search([*equal, *typed], [sign + key] if key else [], text)
        number = address.page_number((repr(asked), grouped))
        lines, more = (_groups if grouped else _runs)(connection, asked, number)
        named = [each.key for each in typed if each.key != "tag"] + [key] * bool(key)
        known = sorted({k for line in lines for k in line if k.startswith((SETTING, SCORE))})
        with columns:
            chosen = address.several(
                "Columns", "column", [*known, *search.COLUMNS], "Automatic", free=True
            )
        shown = [search.heading(connection, str(each), asked) for each in [*named, *chosen]]
        with st.container(horizontal=True, vertical_alignment="center", height=44, border=False):
            address.turn_pages(number, more)
            _bar(connection, asked, number, len(lines), grouped)
        _table(connection, lines, shown + ([] if chosen else _usual(lines, known)), shown)
        st.session_state["known keys"] = known
    with sorting:
        keys = [
            *st.session_state.get("known keys", ()),
            "created_at",
            "duration_s",
            "seed",
            "study",
        ]
        address.optional(
            "Sort by", "sort", list(dict.fromkeys([*keys, key or "seed"])), "Latest first"
        )


def _facets(connection: Connection, names: list[str]) -> dict[str, str | None]:
    options = {
        "study": names,
        "experiment": search.distinct(connection, schema.runs.c.experiment),
        "status": list(schema.STATES),
        "owner": search.distinct(connection, schema.runs.c.owner),
        "tag": search.distinct(connection, schema.tags.c.name),
    }
    chosen = {}
    for column, (key, values) in zip(st.columns([3, 3, 2, 2, 2]), options.items(), strict=True):
        with column:
            chosen[key] = address.optional(key.capitalize(), key, values)
    return chosen


def _runs(connection: Connection, asked: Search, number: int) -> tuple[list[Row], bool]:
    ids = search.ids(connection, asked, PAGE + 1, number * PAGE)
    return list(map(run_table.line, lookup.list_runs(connection, ids[:PAGE]))), len(ids) > PAGE


def _groups(connection: Connection, asked: Search, number: int) -> tuple[list[Row], bool]:
    groups = grouping.page(connection, asked, PAGE + 1, number * PAGE)
    lines = []
    for members in groups[:PAGE]:
        counted = [row for row in members if row["status"] == "succeeded" and not row["superseded"]]
        states = Counter(labels.state(row | {"progress": None}) for row in members)
        line = run_table.line((counted or members)[0])
        line = {k: v for k, v in line.items() if not k.startswith(SCORE) and k != f"{SETTING}seed"}
        line |= dict.fromkeys(["run", "seed", "duration_s", "error", "tags"])
        line["status"] = "; ".join(f"{number} {state}" for state, number in states.items())
        for name in {name for row in counted for name in row["summary"]}:
            values = [row["summary"][name] for row in counted if name in row["summary"]]
            line[SCORE + name] = run_table.over_seeds(values)
        lines.append(line)
    return lines, len(groups) > PAGE


def _usual(lines: Sequence[Row], known: list[str]) -> list[str]:
    """Within one study, some settings that differ and some scores."""
    if len({line["study"] for line in lines}) > 1:
        return []
    differing = [
        key
        for key in known
        if key.startswith(SETTING)
        and key != f"{SETTING}seed"
        and len({repr(line.get(key)) for line in lines}) > 1
    ]
    order = list(registry.meanings(lines[0]["experiment"])) if lines else []

    def rank(key: str) -> tuple[object, ...]:
        metric = key.removeprefix(SCORE).partition(":")[0]
        place = order.index(metric) if metric in order else len(order)
        return "max(" in key, key.count(":") > 1, place, "(" in key

    plain_first = sorted((key for key in known if key.startswith(SCORE)), key=rank)
    return differing[:_USUAL_COLUMNS] + plain_first[:_USUAL_COLUMNS]


def _table(connection: Connection, lines: list[Row], keys: list[str], asked: list[str]) -> None:
    one_study = len({line["study"] for line in lines}) == 1
    own = ["run", "study", "seed", "status"] + ["experiment", "dataset"] * (not one_study)
    rest = ["dataset", "tags", "duration_s", "owner", "created_at", "error"]
    every = list(dict.fromkeys([*own, *keys, *rest]))
    oracles = lookup.oracles(connection, [line["id"] for line in lines])
    config: dict[str, Any] = dict(run_table.CONFIG)
    for key in every:
        if key.startswith(SETTING):
            config[key] = st.column_config.Column(key.removeprefix(SETTING))
        elif key.startswith(SCORE):
            name = key.removeprefix(SCORE)
            config[key] = {"label": name + " (oracle)" * (scores.method_of(name) in oracles)}
    frame = run_table.frame(lines, every, asked)
    for key in (key for key in keys if key in frame and frame[key].dtype == "Float64"):
        config[key] = st.column_config.NumberColumn(
            key.partition(".")[2] and config[key]["label"], format="%.4g"
        )
    if lines:
        ids = [line["run_id"] for line in lines]
        address.pick_rows(frame, ids, column_config=config, height=widgets.height(lines))


def _bar(connection: Connection, asked: Search, number: int, size: int, grouped: bool) -> None:
    if picked := st.query_params.get_all("run"):
        address.link(f"Compare {len(picked)} selected", "compare", run=picked)
        st.button("Clear", on_click=address.clear_rows, type="tertiary")
    most = number * PAGE + _MOST_COUNTED
    whole = size < PAGE and not (number or grouped)
    total = size if whole else search.count(connection, asked, most + 1)
    words = f"More than {most:,} runs" if total > most else count(total, "run")
    if grouped:
        words += " match. Each row is a config: mean ± standard deviation over all its seeds"
    elif total > PAGE and size:
        words += f"; these are {number * PAGE + 1:,} to {number * PAGE + size:,}"
    st.caption(f"{words}." + " Tick rows to compare them." * (size > 1 and not picked))
