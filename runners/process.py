"""A child process as its worker sees it: what it has said that is not yet in the database."""

import codecs
import os
import signal
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing import Pipe

from worldlab.core.provenance import Provenance
from worldlab.core.records import CurvePoint

from . import child
from .child import Ending, Job, Progress

MAX_LOG_CHARACTERS = 5_000_000

_MESSAGES_AT_ONCE = 10_000


class Process:
    """Forks on creation. `listen` never waits for more, and `exit_code` is None while it runs."""

    def __init__(self, job: Job, siblings: Iterable["Process"]) -> None:
        self.attempt = job.attempt
        self.provenance: Provenance | None = None
        self.progress = Progress()
        self.points: list[CurvePoint] = []
        self.state: bytes | None = None
        self.ending: Ending | None = None
        self.exit_code: int | None = None
        self.log, self.log_position = "", 0
        self._log_room = MAX_LOG_CHARACTERS
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

        self._messages, sender = Pipe(duplex=False)
        self._output, writer = os.pipe()
        watched, self._lifeline = os.pipe()
        self.sources = [self._messages.fileno(), self._output]
        self._pid = os.fork()
        if self._pid == 0:
            try:
                # A lifeline held open by another child would never tell of the worker's death.
                for process in [self, *siblings]:
                    if process.exit_code is None:
                        process._close_pipes()
                child.main(job, sender, writer, watched)
            finally:
                os._exit(0)  # no clean-up: the database connections here are the worker's
        sender.close()
        os.close(writer)
        os.close(watched)
        os.set_blocking(self._output, False)

    def listen(self) -> None:
        """Take in what the child has sent, and notice if it has ended."""
        if self.exit_code is not None:
            return
        pid, status = os.waitpid(self._pid, os.WNOHANG)
        if pid:
            self._reaped(status)
            return
        self._receive()
        if self.ending:
            self.kill()

    def kill(self) -> None:
        """End the child and all that it started, keeping whatever it had sent."""
        if self.exit_code is None:
            os.kill(self._pid, signal.SIGKILL)
            self._reaped(os.waitpid(self._pid, 0)[1])

    def whole_lines(self) -> str:
        """The unwritten log up to its last line end, so that no password is cut in two."""
        return self.log[: self.log.rfind("\n") + 1] if self.exit_code is None else self.log

    def _reaped(self, status: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._pid, signal.SIGKILL)
        self._receive()
        self._close_pipes()
        self.exit_code = os.waitstatus_to_exitcode(status)

    def _close_pipes(self) -> None:
        self.sources = []
        self._messages.close()
        os.close(self._output)
        os.close(self._lifeline)

    def _receive(self) -> None:
        try:
            for _ in range(_MESSAGES_AT_ONCE):
                if not self._messages.poll():
                    break
                self._take(self._messages.recv())
        except (EOFError, OSError):
            self.sources = [source for source in self.sources if source == self._output]
        with suppress(BlockingIOError):
            self._append(self._decoder.decode(os.read(self._output, 1 << 20)))

    def _append(self, text: str) -> None:
        if len(text) > self._log_room >= 0:
            self.log = (
                self.whole_lines()
                + f"[output past {MAX_LOG_CHARACTERS:,} characters is not kept]\n"
            )
        elif self._log_room >= 0:
            self.log += text
        self._log_room -= len(text)

    def _take(self, message: object) -> None:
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
