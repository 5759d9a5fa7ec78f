"""Run a stored config and seed again, storing nothing, and say what differs."""

import math
import warnings
from collections.abc import Collection
from dataclasses import dataclass, replace
from multiprocessing.connection import wait
from typing import Any

from sqlalchemy import Connection

from ...core.analysis import labels
from ...core.basics.errors import ExperimentError, InputError
from ...core.contract import score_names
from ...core.experiments import registry
from ...core.settings.user_code import source_digest
from ...core.studies.plan import COMMAND, Command, Requirements
from ...db.engine.database import Database
from ...db.files.blobs import sha256_of
from ...db.queue import lifecycle
from ...db.read import lookup, run_files
from ...db.schema import ARTIFACT
from ...db.write.changes import Changes
from . import child
from .loop import Observer
from .process import Process
from .settings import Jobs, Settings
from .unstored import Unstored

Change = tuple[str, Any, Any]


@dataclass(frozen=True)
class Reproduction:
    """Each change is (what, then, now); None stands for a value that one of the two lacks."""

    compared: int
    numbers: list[Change]
    artifacts: list[str]
    environment: list[Change]


@dataclass(frozen=True)
class _Made:
    """Results, the last value of each of a command's curves, and the hash of each artifact."""

    results: list[dict[str, Any]]
    curve_ends: dict[str, float]
    files: dict[str, str]

    def numbers(self, oracles: Collection[str]) -> dict[str, float]:
        return {_name(row, oracles): row["value"] for row in self.results} | self.curve_ends


def reproduce(
    database: Database,
    prefix: str,
    allowed: Collection[str],
    device: str | None,
    tolerance: float,
    observer: Observer,
    *,
    commands: bool = False,
) -> Reproduction:
    """On as many threads as before, with the stored dataset, checkpoint, files and upstream run."""
    with database.read() as connection:
        run = lookup.find_run(connection, prefix)
        if run["tracked"]:
            raise InputError(
                f"Run {prefix} is a script's own, which worldlab cannot run; "
                f"`worldlab show {prefix}` gives its command and commit."
            )
        if run["status"] != "succeeded":
            raise InputError(f"Run {prefix} is {run['status']}, so it has no numbers to reproduce.")
        attempt = lifecycle.last_attempt(connection, run["id"])
        stored, oracles = _stored(connection, run), lookup.oracles(connection, [run["id"]])

    then = now = Requirements.from_json(attempt.requires)
    if not isinstance(then, Command):
        now = replace(then, protocol=registry.load(then.experiment, run["config"]).protocol)
    if reason := now.unmet(allowed, commands=commands):
        raise InputError(reason.replace("start a worker with", "run this with"))
    if not (before := stored.numbers(oracles)):
        raise InputError(f"Run {prefix} stored no numbers to reproduce.")
    now = replace(now, modules={module: source_digest(module) for module in then.modules}, files={})
    settings = Settings(
        device=device or ("cpu" if run["device"] == "cpu" else "auto"), allowed=allowed
    )
    job = Jobs(database, settings).load(replace(attempt, requires=now.to_json()))
    child.preload()
    hashing = replace(job.transfers, stores=False)
    process = Process(replace(job, threads=run["threads"], shared={}, transfers=hashing), [])
    report = process.report
    try:
        while report.exit_code is None:
            wait(process.sources, 0.1)
            process.listen()
            observer.tick([report])
        made = _made(report)
    finally:
        process.kill()
        process.discard()

    numbers = [c for c in _changes(before, made.numbers(oracles)) if not _close(*c[1:], tolerance)]
    artifacts = [name for name, sha256 in made.files.items() if stored.files.get(name) != sha256]
    assert report.provenance
    keys = ("host", "device", "threads", "git_commit", "git_dirty")
    settings_then = {key: run[key] for key in keys} | run["versions"] | _code(then)
    settings_now = (
        {key: getattr(report.provenance, key) for key in keys}
        | report.provenance.versions
        | _code(now)
    )
    return Reproduction(len(before), numbers, artifacts, _changes(settings_then, settings_now))


def _stored(connection: Connection, run: dict[str, Any]) -> _Made:
    results = lookup.results(connection, run["id"]) + lookup.unit_results(connection, run["id"])
    curves = lookup.curves(connection, [run["id"]]) if run["experiment"] == COMMAND else []
    ends = [score_names.of_curve("last", each["name"], each["method"]) for each in curves]
    files = {name: row["sha256"] for name, row in run_files.latest(connection, run["id"]).items()}
    return _Made(results, {name: run["summary"][name] for name in ends}, files)


def _made(report: Unstored) -> _Made:
    ending = report.ending
    if ending is None or ending.error is not None:
        died = f"Its process ended with status {report.exit_code}."
        raise ExperimentError(ending.error if ending else died)
    if ending.outcome:
        made = {**ending.outcome.artifacts, **ending.uploaded}
        files = {name: sha256_of(content) for name, content in made.items()}
        return _Made(list(map(vars, ending.outcome.results)), {}, files)
    assert report.spool
    tracked, files = Changes(), {}
    for changes in report.spool.batches(warnings.warn):
        versions = {each.name: each.content for each in changes.step_files if each.kind == ARTIFACT}
        for name, copy in (changes.artifacts | versions).items():
            files[name] = sha256_of(copy)
        tracked.absorb(changes)
    ends = {
        score_names.of_curve("last", name, method): values[max(values)]
        for (method, name), values in tracked.points.items()
    }
    return _Made(tracked.results, ends, files)


def _name(row: dict[str, Any], oracles: Collection[str]) -> str:
    method = labels.method(row | {"oracle": row["method"] in oracles})
    parts = (method, row["metric"], row["split"], labels.place(row), row.get("unit"))
    return " · ".join(filter(None, parts))


def _code(requires: Requirements) -> dict[str, Any]:
    modules = {f"module {name}": sha256[:12] for name, sha256 in requires.modules.items()}
    return modules | {"protocol": requires.protocol}


def _changes(then: dict[str, Any], now: dict[str, Any]) -> list[Change]:
    return [
        (key, then.get(key), now.get(key)) for key in then | now if then.get(key) != now.get(key)
    ]


def _close(a: float | None, b: float | None, tolerance: float) -> bool:
    if a is None or b is None:
        return False
    return math.isclose(a, b, rel_tol=tolerance) or (math.isnan(a) and math.isnan(b))
