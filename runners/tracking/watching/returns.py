"""What shows whether the code that began a run got to its end, short of a call to `finish`."""

import ast
import dis
import gc
import inspect
import linecache
import sys
from collections.abc import Callable
from contextlib import suppress
from types import CodeType, FrameType
from typing import Any

from .. import exits, script

_collecting = False


class CallSite:
    """The user's own lines that are in the middle of calling `track`. It keeps no frame."""

    def __init__(self, frames: list[FrameType]) -> None:
        # The source is read now, since its file may be edited before the run ends.
        self._places = [
            (each.f_code, each.f_lineno, linecache.getlines(each.f_code.co_filename))
            for each in frames
        ]

    def names_finish(self) -> bool:
        """Whether the code has a `finish` of its own, which an open run has then not reached."""
        return any(_names(code, "finish") for code, _, _ in self._places)

    def hides_errors(self) -> bool:
        """Whether it is inside a `try` that carries on after a crash."""
        for _, line, source in self._places:
            with suppress(SyntaxError, ValueError):  # it has been edited since it was imported
                for node in ast.walk(ast.parse("".join(source))):
                    body = _guarded_by(node)
                    if body and body[0].lineno <= line <= (body[-1].end_lineno or 0):
                        return True
        return False

    def skipped_finish(self) -> bool:
        """Whether there are both signs, which outweigh a library's word that the run is over."""
        return self.names_finish() and self.hides_errors()


class Call:
    """A call in progress, which says when it returns and keeps none of its variables alive.

    It rides in the frame's `f_trace`, which is unused while nothing traces, and dies with the
    frame. A frame that raised is held by its traceback until its caller has moved on, so one that
    dies while its caller is still in the call has returned. If anything else holds the frame, as
    a stored traceback may, its return goes unseen.
    """

    def __init__(self, frame: FrameType) -> None:
        self.on_return: list[Callable[[], None]] = []
        self.runs: set[str] = set()
        """The ids of those that were begun during the call."""
        self._caller = _position(frame.f_back)

    @classmethod
    def of(cls, frame: FrameType) -> "Call | None":
        """None under a debugger, and for a generator, whose frame dies when it is dropped."""
        if _note_collection not in gc.callbacks:
            gc.callbacks.append(_note_collection)
        pauses = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
        if not (frame.f_trace or sys.gettrace() or frame.f_code.co_flags & pauses):
            frame.f_trace = cls(frame)
        return frame.f_trace if isinstance(frame.f_trace, cls) else None

    def __call__(self, frame: FrameType, event: str, argument: object) -> None:
        """In case tracing begins meanwhile."""

    def __del__(self) -> None:
        if sys is None or sys.is_finalizing() or _collecting:
            return
        if _position(sys._getframe().f_back) == self._caller:
            for each in self.on_return:
                each()


def own_frames(within: FrameType) -> list[FrameType]:
    """The user's frames on this stack, from the innermost as far as `within`."""
    found = []
    for frame in script.stack(inspect.currentframe()):
        main = script.module_of(frame) in ("__main__", "__mp_main__")
        if main or script._is_users(frame.f_code.co_filename):
            found.append(frame)
        if frame is within:
            break
    return found


def notice_raised_exit(module: FrameType) -> None:
    """If the script is in `raise SystemExit(main())`, have `exits` told of the status.

    Tracing slows all code, so it is on only from the return of `main` to the `raise`.
    """
    if "SystemExit" not in module.f_code.co_names:
        return
    later = (each for each in dis.get_instructions(module.f_code) if each.offset > module.f_lasti)
    following = next((each.opname for each in later if "CALL" not in each.opname), "")
    called = (each for each in script.stack(inspect.currentframe()) if each.f_back is module)
    if following != "RAISE_VARARGS" or not (main := next(called, None)):
        return

    def trace(frame: FrameType, event: str, argument: Any) -> Any:
        if event == "exception":
            sys.settrace(None)
            if isinstance(request := argument[1], SystemExit) and exits.listening:
                exits.latest = request.with_traceback(argument[2])
        return trace

    def begin_tracing() -> None:
        if exits.listening and not sys.gettrace():
            module.f_trace = trace
            sys.settrace(lambda *_: None)

    if call := Call.of(main):
        call.on_return[:] = [begin_tracing]


def _position(frame: FrameType | None) -> tuple[int, int] | None:
    return frame and (id(frame), frame.f_lasti)


def _note_collection(phase: str, about: object) -> None:
    """The collector may free a frame that raised long ago, at any moment."""
    global _collecting
    _collecting = phase == "start"


def _names(code: CodeType, name: str) -> bool:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return name in code.co_names or any(_names(each, name) for each in inner)


def _guarded_by(node: ast.AST) -> list[ast.stmt]:
    """The statements whose errors a `try` or a `with suppress` keeps from ending the script."""
    if isinstance(node, ast.Try | ast.TryStar) and any(map(_carries_on, node.handlers)):
        return node.body
    if isinstance(node, ast.With) and any("suppress(" in ast.unparse(each) for each in node.items):
        return node.body
    return []


def _carries_on(handler: ast.ExceptHandler) -> bool:
    if handler.type and ast.unparse(handler.type) == "KeyboardInterrupt":  # which is seen anyway
        return False
    last = handler.body[-1]
    return not (isinstance(last, ast.Raise) or ast.unparse(last) in ("sys.exit(1)", "exit(1)"))
