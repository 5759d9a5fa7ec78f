"""On a run's page: a training run's evaluations, and an evaluation's way back to its weights."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import pandas as pd
import streamlit as st
from sqlalchemy import Connection

from ...core.analysis import labels
from ...core.analysis.card import is_card
from ...core.analysis.evaluations import model_name, on_card
from ...core.analysis.variants import Row, Variant
from ...core.analysis.verdicts import on_split, scored_splits
from ...core.basics.errors import InputError
from ...core.basics.formats import escape_markdown, rounded
from ...core.basics.values import group_by
from ...db.read import lookup, run_files, study_results
from ..components import address, widgets

IN_MEMORY = "the model as the script held it"


def among(connection: Connection, runs: Sequence[Row]) -> list[tuple[Row, Variant]]:
    """Those of some runs that evaluate a training run, each with its config."""
    found: dict[int, tuple[Row, Variant]] = {}
    for study, alike in group_by(runs, lambda run: run["study"]).items():
        for variant in study_results.variants(
            connection, [study], {r["config_hash"] for r in alike}
        ):
            found |= {run["id"]: (run, variant) for run in variant.runs if run["evaluates"]}
    return [found[run["id"]] for run in runs if run["id"] in found]


def weights(evaluation: Row, variant: Variant, files: Sequence[Row]) -> Row | None:
    """The version of its training run's artifact that an evaluation loaded, if it loaded one."""
    sha256, model = json.loads(evaluation["requires"])["checkpoint"], variant.config["model"]
    same = [each for each in files if each["sha256"] == sha256]
    named = [each for each in same if each["name"].rstrip("/") == model["checkpoint"]]
    exact = [each for each in named if model.get("step") in (None, each["step"])]
    return next(reversed(exact or same), None)


def weights_in_words(file: Row | None, variant: Variant) -> str:
    """Such as 'last.pt, step 2,000'."""
    if file is None:
        named = variant.config["model"]["checkpoint"]
        return f"a version of {named} that the run no longer has" if named else IN_MEMORY
    return str(file["name"] + ("" if file["step"] is None else f", step {file['step']:,}"))


def show(connection: Connection, training: Row, found: Sequence[tuple[Row, Variant]]) -> None:
    """A row for each evaluation of a run, with its result on the report card in this seed."""
    widgets.section(
        "Evaluations", "Each test's leading result, for the model that this run trained."
    )
    files, rows = run_files.artifacts(connection, training["id"]), []
    for run, variant in (each for each in found if not is_card(each[1])):
        page = address.of("run", id=run["run_id"])
        about = {
            "model": model_name(variant) or "",
            "weights": weights_in_words(weights(run, variant, files), variant),
            "data": labels.data_of([variant]),
            "result": _result(connection, run, variant) or labels.state(run),
        }
        escaped = {key: escape_markdown(text) for key, text in about.items()}
        rows.append({"test": address.markdown(run["experiment"], page)} | escaped)
    with st.container(key="evaluations"):
        if rows:
            st.table(pd.DataFrame(rows), border="horizontal", hide_index=True)
        for study in dict.fromkeys(run["study"] for run, variant in found if is_card(variant)):
            address.link(f"The report card of {study}", "report-card", study=study)


def _result(connection: Connection, run: Row, variant: Variant) -> str:
    """The model's and its baseline's on each split. Nothing, unless the run counts."""
    stored, said = lookup.results(connection, run["id"]) if run["counts"] else [], []
    with suppress(InputError):  # a test that is not installed here, or another version of it
        for split in scored_splits(replace(variant, results=stored)):
            wanted = [vars(each) | {"split": split} for each in on_card(variant)]
            rows = [row for each in wanted for row in stored if each.items() <= row.items()]
            values = ", against ".join(f"{labels.method(r)} {rounded(r['value'])}" for r in rows)
            said += [f"{on_split(labels.metric_at(rows[0]), split)}: {values}"] if rows else []
    return "; ".join(said)
