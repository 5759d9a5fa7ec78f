"""Two threads for each database, however many runs wait: one spools, and one delivers.

They are two so that a database which hangs holds up neither the script nor the spool.
"""

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from .. import notices, ranks
from .delivery import Link, send_courier
from .session import Session

_SPOOL_SECONDS = 0.4
_LONGEST_RETRY_SECONDS = 5.0


class Dispatcher:
    """Its threads end when it has no session left, and start again with the next."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.sessions: list[Session] = []
        self._lock, self._wake = threading.Lock(), threading.Event()
        self._running: set[str] = set()

    def add(self, session: Session) -> None:
        """Look after a session until its ending has been delivered."""
        session.wake = self._wake.set
        with self._lock:
            self.sessions.append(session)
            for work in (self._spool_often, self._deliver_often):
                if work.__name__ not in self._running:
                    self._running.add(work.__name__)
                    threading.Thread(target=work, name="worldlab", daemon=True).start()

    def flush(self, prefix: str) -> None:
        """Deliver what this process still holds of the runs whose ids start so."""
        for session in list(self.sessions):
            if session.spool.run_id.startswith(prefix.strip().lower()):
                session.flush()

    def _spool_often(self) -> None:
        while True:
            time.sleep(_SPOOL_SECONDS)
            if not (sessions := self._current("_spool_often")):
                return
            for session in sessions:
                session.collect()
                session.spool_now(wake=True)
                ranks.found_to_follow(session)

    def _deliver_often(self) -> None:
        pause = wait = _SPOOL_SECONDS
        while True:
            self._wake.wait(wait)
            self._wake.clear()
            if not (sessions := self._current("_deliver_often")):
                return
            reached = self._deliver(sessions)
            pause = _SPOOL_SECONDS if reached else min(2 * pause, _LONGEST_RETRY_SECONDS)
            wait = min([pause, *(each.lease_seconds / 6 for each in sessions if not each.ended)])

    def _deliver(self, sessions: list[Session]) -> bool:
        """False if the database is away. A fault of one spool holds up no other."""
        for position, session in enumerate(sessions):
            try:
                if session.deliver():
                    with self._lock:
                        self.sessions = [each for each in self.sessions if each is not session]
            except Exception as error:  # whatever it is, the spool keeps the records
                reason = self.link.location.scrub(str(error).partition("\n")[0])
                own = isinstance(error, OSError)
                for each in [session] if own else sessions[position:]:
                    each.failed(reason)
                if not own:
                    return False
        return True

    def _current(self, thread: str) -> list[Session]:
        with self._lock:
            if not self.sessions:
                self._running.discard(thread)
            return list(self.sessions)


_DISPATCHERS: dict[Link, Dispatcher] = {}


def dispatcher_of(link: Link) -> Dispatcher:
    """The same one for every run of this process."""
    return _DISPATCHERS.get(link) or _DISPATCHERS.setdefault(link, Dispatcher(link))


def leave_the_rest() -> None:
    """As the process ends, hand whatever has not been delivered to one that will wait.

    If part of a run is on no disk, the process exits with status 1.
    """
    while _DISPATCHERS:
        link, dispatcher = _DISPATCHERS.popitem()
        left, dispatcher.sessions = dispatcher.sessions, []
        if left := [session for session in left if not session.is_delivered]:
            whole = [session.abandon() for session in left]
            with suppress(OSError):
                send_courier(link.location)
                if all(whole):
                    notices.post(
                        f"A background process will deliver the spool when {link.location} is "
                        "back, for up to a day. So will `worldlab sync`, or the next tracked run."
                    )
            if not all(whole):
                _exit_with_failure()


def _exit_with_failure() -> None:
    """An exit handler cannot set the status, so end the process once the others have all run."""
    processes = sys.modules.get("multiprocessing")
    if processes and processes.parent_process():  # its children never clear their modules
        processes.util.Finalize(None, os._exit, args=(1,), exitpriority=-100)
    else:
        vars(sys).setdefault("_worldlab_failures", []).append(_Failure())


class _Failure:
    """Kept in `sys`, which Python clears last, when it has closed the script's files."""

    def __del__(self, leave: Callable[[int], object] = os._exit) -> None:
        leave(1)


def _in_child() -> None:
    for dispatcher in _DISPATCHERS.values():
        for session in dispatcher.sessions:
            session.after_fork()
    _DISPATCHERS.clear()


os.register_at_fork(after_in_child=_in_child)
