"""The ways in which a tracked run ends."""

import traceback as tracebacks
from dataclasses import dataclass
from typing import Self

from ....db.schema import UNKNOWN


@dataclass(frozen=True)
class Ending:
    """`stated` is true if the script itself named the status."""

    status: str
    error: str | None = None
    traceback: str | None = None
    stated: bool = False

    @classmethod
    def of(cls, error: BaseException | None) -> Self:
        """The ending that an exception makes, or that no exception does."""
        if error is None or (isinstance(error, SystemExit) and error.code in (None, 0)):
            return cls("succeeded")
        if isinstance(error, KeyboardInterrupt):
            return cls("cancelled", "Stopped by Ctrl-C.")
        summary = "".join(tracebacks.format_exception_only(error)).strip()
        return cls("failed", summary, "".join(tracebacks.format_exception(error)))


STOPPED = Ending("cancelled", "Stopped by SIGTERM.")
INTERRUPTED = Ending("cancelled", "Stopped by Ctrl-C.")
UNSEEN = Ending(
    UNKNOWN,
    "How it ended could not be seen, so it does not count. Put `with` before worldlab.track, or "
    "call finish().",
)
