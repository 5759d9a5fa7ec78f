"""One run in detail."""

from contextlib import closing
from functools import partial

import pandas as pd
import streamlit as st
from sqlalchemy import Connection

from worldlab.core.flat import flatten, spell
from worldlab.core.formats import escape_markdown, rounded
from worldlab.db import blobs, labels, read, search
from worldlab.db.database import Database
from worldlab.db.location import locate
from worldlab.db.read import Row
from worldlab.db.summary import summarise, variants

from .. import study, widgets
from ..charts.curves import curves

_CHOICES = 200
_LOG_CHARACTERS = 100_000


def show(connection: Connection) -> None:
    """The run that the address names, or else the latest."""
    recent = {
        row["run_id"]: row
        for row in read.list_runs(connection, search.ids(connection, search.Search(), _CHOICES))
    }
    if not recent:
        widgets.nothing_yet("No run is stored.", "worldlab demo")
        return
    if asked := st.query_params.get("id"):
        linked = read.find_run(connection, asked)
        recent[linked["run_id"]] = linked
        st.query_params["id"] = linked["run_id"]

    def name(run_id: str) -> str:
        row = recent[run_id]
        return f"{run_id[:8]} · {row['study']} · {row['experiment']} · seed {row['seed']}"

    run = recent[widgets.choose("Run", "id", list(recent), name)]
    st.markdown(escape_markdown(" · ".join(filter(None, [labels.state(run), labels.dataset(run)]))))
    if run["error"]:
        st.error(escape_markdown(run["error"]))
    if run["traceback"]:
        st.code(run["traceback"], language=None)
    if run["upstream_run_id"]:
        st.markdown(
            f"Builds on run [{run['upstream_run_id'][:8]}](run?id={run['upstream_run_id']})."
        )

    _results(connection, run)
    _curves(connection, run)
    for variant in variants(connection, run["study"], [run["config_hash"]]):
        if (summary := summarise(connection, variant)).judgements:
            study.claims(summary)
    left, right = st.columns(2)
    with left:
        widgets.section("Config")
        widgets.pairs({key: spell(value) for key, value in flatten(run["config"]).items()})
    with right:
        widgets.section("Provenance")
        widgets.pairs(labels.provenance(run))
    _files(connection, run)


def _results(connection: Connection, run: Row) -> None:
    if results := read.results(connection, run["id"]):
        widgets.section("Results")
        for row in results:
            row.update(
                method=labels.method(row),
                condition=labels.place(row),
                value=rounded(row["value"], 5),
            )
        widgets.table(
            results,
            ["method", "metric", "split", "condition", "value", "n", "denominator", "population"],
        )
    if budgets := read.budgets(connection, run["id"]):
        widgets.section(
            "Information budgets",
            "What each method was handed at test time, and in training besides.",
        )
        shown = [row | {"method": labels.method(row)} for row in budgets]
        widgets.table(
            shown,
            ["method", "reads", "supervision", "train_units", "updates", "parameters"],
            height="content",
        )


def _curves(connection: Connection, run: Row) -> None:
    if points := read.view(connection, "v_curves", run_id=run["run_id"]):
        widgets.section("Curves")
        columns = st.columns(2)
        for index, (name, frame) in enumerate(pd.DataFrame(points).groupby("name")):
            with columns[index % 2]:
                widgets.chart(curves(frame, str(name)), f"curve-{index}", frame["value"])


def _files(connection: Connection, run: Row) -> None:
    if artifacts := read.artifacts(connection, run["id"]):
        widgets.section("Artifacts")
        with st.container(horizontal=True):
            for each in artifacts:
                label = escape_markdown(f"{each['name']} ({each['size_bytes'] / 1e6:.2f} MB)")
                st.download_button(
                    label, partial(_download, each["sha256"]), each["name"], on_click="ignore"
                )
    if log := read.log(connection, run["id"]):
        cut = len(log) > _LOG_CHARACTERS
        widgets.section("Log", "Only the end is shown; worldlab logs prints it all." if cut else "")
        st.code(
            log[-_LOG_CHARACTERS:], language=None, height=360 if log.count("\n") > 16 else "content"
        )


def _download(sha256: str) -> bytes:
    """Called on the click, long after the page's own transaction has ended."""
    with closing(Database(locate(), read_only=True)) as database, database.read() as connection:
        return blobs.get(connection, sha256)
