"""What is running, each recent study's main result, what failed and what held."""

import streamlit as st
from sqlalchemy import Connection

from ...core.analysis.variants import Row
from ...core.basics.formats import escape_markdown
from ...core.basics.text import count
from ...core.experiments.every_test.experiment import NAME as ALL
from ...db import studies
from ...db.queue import workers
from ...db.read import lookup, overview, study_results
from ...db.reviews import reviewed
from ..components import address, refresh, run_table, widgets
from ..drawing import on_page
from ..experiment_pages import claims, links
from ..experiment_pages.main_result import latest_card, main_result

_STUDIES, _RUNNING, _FAILURES, _LATEST_RUNS, _CONFIGS = 6, 5, 5, 12, 3


def show(connection: Connection) -> None:
    """What is running, a page of studies, the latest failures, and the claims board."""
    refresh.on_lab()
    if not (names := studies.names(connection)):
        widgets.no_runs()
        return
    _running(connection)
    number = min(address.page_number(), (len(names) - 1) // _STUDIES)
    latest = overview.progress(connection, _STUDIES, skip=number * _STUDIES)
    first, last = number * _STUDIES + 1, number * _STUDIES + len(latest)
    which = f"{first:,} to {last:,} of {len(names):,}, the latest first."
    widgets.section("Studies", which if len(names) > _STUDIES else "")
    with_cards = lookup.studies_of(connection, ALL)
    # A card takes the page's width and every test's results, so only the latest is drawn.
    wide = next((row for row in latest if row["name"] in with_cards), None)
    whole = st.container(key="studies")
    above, grid = whole.container(), whole.container(horizontal=True, key="grid-of-3")
    for index, row in enumerate(latest):
        place = above if row is wide else grid
        with place.container(border=True, height="stretch", key=f"study-{index}"):
            _study(connection, row, has_card=row["name"] in with_cards, as_card=row is wide)
    with st.container(horizontal=True):
        address.turn_pages(number, last < len(names))
    if failures := overview.failures(connection, _FAILURES):
        widgets.section("Recent failures")
        run_table.show(failures, ["study", "seed", "status", "created_at", "error"])
        address.link("Retry or archive them", "queue", show="ended badly", study="")
    _board(connection, names)


def _running(connection: Connection) -> None:
    """One line if nothing is, so that the pictures come first."""
    running, queued = overview.running(connection, _RUNNING + 1), overview.waiting(connection)
    live = len(workers.live(connection))
    refresh.on(lambda connection: len(workers.live(connection)))
    refresh.on_runs([each["id"] for each in running])
    said = [f"These are the latest {_RUNNING}."] if len(running) > _RUNNING else []
    said += [] if running else ["Nothing is running."]
    if queued:
        said.append(f"Queued: {queued:,}{' or more' if queued == overview.MOST_COUNTED else ''}.")
    said.append(f"Workers alive: {live:,}." if live else "No worker is alive.")
    said += ["worldlab worker starts one."] if queued and not live else []
    with st.container(key="running"):
        if running:
            widgets.section("Running", " ".join(said))
            keys = ["study", "experiment", "name", "seed", "status", "owner", "created_at"]
            run_table.show(running[:_RUNNING], keys)
        else:
            st.caption(" ".join(said))


def _study(connection: Connection, row: Row, *, has_card: bool, as_card: bool) -> None:
    name = row["name"]
    title = address.markdown(name, address.of("study", study=name))
    runs = address.markdown(run_table.states(row), address.of("runs", study=name))
    st.markdown(f"**{title}**  \n:small[{runs} · {escape_markdown(row['owner'])}]")
    if has_card:
        address.link("Its report card", "report-card", study=name)
    with widgets.refusals():
        if as_card and (card := latest_card(connection, name)):
            st.vega_lite_chart(spec=on_page.spec(card[0]), width="stretch")
            st.caption(escape_markdown(card[1]))
            return
        if (found := main_result(connection, name)) is None:
            st.caption("Its latest runs have no results yet.")
            return
        st.vega_lite_chart(spec=on_page.spec(found.chart), width="stretch")
        last, shown = found.variants[-1], sum(len(each.runs) for each in found.variants)
        about = [found.about]
        if shown < row["n_runs"] - row["states"]["archived"]:
            about.append(f"Only {count(len(found.variants), 'recent config')}.")
        words = escape_markdown(" ".join(about))
        if not last.tracked:
            words += f" {address.markdown(last.keys['experiment'] + ' →', links.of_config(last))}"
        st.caption(words)


def _board(connection: Connection, names: list[str]) -> None:
    widgets.section("Claims", claims.EXPLAINED)
    with st.columns(3)[0]:
        chosen = address.study(names, "The latest of each experiment", follow=False)
    reviews, longer = [], []
    for name in [chosen] if chosen else overview.latest_of_each(connection):
        found = [v for v in study_results.latest(connection, name, _LATEST_RUNS) if not v.tracked]
        reviews += reviewed(connection, found[-_CONFIGS:], found)[::-1]
        if len(found) > _CONFIGS:
            longer.append(name)
    claims.board(reviews, with_study=True, opened=bool(chosen))
    if longer:
        words = (
            f"Only the latest configs of {', '.join(longer)} are here; worldlab claims lists all."
        )
        st.caption(escape_markdown(words))
    if not any(each.judgements for each in reviews):
        st.info("No claims here: they come with experiments, and not with tracked scripts.")
