"""What an attempt has said that is not yet in the database."""

import time
from dataclasses import dataclass, field
from typing import Any

from ...core.basics.printed import Printed
from ...core.contract.records import CurvePoint
from ...core.settings.provenance import Provenance
from ...db.queue.lifecycle import Attempt
from ..tracking.sending.spool import Spool
from ..tracking.sending.uploader import Uploader
from .job import Ending, Progress
from .transfers import Transferring


@dataclass
class Unstored:
    """`exit_code` is None while the attempt runs, and negative if a signal ended it."""

    attempt: Attempt
    resumes: bool = False
    """Whether it may go on from where an earlier attempt had got to."""
    provenance: Provenance | None = None
    progress: Progress = field(default_factory=Progress)
    points: list[tuple[CurvePoint, float]] = field(default_factory=list)
    """Each with the time at which it arrived."""
    state: bytes | None = None
    ending: Ending | None = None
    exit_code: int | None = None
    stopped_for: str | None = None
    """The limit that it passed, as a sentence."""
    printed: Printed = field(default_factory=Printed)
    spool: Spool | None = None
    """Where a command's scripts leave what they track."""
    uploader: Uploader | None = None
    """What stores the large files among that."""
    awaits_files: bool = True
    """Whether its run stays open for those. Otherwise, if any is missing, it is handed back."""
    transferring: bool = False
    script_ending: dict[str, Any] = field(default_factory=dict)
    """How the latest of those said that it ended."""
    trouble: str | None = None
    """Why the uploader last failed, as the log has it."""
    begun: bool = False
    """Whether anything of this attempt has been stored."""

    def take(self, message: object) -> None:
        """One of the messages that `job.perform` sends, or its Ending."""
        if isinstance(message, CurvePoint):
            self.points.append((message, time.time()))
        elif isinstance(message, Progress):
            self.progress = message
        elif isinstance(message, Transferring):
            self.transferring = message.now
        elif isinstance(message, bytes):
            self.state = message
        elif isinstance(message, Provenance):
            self.provenance = message
        elif isinstance(message, Ending):
            self.ending = message
