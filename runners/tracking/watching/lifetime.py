"""End the runs that a script leaves open, in the way that the script itself ended."""

import atexit
import inspect
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any

from ....core.basics.errors import InputError
from .. import exits, notices, script
from ..queued import QueuedSession
from ..sending import dispatch
from ..sending.session import Session
from . import returns
from .endings import INTERRUPTED, STOPPED, UNSEEN, Ending

_OPEN: dict[Session, "Watch"] = {}
# The ids of the runs that each script, process or notebook's statement has begun.
_BEGUN: dict[FrameType, set[str]] = {}
_hooked_in: int | None = None


class Watch:
    """Sees one run to its ending, by calling `end` if the script does not.

    A run that is left open succeeds only with a script or a task that began no other, returned,
    and shows no sign of having carried on after a crash.
    """

    def __init__(self, session: Session, end: Callable[[Ending], None]) -> None:
        self.end, self._session = end, session
        self.stopped: Ending | None = None
        self.vouched_for = False
        """Whether a library that sees the run's crashes, such as Lightning, has seen none."""
        self._frame = script.outermost()
        self._error_before = getattr(sys, "last_value", None)
        self._handled_before = id(sys.exception())  # not the exception, which holds its frames
        # A pool's process outlives its tasks, and is often ended by SIGTERM when they are done.
        self._task = _task_under(self._frame, inspect.currentframe())
        own = returns.own_frames(self._frame)
        self.site = returns.CallSite(own)
        self._returned_at: int | None = None
        _OPEN[session], exits.listening = self, True
        if not script.is_pool(self._frame):
            self._begun = _BEGUN.setdefault(self._frame, set())
            returns.notice_raised_exit(self._frame)
        elif own and (task := returns.Call.of(own[-1])):
            self._begun = task.runs
            task.on_return.append(self._task_returned)
        else:
            self._begun = set()
        self._begun.add(session.spool.run_id)
        _hook()
        _catch_signals()

    def in_use(self) -> None:
        """The script is recording something new, and may have set its own signal handlers."""
        self._returned_at = None
        _catch_signals()

    def disregard(self) -> None:
        """The next run finished this one, so the script's end may finish the next."""
        self._begun.discard(self._session.spool.run_id)

    def ending(self, error: BaseException | None) -> Ending:
        """The ending that an exception makes. Leaving early because of a signal is no success."""
        asked = error is None or isinstance(error, SystemExit)
        return self.stopped if self.stopped and asked else Ending.of(error)

    def error_being_handled(self) -> BaseException | None:
        """That of the current `except` or `finally` block, unless the run began inside it."""
        error = sys.exception()
        return None if id(error) == self._handled_before else error

    def at_exit(self, raised: BaseException | None) -> Ending:
        """The ending that the end of the process makes."""
        ending = self._of_script(raised)
        if ending.status == "succeeded":
            return UNSEEN if self._may_have_crashed() else ending
        # A run that another has followed may have finished before the script failed.
        return ending if self.stopped or next(reversed(_OPEN.values())) is self else UNSEEN

    def when_followed(self) -> Ending:
        """The ending of a run that the next one displaces. Its cell or task may have returned."""
        over = script.is_pool(self._frame) or script.returned(self._frame)
        return self.at_exit(None) if over else self.stopped or UNSEEN

    def of_task(self) -> Ending:
        """The ending of a run that a pool's task or a thread began."""
        returned = self._returned_at == self._session.next_step and not self._may_have_crashed()
        return self.stopped or (Ending.of(None) if returned else UNSEEN)

    def is_interrupted(self, frame: FrameType | None) -> bool:
        """Whether the code that began the run is still going, in a signal's frame or a thread."""
        if not script.is_pool(self._frame) or script.module_of(self._frame) == "threading":
            return True
        latest = next(reversed(_OPEN.values())) is self
        return latest and _task_under(self._frame, frame) == self._task

    def _of_script(self, raised: BaseException | None) -> Ending:
        last, frame = getattr(sys, "last_value", None), self._frame
        if error := raised or (None if last is self._error_before else last):
            return self.ending(error)
        if script.is_pool(frame):
            return self.of_task()
        if script.module_of(frame) == "multiprocessing.process":
            # Later Pythons have dealt with the exception by now, and left only its status.
            return self.ending(SystemExit(frame.f_locals.get("exitcode", 0)))
        if script.returned(frame):
            return self.ending(None)
        request = script.uncaught_exit()
        # A worker sees its command's status, and fails the run unless that is 0.
        seen = request or self.stopped or isinstance(self._session, QueuedSession)
        return self.ending(request) if seen else UNSEEN

    def _may_have_crashed(self) -> bool:
        if self.vouched_for:
            return self.site.skipped_finish()
        return len(self._begun) > 1 or self.site.names_finish() or self.site.hides_errors()

    def _task_returned(self) -> None:
        self._returned_at = self._session.next_step


