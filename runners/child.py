"""Inside the forked process that runs one experiment. It reports by pipe and has no database."""

import fcntl
import json
import math
import os
import random
import resource
import signal
import sys
import threading
import time
import traceback
from collections.abc import Collection
from dataclasses import dataclass
from multiprocessing.connection import Connection

import numpy as np

from worldlab.core import provenance, registry
from worldlab.core.arrays import Bundle
from worldlab.core.config import validate
from worldlab.core.datasets.dataset import Dataset
from worldlab.core.errors import ExperimentError, InputError
from worldlab.core.execution import Outcome, execute
from worldlab.core.experiment import Context, Upstream
from worldlab.core.plan import Requirements
from worldlab.core.usercode import is_allowed, named_modules, source_digest
from worldlab.db.location import VARIABLE
from worldlab.db.queue import Attempt

_PROGRESS_SECONDS = 0.1


@dataclass(frozen=True)
class Job:
    """All that the child needs, read from the database before the fork."""

    attempt: Attempt
    dataset: Dataset | None
    upstream: Upstream | None
    saved: bytes
    device: str
    threads: int
    allowed: Collection[str]


@dataclass(frozen=True)
class Progress:
    """How far the experiment says it is."""

    fraction: float = 0.0
    doing: str = ""


@dataclass(frozen=True)
class Ending:
    """The child's last message: an outcome, or an error."""

    outcome: Outcome | None = None
    error: str | None = None
    traceback: str | None = None
    peak_memory_mb: float | None = None


def preload() -> None:
    """Import what every child would, once. Nothing here starts a thread pool or touches CUDA."""
    import threadpoolctl  # noqa: F401
    import torch._dynamo  # noqa: F401  (torch.optim imports it on first use, which takes a second)

    provenance.versions()


def main(job: Job, messages: Connection, output: int, lifeline: int) -> None:
    """Send Provenance, then CurvePoint, Progress and saved bytes as they come, then an Ending."""
    _detach(output, lifeline)
    pid, outcome, error, trace = os.getpid(), None, None, None
    try:
        outcome = _run(job, messages)
    except BaseException as raised:  # sys.exit() in an experiment is a failure like any other
        plain = isinstance(raised, ExperimentError | InputError)
        error = str(raised) if plain else "".join(traceback.format_exception_only(raised)).strip()
        trace = traceback.format_exc()
    sys.stdout.flush()
    sys.stderr.flush()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if os.getpid() == pid:  # not a process that the experiment forked and let return
        messages.send(
            Ending(outcome, error, trace, peak / (2**20 if sys.platform == "darwin" else 2**10))
        )


def _detach(output: int, lifeline: int) -> None:
    """Lead a process group that dies with the worker, and write to the run's log."""
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name in (VARIABLE, "PGPASSWORD"):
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


def _run(job: Job, messages: Connection) -> Outcome:
    import torch
    from threadpoolctl import threadpool_limits

    torch.set_num_threads(job.threads)
    threadpool_limits(job.threads)
    device = job.device
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    messages.send(provenance.observe(device, job.threads))

    experiment = registry.load(job.attempt.experiment)
    config = validate(experiment.config, json.loads(job.attempt.config))
    _check_modules(named_modules(config), job)
    # For code that draws from the global generators, as most users' models do.
    random.seed(job.attempt.seed)
    np.random.seed(job.attempt.seed % 2**32)
    torch.manual_seed(job.attempt.seed)

    reported = -math.inf

    def progress(fraction: float, doing: str) -> None:
        nonlocal reported
        if time.monotonic() - reported >= _PROGRESS_SECONDS:
            reported = time.monotonic()
            messages.send(Progress(min(1.0, max(0.0, float(fraction))), str(doing)))

    context = Context(
        seed=job.attempt.seed,
        device=device,
        dataset=job.dataset,
        upstream=job.upstream,
        saved=Bundle.from_bytes(job.saved) if job.saved else None,
        save=lambda state: messages.send(state.to_bytes()),
        progress=progress,
    )
    return execute(experiment, config, context, messages.send)


def _check_modules(modules: set[str], job: Job) -> None:
    """Go by the config itself: whoever wrote the row may have left a module out of `requires`."""
    queued = Requirements.from_json(job.attempt.requires).modules
    for module in sorted(modules):
        if not is_allowed(module, job.allowed):
            raise InputError(
                f"The config names the module {module!r}, which this worker may not import."
            )
        if source_digest(module) != queued.get(module):
            raise InputError(
                f"The module {module!r} on this machine differs from the one the run was queued "
                "with; submit it again."
            )
