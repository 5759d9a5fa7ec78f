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
    resumes: bool = False
    """Whether it was handed a state that an earlier attempt had saved."""
    provenance: Provenance | None = None
    progress: Progress = field(default_factory=Progress)
    points: list[CurvePoint] = field(default_factory=list)
    state: bytes | None = None
    ending: Ending | None = None
    exit_code: int | None = None
    stopped_for: str | None = None
    """The limit that it passed, as a sentence."""
    log: str = ""
    """Whole lines."""
    log_position: int = 0
    _line: str = ""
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
        """Add to the log, up to its limit. A line that rewrites itself keeps its last state."""
        if self._log_room < 0:
            return
        *whole, rest = (self._line + text).split("\n")
        lines = "".join(line.rstrip("\r").rpartition("\r")[2] + "\n" for line in whole)
        self._line = rest[rest.rstrip("\r").rfind("\r") + 1 :]
        if len(lines) + len(self._line) > self._log_room:
            self.log += lines[: lines.rfind("\n", 0, self._log_room) + 1]
            self.log += f"[output past {MAX_LOG_CHARACTERS:,} characters is not kept]\n"
            self._line, self._log_room = "", -1
        else:
            self.log += lines
            self._log_room -= len(lines)

    def whole_lines(self) -> str:
        """The unwritten log. A line waits for its end, so that no password is cut in two."""
        if self.exit_code is not None or self.ending:
            self.log, self._line = self.log + self._line.rstrip("\r"), ""
        return self.log
