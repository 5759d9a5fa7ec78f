"""The worker: claim runs, fork a child for each, keep their leases, commit what they give."""

import signal
import time
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import count
from multiprocessing.connection import wait

from sqlalchemy import Connection

from ...core.basics.errors import InputError
from ...core.studies.plan import Requirements
from ...db.engine.database import Database, UnavailableError
from ...db.engine.migrate import check_revision
from ...db.queue import lifecycle, workers
from ...db.queue.lifecycle import Attempt
from . import child, devices, storing
from .process import Process
from .settings import Jobs, Settings
from .unstored import Unstored

_TICK_SECONDS = 0.1
_SYNC_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 10.0
_LEAST_STALL_SECONDS = 5.0


class Observer:
    """Is told what the worker does. This base class ignores it all."""

    def tick(self, reports: Sequence[Unstored]) -> None:
        """Called several times a second."""

    def ended(self, attempt: Attempt, status: str) -> None:
        """An attempt is over; `status` is as `storing.store` gives it."""

    def note(self, text: str) -> None:
        """Something that the person who started the worker should know."""


class Worker:
    """Single-threaded, so that forking is safe. A signal to stop hands its runs back."""

    def __init__(
        self, database: Database, settings: Settings, observer: Observer | None = None
    ) -> None:
        self.database, self.settings, self.observer = database, settings, observer or Observer()
        self.stopped_by: int | None = None
        self.failures, self._hurried = 0, False
        self._processes: list[Process] = []
        self._dropped: list[Process] = []
        self._id, self._draining = uuid.uuid4().hex[:12], False
        self._scope = lifecycle.Scope(settings.only, devices.kinds(settings.device))
        self._jobs = Jobs(database, settings)
        self._interval = min(_SYNC_SECONDS, settings.lease_seconds / 4)
        self._next_sync = self._next_recovery = self._retry_seconds = 0.0
        self._synced = time.monotonic()

    def run(self) -> None:
        """Work until stopped or, with `until_empty`, until nothing is left for this worker."""
        self.database.tune_for_worker(max(self.settings.lease_seconds, _LEAST_STALL_SECONDS))
        if remark := devices.remark(self.settings.device):
            self.observer.note(remark)
        with ExitStack() as afterwards:
            for number in child.STOP_SIGNALS:
                afterwards.callback(signal.signal, number, signal.signal(number, self._stop))
            afterwards.callback(self._hand_back)
            while self.stopped_by is None:
                if time.monotonic() >= self._next_sync and not self._try_sync():
                    break
                self._listen()

    def _listen(self) -> None:
        self._forget_ended()
        every = [*self._processes, *self._dropped]
        wait([source for process in every for source in process.sources], _TICK_SECONDS)
        for process in every:
            process.listen()
            # scancel sends SIGTERM to the child and to this worker, and either may hear first.
            ended = process.report.exit_code not in (None, -signal.SIGTERM)
            if ended and not self._retry_seconds:
                self._next_sync = 0
        self.observer.tick([process.report for process in self._processes])

    def _forget_ended(self) -> None:
        for process in [each for each in self._dropped if each.report.exit_code is not None]:
            self._dropped.remove(process)
            process.discard()

    def _try_sync(self) -> bool:
        """Talk to the database, or wait for it to come back. False when the work is over."""
        for process in self._processes:
            process.enforce_limits()
        try:
            more = self._sync()
        except UnavailableError as error:
            if not self._retry_seconds:
                self.observer.note(f"{error} Waiting for it; finished results are kept.")
            longest = min(_LONGEST_RETRY_SECONDS, self.settings.lease_seconds / 4)
            self._retry_seconds = min(2 * self._retry_seconds or self._interval, longest)
            self._next_sync = time.monotonic() + self._retry_seconds
            return True
        self._retry_seconds, self._next_sync = 0.0, time.monotonic() + self._interval
        return more

    def _sync(self) -> bool:
        settings = self.settings
        for process in list(self._processes):
            self._store(process)
        with self.database.write() as connection:
            check_revision(connection, self.database.location)
            self._draining = workers.check_in(
                connection, self._id, settings.jobs, settings.device, settings.lease_seconds
            )
            self._recover(connection)
            idle = not self._processes and (
                self._draining
                or not lifecycle.outstanding(connection, self._scope, held=not settings.until_idle)
            )
        if idle:
            return not (settings.until_empty or settings.until_idle or self._draining)
        child.preload()  # before the claim, so that no lease runs out on a slow import
        while (
            len(self._processes + self._dropped) < settings.jobs
            and self.stopped_by is None
            and not self._draining
        ):
            if (attempt := self._claim()) is None:
                break
            self._start(attempt)
        return True

    def _recover(self, connection: Connection) -> None:
        lease_seconds, moment = self.settings.lease_seconds, time.monotonic()
        # Whatever kept this worker from the database may have kept the others from renewing.
        if moment - self._synced > lease_seconds / 2:
            self._next_recovery = moment + lease_seconds
        self._synced = moment
        if moment >= self._next_recovery:
            lifecycle.recover(connection, lease_seconds)
            self._next_recovery = moment + self._interval

    def _store(self, process: Process, *, stopping: bool = False) -> None:
        status = storing.store(
            self.database, process.report, self.settings.lease_seconds, stopping=stopping
        )
        if status != "running":
            self._processes.remove(process)
            if process.report.exit_code is None:  # cancelled, or taken by another worker
                process.stop()
                self._dropped.append(process)
            else:
                process.discard()
            self._ended(process.report.attempt, status)

    def _ended(self, attempt: Attempt, status: str) -> None:
        self.failures += status == "failed"
        self.observer.ended(attempt, status)

    def _claim(self) -> Attempt | None:
        settings = self.settings
        while True:
            with self.database.write() as connection:
                attempt = lifecycle.claim(connection, settings.lease_seconds, self._scope, self._id)
                if attempt is None:
                    return None
                requires = Requirements.from_json(attempt.requires)
                reason = requires.unmet(settings.allowed, commands=settings.commands)
                if reason is None:
                    return attempt
                connection.rollback()
            self._scope.refused.add(attempt.requires)
            self.observer.note(
                f"Leaving run {attempt.run_id[:8]}, and others like it, queued. {reason}"
            )

    def _start(self, attempt: Attempt) -> None:
        try:
            job = self._jobs.load(attempt, [each.device for each in self._processes])
            devices.check_forkable(job.device)
        except UnavailableError:
            raise
        except InputError as error:
            with self.database.write() as connection:
                lifecycle.end(connection, attempt, "failed", error=str(error))
            self._ended(attempt, "failed")
        else:
            self._processes.append(Process(job, self._processes + self._dropped))

    def _hand_back(self) -> None:
        for process in self._processes + self._dropped:
            process.kill()
        self._forget_ended()
        try:
            self._store_the_rest()
            with self.database.write() as connection:
                workers.check_out(connection, self._id)
        except UnavailableError as error:
            self.observer.note(
                f"{error} This worker's runs will be queued again when their leases end."
            )

    def _store_the_rest(self) -> None:
        """Wait for commands' large files, unless the store fails or Ctrl-C comes again."""
        for tries in count():
            for process in list(self._processes):
                uploader = process.report.uploader
                process.report.awaits_files = not (self._hurried or (uploader and uploader.trouble))
                self._store(process, stopping=True)
            if not self._processes:
                return
            if not tries:
                self.observer.note("Storing large files first; Ctrl-C gives them up.")
            time.sleep(_TICK_SECONDS)

    def _stop(self, number: int, frame: object) -> None:
        self._hurried = self.stopped_by is not None and number == signal.SIGINT
        self.stopped_by = number
