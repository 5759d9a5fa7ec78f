"""What a queued command logs. The caller's transaction has already shown it holds the run."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, delete, select, update

from ...core.basics.dotted_keys import flatten, without
from ...core.basics.values import config_json
from .. import schema
from ..engine.database import now
from ..queue import lifecycle
from ..queue.lifecycle import Attempt
from ..schema import UNKNOWN, runs
from . import outcomes, records, resumed, scores
from .changes import Changes


def queued_config(connection: Connection, run: int) -> dict[str, Any]:
    """The settings that a run was queued with, without those that its script added."""
    config, ignored = connection.execute(
        select(*runs.c["config", "ignored"]).filter_by(id=run)
    ).one()
    return without(json.loads(config), set(json.loads(ignored or "[]")))


def begin_again(connection: Connection, attempt: Attempt) -> None:
    """Take away earlier attempts' results, budgets and settings: a run has only one attempt's."""
    found = resumed.values_of(connection, attempt.id).items()
    earlier = [dict(zip(resumed.PLACE, at, strict=True)) | {"value": value} for at, value in found]
    if earlier:
        reason = "its attempt did not finish"
        resumed.log_unstored(connection, attempt.id, attempt.number - 1, earlier, reason)
        scores.remove(connection, attempt.id, records.scores_of(earlier))
    for table in (schema.results, schema.unit_results, schema.budgets):
        connection.execute(delete(table).filter_by(run=attempt.id))
    _set(connection, attempt, _configure(connection, attempt.id, {}, {}))


def store(connection: Connection, attempt: Attempt, changes: Changes) -> None:
    """Write one batch. Its ending is passed over: that waits for the command's own."""
    changes = replace(changes, results=_admitted(connection, attempt, changes.results))
    records.add(connection, attempt.id, attempt.number, changes)
    values: dict[str, Any] = {}
    if changes.config:
        before = connection.execute(select(runs.c.config).filter_by(id=attempt.id)).scalar_one()
        values = _configure(connection, attempt.id, json.loads(before), changes.config)
    values |= {key: value for key, value in (changes.begin or {}).items() if value}
    _set(connection, attempt, values)


def end_as_told(connection: Connection, attempt: Attempt, ending: Mapping[str, Any]) -> str:
    """End the run of a command that exited with 0, though its script's run did not succeed.

    Gives 'failed', which is how the worker counts any such run.
    """
    status = ending["status"]
    error = ending.get("error") or f"The script called finish({status!r})."
    said = {"error": error, "traceback": ending.get("traceback")}
    if status == UNKNOWN:
        lifecycle.end(connection, attempt, "succeeded", ending_unknown=True, **said)
        _set(connection, attempt, {"precedence": None})
    else:
        lifecycle.end(connection, attempt, status, **said)
    return "failed"


def _admitted(
    connection: Connection, attempt: Attempt, results: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Several processes of one command may each give a result. The first stays unless asked."""
    stored = resumed.values_of(connection, attempt.id) if results else {}
    kept, refused = list[dict[str, Any]](), list[dict[str, Any]]()
    for result in results:
        place, value = resumed.place_of(result), result["value"]
        if result["replace"] or resumed.same(stored.get(place, value), value):
            stored[place] = value
            kept.append(result)
        else:
            refused.append(result)
    if refused:
        reason = "another process of the command has given the run a different value"
        resumed.log_unstored(connection, attempt.id, attempt.number, refused, reason)
    return kept


def _configure(
    connection: Connection, run: int, before: Mapping[str, Any], scripts: Mapping[str, Any]
) -> dict[str, Any]:
    """The script's own settings are stored beside the queued ones, and are no part of the hash."""
    queued = queued_config(connection, run)
    taken = {*queued, *flatten(queued), "seed"}
    added = {k: v for k, v in (flatten(before) | flatten(scripts)).items() if k not in taken}
    outcomes.replace_params(connection, run, queued | added)
    ignored = config_json(sorted(added)) if added else None
    return {"config": config_json(queued | added), "ignored": ignored}


def _set(connection: Connection, attempt: Attempt, values: dict[str, Any]) -> None:
    edit = update(runs).filter_by(id=attempt.id)
    connection.execute(edit.values({"changed_at": now(connection)} | values))
