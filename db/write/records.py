"""Write what a script has logged, whether it began its run itself or a worker ran it."""

import json
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, Table, delete, select

from .. import schema
from ..engine.rows import Rows, put_tables
from ..files import blobs
from . import curves, outcomes, scores
from .changes import Changes

# The columns of a run that `write` needs.
OF_RUN = ("id", "summary", "notes_at", "name_at")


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
    changed |= outcomes.scores_of(changes.results)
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
    at, own = changes.at, {"run": run, "attempt": attempt}
    tags = [{"run": run, "name": k, "value": v, "set_at": at} for k, v in changes.tags.items()]
    return outcomes.result_rows(run, changes.results) | {
        schema.scores: scores.rows(run, changed),
        schema.budgets: outcomes.budget_rows(run, changes.budgets.values(), enforced=False, at=at),
        schema.tags: tags,
        schema.artifacts: outcomes.artifact_rows(connection, run, changes.artifacts, at),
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
