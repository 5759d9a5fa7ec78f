"""Write what a run has logged: a tracked script, a queued command or an experiment."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy import Connection, Table, delete, select, update

from ...core.contract import score_names
from .. import schema
from ..engine.rows import Rows, put_tables
from ..files import blobs
from ..schema import UNKNOWN_N, runs, split_value
from . import curves, scores
from .changes import Changes

# The columns of a run that `write` needs.
OF_RUN = ("id", "summary", "notes_at", "name_at")


def add(connection: Connection, run: int, attempt: int, changes: Changes) -> None:
    """As `write`, and update the run's own row. The caller's transaction holds the run."""
    row = connection.execute(select(*runs.c[OF_RUN]).filter_by(id=run)).mappings().one()
    if values := write(connection, dict(row), attempt, changes):
        connection.execute(update(runs).filter_by(id=run), values)


def write(
    connection: Connection,
    run: Mapping[str, Any],
    attempt: int,
    changes: Changes,
    *,
    provisional: bool = False,
) -> dict[str, Any]:
    """Store all but the beginning, config and ending. Gives new values for the run's own row."""
    before = json.loads(run["summary"])
    changed = curves.write(connection, run["id"], attempt, changes, before, held=provisional)
    changed |= scores_of(changes.results)
    found = rows(connection, run["id"], attempt, changes, changed)
    if changes.tags:
        removed = select(*schema.removed_tags.c["name", "removed_at"]).filter_by(run=run["id"])
        since = {name for name, at in connection.execute(removed) if at > (changes.at or 0)}
        found[schema.tags] = [row for row in found[schema.tags] if row["name"] not in since]
    put_tables(connection, found)
    return texts(changes, run) | ({"summary": json.dumps(before | changed)} if changed else {})


def rows(
    connection: Connection, run: int, attempt: int, changes: Changes, changed: Mapping[str, float]
) -> dict[Table, Rows]:
    """All that some changes add, but for points and the run's own row. `changed` are its scores."""
    dated, own = {"run": run, "set_at": changes.at}, {"run": run, "attempt": attempt}
    return _result_rows(run, changes.results) | {
        schema.scores: scores.rows(run, changed),
        schema.budgets: [_budget_row(each) | dated for each in changes.budgets.values()],
        schema.tags: [dated | {"name": k, "value": v} for k, v in changes.tags.items()],
        schema.artifacts: [
            dated | {"name": name, "sha256": blobs.put(connection, content)}
            for name, content in changes.artifacts.items()
        ],
        schema.step_files: _step_file_rows(connection, own, changes),
        schema.logs: [own | {"position": k, "text": text} for k, text in changes.output.items()],
        schema.usage: [
            own | {"name": name, "logged_at": moment, "value": value}
            for moment, sample in changes.usage.items()
            for name, value in sample.items()
        ],
    }


def texts(changes: Changes, run: Mapping[str, Any]) -> dict[str, Any]:
    """The run's new name and notes, unless someone has edited them since the script spoke."""
    values: dict[str, Any] = {}
    for key, text in (("name", changes.name), ("notes", changes.notes)):
        if text is not None and (changes.at or 0) >= (run.get(f"{key}_at") or 0):
            values |= {key: text, f"{key}_at": changes.at}
    return values


def scores_of(results: Iterable[dict[str, Any]]) -> dict[str, float]:
    """The scores among some results: those that are of no one unit or point of a sweep."""
    overall = (each for each in results if each["unit"] is None and not each["axis"])
    return {score_names.of_result(each): each["value"] for each in overall}


def _result_rows(run: int, results: Iterable[dict[str, Any]]) -> dict[Table, Rows]:
    """Results as rows, by table. Each has the fields of a Result, `denominator` and `better`."""
    overall: list[dict[str, Any]] = []
    per_unit: list[dict[str, Any]] = []
    for result in results:
        row = result | split_value(result["value"])
        row |= {"run": run, "level": row["level"] or 0.0}
        row["n"] = UNKNOWN_N if row["n"] is None else row["n"]
        (overall if row["unit"] is None else per_unit).append(row)
    return {schema.results: overall, schema.unit_results: per_unit}


def _budget_row(budget: dict[str, Any]) -> dict[str, Any]:
    """It has some fields of a Budget; what was not stated is None. A script's is not enforced."""
    row = dict.fromkeys(schema.budgets.c.keys()) | {"enforced": False} | budget
    for key in ("reads", "supervision", "readout_supervision"):
        row[key] = None if row[key] is None else ", ".join(sorted(budget[key]))
    return row


def _step_file_rows(connection: Connection, own: dict[str, int], changes: Changes) -> Rows:
    """Store their content. Logging to a step again replaces all that was there, a list too."""
    if not changes.step_files:
        return []
    table, key = schema.step_files, ("kind", "method", "name", "step")
    latest: dict[tuple[Any, ...], list[Any]] = {}
    for each in changes.step_files:
        place = tuple(getattr(each, name) for name in key)
        latest[place] = [*(latest.get(place, []) if each.position else []), each]
    in_lists = select(*table.c[key]).distinct().filter_by(**own).where(table.c.position > 0)
    in_lists = in_lists.where(table.c.step >= min(each.step for each in changes.step_files))
    for place in map(tuple, connection.execute(in_lists).all()):
        if place in latest and latest[place][0].position == 0:
            connection.execute(delete(table).filter_by(**own, **dict(zip(key, place, strict=True))))
    return [
        vars(each) | own | {"sha256": blobs.put(connection, each.content), "set_at": each.at}
        for listed in latest.values()
        for each in listed
    ]
