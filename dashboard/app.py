"""The pages, their addresses, and what they all share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st
from sqlalchemy import Connection

from ..core.analysis.verdicts import Review
from ..core.basics.errors import InputError
from ..db.engine.migrate import NoDatabaseError
from ..db.read.overview import activity
from . import access
from .components import address, widgets
from .experiment_pages import (
    action_orders,
    constraints,
    declared,
    fusion,
    intervention,
    parts,
    permanence,
    probe,
    sensors,
    simulator,
)
from .pages import card, compare, datasets, overview, queue, run, runs, tables

_REFRESH_SECONDS = 3
_STYLE = "<style>[data-testid=stMainBlockContainer]{padding:3rem 2.5rem 5rem}</style>"

Pulse = Callable[[Connection], object]


def show() -> None:
    """Draw the page that the address names."""
    st.set_page_config(page_title="worldlab", layout="wide", initial_sidebar_state=200)
    st.html(_STYLE)
    lab = [
        _page("Overview", "overview", overview.show, activity),
        _page("Runs", "runs", runs.show, runs.pulse),
        _page("Run", "run", run.show, run.pulse),
        _page("Compare", "compare", compare.show, compare.pulse),
        _page("Tables", "tables", tables.show, pulse=None),
        _page("Queue", "queue", queue.show, queue.pulse),
        _page("Datasets", "datasets", datasets.show, datasets.pulse),
    ]
    home = st.Page(
        lambda: st.switch_page(lab[0]), title="worldlab", default=True, visibility="hidden"
    )
    of_orders = partial(declared.show, experiment="action-order", own_page=action_orders.show)
    experiments = [
        _page("Report card", "report-card", card.show),
        _experiment("Open loop", "open-loop"),
        _page("Sensors", "sensors", sensors.show),
        _page("Action orders", "action-orders", of_orders, top=simulator.show),
        _experiment("Fusion", "fusion", fusion.show),
        _page("Any experiment", "experiment", declared.show_any),
    ]
    diagnostics = [
        _experiment("Probe", "probe", probe.show),
        _experiment("Permanence", "permanence", permanence.show),
        _experiment("Constraints", "constraints", constraints.show),
        _experiment("Intervention", "intervention", intervention.show),
    ]
    sections = {"": [home, *lab], "Experiments": experiments, "Diagnostics": diagnostics}
    st.navigation(sections, expanded=True).run()


def _experiment(
    title: str, name: str, own_page: Callable[[Connection, Review], None] | None = None
) -> Any:
    return _page(title, name, partial(declared.show, experiment=name, own_page=own_page))


def _feel(pulse: Pulse) -> object:
    try:
        with access.read() as connection:
            return pulse(connection)
    except InputError as error:
        return str(error)


@st.fragment(run_every=_REFRESH_SECONDS)
def _redraw_on_change(pulse: Pulse, drawn: object) -> None:
    if _feel(pulse) != drawn:
        st.rerun()


def _page(
    title: str,
    path: str,
    body: Callable[[Connection], None],
    pulse: Pulse | None = parts.pulse,
    top: Callable[[], None] | None = None,
) -> Any:
    """It is drawn again whenever `pulse` differs. `top` is a part that needs no database."""
    beat = pulse or (lambda connection: None)

    def draw() -> None:
        st.header(title, anchor=False)
        if not access.let_in():
            return
        if top:
            top()
            st.divider()
        drawn = None
        with widgets.refusals():
            try:
                with access.read() as connection:
                    body(connection)
                    # Of the same moment as the page, and once the page has settled its address.
                    drawn = beat(connection)
            except NoDatabaseError:
                widgets.nothing_yet("There is no database here yet.", "worldlab demo")
        _redraw_on_change(beat, _feel(beat) if drawn is None else drawn)

    return address.register(st.Page(draw, title=title, url_path=path), path)
