"""The run list."""

import streamlit as st
from sqlalchemy import Connection

from worldlab.core.flat import differences
from worldlab.core.text import count
from worldlab.db import labels, read, search
from worldlab.db.schema import STATES

from .. import widgets

_LIMIT = 500


def show(connection: Connection) -> None:
    """The latest runs that match the filters, each with a link to its page."""
    options = {key: read.distinct(connection, key) for key in ("study", "experiment")}
    if not options["study"]:
        widgets.nothing_yet("No run is stored.", "worldlab demo")
        return
    match = {}
    for column, (key, values) in zip(
        st.columns(3), (options | {"status": list(STATES)}).items(), strict=True
    ):
        with column:
            match[key] = (
                widgets.choose(key.capitalize(), key, ["", *values], lambda v: v or "All") or None
            )
    asked = search.Search(search.equal(**match))
    rows = read.list_runs(connection, search.ids(connection, asked, _LIMIT))
    total = search.count(connection, asked)
    st.caption(
        count(total, "run") + (f"; the latest {_LIMIT} are shown." if total > _LIMIT else ".")
    )

    for study, experiment in {(row["study"], row["experiment"]) for row in rows}:
        alike = [row for row in rows if (row["study"], row["experiment"]) == (study, experiment)]
        for row, label in zip(alike, differences([row["config"] for row in alike]), strict=True):
            row["differs in"] = label
    for row in rows:
        row.update(
            run=f"run?id={row['run_id']}", status=labels.state(row), dataset=labels.dataset(row)
        )
    columns = [
        "run",
        "study",
        "experiment",
        "seed",
        "status",
        "dataset",
        "differs in",
        "duration_s",
        "owner",
        "created_at",
        "error",
    ]
    widgets.table(
        rows,
        [name for name in columns if any(row[name] not in (None, "") for row in rows)],
        height="content" if len(rows) < 18 else 640,
        column_config={
            "run": st.column_config.LinkColumn(display_text=r"id=(.{8})"),
            "duration_s": st.column_config.NumberColumn("seconds", format="%.1f"),
            "dataset": st.column_config.TextColumn(width=180),
            "created_at": "created (UTC)",
        },
    )
