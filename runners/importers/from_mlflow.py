"""Copy an MLflow store's runs, through MLflow's own client. Importing again adds only the new."""

import json
import math
import os
import sqlite3
import sys
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from sqlalchemy import select

from ...core.basics.dotted_keys import spell
from ...core.basics.errors import InputError
from ...core.basics.hashing import digest
from ...core.basics.text import check_long, check_name
from ...core.basics.values import MAX_INTEGER, settings
from ...db.engine.database import Database, connect_sqlite, take_turns
from ...db.queue import lifecycle
from ...db.schema import runs
from ...db.write import tracked
from ...db.write.tracked import Changes
from ..tracking.run import checked_tags

_STATES = {"FINISHED": "succeeded", "FAILED": "failed", "KILLED": "cancelled"}
_PREFIX = "mlflow-"


@dataclass
class Imported:
    """Runs added, updated and unchanged; what was altered on the way; and runs left behind."""

    counts: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    refused: list[str] = field(default_factory=list)


class Store:
    """An MLflow tracking store, which is only read."""

    def __init__(self, uri: str) -> None:
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
        os.environ.setdefault("MLFLOW_ALLOW_FILE_STORE", "true")
        os.environ.setdefault("MLFLOW_CONFIGURE_LOGGING", "false")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
        try:
            from mlflow import MlflowClient
        except ImportError:
            raise InputError("This needs MLflow: in a clone, pip install '.[mlflow]'.") from None
        self._client = _asking(MlflowClient, _existing(uri))
        self._experiments = list(_pages(self._client.search_experiments))

    def runs(self) -> Iterator[tuple[Any, Any]]:
        """Every experiment and run, deleted ones too, the oldest first."""
        for experiment in self._experiments:
            ids = [experiment.experiment_id]
            oldest = ["attributes.start_time ASC"]
            for run in _pages(self._client.search_runs, ids, order_by=oldest):
                yield experiment, run

    def history(self, run: Any, name: str) -> list[Any]:
        """One metric's values in the order that they were logged."""
        found = _asking(self._client.get_metric_history, run.info.run_id, name)
        return sorted(found, key=lambda point: point.timestamp)


def copy(
    store: Store, database: Database, seed_key: str, progress: Callable[[int], None]
) -> Imported:
    """Each run arrives whole, so an interrupted import can be run again."""
    imported = Imported()
    for done, (experiment, run) in enumerate(store.runs(), 1):
        histories = {name: store.history(run, name) for name in sorted(run.data.metrics)}
        try:
            changes = _changes(experiment.name, run, seed_key)
            for name, history in histories.items():
                changes.points["", check_name("metric", name)] = _curve(history, imported.notes)
        except InputError as error:
            imported.refused.append(f"Run {run.info.run_id} was left out. {error}")
            continue
        deleted = "deleted" in (run.info.lifecycle_stage, experiment.lifecycle_stage)
        imported.counts[_store(database, run.info.run_id, changes, deleted)] += 1
        progress(done)
    return imported


def _store(database: Database, their_id: str, changes: Changes, deleted: bool) -> str:
    try:
        run_id = str(uuid.UUID(their_id))
    except ValueError:
        run_id = str(uuid.uuid5(uuid.NAMESPACE_OID, their_id))
    # The session's name is that of the content, which is how a later import knows what changed.
    session = _PREFIX + digest(repr((changes, deleted)).encode())[:20]
    query = select(*runs.c["id", "worker_id", "archived"]).filter_by(run_id=run_id)
    with database.write() as connection:
        take_turns(connection)
        before = connection.execute(query).first()
        # One that has been resumed here has gone further than MLflow knows.
        if before and (before.worker_id == session or not before.worker_id.startswith(_PREFIX)):
            return "unchanged"
        if before:
            tracked.replace(connection, before.id, session, changes)
        tracked.store(connection, run_id, session, changes, 0)
        if deleted:
            lifecycle.archive(connection, [connection.execute(query).one().id], archived=True)
    return "updated" if before else "added"


