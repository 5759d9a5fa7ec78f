"""The table builder, beside the SQL console."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import streamlit as st
from sqlalchemy import Connection

from ...core.analysis.requests.options import KEYS
from ...core.analysis.requests.shared import DIRECTIONS, FILE, STATISTICS
from ...core.analysis.requests.spelling import for_a_page
from ...core.analysis.requests.table import Style, TableRequest
from ...core.analysis.variants import OF_RESULTS
from ...core.basics.errors import InputError
from ...db import questions, studies
from ...db.read import study_results
from .. import visit
from ..components import address, comparison, refresh, widgets
from ..components.controls import controls
from . import console

_MOST_UNASKED = 2000
_REFERENCE = "reference.csv"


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
    offered: dict[str, Sequence[str]] = dict.fromkeys(["rows", "columns"], (*OF_RESULTS, *settings))
    offered |= {
        "pool": settings,
        "over": settings,
        "stat": [*STATISTICS, "all"],
        "better": DIRECTIONS,
    }
    offered["percent_of"] = metrics
    values: dict[str, Any] = {"studies": chosen, "metric": metrics, "card": False}
    # A visitor may not name a file of the server's.
    left = [
        o for o in TableRequest.options().values() if o.name not in values and o.form is not FILE
    ]
    plain = [each for each in left if each.name not in Style.options()]
    values |= controls([each for each in plain if each.form is KEYS], offered)
    values |= controls([each for each in plain if each.form is not KEYS], offered)
    reference = _reference_scores(values["over"])
    with st.expander("For print"):
        values |= controls([each for each in left if each not in plain], offered)
    with TemporaryDirectory() as folder:
        try:
            request = TableRequest(**values, normalise=_REFERENCE if reference else None)
            (file := Path(folder, _REFERENCE)).write_text(reference, "utf-8")
            asked = replace(request, normalise=file) if reference else request
            grid = questions.table(connection, asked, variants)
        except InputError as error:
            raise InputError(for_a_page(str(error).replace(f"{folder}/", ""))) from None
    widgets.grid(grid, "table", request)


def _reference_scores(over: Sequence[str]) -> str:
    """The text of the file that `normalise` names, which the command needs beside it."""
    box = visit.control("normalise", visit.get("normalise"), lambda typed: {"normalise": [typed]})
    with st.expander("Normalise"):
        st.text_area(
            "Each task's low and high score, as CSV or pasted from a spreadsheet",
            box.first,
            placeholder=f"{','.join(over) or 'task'},low,high\nPong,-20.7,14.6",
            key=box.key,
        )
        if not (text := visit.get("normalise")).strip():
            return ""
        label = f"Save as {_REFERENCE}, for the command"
        st.download_button(label, lambda: text, _REFERENCE, on_click="ignore", type="tertiary")
    return text
