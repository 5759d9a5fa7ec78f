"""The table builder, beside the SQL console."""

from typing import Any, get_args

import streamlit as st
from sqlalchemy import Connection

from ...core.analysis.table import Layout, Spread, Statistic, tabulate
from ...core.analysis.variants import OF_RESULTS, parse_filters
from ...db import studies
from ...db.read import study_results
from ..components import address, comparison, widgets
from . import console

_MOST_UNASKED = 2000


def show(connection: Connection) -> None:
    """Only the tab that is open is worked out."""
    tabs = st.tabs(
        ["Table builder", "SQL console"], key="tab", on_change="rerun", bind="query-params"
    )
    for tab, body in zip(tabs, (_builder, console.show), strict=True):
        if tab.open:
            with tab, widgets.refusals():
                body(connection)


def _builder(connection: Connection) -> None:
    if not (names := studies.names(connection)):
        widgets.no_runs()
        return
    first, second, third = st.columns(3)
    with first:
        chosen = [address.choose("Study", "study", names)]
    with second:
        chosen += [
            each
            for each in address.several("Beside", "beside", names, "No other study")
            if each not in chosen
        ]
    size = studies.size(connection, chosen)
    if size > _MOST_UNASKED and not address.flag(
        f"Read all {size:,} runs, which takes a while", "all"
    ):
        return
    groups = study_results.load(connection, chosen, curves=True)
    if not (metrics := comparison.metrics(groups)):
        st.info("These studies have no results yet.")
        return
    with third:
        metrics = address.several("Metrics", "metric", metrics, metrics[0]) or metrics[:1]

    settings = sorted({key for group in groups for key in group.keys})
    keys: dict[str, Any] = {}
    for column, (key, options, blank) in zip(
        st.columns(3),
        [
            ("rows", [*OF_RESULTS, *settings], "Method, and settings that vary"),
            ("columns", [*OF_RESULTS, *settings], "Metric, and what else varies"),
            ("pool", settings, "No setting is averaged over"),
        ],
        strict=True,
    ):
        with column:
            keys[key] = address.several(key.capitalize(), key, options, blank)
    columns = st.columns([3, 2, 2, 2])
    with columns[0]:
        text = address.text(
            "Only", "where", "split=test; condition=AB", "Repeat a key to allow several values."
        )
    with columns[1]:
        keys["statistic"] = address.choose("Statistic", "stat", get_args(Statistic))
    with columns[2]:
        keys["spread"] = address.optional("Spread", "spread", get_args(Spread), "95% interval")
    with columns[3]:
        keys["digits"] = address.choose("Digits", "digits", [3, 2, 4, 5, 6])
    layout = Layout(**keys)
    where = parse_filters(part.strip() for part in text.split(";") if part.strip())
    narrowed = study_results.tabled(
        groups, {"metric": metrics, **where}, [*layout.rows, *layout.columns]
    )
    widgets.grid(tabulate(narrowed, layout), "table")
