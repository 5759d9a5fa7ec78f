"""From spools into the database: a live script's own, and those that ended scripts left."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from sqlalchemy import Connection

from ....core.basics.errors import InputError
from ....core.basics.text import count
from ....core.settings import provenance
from ....db.engine.database import Database, RefusedError, UnavailableError
from ....db.engine.location import VARIABLE, Location
from ....db.engine.migrate import check_revision, open_database
from ....db.files.stores import StoreError
from ....db.write import tracked
from ....db.write.changes import Changes
from ....db.write.masked import masked
from ....db.write.tracked import Receipt
from .locks import lock
from .spool import ADDRESS_FILE, Spool, folders, home, root
from .spool import VARIABLE as SPOOL
from .uploader import Uploader

COURIER_SECONDS = 86_400
# The study of a run whose first record, with its own study and config, has been lost.
RECOVERED = "recovered"

_STALL_SECONDS = 60
_FORK_WAIT_SECONDS = 10
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 1.0, 60.0


@dataclass
class Adopted:
    """How many spools were delivered, what was wrong with them, and why others were not."""

    delivered: int = 0
    problems: list[str] = field(default_factory=list)
    blocked: list[str] = field(default_factory=list)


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

    def store(self, spool: Spool, changes: Changes, lease_seconds: float) -> Receipt:
        """Commit one batch. A record that is rejected is set aside, and the others are stored.

        Raises InputError only if the database cannot be used at all.
        """
        try:
            return self._commit(spool, changes, lease_seconds)
        except Exception as error:
            if isinstance(error, InputError | OSError) and not isinstance(error, RefusedError):
                raise
            reason = self.location.scrub(str(getattr(error, "orig", error))).partition("\n")[0]
        if len(pieces := changes.pieces()) < 2:
            if not pieces:
                raise InputError(reason)
            spool.set_aside(pieces[0])
            remark = f"A record of run {spool.run_id[:8]} was rejected ({reason:.200})"
            return Receipt("", [f"{remark}; it is kept in {spool.aside}."])
        remarks = []
        for half in (pieces[: len(pieces) // 2], pieces[len(pieces) // 2 :]):
            part = Changes()
            for piece in half:
                part.absorb(piece)
            remarks += (stored := self.store(spool, part, lease_seconds)).remarks
        return Receipt(stored.status, remarks, stored.news)

    def adopt(self, *, any_host: bool = False, files_of: str | None = "") -> Adopted:
        """Deliver what ended scripts left.

        It waits for the large files of runs whose ids begin with `files_of`, or with None for
        none. A process is left behind for the others.
        """
        done, left = Adopted(), False
        for spool in Spool.abandoned(self.location, any_host=any_host):
            patient = files_of is not None and spool.run_id.startswith(files_of)
            try:
                whole = self._adopt(spool, done.problems, patient=patient)
            except (InputError, OSError) as error:
                done.blocked.append(f"{error} Its records stay in {spool.folder}.")
                if isinstance(error, UnavailableError) and not isinstance(error, StoreError):
                    break
            else:
                done.delivered += whole
                left |= not whole
        if left:
            with suppress(OSError):
                send_courier(self.location)
        return done

    def _adopt(self, spool: Spool, problems: list[str], *, patient: bool) -> bool:
        with closing(Uploader(self.location, starts=patient)) as uploader:
            while True:
                for changes in spool.batches(problems.append, uploader):
                    # An earlier release may have written it.
                    problems += self.store(spool, masked(changes), lease_seconds=-1).remarks
                if not uploader.is_awaited:
                    spool.remove()
                    return True
                if uploader.trouble:
                    raise StoreError(uploader.trouble)
                if not patient:
                    return False
                uploader.wait()

    def _commit(self, spool: Spool, changes: Changes, lease_seconds: float) -> Receipt:
        name, notes = f"Run {spool.run_id[:8]}", []
        with self.write() as connection:
            store = partial(tracked.store, connection, spool.run_id, spool.session)
            if (stored := store(changes, lease_seconds)) is None and changes:
                begin = {"study": RECOVERED, "owner": provenance.owner(), "seed": None}
                about = {"config": {"run": spool.run_id}, "dataset": None, "synthetic": False}
                moment = {"at": changes.at or time.time()}
                stored = store(replace(changes, begin=begin | about | moment), lease_seconds)
                notes = [f"has lost its study and config, and is in the study {RECOVERED!r}."]
        stored = stored or Receipt("")
        remarks = [f"{name} {each}" for each in [*notes, *stored.remarks]]
        return Receipt(stored.status, remarks, [f"{name} {each}" for each in stored.news])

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


def sync(location: Location, wait_seconds: float) -> Adopted:
    """As `Link.adopt`, trying again for so long. Of several that wait, all but one give way."""
    link, deadline, total = link_to(location), time.monotonic() + wait_seconds, Adopted()
    waiting = None
    while True:
        done = link.adopt(any_host=not wait_seconds)
        total.delivered += done.delivered
        total.problems, total.blocked = total.problems + done.problems, done.blocked
        if done.blocked and time.monotonic() < deadline:
            waiting = waiting or lock(home(location) / f"courier-{os.uname()[1]}", create=True)
            if waiting:
                waited = wait_seconds - (deadline - time.monotonic())
                time.sleep(min(max(_FIRST_RETRY_SECONDS, waited / 10), _LONGEST_RETRY_SECONDS))
                continue
        if waiting is None:
            return total
        # Another may have given way since the last look, so look once more.
        os.close(waiting)
        waiting = None


def still_waiting(location: Location) -> list[str]:
    """A sentence for each database that still has spools here, under whatever address."""
    sentences = []
    for within in sorted(root().glob("*/")):
        if not (waiting := folders(within)):
            continue
        runs = count(len({Spool(folder).run_id for folder in waiting}), "run")
        if within == home(location):
            sentences.append(f"Still waiting for it, or being written by a script: {runs}.")
        elif (within / ADDRESS_FILE).is_file():
            address = (within / ADDRESS_FILE).read_text("utf-8", "replace").strip()
            sentences.append(f"Waiting for {address}: {runs}. Give that address as --db.")
        else:
            sentences.append(
                f"Waiting in {within}, for an address that was not recorded: {runs}. "
                "Give --db just as the script had it."
            )
    return sentences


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
