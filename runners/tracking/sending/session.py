"""One script's attempt at one run: its buffer, and how much of that the database has."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ....core.basics.errors import InputError
from ....core.settings import masks
from ....db.engine.database import UnavailableError
from ....db.files import blobs, uploads
from ....db.write.changes import Changes, Content, StepFile
from ....db.write.masked import masked
from .. import notices
from ..capture.console import Console
from ..capture.usage import Usage
from ..sources import Source, write_to
from . import encoding
from .delivery import Link
from .spool import VARIABLE, Spool
from .uploader import Uploader

if TYPE_CHECKING:
    from ..media.kinds import Media

PATIENCE_SECONDS = 10.0

_MOST_BUFFERED = 20_000
# In the spool, so that processes which write to it in turn count their steps on from each other's.
_NEXT_STEP = "next-step"


class Session:
    """A dispatcher spools and delivers it. In a forked child each call goes straight to the spool.

    If the spool cannot be written, the buffer grows and is delivered from memory.
    """

    def __init__(self, link: Link, spool: Spool, lease_seconds: float, next_step: int) -> None:
        self.link, self.spool, self.lease_seconds = link, spool, lease_seconds
        self.trouble: str | None = None
        self._uploader = Uploader(link.location)
        self.forked = self.ended = False
        self.may_follow = self.follows = False
        """Whether its process may be, and is, a rank other than 0: see `ranks`."""
        self.wake: Callable[[], None] = lambda: None
        self.collectors: list[Console | Usage] = []
        """What is recorded without the script's asking."""
        self.next_step, self._room = next_step, _MOST_BUFFERED
        self._collecting = threading.RLock()
        self._lock, self._pending, self._size = threading.RLock(), Changes(), 0
        self._progress = threading.Condition()
        self._written = self._delivered = self._failures = 0
        self._spool_fails = self._in_transit = False
        self._renewed, self._status = time.monotonic(), "running"
        self._said: set[str] = set()
        masks.remember(link.location.secrets())

    @property
    def is_delivered(self) -> bool:
        """Whether the database has all that has left the buffer."""
        return self._delivered == self._written

    def add_points(self, method: str, step: int | None, values: Mapping[str, float]) -> int:
        """Buffer curve points, and give their step. Every `log` comes here, so it must be quick."""
        at = time.time()
        with self._lock:
            if step is None:
                step = self.next_step
            if new := step >= self.next_step:
                self.next_step = step + 1
            pending = self._pending
            for name, value in values.items():
                key = method, name
                try:
                    if not new and step in pending.points[key]:
                        at = pending.make_way(key, step, at)
                    pending.points[key][step] = value
                    pending.times[key][step] = at
                except KeyError:
                    pending.points[key], pending.times[key] = {step: value}, {step: at}
                self._size += 1
            if self._size > self._room:
                self.spool_now(wake=True)
        return step

    def add_media(self, method: str, name: str, step: int, media: Sequence["Media"]) -> None:
        """Have media encoded and buffered. A forked child may end at any time, so it waits."""
        place = {"method": method, "name": name, "step": step, "at": time.time()}
        if self.forked:
            self._encode(media, place)
        else:
            size_bytes = sum(each.size_bytes for each in media)
            encoding.in_background(partial(self._encode, media, place), size_bytes)

    def add(self, **parts: Any) -> None:
        """Buffer anything else that `Changes` can hold, without its secrets."""
        changes = masked(Changes(**parts))
        with self._lock:
            self._pending.absorb(changes)
            # By their bytes too, since all of a spool's file is stored in one transaction.
            share = sum(map(blobs.size_of, changes.contents())) / blobs.LARGE_BYTES
            self._size += 10 + int(_MOST_BUFFERED * share)
            if self._size > self._room:
                self.spool_now(wake=True)

    def hand_on_step(self) -> None:
        """Leave the next step for whichever process writes next."""
        self.take_up_step()
        with suppress(OSError):
            (self.spool.folder / _NEXT_STEP).write_text(str(self.next_step))

    def take_up_step(self) -> None:
        """Go on from the step that another process has left, if any has."""
        with suppress(OSError, ValueError):
            self.next_step = max(self.next_step, int((self.spool.folder / _NEXT_STEP).read_text()))

    def keep(self, source: Source) -> Content:
        """A copy of an artifact, in the spool.

        If that has no room, a small one is kept in memory, and a large one is stored at once.
        """
        try:
            return self.spool.keep(source)
        except OSError as error:
            full = f"Cannot copy it to the spool {self.spool.folder}: {error.strerror}."
        try:
            with uploads.Upload(self.link.location) as upload:
                write_to(upload, source)
                return upload.finish()
        except UnavailableError as error:
            advice = f"{VARIABLE} can name another folder."
            raise InputError(f"The file is not stored. {error} {full} {advice}") from None

    def collect(self, *, last: bool = False) -> None:
        """Buffer what the collectors have. One that fails is dropped, and the run goes on."""
        with self._collecting:
            for collector in list(self.collectors):
                try:
                    if parts := collector.collect(last=last):
                        self.add(**parts)
                except Exception as error:
                    self.collectors.remove(collector)
                    notices.post(f"{type(collector).__name__} is no longer recorded: {error!r}")
            if last:
                self.collectors = []

    def spool_now(self, *, wake: bool = False) -> None:
        """Put the buffer on disk. With `wake`, have it delivered at once."""
        with self._lock:
            if not self._size:
                return
            if self.forked and not self.spool.folder.exists():
                raise InputError(f"Run {self.spool.run_id[:8]} has ended in its own process.")
            self._pending.at, self._size = time.time(), 0
            self._written += 1
            # Nothing may overtake a buffer that is being delivered from memory.
            if not self._in_transit:
                self._write()
        if wake and not self.trouble:
            self.wake()

    def flush(self) -> bool:
        """Wait while the database takes what there is. False if it is away, or has stalled."""
        encoding.wait()
        self.collect()
        with self._lock:
            self.spool_now()
            wanted = self._written
        with self._progress:
            failures = self._failures
            self.wake()
            while self._delivered < wanted and self._failures == failures:
                if not self._progress.wait(PATIENCE_SECONDS):
                    self.warn(f"The database {self.link.location} is not answering.")
                    break
            return self._delivered >= wanted

    def end(self, ending: dict[str, Any]) -> bool:
        """End the run and flush. If that fails, delivery goes on while the process lives.

        Raises InputError if part of the run is on no disk, and so would end with the process.
        """
        encoding.wait()
        self.collect(last=True)
        with self._lock:
            self.add(end=ending)
            self.spool_now()
            self.ended = True
        if not (delivered := self.flush()) and not self._is_on_disk():
            raise InputError(
                f"Run {self.spool.run_id[:8]} is not stored: neither the database nor the spool "
                f"{self.spool.folder} can be written. Make room for either while this process "
                f"lives, or run it again with {VARIABLE} naming a folder on another disk."
            )
        return delivered

    def deliver(self) -> bool:
        """Store all that waits, or else renew the lease if that is due. True after the last."""
        with self._lock:
            last, written = self.ended, self._written
        self._deliver(last=last)
        if self._uploader.is_awaited:
            if self._uploader.trouble:
                self.failed(self._uploader.trouble)
            return False
        self.trouble = None
        with self._progress:
            self._delivered = written
            self._progress.notify_all()
        return last

    def failed(self, reason: str) -> None:
        """Tell whoever waits that the database could not be reached."""
        self.warn(reason)
        with self._progress:
            self._failures += 1
            self._progress.notify_all()

    def warn(self, reason: str) -> None:
        """Say, once for each outage, why nothing is reaching the database."""
        if self.trouble is None:
            self.trouble, where = reason, "memory" if self._spool_fails else self.spool.folder
            notices.post(f"{reason} Run {self.spool.run_id[:8]} is kept in {where} meanwhile.")

    def abandon(self) -> bool:
        """Leave the spool to another process, at the end of this one. False if it lacks a part."""
        if not (whole := self._is_on_disk()):
            notices.post(f"Part of run {self.spool.run_id[:8]} is lost: nothing could store it.")
        self._uploader.close()
        self.spool.release()
        return whole

    def after_fork(self) -> None:
        """In a forked child, drop the buffer: it is the parent's to write."""
        self._lock, self._pending, self._size = threading.RLock(), Changes(), 0
        self.forked, self._room, self._in_transit, self.wake = True, 0, False, lambda: None
        self.collectors, self._collecting = [], threading.RLock()
        self.spool.after_fork()

    def _encode(self, media: Sequence["Media"], place: dict[str, Any]) -> None:
        try:
            files = []
            for position, each in enumerate(media):
                content, media_type = each.encode()
                about: dict[str, Any] = place | {"position": position, "caption": each.caption}
                files.append(
                    StepFile(each.kind, content=self.keep(content), media_type=media_type, **about)
                )
            self.add(step_files=files)
        except Exception as error:  # no one is there to catch it
            notices.post(f"{place['name']!r} of step {place['step']} could not be stored: {error}")

    def _is_on_disk(self) -> bool:
        """Whether the spool or the database has all that left the buffer, after one more try."""
        with self._lock:
            if self._spool_fails and not self._in_transit:
                self._write()
            return not (self._spool_fails or self._in_transit)

    def _write(self) -> None:
        try:
            self.spool.write(self._pending, durable=self.trouble is not None)
        except OSError as error:
            reason = f"Cannot write to the spool {self.spool.folder}: {error.strerror}."
            advice = f"{VARIABLE} can name another folder."
            if self.forked:
                raise InputError(f"{reason} {advice}") from None
            self._say_once(
                f"{reason} Records go straight to the database, or wait in memory for it. {advice}"
            )
            self._spool_fails = True
        else:
            self._pending, self._spool_fails = Changes(), False

    def _deliver(self, *, last: bool) -> None:
        if self.trouble:
            self.link.open()  # before reading a spool that may have grown long
        self._deliver_files()
        if self._spool_fails:
            self._deliver_memory()
        if last and not self._uploader.is_awaited:
            self.spool.remove()
        elif time.monotonic() - self._renewed > self.lease_seconds / 6:
            self._store(Changes())

    def _deliver_files(self) -> None:
        for changes in self.spool.batches(notices.post, self._uploader):
            self._store(changes)

    def _deliver_memory(self) -> None:
        with self._lock:
            taken, self._pending, self._in_transit = self._pending, Changes(), True
        left = taken
        try:
            self._deliver_files()  # any that were written since the last look come first
            held = self._uploader.hold_back(free := replace(taken))
            self._store(free)
            left = held
        finally:
            with self._lock:
                left.absorb(self._pending)
                self._pending = left
                self._in_transit, self._spool_fails = False, bool(self._pending)

    def _store(self, changes: Changes) -> None:
        stored = self.link.store(self.spool, changes, self.lease_seconds)
        if stored.status == "cancelled" != self._status and not changes.end:
            notices.post(
                f"Run {self.spool.run_id[:8]} was cancelled; what is logged is still kept."
            )
        for remark in (*stored.remarks, *stored.news):
            self._say_once(remark)
        self._renewed, self._status = time.monotonic(), stored.status
        with self._progress:
            self._progress.notify_all()

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            notices.post(text)
