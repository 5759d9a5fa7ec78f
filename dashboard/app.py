"""The pages, their addresses, and what they all share."""

from collections.abc import Callable
from typing import Any

import streamlit as st
from sqlalchemy import Connection

from worldlab.core.errors import InputError
from worldlab.core.formats import escape_markdown
from worldlab.db import read
from worldlab.db.database import Database
from worldlab.db.location import locate
from worldlab.db.migrate import NoDatabaseError, open_database

from . import widgets
from .pages import (
    action_orders,
    constraints,
    fusion,
    intervention,
    permanence,
    probe,
    run,
    runs,
    sensors,
    simulator,
)

_REFRESH_SECONDS = 3


def show() -> None:
    """Draw the page that the address names."""
    st.set_page_config(page_title="worldlab", layout="wide", initial_sidebar_state=200)
    listing = _page("Runs", "runs", runs.show)
    home = st.Page(
        lambda: st.switch_page(listing), title="worldlab", default=True, visibility="hidden"
    )
    experiments = [
        _page("Sensors", "sensors", sensors.show),
        _page("Action orders", "action-orders", action_orders.show, simulator.show),
        _page("Fusion", "fusion", fusion.show),
    ]
    diagnostics = [
        _page("Probe", "probe", probe.show),
        _page("Permanence", "permanence", permanence.show),
        _page("Constraints", "constraints", constraints.show),
        _page("Intervention", "intervention", intervention.show),
    ]
    st.navigation(
        {
            "": [home, listing, _page("Run", "run", run.show)],
            "Experiments": experiments,
            "Diagnostics": diagnostics,
        },
        expanded=True,
    ).run()


@st.cache_resource(show_spinner=False)
def _database(location: str) -> Database:
    return open_database()


def _activity() -> object:
    """Something that differs whenever a run has been queued, started or ended."""
    try:
        with _database(str(locate())).read() as connection:
            return read.activity(connection)
    except InputError as error:
        return str(error)


@st.fragment(run_every=_REFRESH_SECONDS)
def _redraw_on_change(drawn: object) -> None:
    if _activity() != drawn:
        st.rerun()


def _page(
    title: str,
    address: str,
    body: Callable[[Connection], None],
    top: Callable[[], None] = lambda: None,
) -> Any:
    def draw() -> None:
        st.header(title, anchor=False)
        top()  # the part that needs no database
        drawn = _activity()
        try:
            with _database(str(locate())).read() as connection:
                body(connection)
        except NoDatabaseError:
            widgets.nothing_yet("There is no database here yet.", "worldlab demo")
        except InputError as error:
            st.error(escape_markdown(str(error)))
        _redraw_on_change(drawn)

    return st.Page(draw, title=title, url_path=address)
