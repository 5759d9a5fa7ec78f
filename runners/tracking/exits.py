"""Notice calls of `sys.exit` and `exit`, since Python does not tell exit handlers the status.

`import worldlab` loads this, so it imports next to nothing.
"""

import builtins
import functools
import sys
from collections.abc import Callable
from typing import Any

# Whether any run is open. Otherwise nothing is kept, since an exception holds on to its frames.
listening = False
latest: SystemExit | None = None


def notice() -> None:
    """Wrap the ways to exit. They behave as before."""
    sys.exit = _noting(sys.exit)
    if (quitter := type(getattr(builtins, "exit", None))).__name__ == "Quitter":
        quitter.__call__ = _noting(quitter.__call__)  # type: ignore[method-assign]


def _noting(original: Callable[..., Any]) -> Any:
    @functools.wraps(original)
    def noting(*arguments: Any, **keywords: Any) -> Any:
        global latest
        try:
            return original(*arguments, **keywords)
        except SystemExit as request:
            latest = request if listening else None
            raise

    return noting
