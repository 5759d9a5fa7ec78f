"""What ran, what failed and what held."""

from collections import Counter

import pandas as pd
import streamlit as st
from sqlalchemy import Connection

from ...core.analysis import labels
from ...core.analysis.variants import Row
from ...core.basics.formats import escape_markdown
from ...db import studies
from ...db.queue import workers
from ...db.read import overview, study_results
from ...db.schema import STATES
from ..components import address, run_table, widgets
from ..experiment_pages import parts

_STUDIES, _FAILURES, _LATEST_RUNS, _CONFIGS = 10, 5, 12, 3


def show(connection: Connection) -> None:
    """The latest studies and failures, and the claims board."""
    if not (latest := overview.progress(connection, _STUDIES)):
        widgets.no_runs()
        return
    names = studies.names(connection)
    live = workers.live(connection)
    said = [f"The {_STUDIES} with the latest runs."] if len(names) > _STUDIES else []
    said.append(f"Workers alive: {len(live):,}." if live else "No worker is alive.")
    if not live and any(row["states"]["queued"] for row in latest):
        said.append("worldlab worker starts one.")
    widgets.section("Studies", " ".join(said))
    _studies(latest)
    if failures := overview.failures(connection, _FAILURES):
        widgets.section("Recent failures")
        run_table.show(failures, ["study", "seed", "status", "created_at", "error"])
        address.link("Retry or archive them", "queue", show="ended badly")
    _board(connection, names)


def _studies(latest: list[Row]) -> None:
    lines = []
    for row in latest:
        states: Counter[str] = row["states"]
        counted = sum(states[state] for state in STATES)
        lines.append(
            {
                "runs": address.of("runs", study=row["name"]),
                "study": row["name"],
                "experiment": row["experiment"],
                "data": labels.dataset(row),
                "succeeded": states["succeeded"] / max(counted, 1),
                "states": ", ".join(
                    f"{states[s]:,} {s}" for s in (*STATES, "archived") if states[s]
                ),
                "owner": row["owner"],
            }
        )
    st.dataframe(
        pd.DataFrame(lines),
        hide_index=True,
        height="content",
        column_config={
            "runs": st.column_config.LinkColumn("", display_text="runs", width=50),
            "succeeded": st.column_config.ProgressColumn(format="percent", max_value=1, width=130),
        },
    )


def _board(connection: Connection, names: list[str]) -> None:
    widgets.section("Claims", parts.CLAIMS_EXPLAINED)
    with st.columns(3)[0]:
        chosen = address.optional("Study", "study", names, "The latest of each experiment")
    reviews, longer = [], []
    for name in [chosen] if chosen else overview.latest_of_each(connection):
        found = [v for v in study_results.latest(connection, name, _LATEST_RUNS) if not v.tracked]
        reviews += parts.reviewed(connection, found[-_CONFIGS:], found)
        if len(found) > _CONFIGS:
            longer.append(name)
    judged = [each for each in reviews if each.judgements]
    judged.sort(key=lambda each: not any(claim.published for claim in each.judgements))
    for index, each in enumerate(judged):
        about = [each.variant.keys["study"], each.label, labels.data_of([each.variant])]
        title = escape_markdown(" · ".join(filter(None, about)))
        tally = Counter(claim.verdict for claim in each.judgements)
        marks = " ".join(parts.badge(verdict, tally[verdict]) for verdict in sorted(tally))
        with st.expander(f"{title} {marks}", expanded=not index or bool(chosen)):
            parts.claims_table(each)
    if longer:
        words = (
            f"Only the latest configs of {', '.join(longer)} are here; worldlab claims lists all."
        )
        st.caption(escape_markdown(words))
    if not judged:
        st.info("No claims here: they come with experiments, and not with tracked scripts.")
