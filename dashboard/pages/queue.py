"""Workers and their runs, live. Only the list is redrawn, so the form beneath is left alone."""

from functools import partial

import streamlit as st
from sqlalchemy import Connection

from ...core.analysis import filters
from ...core.analysis.variants import Row
from ...core.basics.errors import InputError
from ...core.basics.formats import escape_markdown
from ...core.basics.text import count
from ...db import studies
from ...db.queue import lifecycle, workers
from ...db.read import lookup, search
from ...db.read.search import Search
from ...db.schema import LIVE, UNSUCCESSFUL
from .. import access, visit
from ..components import address, refresh, run_table, widgets
from . import submission

_PAGE, _LEAST_ROOM = 12, 2
_ROW_PIXELS, _OTHER_PIXELS = 35, 180
_VIEWS = ("running and queued", "ended badly", "succeeded", "archived")
_STATES = dict(zip(_VIEWS, (LIVE, UNSUCCESSFUL, "succeeded", None), strict=True))
# The views in which each action is offered.
_OFFERED = {
    "cancel": _VIEWS[:1],
    "retry": _VIEWS[1:2],
    "archive": _VIEWS[:3],
    "unarchive": _VIEWS[3:],
}
_FILTERS = ("show", "study", "where")
_LISTED, _ROOM = "queue listed", "queue room"


def show(connection: Connection) -> None:
    """The runs with what can be done to them, the form, and the workers."""
    first, second, third = st.columns([2, 2, 3])
    with first:
        view = address.choose("Show", "show", _VIEWS)
    with second:
        study = address.study(studies.names(connection), "All")
    with third:
        text = address.text("Filter", "where", "lr < 0.01 and seed = 0", widgets.FILTER_HELP)
    st.session_state.pop(_LISTED, None)
    visit.now().cleared_by["run"] = _FILTERS.__contains__
    _list(view, study, text)
    if access.may_write():
        submission.show()
    else:
        st.caption("This dashboard is read-only, so nothing can be submitted or changed here.")
    widgets.section("Workers")
    _workers()


@st.fragment(run_every=refresh.SECONDS)
def _list(view: str, study: str, text: str) -> None:
    visit.catch_up()
    widgets.announce()
    with widgets.refusals(), access.read() as connection:
        where = filters.matching(text, study=study or None, archived=view == "archived")
        asked = Search(filters.matching(where, status=_STATES[view]))
        number = address.page_number(_FILTERS.__contains__)
        wanted = (number + 1) * _PAGE + 1
        ids = _in_turn(connection, where, wanted) if view == _VIEWS[0] else None
        ids = search.ids(connection, asked, wanted) if ids is None else ids
        now = ids[number * _PAGE :][:_PAGE]
        afresh = _LISTED not in st.session_state
        rows = lookup.list_runs(connection, _steady(connection, now, number))
        # Only the visitor changes the list's height, so that the form beneath stays where it is.
        if afresh:
            st.session_state[_ROOM] = _PAGE if number else max(len(rows), _LEAST_ROOM)
        room, total = st.session_state[_ROOM], search.count(connection, asked, 1001)
        with st.container(height=_ROW_PIXELS * room + _OTHER_PIXELS, border=False):
            bar = st.container(
                horizontal=True, vertical_alignment="center", height=44, border=False
            )
            ticked = run_table.ticked(connection)
            if rows:
                _table(connection, rows)
            elif not workers.live(connection) and view == _VIEWS[0]:
                st.caption("`worldlab submit` queues runs, and so does the form below.")
            widgets.last_refusal("queue")
            if ticked:
                run_table.list_by_name("Ticked", ticked)
        with bar:
            _buttons([row["run_id"] for row in ticked], view)
            address.turn_pages(number, len(ids) == wanted)
            if [row["id"] for row in rows] != now or len(rows) > room:
                st.button("Update the list", on_click=st.session_state.pop, args=[_LISTED, None])
            words = "More than 1,000 runs" if total > 1000 else count(total, "run")
            st.caption(f"{words}; {len(ticked):,} ticked." if ticked else f"{words}.")


def _in_turn(connection: Connection, where: filters.Filter, limit: int) -> list[int]:
    """The runs that are running, and then those that are queued in the order of their turn."""
    running = search.ids(connection, Search(filters.matching(where, status="running")), limit)
    queued = lifecycle.next_up(connection, limit, search.matches(connection, Search(where)))
    return [*running[::-1], *queued][:limit]


def _steady(connection: Connection, now: list[int], number: int) -> list[int]:
    """The runs to list. Those already listed keep their places, though their states change.

    The list starts afresh when the user asks, or once none of its runs belongs in it or is ticked.
    """
    page, before = st.session_state.get(_LISTED, (number, []))
    there = {row["id"]: row["run_id"] for row in lookup.states(connection, before)}
    kept = [each for each in before if each in there] if page == number else []
    ticked = set(visit.get_all("run")) & {there[each] for each in kept}
    if not (ticked or set(kept) & set(now)):
        kept = []
    listed = list(dict.fromkeys([*kept, *now]))[:_PAGE]
    st.session_state[_LISTED] = (number, listed)
    return listed


def _table(connection: Connection, rows: list[Row]) -> None:
    lines = run_table.with_settings(connection, list(map(run_table.line, rows)))
    keys = ["run", "study", "settings", "seed", "status", "name", "owner", "host", "error"]
    frame = run_table.frame(lines, keys, always=["status", "host"])
    run_table.pick(frame, [row["run_id"] for row in rows], run_table.CONFIG, height="content")


def _buttons(run_ids: list[str], view: str) -> None:
    for name, views in _OFFERED.items() if access.may_write() else ():
        if view in views:
            key, work = run_table.key_of(name, run_ids), (partial(_change, name, run_ids), "queue")
            st.button(name.capitalize(), key, on_click=widgets.act, args=work, disabled=not run_ids)


def _change(name: str, run_ids: list[str], connection: Connection) -> str:
    run_table.check_ticked(run_ids)
    action, did = lifecycle.ACTIONS[name]
    changed = action(connection, lookup.ids_of(connection, run_ids))
    run_table.untick(run_ids)
    st.session_state.pop(_LISTED, None)
    rest = f"; that does not apply to {len(run_ids) - changed}" if changed < len(run_ids) else ""
    return f"{did} {count(changed, 'run')}{rest}."


@st.fragment(run_every=refresh.SECONDS)
def _workers() -> None:
    try:
        with access.read() as connection:
            live = workers.live(connection)
    except InputError as error:
        st.caption(escape_markdown(str(error)))
        return
    if live:
        columns = ["worker_id", "host", "owner", "device", "jobs", "running", "draining"]
        widgets.table(live, columns, height=widgets.height(live, 6), key="workers")
    else:
        st.info("No worker is alive. `worldlab worker` starts one.")
