"""One script's hold on one run: a buffer, a thread that spools it, and one that delivers.

They are two threads so that a database which hangs holds up neither the script nor the spool.
"""

import threading
import time
import warnings
from typing import Any

from ...core.basics.errors import InputError
from ...db.write.tracked import Changes
from .delivery import Link
from .spool import Spool

PATIENCE_SECONDS = 10.0

_FLUSH_SECONDS = 0.4
_MOST_BUFFERED = 20_000
_LONGEST_RETRY_SECONDS = 5.0


class Session:
    """In a forked child it has no threads, and writes each call straight to the spool."""

    def __init__(self, link: Link, spool: Spool, lease_seconds: float) -> None:
        self.link, self.spool, self._lease_seconds = link, spool, lease_seconds
        self.trouble: str | None = None
        self.forked = False
        self._lock, self._pending, self._size = threading.RLock(), Changes(), 0
        self._room = _MOST_BUFFERED
        self._ended, self._wake = threading.Event(), threading.Event()
        self._progress = threading.Condition()
        self._written = self._delivered = self._failures = 0
        self._status, self._abandoned = "running", False

    def start(self) -> None:
        """Start the two background threads."""
        for work in (self._flush_often, self._deliver_often):
            threading.Thread(target=work, name="worldlab", daemon=True).start()

    @property
    def delivered(self) -> bool:
        """Whether the database has all that was spooled."""
        return self._delivered == self._written

    def add_points(self, method: str, step: int, values: dict[str, float]) -> None:
        """Buffer curve points. Every `log` comes here, so it must be quick."""
        with self._lock:
            points = self._pending.points
            for name, value in values.items():
                curve = points.get((method, name))
                if curve is None:
                    curve = points[method, name] = {}
                curve[step] = value
            self._size += len(values)
            if self._size > self._room:
                self._flush()

    def add(self, **parts: Any) -> None:
        """Buffer anything else that `Changes` can hold."""
        with self._lock:
            self._pending.absorb(Changes(**parts))
            self._size += 10
            if self._size > self._room:
                self._flush()

    def spool_now(self) -> None:
        """Put the buffer on disk, and let the database have it with whatever comes next."""
        with self._lock:
            self._flush(wake=False)

    def flush(self) -> bool:
        """Wait while the database takes what there is. False if it is away, or has stalled."""
        with self._lock:
            self._flush()
            wanted = self._written
        with self._progress:
            failures = self._failures
            self._wake.set()
            while self._delivered < wanted and self._failures == failures:
                if not self._progress.wait(PATIENCE_SECONDS):
                    self.warn(f"The database {self.link.location} is not answering.")
                    break
            return self._delivered >= wanted

    def end(self, ending: dict[str, Any]) -> bool:
        """End the run and flush. If that fails, delivery goes on while the process lives."""
        with self._lock:
            self._pending.end, self._size = ending, self._size + 1
            self._flush()
            self._ended.set()
            self._wake.set()
        return self.flush()

    def abandon(self) -> None:
        """Leave the spool to another process."""
        self._abandoned = True
        self.spool.release()

    def after_fork(self) -> None:
        """In a forked child, drop the buffer: it is the parent's to write."""
        self._lock, self._pending, self._size = threading.RLock(), Changes(), 0
        self.forked, self._room = True, 0
        self.spool.release()

    def _flush(self, *, wake: bool = True) -> None:
        if self._size:
            if self.forked and not self.spool.folder.exists():
                raise InputError(f"Run {self.spool.run_id[:8]} has ended in its own process.")
            self.spool.write(self._pending, durable=self.trouble is not None)
            self._pending, self._size = Changes(), 0
            self._written += 1
            if wake and not self.forked and not self.trouble:
                self._wake.set()

    def _flush_often(self) -> None:
        while not self._ended.wait(_FLUSH_SECONDS):
            try:
                with self._lock:
                    self._flush()
            except InputError as error:
                # It stays in the buffer, and `log` raises once that is full.
                warnings.warn(str(error), stacklevel=1)

    def _deliver_often(self) -> None:
        pause, renewed = _FLUSH_SECONDS, time.monotonic()
        while True:
            self._wake.wait(min(pause, self._lease_seconds / 6))
            self._wake.clear()
            if self._abandoned:
                return
            with self._lock:
                last, written = self._ended.is_set(), self._written
            try:
                renewed = self._deliver(renewed)
            except Exception as error:  # whatever it is, the spool keeps the records
                self.warn(self.link.location.scrub(str(error).partition("\n")[0]))
                pause = min(2 * pause, _LONGEST_RETRY_SECONDS)
                with self._progress:
                    self._failures += 1
                    self._progress.notify_all()
                continue
            if last:
                self.spool.remove()
            self.trouble, pause = None, _FLUSH_SECONDS
            with self._progress:
                self._delivered = written
                self._progress.notify_all()
            if last:
                return

    def _deliver(self, renewed: float) -> float:
        if self.trouble:
            self.link.open()  # before reading a spool that may have grown long
        for changes in self.spool.batches():
            self._store(changes)
            renewed = time.monotonic()
        if time.monotonic() - renewed > self._lease_seconds / 6:
            self._store(Changes())
            renewed = time.monotonic()
        return renewed

    def _store(self, changes: Changes) -> None:
        status = self.link.store(self.spool, changes, self._lease_seconds)
        if status == "cancelled" != self._status and not changes.end:
            warnings.warn(
                f"Run {self.spool.run_id[:8]} was cancelled; what is logged is still kept.",
                stacklevel=1,
            )
        self._status = status
        with self._progress:
            self._progress.notify_all()

    def warn(self, reason: str) -> None:
        """Say, once for each outage, why nothing is reaching the database."""
        if self.trouble is None:
            self.trouble = reason
            warnings.warn(
                f"{reason} Run {self.spool.run_id[:8]} is kept in {self.spool.folder} meanwhile.",
                stacklevel=1,
            )
