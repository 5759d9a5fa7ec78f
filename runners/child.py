"""Inside the forked process that runs one experiment. It reports by pipe and has no database."""

import fcntl
import os
import signal
import sys
import threading
from multiprocessing.connection import Connection

from worldlab.core import provenance
from worldlab.db.location import VARIABLE
from worldlab.db.roles import PASSWORD_VARIABLE

from .job import Job, perform


def preload() -> None:
    """Import what every child would, once. Nothing here starts a thread pool or touches CUDA."""
    import threadpoolctl  # noqa: F401
    import torch._dynamo  # noqa: F401  (torch.optim imports it on first use, which takes a second)

    provenance.versions()


def main(job: Job, messages: Connection, output: int, lifeline: int) -> None:
    """Perform the job on its share of the cores, and send its Ending last."""
    import torch
    from threadpoolctl import threadpool_limits

    _detach(output, lifeline)
    torch.set_num_threads(job.threads)
    threadpool_limits(job.threads)
    pid, ending = os.getpid(), perform(job, messages.send)
    sys.stdout.flush()
    sys.stderr.flush()
    if os.getpid() == pid:  # not a process that the experiment forked and let return
        messages.send(ending)


def _detach(output: int, lifeline: int) -> None:
    """Lead a process group that dies with the worker, and write to the run's log."""
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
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
