"""Draw a page again when what it shows has changed. As it reads, a page says what that is."""

import time
from collections.abc import Callable, Collection
from functools import partial

import streamlit as st
from sqlalchemy import Connection

from ...core.basics.errors import InputError
from ...core.basics.formats import escape_markdown
from ...db.engine.database import UnavailableError
from ...db.read import overview
from .. import access

SECONDS = 3
# A page that is slow to draw rests so many times as long before it is drawn again.
_REST = 3

ChangeQuery = Callable[[Connection], object]
"""Cheap to ask, and different whenever something has changed."""


def on(query: ChangeQuery) -> None:
    """Redraw the page when this gives another answer."""
    st.session_state["change queries"].append(query)


def on_lab() -> None:
    """Redraw it when any run is queued, starts, ends, or is archived or deleted."""
    on(overview.activity)


def on_studies(names: Collection[str], *, live: bool = False) -> None:
    """Redraw it when a run of these studies changes. With `live`, a new point is a change too."""
    on(partial(overview.standing_of_studies, names=list(names), live=live))


def on_runs(ids: Collection[int]) -> None:
    """Redraw it when one of these runs changes at all."""
    on(partial(overview.standing_of_runs, ids=list(ids)))


def begin() -> None:
    """Forget what the last page asked for."""
    st.session_state["change queries"] = [overview.study_count]
    st.session_state["began drawing"] = time.monotonic()


def current_state(connection: Connection) -> object:
    """The answer of every query."""
    return [query(connection) for query in st.session_state["change queries"]]


def watch(drawn: object) -> None:
    """`drawn` is the `current_state` of the page's own transaction, or the error that ended it."""
    now = time.monotonic()
    _redraw_on_change(drawn, now, now + _REST * (now - st.session_state["began drawing"]))


@st.fragment(run_every=SECONDS)
def _redraw_on_change(drawn: object, since: float, rested: float) -> None:
    if access.visitor() is None:
        st.rerun()
    if time.monotonic() < max(since + SECONDS / 2, rested):
        return
    try:
        with access.read() as connection:
            state = current_state(connection)
    except InputError as error:
        state = str(error)
        if isinstance(error, UnavailableError) and not isinstance(drawn, str):
            # The page stays as it is, and so does whatever has been typed into it.
            st.warning(escape_markdown(f"{error} This page may be out of date until it is back."))
            return
    if state != drawn:
        st.rerun()
