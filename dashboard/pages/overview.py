"""What ran, what failed and what held."""

import pandas as pd
import streamlit as st
from sqlalchemy import Connection

from ...core.analysis import labels
from ...core.analysis.variants import Row
from ...core.basics.formats import escape_markdown
from ...db import studies
from ...db.queue import workers
from ...db.read import overview, study_results
from ...db.reviews import reviewed
from ..components import address, refresh, run_table, widgets
from ..experiment_pages import claims

_STUDIES, _FAILURES, _LATEST_RUNS, _CONFIGS = 10, 5, 12, 3


def show(connection: Connection) -> None:
    """The latest studies and failures, and the claims board."""
    refresh.on_lab()
    if not (latest := overview.progress(connection, _STUDIES)):
        widgets.no_runs()
        return
    names = studies.names(connection)
    live = workers.live(connection)
    refresh.on(lambda connection: len(workers.live(connection)))
    said = [f"The {_STUDIES} with the latest runs."] if len(names) > _STUDIES else []
    said.append(f"Workers alive: {len(live):,}." if live else "No worker is alive.")
    if not live and any(row["states"]["queued"] for row in latest):
        said.append("worldlab worker starts one.")
    widgets.section("Studies", " ".join(said))
    _studies(latest)
    if failures := overview.failures(connection, _FAILURES):
        widgets.section("Recent failures")
        run_table.show(failures, ["study", "seed", "status", "created_at", "error"])
        address.link("Retry or archive them", "queue", show="ended badly", study="")
    _board(connection, names)


def _studies(latest: list[Row]) -> None:
    lines = [
        {
            "study": address.markdown(row["name"], address.of("study", study=row["name"])),
            "experiment": escape_markdown(row["experiment"]),
            "data": escape_markdown(labels.dataset(row)),
            "runs": address.markdown(run_table.states(row), address.of("runs", study=row["name"])),
            "owner": escape_markdown(row["owner"]),
        }
        for row in latest
    ]
    st.container(key="studies").table(pd.DataFrame(lines), border="horizontal", hide_index=True)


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
