"""Inside the forked process that runs one attempt. It reports to its worker by pipe."""

import fcntl
import gc
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection
from typing import Any

from threadpoolctl import ThreadpoolController

from ...core.settings import provenance
from ...db.admin.roles import PASSWORD_VARIABLE
from ...db.engine.location import VARIABLE
from .job import Ending, Job, perform

# Slurm sends the last of these shortly before a job's time limit.
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2)


@cache
def preload() -> Any:
    """Import what every child would, and find the libraries' thread pools.

    Nothing here starts torch's pool or touches CUDA, either of which would make forking unsafe.
    """
    import scipy.linalg  # noqa: F401  (it has a BLAS of its own, whose threads must be limited too)
    import torch._dynamo  # noqa: F401  (torch.optim imports it on first use, which takes a second)

    provenance.versions()
    # A collection in a child would otherwise touch, and so copy, every page of these objects.
    gc.freeze()
    return ThreadpoolController()


def main(job: Job, messages: Connection, output: int, lifeline: int) -> None:
    """Perform the job on its share of the cores, and send its Ending last."""
    import torch

    _detach(output, lifeline)
    torch.set_num_threads(job.threads)
    preload().limit(limits=job.threads)
    pid = os.getpid()
    ending = (_perform_command if job.workspace else perform)(job, messages.send)
    sys.stdout.flush()
    sys.stderr.flush()
    if os.getpid() == pid:  # not a process that the experiment forked and let return
        messages.send(ending)


def _perform_command(job: Job, send: Callable[[object], None]) -> Ending:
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


def _detach(output: int, lifeline: int) -> None:
    """Lead a process group that dies with the worker, and write to the run's log."""
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    for name in (VARIABLE, PASSWORD_VARIABLE, "PGPASSWORD"):
        os.environ.pop(name, None)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    sys.stdout = sys.stderr = open(1, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115

    # Nothing is ever written to the lifeline: it closes when the worker dies, however it dies.
    if sys.platform == "linux":
        # The kernel then kills the group itself, even while C code holds the interpreter's lock.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
