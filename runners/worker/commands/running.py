"""Inside the forked process of a command's attempt: start the command, and wait for it."""

import os
import signal
import socket
import subprocess
from collections.abc import Callable
from contextlib import suppress

from ....core.settings import provenance
from ..job import Ending, Job


def perform(job: Job, send: Callable[[object], None]) -> Ending:
    """Send Provenance, and give the ending. If a signal ends the command, it ends this too."""
    assert job.workspace
    space, requires = job.workspace, job.workspace.requires
    code = (requires.git_commit, requires.git_dirty, provenance.versions())
    send(provenance.Provenance(socket.gethostname(), job.device, job.threads, *code))
    try:
        command = subprocess.Popen(
            space.arguments, cwd=space.folder, env=space.environment(job.device, job.threads)
        )
    except OSError as error:
        return Ending(error=f"Cannot start {space.arguments[0]}: {error.strerror}.")

    stopped = []

    def pass_on(number: int, frame: object) -> None:
        stopped.append(number)
        with suppress(ProcessLookupError):
            os.kill(command.pid, number)

    signal.signal(signal.SIGTERM, pass_on)
    status = command.wait()
    # A script that saves its work on SIGTERM and then exits with 0 has not finished.
    if stopped or status < 0:
        number = stopped[0] if stopped else -status
        with suppress(OSError):  # SIGKILL has no handler to set
            signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
    return Ending(error=f"The command exited with status {status}." if status else None)
