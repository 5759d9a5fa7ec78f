"""End the runs that a script leaves open, in the way that the script itself ended."""

import atexit
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

from ...core.basics.errors import InputError
from .delivery import send_courier
from .session import Session

_Finish = Callable[[BaseException | None], None]

# Each with the way to end it, and the last error that had been seen when it began.
_WATCHED: dict[Session, tuple[_Finish, BaseException | None]] = {}
_exit_request: SystemExit | None = None
_hooked_in: int | None = None


def watch(session: Session, finish: _Finish) -> None:
    """Call `finish` at exit, with whatever ended the process."""
    global _hooked_in, _exit_request
    for each in [each for each in list(_WATCHED) if not each.spool.folder.exists()]:
        _WATCHED.pop(each, None)
    _WATCHED[session], _exit_request = (finish, getattr(sys, "last_value", None)), None
    if _hooked_in is None:
        atexit.register(_at_exit)
        os.register_at_fork(after_in_child=_in_child)
        _notice_exits()
    # The children of multiprocessing leave without running atexit.
    processes = sys.modules.get("multiprocessing")
    if _hooked_in != os.getpid() and processes and processes.parent_process():
        processes.util.Finalize(None, _at_exit, exitpriority=0)
    _hooked_in = os.getpid()


def _notice_exits() -> None:
    """At exit Python no longer tells the status, and sys.exit(1) must not pass for a success."""
    original = sys.exit

    def exit(status: Any = None, /) -> NoReturn:
        global _exit_request
        _exit_request = SystemExit(status)
        original(status)

    sys.exit = exit


def _at_exit() -> None:
    raised, stranded = sys.exc_info()[1], set()
    for session, (finish, before) in list(_WATCHED.items()):
        if session.forked:
            continue
        last = getattr(sys, "last_value", None)
        try:
            finish(raised or (last if last is not before else _exit_request))
        except InputError as error:
            warnings.warn(str(error), stacklevel=1)
        if not session.delivered:
            session.abandon()
            stranded.add(session.link.location)
    _WATCHED.clear()
    for location in stranded:
        send_courier(location)
        warnings.warn(
            f"A background process will deliver the spool when {location} is back, for up to a "
            "day. So will `worldlab sync`, or the next tracked run.",
            stacklevel=1,
        )


def _in_child() -> None:
    for session in _WATCHED:
        session.after_fork()
