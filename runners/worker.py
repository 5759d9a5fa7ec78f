"""The worker: claim runs, fork a child for each, keep their leases, commit what they give."""

import os
import re
import signal
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from multiprocessing.connection import wait

from worldlab.core.datasets.dataset import Dataset
from worldlab.core.errors import InputError
from worldlab.core.plan import Requirements
from worldlab.db import blobs, datasets, queue, read
from worldlab.db.database import Database, UnavailableError
from worldlab.db.queue import Attempt

from . import child, ledger
from .job import Job
from .process import Process
from .report import Report

_TICK_SECONDS = 0.1
_SYNC_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 10.0


@dataclass(frozen=True)
class Settings:
    """`only` limits the worker to those rows; `allowed` lists the modules that it may import."""

    jobs: int = 1
    lease_seconds: float = 60.0
    device: str = "auto"
    allowed: Collection[str] = ()
    until_empty: bool = False
    only: Collection[int] | None = None

    @property
    def threads(self) -> int:
        """Each child's share of the cores that this process may use."""
        affinity = getattr(os, "sched_getaffinity", None)
        return max(1, (len(affinity(0)) if affinity else os.cpu_count() or 1) // self.jobs)


class Observer:
    """Told what the worker does. This one ignores it all."""

    def tick(self, reports: Sequence[Report]) -> None:
        """Several times a second."""

    def ended(self, attempt: Attempt, status: str) -> None:
        """An attempt is over; `status` is as `ledger.store` gives it."""

    def note(self, text: str) -> None:
        """Something that the person who started the worker should know."""


def check_device(device: str) -> None:
    """Raise InputError unless this machine has that device."""
    match = re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", device)
    if not match:
        raise InputError(f"Expected --device auto, cpu, cuda or cuda:N, but got {device!r}.")
    if device.startswith("cuda"):
        import torch

        # Counting leaves CUDA uninitialised, as it must be in a process that forks.
        if int(match[1] or 0) >= (found := torch.cuda.device_count()):
            raise InputError(
                f"Cannot use --device {device}: torch finds {found} CUDA devices here."
            )


class Jobs:
    """Reads what attempts need, keeping the last dataset since the next run usually shares it."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings
        self._dataset = lru_cache(maxsize=1)(self._load_dataset)

    def load(self, attempt: Attempt) -> Job:
        """Raises InputError if something stored is damaged."""
        requires, settings = Requirements.from_json(attempt.requires), self._settings
        dataset = (
            self._dataset(attempt.dataset, attempt.dataset_fingerprint)
            if requires.stored_dataset
            else None
        )
        with self._database.read() as connection:
            upstream = read.upstream(connection, attempt.upstream) if attempt.upstream else None
            checkpoint = blobs.get(connection, requires.checkpoint) if requires.checkpoint else None
            saved = read.saved_state(connection, attempt.id)
        return Job(
            attempt,
            dataset,
            upstream,
            checkpoint,
            saved,
            settings.device,
            settings.threads,
            settings.allowed,
        )

    def _load_dataset(self, name: str, fingerprint: str) -> Dataset:
        with self._database.read() as connection:
            return datasets.load(connection, name, fingerprint)


class Worker:
    """Single-threaded, so that forking is safe. SIGINT and SIGTERM hand its runs back."""

    def __init__(
        self, database: Database, settings: Settings, observer: Observer | None = None
    ) -> None:
        self.database, self.settings, self.observer = database, settings, observer or Observer()
        self.stopped_by: int | None = None
        self.failures = 0
        self._processes: list[Process] = []
        self._refused: set[str] = set()
        self._jobs = Jobs(database, settings)
        self._interval = min(_SYNC_SECONDS, settings.lease_seconds / 4)
        self._next_sync = self._next_recovery = self._retry_seconds = 0.0

    def run(self) -> None:
        """Work until stopped or, with `until_empty`, until nothing is left for this worker."""
        with self._stop_on_signals():
            try:
                while self.stopped_by is None:
                    if time.monotonic() >= self._next_sync and not self._try_sync():
                        break
                    self._listen()
            finally:
                self._hand_back()

    def _listen(self) -> None:
        wait([source for process in self._processes for source in process.sources], _TICK_SECONDS)
        for process in self._processes:
            process.listen()
            if process.report.exit_code is not None and not self._retry_seconds:
                self._next_sync = 0
        self.observer.tick([process.report for process in self._processes])

    def _try_sync(self) -> bool:
        """Talk to the database, or wait for it to come back. False when the work is over."""
        try:
            more = self._sync()
        except UnavailableError as error:
            if not self._retry_seconds:
                self.observer.note(f"{error} Waiting for it; finished results are kept.")
            longest = min(_LONGEST_RETRY_SECONDS, self.settings.lease_seconds / 4)
            self._retry_seconds = min(2 * self._retry_seconds or self._interval, longest)
            self._next_sync = time.monotonic() + self._retry_seconds
            # The other workers could not renew either; give them a lease before reclaiming.
            self._next_recovery = self._next_sync + self.settings.lease_seconds
            return True
        self._retry_seconds, self._next_sync = 0.0, time.monotonic() + self._interval
        return more

    def _sync(self) -> bool:
        for process in list(self._processes):
            self._store(process)
        if time.monotonic() >= self._next_recovery:
            with self.database.write() as connection:
                queue.recover(connection, self.settings.lease_seconds)
            self._next_recovery = time.monotonic() + self._interval
        if not self._processes:
            with self.database.read() as connection:
                if not queue.outstanding(connection, self._refused, self.settings.only):
                    return not self.settings.until_empty
            child.preload()  # before the claim, so that no lease runs out on a slow import
        while len(self._processes) < self.settings.jobs and self.stopped_by is None:
            if (attempt := self._claim()) is None:
                break
            self._start(attempt)
        return True

    def _store(self, process: Process, *, stopping: bool = False) -> None:
        status = ledger.store(
            self.database, process.report, self.settings.lease_seconds, stopping=stopping
        )
        if status != "running":
            process.kill()
            self._processes.remove(process)
            self._ended(process.report.attempt, status)

    def _ended(self, attempt: Attempt, status: str) -> None:
        self.failures += status == "failed"
        self.observer.ended(attempt, status)

    def _claim(self) -> Attempt | None:
        settings = self.settings
        while True:
            with self.database.write() as connection:
                attempt = queue.claim(
                    connection, settings.lease_seconds, self._refused, settings.only
                )
                if attempt is None:
                    return None
                reason = Requirements.from_json(attempt.requires).unmet(settings.allowed)
                if reason is None:
                    return attempt
                connection.rollback()
            self._refused.add(attempt.requires)
            self.observer.note(
                f"Leaving run {attempt.run_id[:8]}, and others like it, queued. {reason}"
            )

    def _start(self, attempt: Attempt) -> None:
        try:
            job = self._jobs.load(attempt)
        except UnavailableError:
            raise
        except InputError as error:
            with self.database.write() as connection:
                queue.end(connection, attempt, "failed", error=str(error))
            self._ended(attempt, "failed")
        else:
            self._processes.append(Process(job, self._processes))

    def _hand_back(self) -> None:
        for process in self._processes:
            process.kill()
        try:
            for process in list(self._processes):
                self._store(process, stopping=True)
        except UnavailableError as error:
            self.observer.note(
                f"{error} This worker's runs will be queued again when their leases end."
            )

    @contextmanager
    def _stop_on_signals(self) -> Iterator[None]:
        def stop(number: int, frame: object) -> None:
            self.stopped_by = number

        before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
