"""Queue one run, and do it in the caller's own process.

A fork could not use the caller's GPU or thread pools, so here the experiment has the calling
thread and a second thread keeps the lease.
"""

import queue as queues
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

import torch

from ...core.analysis.variants import Row
from ...core.basics.errors import ExperimentError
from ...core.models.randomness import Generators
from ...core.studies.plan import Plan
from ...db.engine.database import Database, UnavailableError
from ...db.queue import lifecycle
from ...db.queue.submit import store_checkpoints, submit
from ...db.read import lookup
from ..worker import devices, storing
from ..worker.job import Job, perform
from ..worker.settings import Jobs, Settings
from ..worker.unstored import Unstored

_BEAT_SECONDS = 1.0


def run(
    database: Database,
    jobs: Jobs,
    asked: tuple[str, Plan, int],
    model: Any,
    objects: Mapping[str, Any],
) -> list[Row]:
    """The results of a study's plan with one seed. Raises ExperimentError if it fails.

    Runs are queued one at a time, so that a killed script leaves no queue that nobody can work on.
    """
    study, plan, seed = asked
    store_checkpoints(database, [plan])
    with database.write() as connection:
        made = submit(connection, study, [plan], [seed], force=True)
    try:
        _work(database, jobs, made.every, model, objects)
    finally:
        with database.write() as connection:
            lifecycle.cancel(connection, made.queued)
    return _results(database, made.queued)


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
            with closing(job.transfers):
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
def as_found(models: Sequence[Any]) -> Iterator[None]:
    """Runs seed the generators that the caller may be relying on, and need gradients."""
    # torch seeds a GPU even before CUDA has started, so those are put back by torch itself.
    gpus = [torch.device(each).index for each in devices.probe().usable]
    with (
        torch.random.fork_rng(devices=gpus),
        Generators(*models).kept(),
        torch.inference_mode(False),
        torch.enable_grad(),
    ):
        yield
