"""From spools into the database: a live script's own, and those that ended scripts left."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection

from ...core.basics.errors import InputError
from ...db.engine.database import Database
from ...db.engine.location import VARIABLE, Location
from ...db.engine.migrate import check_revision, open_database
from ...db.write import tracked
from ...db.write.tracked import Changes
from .spool import VARIABLE as SPOOL
from .spool import Spool, home, lock

COURIER_SECONDS = 86_400

_STALL_SECONDS = 60
_FORK_WAIT_SECONDS = 10
_RETRY_SECONDS = 1.0


class Link:
    """This process's way to one database, used by one thread at a time."""

    def __init__(self, location: Location) -> None:
        self.location, self.turn = location, threading.RLock()
        self._database: Database | None = None
        self._file: tuple[int, int] | None = None

    def open(self) -> Database:
        """Raises InputError if it cannot be used."""
        with self.turn:
            if self._database is None or self._file != self._identity():
                self.close()
                self._database = open_database(self.location.with_password(), create=True)
                self._database.tune_for_worker(_STALL_SECONDS)
                self._file = self._identity()
            return self._database

    def close(self) -> None:
        """Close the database. It is opened again when it is needed."""
        if self._database:
            self._database.close()
            self._database = None

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction, on a schema that this program knows."""
        with self.turn, self.open().write() as connection:
            check_revision(connection, self.location)
            yield connection

    def store(self, spool: Spool, changes: Changes, lease_seconds: float) -> str:
        """Commit one batch, and give the run's status."""
        with self.write() as connection:
            status = tracked.store(connection, spool.run_id, spool.session, changes, lease_seconds)
        if status is None:
            raise InputError(f"The database {self.location} no longer has run {spool.run_id[:8]}.")
        return status

    def adopt(self, *, any_host: bool = False) -> tuple[int, list[str]]:
        """Deliver what ended scripts left. Gives how many, and why any other could not be."""
        delivered, reasons = 0, []
        for spool in Spool.abandoned(self.location, any_host=any_host):
            try:
                for changes in spool.batches():
                    self.store(spool, changes, lease_seconds=-1)
            except (InputError, OSError) as error:
                reasons.append(f"{error} Its records stay in {spool.folder}.")
            else:
                spool.remove()
                delivered += 1
        return delivered, reasons

    def _identity(self) -> tuple[int, int] | None:
        """A notebook may delete its database and begin again; an open one would not notice."""
        with suppress(OSError):
            if self.location.path:
                status = self.location.path.stat()
                return status.st_dev, status.st_ino
        return None


_LINKS: dict[Location, Link] = {}
_HELD: list[Link] = []


def link_to(location: Location) -> Link:
    """The same one for every run of this process."""
    return _LINKS.setdefault(location, Link(location))


def send_courier(location: Location) -> None:
    """Leave a process behind that delivers this machine's spools once the database is back."""
    subprocess.Popen(
        [sys.executable, "-P", "-m", "worldlab", "sync", f"--wait={COURIER_SECONDS}"],
        env=os.environ | {VARIABLE: location.with_password(), SPOOL: str(home(location).parent)},
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def sync(location: Location, wait_seconds: float) -> tuple[int, list[str]]:
    """As `Link.adopt`, trying again for so long. Of several that wait, all but one give way."""
    link, deadline, total = link_to(location), time.monotonic() + wait_seconds, 0
    waiting = None
    while True:
        delivered, reasons = link.adopt(any_host=not wait_seconds)
        total += delivered
        if reasons and time.monotonic() < deadline:
            waiting = waiting or lock(home(location) / f"courier-{os.uname()[1]}", create=True)
            if waiting:
                time.sleep(_RETRY_SECONDS)
                continue
        if waiting is None:
            return total, reasons
        # Another may have given way since the last look, so look once more.
        os.close(waiting)
        waiting = None


def _before_fork() -> None:
    """Fork between transactions, so that the child inherits no connection or half-done import."""
    _HELD[:] = [k for k in list(_LINKS.values()) if k.turn.acquire(timeout=_FORK_WAIT_SECONDS)]


def _after_fork() -> None:
    while _HELD:
        _HELD.pop().turn.release()


def _in_child() -> None:
    _LINKS.clear()
    _HELD.clear()


# Registered after the database's own hook, and so run before it.
os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
