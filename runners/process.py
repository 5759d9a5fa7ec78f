"""A child process as its worker sees it."""

import codecs
import os
import signal
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing import Pipe

from . import child
from .job import Job
from .report import Report

_MESSAGES_AT_ONCE = 10_000


class Process:
    """Forks on creation. `listen` fills `report`, and never waits for more."""

    def __init__(self, job: Job, siblings: Iterable["Process"]) -> None:
        self.report = Report(job.attempt)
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
                    if process.report.exit_code is None:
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
        if self.report.exit_code is not None:
            return
        pid, status = os.waitpid(self._pid, os.WNOHANG)
        if pid:
            self._reaped(status)
            return
        self._receive()
        if self.report.ending:
            self.kill()

    def kill(self) -> None:
        """End the child and all that it started, keeping whatever it had sent."""
        if self.report.exit_code is None:
            os.kill(self._pid, signal.SIGKILL)
            self._reaped(os.waitpid(self._pid, 0)[1])

    def _reaped(self, status: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._pid, signal.SIGKILL)
        self._receive()
        self._close_pipes()
        self.report.exit_code = os.waitstatus_to_exitcode(status)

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
                self.report.take(self._messages.recv())
        except (EOFError, OSError):
            self.sources = [source for source in self.sources if source == self._output]
        with suppress(BlockingIOError):
            self.report.print(self._decoder.decode(os.read(self._output, 1 << 20)))