def forget(session: Session) -> None:
    """Stop watching a run that has ended."""
    _OPEN.pop(session, None)
    if not _OPEN:
        exits.listening, exits.latest = False, None
        # asyncio and others handle Ctrl-C themselves only if they find Python's own handler.
        _give_back(signal.SIGINT)


def _catch_signals() -> None:
    """Put our handlers in front of whichever there are. Only the main thread may."""
    for number in (signal.SIGTERM, signal.SIGINT):
        current = signal.getsignal(number)
        if _OPEN and not isinstance(current, _Handler) and current not in (signal.SIG_IGN, None):
            with suppress(ValueError):
                signal.signal(number, _Handler(current))


def _give_back(number: int) -> None:
    if isinstance(handler := signal.getsignal(number), _Handler):
        with suppress(ValueError):
            signal.signal(number, handler.before)


class _Handler:
    """Note which runs a signal stops, then do what would have been done without us."""

    def __init__(self, before: Any) -> None:
        self.before = before

    def __call__(self, number: int, frame: FrameType | None) -> None:
        ours = signal.getsignal(number) is self  # or else the user's handler is calling this one
        # Ctrl-C usually raises, and what has been logged is stored on the way out.
        fatal = number == signal.SIGTERM or not callable(self.before)
        inside = [each for each in script.stack(frame) if _is_tracking(each)]
        handle = partial(self._handle, number, ours=ours, fatal=fatal)
        if ours and fatal and inside:
            # The interrupted call may hold a lock that storing needs, so let it finish.
            _once_back_in(inside[-1].f_back, handle)
        else:
            handle(frame)

    def _handle(self, number: int, frame: FrameType | None, *, ours: bool, fatal: bool) -> None:
        for session, watch in list(_OPEN.items()):
            if not watch.stopped and watch.is_interrupted(frame):
                watch.stopped = STOPPED if number == signal.SIGTERM else INTERRUPTED
            if fatal:
                session.collect()
                session.spool_now()
        if callable(self.before):
            self.before(number, frame)
        elif ours:
            _end_all(Watch.of_task)
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)


def _once_back_in(caller: FrameType | None, act: Callable[[FrameType | None], None]) -> None:
    """Act when a frame's present call is over. A timer could miss every gap between its calls."""

    def profile(frame: FrameType, event: str, _: object) -> None:
        between = frame.f_back is caller and event in ("call", "return")
        # The script's handler may raise, and Python drops what the callbacks of `returns` raise.
        if frame is caller or (between and script.module_of(frame) != returns.__name__):
            sys.setprofile(None)
            act(caller)

    sys.setprofile(profile)


def _is_tracking(frame: FrameType) -> bool:
    module = script.module_of(frame)
    return module.startswith(exits.__name__.rpartition(".")[0]) and module != exits.__name__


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
    for watch, ending in [(each, ending_of(each)) for each in list(_OPEN.values())]:
        try:
            watch.end(ending)
        except InputError as error:
            notices.post(str(error))
    dispatch.leave_the_rest()
    notices.give()


def _in_child() -> None:
    """A forked child ends none of its parent's runs."""
    _OPEN.clear()
    _BEGUN.clear()
    exits.listening, exits.latest = False, None
    _give_back(signal.SIGTERM)
    _give_back(signal.SIGINT)
