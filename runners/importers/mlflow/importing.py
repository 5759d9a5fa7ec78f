"""MLflow's runs, from any kind of store, as tracked runs."""

import json
import math
import sys
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from ....core.basics.dotted_keys import spell
from ....core.basics.errors import InputError
from ....core.basics.tags import checked_tags
from ....core.basics.text import check_long, check_name
from ....core.basics.values import MAX_SEED, config_json
from ....db.write.changes import Changes
from ...tracking.configs import settings
from ..histories import Logged, add_curve
from ..storing import Incoming, source_of
from . import artifacts, folder_store, server_store, sql_store
from .records import Point, TheirRun

_STATES = {"FINISHED": "succeeded", "FAILED": "failed", "KILLED": "cancelled"}
_SQL_SCHEMES = ("postgres", "mysql", "mariadb", "mssql")
_REPEATS = (
    "finished runs have the parameters and seed of an earlier one, and are not averaged with it. "
    "If each is a repeat of its own, such as a fold, import again with --seed-param '', and "
    "give tables --pool name"
)


def open_store(uri: str) -> Iterator[TheirRun | InputError]:
    """The runs of any kind of store. One that cannot be read at all is refused here."""
    scheme, path = _parsed(uri)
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


def source(uri: str) -> str:
    """What tells one store from another. A server's has no user name or password."""
    scheme, path = _parsed(uri)
    if scheme in ("", "file", "sqlite"):
        return source_of(path)
    parts = urlsplit(uri)
    return f"{parts.netloc}{parts.path}".rpartition("@")[2].rstrip("/")


def _parsed(uri: str) -> tuple[str, Path]:
    parts = urlsplit(uri)
    scheme = parts.scheme.partition("+")[0]
    path = unquote(parts.path[1:] if scheme == "sqlite" else parts.path) if scheme else uri
    return scheme, Path(path)


def read(
    store: Iterable[TheirRun | InputError], source: str, seed_key: str, notes: Counter[str]
) -> Iterator[Incoming | InputError]:
    """Each run as it is to be stored, or why it is left out. `notes` counts what was altered."""
    finished = set()
    for run in store:
        if isinstance(run, InputError):
            yield InputError(f"A run was left out. {run}")
            continue
        try:
            changes = _changes(run, seed_key)
            _add_curves(changes, run.points, notes)
        except InputError as error:
            yield InputError(f"Run {run.id} was left out. {error}")
            continue
        changes.artifacts = artifacts.files_in(run.folders, notes)
        assert changes.begin
        changes.begin["source"] = source
        if run.status == "FINISHED" and not run.deleted and changes.begin["seed"] is not None:
            identity = config_json([changes.begin[key] for key in ("study", "config", "seed")])
            if identity in finished:
                notes[_REPEATS] += 1
            finished.add(identity)
        yield Incoming(_run_id(run.id), changes, run.deleted)


def _run_id(their_id: str) -> str:
    try:
        return str(uuid.UUID(their_id))
    except ValueError:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, their_id))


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
        name=tags.get("mlflow.runName", "").strip()[:100] or None,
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


def _add_curves(changes: Changes, points: list[Point], notes: Counter[str]) -> None:
    """A curve for each metric, or NAME/DATASET for each dataset if it was measured on several."""
    histories: dict[str, dict[str, list[Logged]]] = {}
    for point in sorted(points, key=lambda point: (point.metric, point.time_ms)):
        # MLflow's SQL stores hold infinity as the largest float.
        largest = abs(point.value) == sys.float_info.max
        value = math.copysign(math.inf, point.value) if largest else float(point.value)
        logged = Logged(point.step, value, point.time_ms / 1000)
        histories.setdefault(point.metric, {}).setdefault(point.dataset, []).append(logged)
    for metric, by_dataset in histories.items():
        for dataset, history in by_dataset.items():
            name = f"{metric}/{dataset}" if dataset and len(by_dataset) > 1 else metric
            if name != metric and name in histories:
                name = f"{metric} on {dataset}"
            add_curve(changes, name, history, notes)
