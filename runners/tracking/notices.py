"""Warnings that arise in the background wait here for the script's next call to its run.

So they come on the script's own thread, at a moment that it can foresee, and name its own line.
"""

import inspect
import os
import warnings
from collections import deque
from contextlib import suppress

from . import script

waiting: deque[str] = deque()


def post(text: str) -> None:
    """Keep a warning for `give`. Any thread may."""
    if text not in waiting.copy():
        waiting.append(text)


def give() -> None:
    """Warn of all that waits."""
    while waiting:
        with suppress(IndexError):  # another thread has taken the last
            _warn(waiting.popleft())


def _warn(text: str) -> None:
    modules = map(script.module_of, script.stack(inspect.currentframe()))
    theirs = (n for n, name in enumerate(modules, 1) if name.partition(".")[0] != "worldlab")
    try:
        warnings.warn(text, stacklevel=next(theirs, 1))
    except Warning:  # they have been made errors, but an outage must not stop the training
        warnings.showwarning(text, UserWarning, __file__, 0)


os.register_at_fork(after_in_child=waiting.clear)
