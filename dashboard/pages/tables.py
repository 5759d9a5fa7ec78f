"""The table builder, beside the SQL console."""

from functools import partial
from typing import Any, get_args

import streamlit as st
from sqlalchemy import Connection

from ...core.analysis.requests.recipes import Recipe
from ...core.analysis.summary import Spread, Statistic
from ...core.analysis.tables.grid import Layout
from ...core.analysis.tables.tabulate import tabulate
from ...core.analysis.variants import DIRECTIONS, OF_RESULTS
from ...db import studies
from ...db.read import study_results
from ...db.reviews import headlines_of
from ..components import address, comparison, refresh, widgets
from . import console

_MOST_UNASKED = 2000


def show(connection: Connection) -> None:
    """Only the tab that is open is worked out."""
    bodies = {"Table builder": _builder, "SQL console": console.show}
    address.tabs("tab", {name: partial(body, connection) for name, body in bodies.items()})


def _builder(connection: Connection) -> None:
    if not (names := studies.names(connection)):
        widgets.no_runs()
        return
    first, second, third = st.columns(3)
    with first:
        chosen = [address.study(names)]
    with second:
        chosen += [
            each
            for each in address.several("Beside", "beside", names, "No other study")
            if each not in chosen
        ]
    refresh.on_studies(chosen)
    size = studies.size(connection, chosen)
    if size > _MOST_UNASKED and not address.flag(
        f"Read all {size:,} runs, which takes a while", "all"
    ):
        return
    variants = study_results.with_every_result(
        connection, study_results.variants(connection, chosen)
    )
    if not (metrics := comparison.metrics(variants)):
        st.info("These studies have no results yet.")
        return
    with third:
        metrics = address.several("Metrics", "metric", metrics, metrics[0]) or metrics[:1]

    settings = sorted({key for each in variants for key in each.keys})
    keys: dict[str, Any] = {}
    for column, (key, options, blank) in zip(
        st.columns(4),
        [
            ("rows", [*OF_RESULTS, *settings], "Method, and settings that vary"),
            ("columns", [*OF_RESULTS, *settings], "Metric, and what else varies"),
            ("pool", settings, "No setting is averaged over"),
            ("over", settings, "No setting names a task"),
        ],
        strict=True,
    ):
        with column:
            title = "Over tasks" if key == "over" else key.capitalize()
            keys[key] = address.several(title, key, options, blank)
    columns = st.columns([4, 2, 2, 2, 2])
    with columns[0]:
        text = address.text("Filter", "where", "split = test and lr < 0.01", widgets.FILTER_HELP)
    with columns[1]:
        keys["statistic"] = address.choose("Statistic", "stat", get_args(Statistic))
    with columns[2]:
        keys["spread"] = address.optional("Spread", "spread", get_args(Spread), "95% interval")
    with columns[3]:
        keys["digits"] = address.choose("Digits", "digits", [3, 2, 4, 5, 6])
    with columns[4]:
        keys["better"] = address.optional("Better", "better", DIRECTIONS, "As recorded")
    layout, where = Layout(**keys), [part.strip() for part in text.split(";")]
    shown = [*layout.rows, *layout.columns]
    variants = headlines_of(connection, variants, {"metric": metrics}, where, shown=shown)
    asked = {"metric": metrics, "where": list(filter(None, where))} | keys
    asked["stat"] = asked.pop("statistic")
    usual = {"stat": "mean", "digits": 3}
    recipe = Recipe("table", chosen, {k: v for k, v in asked.items() if v != usual.get(k)})
    widgets.grid(tabulate(variants, layout), "table", recipe)
