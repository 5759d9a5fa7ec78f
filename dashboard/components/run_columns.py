"""Which settings and scores a list of runs shows, and how their cells and headings read."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import streamlit as st
from sqlalchemy import Connection

from ...core.analysis import labels
from ...core.analysis.evaluations import main_headline
from ...core.analysis.summary import samples
from ...core.analysis.variants import Row
from ...core.basics.formats import rounded
from ...core.basics.values import group_by
from ...core.contract import score_names
from ...core.contract.score_names import SCORE, SETTING
from ...core.experiments import registry
from ...core.harness.config import DATA
from ...db.read import lookup, study_results
from ..visit import Changes
from . import curve_panel, run_table, widgets

_USUAL_COLUMNS = 3


def show(
    connection: Connection,
    lines: list[Row],
    asked: list[str],
    usual: list[str],
    on_heading: Callable[[str], Changes],
) -> None:
    """The lines as a table to pick from. An `asked` column is shown even if it is empty."""
    one_study = len({line["study"] for line in lines}) == 1
    keys = [*asked, *usual]
    mixed = one_study and len({line["experiment"] for line in lines}) > 1
    own = ["run", "name", *(["experiment"] if mixed else [] if one_study else ["study"])]
    own += ["seed", "status"]
    rest = ["study", "experiment", "dataset", "tags", "duration_s", "owner", "created_at", "error"]
    every = list(dict.fromkeys([*own, *keys, *rest]))
    oracles = lookup.oracles(connection, [line["id"] for line in lines])
    config: dict[str, Any] = dict(run_table.CONFIG)
    for key in every:
        if key.startswith(SETTING):
            config[key] = st.column_config.Column(key.removeprefix(SETTING))
        elif key.startswith(SCORE):
            config[key] = {"label": labels.score(key.removeprefix(SCORE), oracles)}
            for line in (line for line in lines if isinstance(line.get(key), list)):
                line[key] = _said(line[key])
    frame = run_table.frame(lines, every, asked)
    for key in (key for key in keys if key in frame and frame[key].dtype == "Float64"):
        config[key] = st.column_config.NumberColumn(
            key.partition(".")[2] and config[key]["label"], format="%.4g"
        )
    if lines:
        ids = [line["run_id"] for line in lines]
        run_table.pick(frame, ids, config, widgets.height(lines), on_heading)


def automatic(connection: Connection, lines: list[Row], known: list[str]) -> list[str]:
    """The columns of the settings that vary and of the main results.

    Different studies and experiments have different keys, so several share one column of each.
    """
    of_models = _results_of_models(connection, lines)
    if len(alike := group_by(lines, itemgetter("study", "experiment"))) > 1:
        for line, told in zip(lines, run_table.with_settings(connection, lines), strict=True):
            line["settings"] = told["settings"]
        for own in alike.values():
            _say_results(connection, own, _main_results(own, known)[:2])
    for line in (line for line in lines if line["id"] in of_models):
        line["results"] = of_models[line["id"]]
    if len(alike) > 1:
        return ["settings", "results"]
    differing = [
        key
        for key in known
        if key.startswith(SETTING)
        and key != f"{SETTING}seed"
        and len({repr(line.get(key)) for line in lines}) > 1
    ]
    results = [*(["results"] if of_models else []), *_main_results(lines, known)]
    return differing[:_USUAL_COLUMNS] + results[:_USUAL_COLUMNS]


def _results_of_models(connection: Connection, lines: Sequence[Row]) -> dict[int, str]:
    """By id, the report card's result for each line that tests a user's model.

    It is often at one level of a sweep, such as the longest horizon, and so is no score.
    """
    tests = {each["id"]: each for each in lines if not each["tracked"]}
    said = {}
    for study, own in group_by(tests.values(), itemgetter("study")).items():
        for variant in study_results.variants(connection, [study], {e["config_hash"] for e in own}):
            if (headline := main_headline(variant)) is None:
                continue
            (loaded,) = study_results.with_results(connection, [variant], **vars(headline))
            for line in (tests[run["id"]] for run in variant.runs if run["id"] in tests):
                for row in (row for row in loaded.results if row["run_id"] == line["run_id"]):
                    # A line of all the seeds has no `run`.
                    value = _said(row["value"] if line["run"] else samples([loaded]))
                    mark = " (oracle)" if row["oracle"] else ""
                    said[line["id"]] = f"{labels.metric_at(row)}{mark} = {value}"
    return said


def _main_results(lines: Sequence[Row], known: list[str]) -> list[str]:
    """The keys of these lines' scores, the most telling first."""
    order = list(registry.meanings(lines[0]["experiment"])) if lines else []

    def rank(key: str) -> tuple[object, ...]:
        metric = key.removeprefix(SCORE).partition(":")[0]
        place = order.index(metric) if metric in order else len(order)
        counter = curve_panel.is_bookkeeping(metric.rstrip(")").rpartition("(")[2])
        of_data = score_names.parts(key.removeprefix(SCORE))["method"] == DATA
        return counter or of_data, key.count(":") > 1, place, "(" in key, "last(" not in key

    scores = (key for key in known if key.startswith(SCORE))
    return sorted((key for key in scores if any(key in line for line in lines)), key=rank)


def _say_results(connection: Connection, lines: Sequence[Row], keys: list[str]) -> None:
    oracles = lookup.oracles(connection, [line["id"] for line in lines])
    for line in lines:
        line["results"] = "; ".join(
            f"{labels.score(key.removeprefix(SCORE), oracles)} = {_said(line[key])}"
            for key in keys
            if key in line
        )


def _said(score: Any) -> str:
    if isinstance(score, list):
        return "; ".join(map(labels.over_seeds, score))
    return score if isinstance(score, str) else rounded(score, 4)
