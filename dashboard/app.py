"""The pages, their addresses, and what they all share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st
from sqlalchemy import Connection

from ..core.basics.errors import InputError
from ..core.basics.formats import escape_markdown
from ..core.experiments import registry
from ..db.engine.migrate import NoDatabaseError
from . import access, saved_views, visit
from .components import refresh, widgets
from .experiment_pages import links, page, simulator, unit
from .pages import card, compare, datasets, overview, queue, run, runs, study, tables

# In a narrow window, columns wrap before a chart or a box in them gets too small to read.
_STYLE = """<style>
[data-testid=stMainBlockContainer] { padding: 3.75rem 2.5rem 5rem }
[data-testid=stBottomBlockContainer] { padding: 0 2.5rem }
[data-testid=stMetricValue] * { font-size: 1.5rem; white-space: normal !important }
[data-testid=stMetricLabel] * { white-space: normal !important }
[data-testid=stColumn]:has(input) { min-width: 135px }
[data-testid=stColumn]:has([data-testid=stVegaLiteChart]) { min-width: min(340px, 100%) }
[class*=st-key-grid-of-] > * { flex: 0 0 100% !important; min-width: 0 }
@media (min-width: 860px) { .st-key-grid-of-2 > *, .st-key-grid-of-3 > * {
  flex-basis: calc(50% - 0.5rem) !important } }
@media (min-width: 1100px) { .st-key-grid-of-2-settings > * {
  flex-basis: calc(50% - 0.5rem) !important } }
@media (min-width: 1250px) { .st-key-grid-of-3 > * { flex-basis: calc(33.3% - 0.7rem) !important } }
</style>"""
_LOGO = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 132 32" width="132" height="32">
<text y="24" font-family="sans-serif" font-size="26" font-weight="bold" fill="#2B8FCB"
textLength="128" lengthAdjust="spacingAndGlyphs">worldlab</text></svg>"""

Body = Callable[[Connection], None]


def show() -> None:
    """Draw the page that the address names."""
    st.set_page_config(layout="wide", initial_sidebar_state=200)
    st.html(_STYLE)
    st.logo(_LOGO)
    home = partial(_draw, "Overview", "overview", overview.show, None)
    lab = [
        st.Page(home, title="worldlab", default=True, visibility="hidden"),
        _page("Overview", "overview", overview.show),
        _page("Study", "study", study.show),
        _page("Runs", "runs", runs.show),
        _page("Run", "run", run.show),
        _page("Compare", "compare", compare.show),
        _page("Tables", "tables", tables.show),
        _page("Queue", "queue", queue.show),
        _page("Datasets", "datasets", datasets.show),
        _page("One unit", "unit", unit.show, visibility="hidden"),
    ]
    experiments = [
        _page("Report card", "report-card", card.show),
        *(_experiment(name, path) for name, path in links.pages().items()),
        _page("Any experiment", "experiment", page.show_any),
    ]
    st.navigation({"": lab, "Experiments": experiments}, expanded=True).run()


def _experiment(name: str, path: str) -> Any:
    ours = name in registry.BUILT_IN
    title = (path if ours else name).replace("-", " ").capitalize()
    plots = registry.load(name).plots if ours else ()
    live = not callable(plots) and any(plot.kind == "simulator" for plot in plots)
    body = partial(page.show, experiment=name)
    return _page(title, path, body, simulator.show if live else None)


def _page(
    title: str, path: str, body: Body, last: Callable[[], None] | None = None, **options: Any
) -> Any:
    """`last` is a part at the foot of the page that needs no database."""
    return st.Page(partial(_draw, title, path, body, last), title=title, url_path=path, **options)


def _draw(title: str, path: str, body: Body, last: Callable[[], None] | None) -> None:
    st.set_page_config(page_title=f"{title} · worldlab")
    heading = st.container(horizontal=True, vertical_alignment="bottom")
    heading.header(title, anchor=False, width="stretch")
    visit.begin(path)
    if not access.let_in():
        return
    widgets.begin(title)
    refresh.begin()
    drawn: object
    try:
        with st.container(), access.read() as connection:
            with heading:
                saved_views.show(connection)
            with widgets.refusals():
                body(connection)
            drawn = refresh.current_state(connection)
    except NoDatabaseError as error:
        drawn = str(error)
        widgets.nothing_yet("There is no database here yet.", "worldlab demo")
    except InputError as error:
        drawn = str(error)
        st.error(escape_markdown(drawn))
    if last:
        widgets.begin(title)
        with st.container():
            last()
    with st.bottom:
        refresh.watch(drawn)
