"""What an attempt has said that is not yet in the database."""

from dataclasses import dataclass, field

from ...core.contract.records import CurvePoint
from ...core.planning.provenance import Provenance
from ...db.queue.lifecycle import Attempt
from .job import Ending, Progress

MAX_LOG_CHARACTERS = 5_000_000


@dataclass
class Unstored:
    """`exit_code` is None while the attempt runs, and negative if a signal ended it."""

    attempt: Attempt
    provenance: Provenance | None = None
    progress: Progress = field(default_factory=Progress)
    points: list[CurvePoint] = field(default_factory=list)
    state: bytes | None = None
    ending: Ending | None = None
    exit_code: int | None = None
    stopped_for: str | None = None
    """The limit that it passed, as a sentence."""
    log: str = ""
    log_position: int = 0
    _log_room: int = MAX_LOG_CHARACTERS

    def take(self, message: object) -> None:
        """One of the messages that `job.perform` sends, or its Ending."""
        if isinstance(message, CurvePoint):
            self.points.append(message)
        elif isinstance(message, Progress):
            self.progress = message
        elif isinstance(message, bytes):
            self.state = message
        elif isinstance(message, Provenance):
            self.provenance = message
        elif isinstance(message, Ending):
            self.ending = message

    def print(self, text: str) -> None:
        """Add to the log, up to its limit."""
        if len(text) > self._log_room >= 0:
            self.log = self.whole_lines()
            self.log += f"[output past {MAX_LOG_CHARACTERS:,} characters is not kept]\n"
        elif self._log_room >= 0:
            self.log += text
        self._log_room -= len(text)

    def whole_lines(self) -> str:
        """The unwritten log up to its last line end, so that no password is cut in two."""
        return self.log[: self.log.rfind("\n") + 1] if self.exit_code is None else self.log
