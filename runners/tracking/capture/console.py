"""A copy of what a script writes to sys.stdout and sys.stderr."""

import os
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ....core.basics.printed import Printed
from ....core.basics.text import storable

_LISTENERS: list[deque[str]] = []
_TAPS: list["_Tap"] = []


class Console:
    """One run's share of the output, from its creation until `collect(last=True)`."""

    def __init__(self, scrub: Callable[[str], str]) -> None:
        self._heard: deque[str] = deque()
        self._printed, self._scrub = Printed(), scrub
        _LISTENERS.append(self._heard)
        for stream in (sys.stdout, sys.stderr):
            if not any(tap.stream is stream for tap in _TAPS):
                with suppress(AttributeError):  # there is no such stream, or it cannot be changed
                    _TAPS.append(_Tap(stream))

    def collect(self, *, last: bool) -> dict[str, Any]:
        """The whole lines since the previous call, as a part of `Changes`."""
        printed = self._printed
        printed.add("".join(self._heard.popleft() for _ in range(len(self._heard))))
        if last:
            printed.close()
            _LISTENERS[:] = [each for each in _LISTENERS if each is not self._heard]
            if not _LISTENERS:
                _stop()
        if not printed.lines:
            return {}
        output = {printed.position: storable(self._scrub(printed.lines))}
        printed.mark_stored()
        return {"output": output}


class _Tap:
    """It replaces the stream's method and not the stream, which logging may already hold."""

    def __init__(self, stream: Any) -> None:
        self.stream, self.write, self.on = stream, stream.write, True
        stream.write = self

    def __call__(self, text: str) -> Any:
        written = self.write(text)
        if self.on and isinstance(text, str):
            for heard in _LISTENERS:
                heard.append(text)
        return written


def _stop() -> None:
    _LISTENERS.clear()
    while _TAPS:
        tap = _TAPS.pop()
        tap.on = False
        if tap.stream.write is tap:  # or else someone has wrapped it since
            tap.stream.write = tap.write


os.register_at_fork(after_in_child=_stop)