def _changes(study: str, run: Any, seed_key: str) -> Changes:
    info, tags = run.info, dict(sorted(run.data.tags.items()))
    config = {name: _typed(text) for name, text in sorted(run.data.params.items())}
    seed = config.get(seed_key)
    seed = seed if type(seed) is int and 0 <= seed <= MAX_INTEGER else None
    if seed is not None and seed_key != "seed":  # or no two seeds would share a config
        del config[seed_key]
    numbers = {}
    for name, text in config.items():
        with suppress(ValueError):
            if isinstance(text, str) and "_" not in text and not math.isnan(float(text)):
                numbers[name] = float(text)
    started = (info.start_time or 0) / 1000
    ended = info.end_time / 1000 if info.end_time else None
    status = _STATES.get(info.status, "lost")
    notes = tags.pop("mlflow.note.content", None)
    return Changes(
        begin={
            "study": check_name("experiment's name", study),
            "owner": check_name("user", tags.get("mlflow.user") or info.user_id or "unknown"),
            "config": settings(config),
            "numbers": numbers,
            "seed": seed,
            "dataset": None,
            "synthetic": False,
            "git_commit": tags.get("mlflow.source.git.commit"),
            "at": started,
        },
        tags=checked_tags(tags),
        notes=notes and check_long("note", notes),
        end={
            "status": status,
            "at": ended or started,
            "duration_s": ended and ended - started,
            "error": None if status == "succeeded" else f"MLflow has it as {info.status}.",
        },
    )


def _typed(text: str) -> Any:
    """A parameter, which MLflow keeps as text, as the number that is spelt the very same."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        if type(value) in (int, float) and spell(value) == text and len(text) < 400:
            return value
    return text


def _curve(history: list[Any], notes: Counter[str]) -> dict[int, float]:
    steps = [point.step for point in history]
    if len(steps) > 1 and not any(steps):
        notes["metrics were logged without steps, and are numbered in order of time"] += 1
        steps = list(range(len(steps)))
    # MLflow's SQL stores hold infinity as the largest float.
    values = [
        math.copysign(math.inf, p.value) if abs(p.value) == sys.float_info.max else float(p.value)
        for p in history
    ]
    curve = dict(sorted(dict(zip(steps, values, strict=True)).items()))
    if len(curve) < len(steps):
        notes["points gave way to a later value of the same step"] += len(steps) - len(curve)
    return curve


def _existing(uri: str) -> str:
    """MLflow would make a new store where it finds none."""
    parts = urlsplit(uri)
    if parts.scheme not in ("", "file", "sqlite"):
        return uri
    path = Path(unquote(parts.path[parts.scheme == "sqlite" :]) if parts.scheme else uri)
    if path.is_dir() and any(path.glob("*/meta.yaml")):
        return path.resolve().as_uri()
    with suppress(OSError, sqlite3.Error), closing(connect_sqlite(path.resolve(), True)) as file:
        file.execute("SELECT run_uuid FROM latest_metrics LIMIT 1")
        return f"sqlite:///{path.resolve()}"
    raise InputError(f"{path} is not an MLflow store: expected an mlflow.db or an mlruns folder.")


def _pages(search: Any, *arguments: Any, **options: Any) -> Iterator[Any]:
    from mlflow.entities import ViewType

    options["run_view_type" if arguments else "view_type"] = ViewType.ALL
    token = None
    while True:
        page = _asking(search, *arguments, **options, page_token=token)
        yield from page
        if not (token := page.token):
            return


def _asking(function: Any, *arguments: Any, **options: Any) -> Any:
    try:
        return function(*arguments, **options)
    except Exception as error:  # each kind of store has errors of its own
        reason = " ".join(str(error).split())[:400].rstrip(".")
        raise InputError(f"MLflow cannot read the store: {reason}.") from None
