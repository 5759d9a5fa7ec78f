"""Search the runs, and pick some to compare, edit or delete."""

import time
from collections import Counter

import streamlit as st
from sqlalchemy import Connection

from ...core.analysis import filters, labels
from ...core.analysis.seed_settings import following_seed
from ...core.analysis.summary import samples
from ...core.analysis.variants import Row, caveats
from ...core.basics.formats import escape_markdown
from ...core.basics.text import count
from ...core.contract import score_names
from ...core.contract.score_names import SCORE, SETTING
from ...db import schema, studies
from ...db.read import fields, grouping, lookup, search
from ...db.read.search import Search
from .. import access, visit
from ..components import address, refresh, run_columns, run_editor, run_table, widgets

PAGE = 50

_MOST_COUNTED = 1000
_LIVE_SECONDS = 30
_MOST_NOTES = 10
_NOT_SORTED = ("run", "settings", "results", "tags", "error")


Page = tuple[list[Row], bool, list[str]]
"""The lines of one page, whether there are more, and notes on them."""


def show(connection: Connection) -> None:
    """One page of the runs that match."""
    refresh.on_lab()
    refresh.on(_ticking_while_any_runs)
    if not (names := studies.names(connection)):
        widgets.no_runs()
        return
    left, right = st.columns([2, 3])
    with left:
        text = address.text("Search", "q", "words in ids, names, configs, tags, notes or errors")
    with right:
        where = address.text(
            "Filter", "where", "lr < 0.01 and min(loss) < 0.5", widgets.FILTER_HELP
        )
    facets = _facets(connection, names)
    columns, sorting, switches = st.columns([5, 3, 3], vertical_alignment="bottom")
    with switches, st.container(horizontal=True):
        sign = "-" if address.flag("Descending", "descending") else ""
        grouped = address.flag("Group seeds", "group")
    key = visit.get("sort")
    known: list[str] = []
    with widgets.refusals():
        typed = filters.parse(where)
        asked = Search(filters.matching(typed, **facets), [sign + key] if key else [], text)
        number = address.page_number()
        lines, more, notes = (_groups if grouped else _runs)(connection, asked, number)
        named = [*(each.key for each in typed.clauses), *filter(None, [key])]
        known = sorted({k for line in lines for k in line if k.startswith((SETTING, SCORE))})
        with columns:
            chosen = address.several(
                "Columns", "column", [*known, *fields.COLUMNS], "Automatic", free=True
            )
        shown = [h for each in [*named, *chosen] for h in asked.field(connection, each).headings]
        ticked = run_table.ticked(connection)
        with st.container(horizontal=True, vertical_alignment="center", height=44, border=False):
            address.turn_pages(number, more)
            _bar(connection, asked, number, len(lines), grouped)
        usual = [] if chosen else run_columns.automatic(connection, lines, known)
        run_columns.show(connection, lines, shown, usual, _sort_by)
        if notes:
            st.caption("  \n".join(map(escape_markdown, notes[:_MOST_NOTES])))
        if access.may_write() and lines and not grouped:
            _editor(connection, asked, ticked)
    with sorting:
        keys = [*known, "created_at", "duration_s", "seed", "study"]
        address.optional(
            "Sort by", "sort", list(dict.fromkeys([*keys, key or "seed"])), "Latest first"
        )


def _ticking_while_any_runs(connection: Connection) -> object:
    """A running run's scores change without any run starting or ending."""
    running = search.ids(connection, Search(filters.matching(status="running")), 1)
    return running and time.time() // _LIVE_SECONDS


def _sort_by(heading: str) -> visit.Changes:
    """Sort every run that matches by this column, and on a second click the other way."""
    if heading in _NOT_SORTED:
        st.toast("That column has no order. Choose one of its parts under Sort by.")
        return {}
    again = visit.get("sort") == heading and not visit.get("descending")
    return {"sort": [heading], "descending": ["true"] if again else []}


def _editor(connection: Connection, asked: Search, ticked: list[Row]) -> None:
    """For the ticked runs, or else for all that a search has found."""
    if not (ticked or asked.where.parts or asked.text):
        return
    if not st.toggle(f"Edit or delete {'the ticked runs' if ticked else 'all that match'}"):
        return
    if ticked:
        run_editor.show(connection, ticked, ticked=True)
    elif len(ids := search.ids(connection, asked, _MOST_COUNTED + 1)) > _MOST_COUNTED:
        st.info(f"Over {_MOST_COUNTED:,} runs match; use `worldlab edit` or `worldlab delete`.")
    else:
        run_editor.show(connection, lookup.list_runs(connection, ids), ticked=False)


def _facets(connection: Connection, names: list[str]) -> dict[str, str | None]:
    options = {
        "experiment": fields.distinct(connection, schema.runs.c.experiment),
        "status": list(schema.STATES),
        "owner": fields.distinct(connection, schema.runs.c.owner),
        "tag": fields.distinct(connection, schema.tags.c.name),
    }
    first, *others = st.columns([3, 3, 2, 2, 2])
    with first:
        chosen = {"study": address.study(names, "All") or None}
    for column, (key, values) in zip(others, options.items(), strict=True):
        with column:
            chosen[key] = address.optional(key.capitalize(), key, values)
    return chosen


def _runs(connection: Connection, asked: Search, number: int) -> Page:
    ids = search.ids(connection, asked, PAGE + 1, number * PAGE)
    return list(map(run_table.line, lookup.list_runs(connection, ids[:PAGE]))), len(ids) > PAGE, []


def _groups(connection: Connection, asked: Search, number: int) -> Page:
    """A line for each config. A score holds its samples, which are summarised if it is shown."""
    found = grouping.page(connection, asked, PAGE + 1, number * PAGE)
    variants, lines = found[:PAGE], []
    ids = [max(each.runs, key=lambda run: run["counts"])["id"] for each in variants]
    for variant, run in zip(variants, lookup.list_runs(connection, ids), strict=True):
        line = run_table.line(run | {"summary": {}, "config": variant.config})
        line |= dict.fromkeys(["run", "name", "seed", "duration_s", "error", "tags"])
        states = Counter(map(labels.state, variant.runs))
        line["status"] = "; ".join(f"{number} {state}" for state, number in states.items())
        for sample in samples([variant]):
            name = sample.rows[0].get("score") or score_names.of_result(sample.rows[0])
            line.setdefault(SCORE + name, []).append(sample)
        lines.append(line)
    notes = [
        f"Each value of {key} belongs to one seed, so each seed has a row of its own here. "
        "Pool it on the Tables page."
        for key in following_seed(variants)
    ]
    return lines, len(found) > PAGE, [*notes, *caveats(variants)]


def _bar(connection: Connection, asked: Search, number: int, size: int, grouped: bool) -> None:
    if picked := visit.get_all("run"):
        address.link(f"Compare {len(picked)} selected", "compare", run=picked)
        st.button("Clear", on_click=visit.keep, args=("run", []), type="tertiary")
    most = number * PAGE + _MOST_COUNTED
    whole = size < PAGE and not (number or grouped)
    total = size if whole else search.count(connection, asked, most + 1)
    words = f"More than {most:,} runs" if total > most else count(total, "run")
    if grouped:
        words += " match. Each row is a config: mean ± standard deviation over all its seeds"
    elif total > PAGE and size:
        words += f"; these are {number * PAGE + 1:,} to {number * PAGE + size:,}"
    st.caption(f"{words}. Tick rows to compare them." if size > 1 and not picked else f"{words}.")
