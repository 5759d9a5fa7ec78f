"""`worldlab.evaluate`: an experiment on a model in memory, run in the caller's own process.

A fork could not use the caller's GPU or thread pools, so here the experiment has the calling
thread and a second thread keeps the lease.
"""

import operator
import os
import queue as queues
import random
import sys
import threading
import time
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from ...core.analysis.variants import Row
from ...core.basics.dotted_keys import flatten
from ...core.basics.errors import ExperimentError, InputError
from ...core.basics.hashing import digest
from ...core.basics.values import IN_MEMORY
from ...core.datasets.importing import check_dataset_name
from ...core.episodes.episode_set import EpisodeSet
from ...core.planning.study_file import load_study
from ...db.engine.database import Database, UnavailableError
from ...db.engine.migrate import open_database
from ...db.files import datasets
from ...db.queue import lifecycle
from ...db.queue.submit import submit
from ...db.read import lookup
from ..submission import Planned
from ..worker import devices, storing
from ..worker.job import Job, perform
from ..worker.settings import Jobs, Settings
from ..worker.unstored import Unstored

_BEAT_SECONDS = 1.0


def evaluate(
    experiment: str,
    model: Any,
    *,
    data: EpisodeSet | str | None = None,
    env: Any = None,
    seeds: Sequence[int] | None = None,
    name: str | None = None,
    train: bool = False,
    version: str | None = None,
    config: Mapping[str, Any] | None = None,
    preset: str | None = None,
    study: str | None = None,
    device: str = "auto",
    db: str | os.PathLike[str] | None = None,
) -> pd.DataFrame:
    """Run `experiment` with a copy of `model` beside its baselines; return the `v_results` rows.

    `data` is `Episodes`, which are stored, or the name of a stored dataset. `env` is a Gymnasium id
    or a function that makes an environment. `config` may hold functions, such as `invariant`.

    worldlab cannot see what is inside an object, so every call runs anew, as a config of its own.
    Calls that give the same `version` are taken for one model, and summarised together over seeds.
    With `train`, the copy's `fit` is called first. Raises InputError before anything is stored if
    the model breaks its contract, and ExperimentError if a run fails.
    """
    if model is None or isinstance(model, str):
        raise InputError("Expected the model as an object; for a name, use `worldlab run`.")
    first_device = devices.named(device)[0]
    token = uuid.uuid4().hex if version is None else digest(str(version))
    name = name or getattr(model, "__name__", type(model).__name__).strip("<>")
    named = {"object": f"{IN_MEMORY}:v{token[:16]}", "name": name, "train": train}
    where = None if db is None else os.fspath(db)
    settings, objects = _settings(config or {}, data, env, token)
    given = data if isinstance(data, EpisodeSet) else None
    asked = load_study(
        experiment,
        preset=preset,
        settings=[*settings, ("model", named)],
        seeds=None if seeds is None else list(map(operator.index, seeds)),
        name=study,
    )
    planned = Planned(asked, where, given)
    for remark in planned.remarks:
        print(remark, file=sys.stderr)

    with _random_state_kept():
        planned.rehearse(model, first_device, objects)
        with closing(open_database(where, create=True)) as database:
            if given:
                with database.write() as connection:
                    datasets.add(connection, given)
            allowed = {module for plan in planned.plans for module in plan.modules()}
            jobs, rows = Jobs(database, Settings(device=device, allowed=allowed), given), []
            for plan, seed in ((plan, seed) for plan in planned.plans for seed in asked.seeds):
                # One at a time, so that a killed script leaves no queue that nobody can work on.
                with database.write() as connection:
                    made = submit(connection, asked.name, [plan], [seed], force=True)
                try:
                    _work(database, jobs, made.every, model, objects)
                finally:
                    with database.write() as connection:
                        lifecycle.cancel(connection, made.queued)
                rows += _results(database, made.queued)
            with database.read() as connection:
                ids = lookup.ids_of(connection, {row["run_id"] for row in rows})
                for lacking in lookup.unmeasured(connection, ids):
                    print(lacking, file=sys.stderr)
    return pd.DataFrame(rows)


def _settings(
    config: Mapping[str, Any], data: Any, env: Any, token: str
) -> tuple[list[tuple[str, Any]], dict[str, Any]]:
    """The settings with a name in place of each function, and the functions by those names."""
    if not isinstance(data, EpisodeSet | str | None):
        raise InputError(
            "Expected data as worldlab.Episodes or a stored dataset's name, "
            f"but got {type(data).__name__}."
        )
    if hasattr(env, "action_space") and not isinstance(env, type):
        raise InputError(
            "Expected env as an id, or a function that makes it: env=lambda: make(...)."
        )
    if isinstance(data, EpisodeSet):
        check_dataset_name(data.name)
    sources = {
        "dataset": data.name if isinstance(data, EpisodeSet) else data,
        "env.factory" if callable(env) else "env": env,
    }
    settings, objects = [], {}
    given = [(key, each) for key, each in sources.items() if each is not None]
    for key, value in [*given, *flatten(config).items()]:
        if callable(value):
            name = f"{IN_MEMORY}:v{digest([token, key, getattr(value, '__qualname__', '')])[:16]}"
            objects[name], value = value, name
        settings.append((key, value))
    return settings, objects


def _work(
    database: Database, jobs: Jobs, ids: Collection[int], model: Any, objects: Mapping[str, Any]
) -> None:
    """Finish a run and the one that it builds on, waiting if a worker already has that."""
    lease_seconds = Settings().lease_seconds
    while True:
        with database.write() as connection:
            lifecycle.recover(connection, lease_seconds)
            attempt = lifecycle.claim(connection, lease_seconds, lifecycle.Scope(ids))
            if attempt is None and not lifecycle.outstanding(connection, lifecycle.Scope(ids)):
                return
        if attempt is None:
            time.sleep(_BEAT_SECONDS)
        else:
            job = replace(
                jobs.load(attempt), model=model, objects=objects, threads=torch.get_num_threads()
            )
            _attempt(database, job, lease_seconds)


def _attempt(database: Database, job: Job, lease_seconds: float) -> None:
    report, ended = Unstored(job.attempt, resumes=bool(job.saved)), threading.Event()
    messages: queues.SimpleQueue[object] = queues.SimpleQueue()

    def store() -> bool:
        while not messages.empty():
            report.take(messages.get())
        with suppress(UnavailableError):
            storing.store(database, report, lease_seconds)
            return True
        return False

    def beat() -> None:
        while not ended.wait(_BEAT_SECONDS):
            store()

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        ending = perform(job, messages.put)
    finally:
        ended.set()
        heart.join()
    report.ending, report.exit_code = report.ending or ending, 0
    while not store():  # a finished result outlasts an outage
        time.sleep(_BEAT_SECONDS)


def _results(database: Database, ids: Collection[int]) -> list[Row]:
    with database.read() as connection:
        (run,) = lookup.states(connection, ids)
        if run["status"] != "succeeded":
            raise ExperimentError(f"Run {run['run_id'][:8]} {run['status']}: {run['error']}")
        return lookup.view(connection, "v_results", run_id=run["run_id"])


@contextmanager
def _random_state_kept() -> Iterator[None]:
    """Runs seed the global generators, which the caller's own script may be relying on."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        gpus = [torch.device(each).index for each in devices.probe().usable]
        with torch.random.fork_rng(devices=gpus):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
