"""What ran, what failed and what held."""

from collections import Counter

import pandas as pd
import streamlit as st
from sqlalchemy import Connection

from worldlab.core.formats import escape_markdown
from worldlab.core.text import count
from worldlab.db import labels, overview, studies, workers
from worldlab.db.schema import STATES
from worldlab.db.summary import summarise, variants

from .. import address, listing, study, widgets

_STUDIES, _FAILURES, _LATEST_RUNS, _CONFIGS = 10, 5, 12, 3


def show(connection: Connection) -> None:
    """The latest studies and failures, and the claims board."""
    if not (latest := overview.progress(connection, _STUDIES)):
        widgets.no_runs()
        return
    names = studies.names(connection)
    live = workers.live(connection)
    more = f"The {_STUDIES} with the latest runs, of {len(names):,}. " * (len(names) > _STUDIES)
    waiting = any(row["states"]["queued"] for row in latest)
    hint = "; worldlab worker starts one" * (waiting and not live)
    widgets.section("Studies", f"{more}{count(len(live), 'worker')} alive{hint}.")
    _studies(latest)
    if failures := overview.failures(connection, _FAILURES):
        widgets.section("Recent failures")
        listing.show(failures, ["study", "seed", "status", "created_at", "error"])
        address.link("Retry or archive them", "queue", show="ended badly")
    _board(connection, names)


def _studies(latest: list[dict[str, object]]) -> None:
    lines = []
    for row in latest:
        states: Counter[str] = row["states"]  # type: ignore[assignment]
        counted = sum(states[state] for state in STATES)
        lines.append(
            {
                "runs": address.of("runs", study=str(row["name"])),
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
    widgets.section("Claims", study.CLAIMS_EXPLAINED)
    with st.columns(3)[0]:
        chosen = address.optional("Study", "study", names, "The latest of each experiment")
    judged = 0
    for name in [chosen] if chosen else overview.latest_of_each(connection):
        found = variants(connection, name, latest=_LATEST_RUNS)
        for variant in found[-_CONFIGS:]:
            if variant.tracked or not (summary := summarise(connection, variant)).judgements:
                continue
            judged += 1
            tally = Counter(each.verdict for each in summary.judgements)
            title = " · ".join(filter(None, [name, variant.label, study.title(variant)]))
            marks = " ".join(study.badge(verdict, tally[verdict]) for verdict in sorted(tally))
            notable = "fails" in tally or any(each.claim.published for each in summary.judgements)
            with st.expander(f"{escape_markdown(title)} {marks}", expanded=notable or bool(chosen)):
                study.claims_table(summary)
        if len(found) > _CONFIGS and not found[-1].tracked:
            st.caption(escape_markdown(f"{name} has more configs; worldlab claims lists them all."))
    if not judged:
        st.info("No claims here: they come with experiments, and not with tracked scripts.")
