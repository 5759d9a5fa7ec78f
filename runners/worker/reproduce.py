"""Run a stored config and seed again, storing nothing, and say what differs."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from multiprocessing.connection import wait
from typing import Any

from ...core.analysis import labels
from ...core.basics.errors import ExperimentError, InputError
from ...core.basics.hashing import digest
from ...core.experiments import registry
from ...core.planning.plan import Requirements
from ...core.planning.user_code import source_digest
from ...db.engine.database import Database
from ...db.queue import lifecycle
from ...db.read import lookup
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


def reproduce(
    database: Database,
    prefix: str,
    allowed: Collection[str],
    device: str | None,
    tolerance: float,
    observer: Observer,
) -> Reproduction:
    """On as many threads as before, with the stored dataset, checkpoint and upstream run."""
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
        stored = lookup.results(connection, run["id"]) + lookup.unit_results(connection, run["id"])
        oracles = lookup.oracles(connection, [run["id"]])
        files = {each["name"]: each["sha256"] for each in lookup.artifacts(connection, run["id"])}

    then = Requirements.from_json(attempt.requires)
    now = replace(then, protocol=registry.load(then.experiment).protocol)
    if reason := now.unmet(allowed):
        raise InputError(reason.replace("start a worker with", "run this with"))
    now = replace(now, modules={module: source_digest(module) for module in then.modules})
    settings = Settings(
        device=device or ("cpu" if run["device"] == "cpu" else "auto"), allowed=allowed
    )
    job = Jobs(database, settings).load(replace(attempt, requires=now.to_json()))
    child.preload()
    report = _finish(Process(replace(job, threads=run["threads"]), []), observer)
    if not (report.ending and report.ending.outcome and report.provenance):
        raise ExperimentError(
            report.ending.error
            if report.ending
            else f"Its process ended with status {report.exit_code}."
        )

    before, after = (
        {_name(row, oracles): row["value"] for row in rows}
        for rows in (stored, map(vars, report.ending.outcome.results))
    )
    numbers = [c for c in _changes(before, after) if not _close(c[1], c[2], tolerance)]
    made = report.ending.outcome.artifacts
    artifacts = [name for name, data in made.items() if files.get(name) != digest(data)]
    keys = ("host", "device", "threads", "git_commit", "git_dirty")
    settings_then = {key: run[key] for key in keys} | run["versions"] | _code(then)
    settings_now = (
        {key: getattr(report.provenance, key) for key in keys}
        | report.provenance.versions
        | _code(now)
    )
    return Reproduction(len(before), numbers, artifacts, _changes(settings_then, settings_now))


def _finish(process: Process, observer: Observer) -> Unstored:
    try:
        while process.report.exit_code is None:
            wait(process.sources, 0.1)
            process.listen()
            observer.tick([process.report])
    finally:
        process.kill()
    return process.report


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
