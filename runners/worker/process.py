"""A child process as its worker sees it."""

import codecs
import math
import os
import signal
import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing import Pipe

import psutil

from . import child
from .job import Job
from .unstored import Unstored

GRACE_SECONDS = 10.0

_MESSAGES_AT_ONCE = 10_000


def _held_bytes(process: psutil.Process) -> int:
    """Only Linux shares pages out, and macOS tells only root more than the resident size."""
    try:
        held = process.memory_full_info()
    except psutil.AccessDenied:
        return int(process.memory_info().rss)
    return int(getattr(held, "pss", held.uss))


class Process:
    """A run's child process, forked on creation. `listen` collects what it has sent so far."""

    def __init__(self, job: Job, siblings: Iterable["Process"]) -> None:
        self._workspace, self._transfers = job.workspace, job.transfers
        self.report = Unstored(job.attempt, resumes=bool(job.saved or job.workspace))
        if job.workspace:
            self.report.spool, self.report.uploader = job.workspace.spool, job.workspace.uploader
        self.device = job.device
        self._spent_seconds, self._timed_at, self._kill_at = 0.0, time.monotonic(), math.inf
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

        self._messages, sender = Pipe(duplex=False)
        self._output, writer = os.pipe()
        watched, self._lifeline = os.pipe()
        self.sources = [self._messages.fileno(), self._output]
        # Until the child has its own handlers, a signal to it would run the worker's.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, child.STOP_SIGNALS)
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
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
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
        if self.report.ending or time.monotonic() > self._kill_at:
            self.kill()

    def stop(self) -> None:
        """Ask the child to end. `listen` kills it if it has not within the grace."""
        if self.report.exit_code is None and self._kill_at == math.inf:
            self._kill_at = time.monotonic() + GRACE_SECONDS
            os.kill(self._pid, signal.SIGTERM)

    def enforce_limits(self) -> None:
        """Stop an attempt that has passed its limit of time or memory, with that as its error."""
        attempt, before, self._timed_at = self.report.attempt, self._timed_at, time.monotonic()
        if self.report.transferring:
            return
        self._spent_seconds += self._timed_at - before
        if attempt.time_limit_s and self._spent_seconds > attempt.time_limit_s:
            passed = f"time limit of {attempt.time_limit_s:g} s"
        elif attempt.memory_limit_mb and self._memory_mb() > attempt.memory_limit_mb:
            passed = f"memory limit of {attempt.memory_limit_mb:g} MB"
        else:
            return
        if self.report.exit_code is None:
            self.report.stopped_for = self.report.stopped_for or f"It passed its {passed}."
            self.stop()

    def _memory_mb(self) -> float:
        """What the child and its descendants hold. A page that they share counts once."""
        total = 0
        with suppress(psutil.Error):
            top = psutil.Process(self._pid)
            for each in [top, *top.children(recursive=True)]:
                with suppress(psutil.Error):
                    total += _held_bytes(each)
        return total / 2**20

    def kill(self) -> None:
        """End the child and all that it started, keeping whatever it had sent."""
        if self.report.exit_code is None:
            os.kill(self._pid, signal.SIGKILL)
            self._reaped(os.waitpid(self._pid, 0)[1])

    def discard(self) -> None:
        """Call it once the child has ended, and nothing more of it will be stored."""
        self._transfers.close()
        if self._workspace:
            self._workspace.remove_spool()

    def _reaped(self, status: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._pid, signal.SIGKILL)
        self._receive()
        self._close_pipes()
        if self._workspace and self._workspace.remove_copy():
            where = f"{socket.gethostname()}:{self._workspace.root}"
            self.report.printed.add(f"\nThe files that the command wrote are in {where}\n")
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
            self.report.printed.add(self._decoder.decode(os.read(self._output, 1 << 20)))
