"""End the runs that a script leaves open, in the way that the script itself ended."""

import atexit
import inspect
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

from ...core.basics.errors import InputError
from . import exits, notices, script
from .endings import STOPPED, UNSEEN, Ending
from .queued import QueuedSession
from .sending import dispatch
from .sending.session import Session

_OPEN: dict[Session, "Watch"] = {}
_hooked_in: int | None = None


class Watch:
    """Sees one run to its ending, by calling `end` if the script does not."""

    def __init__(self, session: Session, end: Callable[[Ending], None]) -> None:
        self.end, self.stopped = end, False
        self._frame = script.outermost()
        self._error_before = getattr(sys, "last_value", None)
        self._handled_before = id(sys.exception())  # not the exception, which holds its frames
        # A pool's process outlives its tasks, and is often ended by SIGTERM when they are done.
        self._task = _task_under(self._frame, inspect.currentframe())
        _OPEN[session], exits.listening = self, True
        _hook()
        catch_sigterm()

    def ending(self, error: BaseException | None) -> Ending:
        """The ending that an exception makes. Leaving early because of SIGTERM is no success."""
        asked = error is None or isinstance(error, SystemExit)
        return STOPPED if self.stopped and asked else Ending.of(error)

    def error_being_handled(self) -> BaseException | None:
        """That of the current `except` or `finally` block, unless the run began inside it."""
        error = sys.exception()
        return None if id(error) == self._handled_before else error

    def at_exit(self, raised: BaseException | None) -> Ending:
        """The ending that the end of the process makes."""
        last, frame = getattr(sys, "last_value", None), self._frame
        if error := raised or (None if last is self._error_before else last):
            return self.ending(error)
        if script.is_pool(frame):
            return STOPPED if self.stopped else UNSEEN
        if script.module_of(frame) == "multiprocessing.process":
            # Later Pythons have dealt with the exception by now, and left only its status.
            return self.ending(SystemExit(frame.f_locals.get("exitcode", 0)))
        if script.returned(frame):
            return self.ending(None)
        request = script.uncaught_exit()
        return self.ending(request) if request or self.stopped else UNSEEN

    def is_interrupted(self, frame: FrameType | None) -> bool:
        """Whether the code that began the run is still going, in a signal's frame or a thread."""
        if not script.is_pool(self._frame) or script.module_of(self._frame) == "threading":
            return True
        latest = next(reversed(_OPEN.values())) is self
        return latest and _task_under(self._frame, frame) == self._task


def forget(session: Session) -> None:
    """Stop watching a run that has ended."""
    _OPEN.pop(session, None)
    if not _OPEN:
        exits.listening, exits.latest = False, None


def catch_sigterm() -> None:
    """Put our handler in front of whichever there is. Only the main thread may."""
    current = signal.getsignal(signal.SIGTERM)
    if _OPEN and not isinstance(current, _Handler) and current not in (signal.SIG_IGN, None):
        with suppress(ValueError):
            signal.signal(signal.SIGTERM, _Handler(current))


class _Handler:
    """On SIGTERM: store what has been logged, then do what would have been done without us."""

    def __init__(self, before: Any) -> None:
        self.before = before

    def __call__(self, number: int, frame: FrameType | None) -> None:
        ours = signal.getsignal(number) is self  # or else the user's handler is calling this one
        if ours and any(map(_is_tracking, script.stack(frame))):
            # The interrupted call may hold a lock that storing needs, so let it finish.
            again = threading.Timer(0.002, os.kill, [os.getpid(), number])
            again.daemon = True
            with suppress(RuntimeError):  # the process is ending anyway
                again.start()
            return
        for session, watch in list(_OPEN.items()):
            watch.stopped = watch.stopped or watch.is_interrupted(frame)
            session.collect()
            session.spool_now()
        if callable(self.before):
            self.before(number, frame)
        elif ours:
            _end_all(lambda watch: STOPPED if watch.stopped else UNSEEN)
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)


def _is_tracking(frame: FrameType) -> bool:
    module = script.module_of(frame)
    return module.startswith(__name__.rpartition(".")[0]) and module != exits.__name__


def _task_under(pool: FrameType, frame: FrameType | None) -> tuple[Any, int] | None:
    """Which call a pool's frame is in the middle of, if it is on this stack."""
    called = (each for each in script.stack(frame) if each.f_back is pool)
    return next(((each.f_code, pool.f_lasti) for each in called), None)


def _hook() -> None:
    global _hooked_in
    if _hooked_in is None:
        atexit.register(_at_exit)
        os.register_at_fork(after_in_child=_in_child)
    # The children of multiprocessing leave without running atexit.
    processes = sys.modules.get("multiprocessing")
    if _hooked_in != os.getpid() and processes and processes.parent_process():
        processes.util.Finalize(None, _at_exit, exitpriority=0)
    _hooked_in = os.getpid()


def _at_exit() -> None:
    raised = sys.exc_info()[1]
    _end_all(lambda watch: watch.at_exit(raised))


def _end_all(ending_of: Callable[[Watch], Ending]) -> None:
    for session, watch in list(_OPEN.items()):
        # A worker sees how its command ends.
        if (ending := ending_of(watch)) is UNSEEN and not isinstance(session, QueuedSession):
            notices.post(f"Run {session.spool.run_id[:8]}: {ending.error}")
        try:
            watch.end(ending)
        except InputError as error:
            notices.post(str(error))
    dispatch.leave_the_rest()
    notices.give()


def _in_child() -> None:
    """A forked child ends none of its parent's runs."""
    _OPEN.clear()
    exits.listening, exits.latest = False, None
    if isinstance(handler := signal.getsignal(signal.SIGTERM), _Handler):
        signal.signal(signal.SIGTERM, handler.before)
