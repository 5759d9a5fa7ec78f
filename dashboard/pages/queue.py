"""Workers and their runs, live."""

from collections.abc import Callable
from functools import partial

import streamlit as st
from sqlalchemy import Connection

from ...core.analysis import filters
from ...core.analysis.variants import Row
from ...core.basics.text import count
from ...db.queue import lifecycle, workers
from ...db.read import lookup, overview, search
from ...db.schema import UNSUCCESSFUL
from .. import access
from ..components import address, run_table, widgets
from . import submission

_ROWS = 100
_VIEWS = ("running and queued", "ended badly", "succeeded", "archived")
_ACTIONS: dict[str, tuple[Callable[..., int], str, tuple[str, ...]]] = {
    "Cancel": (lifecycle.cancel, "Cancelled", _VIEWS[:1]),
    "Retry": (lifecycle.retry, "Queued", _VIEWS[1:2]),
    "Archive": (partial(lifecycle.archive, archived=True), "Archived", _VIEWS[:3]),
    "Restore": (partial(lifecycle.archive, archived=False), "Restored", _VIEWS[3:]),
}


def pulse(connection: Connection) -> object:
    """Who is working, and how far they have got."""
    running = [
        (row["id"], round(row["progress"] or 0, 2)) for row in _live(connection, ["running"])
    ]
    working = [(each["worker_id"], each["draining"]) for each in workers.live(connection)]
    return overview.activity(connection), running, working


def show(connection: Connection) -> None:
    """The workers, the runs with what can be done to them, and the form."""
    widgets.section("Workers")
    if live := workers.live(connection):
        columns = ["worker_id", "host", "owner", "device", "jobs", "running", "draining"]
        widgets.table(live, columns, height=widgets.height(live, 6))
    else:
        st.info("No worker is alive. `worldlab worker` starts one.")
    widgets.section("Runs")
    with st.columns(3)[0]:
        view = address.choose("Show", "show", _VIEWS)
    _runs(_rows(connection, view), view)
    if access.may_write():
        submission.show(connection)
    else:
        st.caption("This dashboard is read-only, so nothing can be submitted or changed here.")


def _live(connection: Connection, states: list[str]) -> list[Row]:
    ids = []
    for state in states:
        asked = search.Search(filters.matching(status=state, archived=False))
        ids += (
            lifecycle.next_up(connection, _ROWS)
            if state == "queued"
            else search.ids(connection, asked, _ROWS)
        )
    return lookup.list_runs(connection, ids)


def _rows(connection: Connection, view: str) -> list[Row]:
    if view == _VIEWS[0]:
        return _live(connection, ["running", "queued"])
    states = {"ended badly": UNSUCCESSFUL, "succeeded": "succeeded"}.get(view)
    asked = search.Search(filters.matching(status=states, archived=view == "archived"))
    return lookup.list_runs(connection, search.ids(connection, asked, _ROWS))


def _runs(rows: list[Row], view: str) -> None:
    if not rows:
        st.caption("None.")
        return
    keys = ["run", "study", "experiment", "seed", "status", "owner", "host", "created_at", "error"]
    picked = address.pick_rows(
        run_table.frame(list(map(run_table.line, rows)), keys),
        [row["run_id"] for row in rows],
        column_config=run_table.CONFIG,
        height=widgets.height(rows, 10),
    )
    ids = [row["id"] for row in rows if row["run_id"] in picked]
    with st.container(horizontal=True, vertical_alignment="center"):
        for label, (action, did, views) in _ACTIONS.items() if access.may_write() else ():
            if view in views:
                work = partial(_change, action, did, ids)
                st.button(label, on_click=widgets.act, args=[work], disabled=not ids)
        more = " Only the first are listed; the Runs page has all." if len(rows) >= _ROWS else ""
        st.caption(f"{count(len(rows), 'run')}, {len(ids)} ticked.{more}")


def _change(action: Callable[..., int], did: str, ids: list[int], connection: Connection) -> str:
    changed = action(connection, ids)
    address.clear_rows()
    rest = f"; that does not apply to {len(ids) - changed}" if changed < len(ids) else ""
    return f"{did} {count(changed, 'run')}{rest}."
