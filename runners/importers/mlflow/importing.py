"""Store MLflow's runs as tracked runs. Importing again adds only what is new."""

import json
import math
import sys
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from sqlalchemy import select

from ....core.basics.dotted_keys import spell
from ....core.basics.errors import InputError
from ....core.basics.hashing import digest
from ....core.basics.text import check_long, check_name
from ....core.basics.values import MAX_SEED, config_json
from ....db.engine.database import Database, take_turns
from ....db.queue import lifecycle
from ....db.schema import runs
from ....db.write import tracked
from ....db.write.changes import Changes
from ...tracking.configs import settings
from ...tracking.run import checked_tags
from . import folder_store, server_store, sql_store
from .records import Point, TheirRun

_STATES = {"FINISHED": "succeeded", "FAILED": "failed", "KILLED": "cancelled"}
_SQL_SCHEMES = ("postgres", "mysql", "mariadb", "mssql")
_PREFIX = "mlflow-"
_REPEATS = (
    "finished runs have the parameters and seed of an earlier one, and replace its metrics in "
    "tables. If each is a repeat of its own, such as a fold, import again with --seed-param ''"
)


@dataclass
class Imported:
    """Runs added, updated and unchanged; what was altered on the way; and runs left behind."""

    counts: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    refused: list[str] = field(default_factory=list)


def open_store(uri: str) -> Iterator[TheirRun | InputError]:
    """The runs of any kind of store. One that cannot be read at all is refused here."""
    parts = urlsplit(uri)
    scheme = parts.scheme.partition("+")[0]
    path = Path(unquote(parts.path[1:] if scheme == "sqlite" else parts.path) if scheme else uri)
    found: Iterator[TheirRun | InputError]
    if scheme.startswith(_SQL_SCHEMES):
        found = sql_store.read(uri)
    elif scheme not in ("", "file", "sqlite") or (uri == "databricks" and not path.exists()):
        found = server_store.read(uri)
    elif path.is_file():
        found = sql_store.read(path)
    elif path.is_dir() and any(path.glob("*/meta.yaml")):
        found = folder_store.read(path)
    else:
        raise InputError(f"{path} is not an MLflow store: expected mlflow.db or an mlruns folder.")
    return chain(list(islice(found, 1)), found)


def copy(
    store: Iterable[TheirRun | InputError],
    database: Database,
    seed_key: str,
    progress: Callable[[int], None],
) -> Imported:
    """Each run arrives whole, so an interrupted import can be run again."""
    imported, finished = Imported(), set()
    for done, run in enumerate(store, 1):
        if isinstance(run, InputError):
            imported.refused.append(f"A run was left out. {run}")
            continue
        try:
            changes = _changes(run, seed_key)
            changes.points = _curves(run.points, imported.notes)
        except InputError as error:
            imported.refused.append(f"Run {run.id} was left out. {error}")
            continue
        assert changes.begin
        if run.status == "FINISHED" and not run.deleted and changes.begin["seed"] is not None:
            identity = config_json([changes.begin[key] for key in ("study", "config", "seed")])
            if identity in finished:
                imported.notes[_REPEATS] += 1
            finished.add(identity)
        imported.counts[_store(database, run.id, changes, run.deleted)] += 1
        progress(done)
    return imported


def _store(database: Database, their_id: str, changes: Changes, deleted: bool) -> str:
    try:
        run_id = str(uuid.UUID(their_id))
    except ValueError:
        run_id = str(uuid.uuid5(uuid.NAMESPACE_OID, their_id))
    # The session's name is that of the content, which is how a later import knows what changed.
    content = (changes.begin, changes.points, changes.tags, changes.notes, changes.end, deleted)
    session = _PREFIX + digest(repr(content).encode())[:20]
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


def _changes(run: TheirRun, seed_key: str) -> Changes:
    tags = dict(sorted(run.tags.items()))
    config = {name: _typed(text) for name, text in sorted(run.params.items())}
    seed = config.get(seed_key)
    seed = seed if type(seed) is int and 0 <= seed <= MAX_SEED else None
    if seed is not None and seed_key != "seed":  # or no two seeds would share a config
        del config[seed_key]
    numbers = {}
    for name, text in config.items():
        with suppress(ValueError):
            if isinstance(text, str) and "_" not in text and not math.isnan(float(text)):
                numbers[name] = float(text)
    started = (run.start_ms or 0) / 1000
    ended = run.end_ms / 1000 if run.end_ms else None
    status = _STATES.get(run.status, "lost")
    notes = tags.pop("mlflow.note.content", None)
    return Changes(
        begin={
            "study": check_name("experiment's name", run.experiment),
            "owner": check_name("user", tags.get("mlflow.user") or run.user or "unknown"),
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
            "error": None if status == "succeeded" else f"MLflow has it as {run.status}.",
        },
    )


def _typed(text: str) -> Any:
    """A parameter, which MLflow keeps as text, as the number that is spelt the very same."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        if type(value) in (int, float) and spell(value) == text and len(text) < 400:
            return value
    return text


def _curves(points: list[Point], notes: Counter[str]) -> dict[tuple[str, str], dict[int, float]]:
    """A curve for each metric, or NAME/DATASET for each dataset if it was measured on several."""
    histories: dict[str, dict[str, list[Point]]] = {}
    for point in sorted(points, key=lambda point: (point.metric, point.time_ms)):
        histories.setdefault(point.metric, {}).setdefault(point.dataset, []).append(point)
    curves = {}
    for metric, by_dataset in histories.items():
        for dataset, history in by_dataset.items():
            name = f"{metric}/{dataset}" if dataset and len(by_dataset) > 1 else metric
            if name != metric and name in histories:
                name = f"{metric} on {dataset}"
            curves["", check_name("metric", name)] = _curve(history, notes)
    return curves


def _curve(history: list[Point], notes: Counter[str]) -> dict[int, float]:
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
