"""One attempt at a run, from its stored row to its ending. It writes nothing of the run itself."""

import json
import math
import random
import time
import traceback
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ...core.basics.errors import ExperimentError, InputError
from ...core.contract.claims import Evidence
from ...core.contract.execution import Outcome, execute
from ...core.contract.experiment import Context, StoredDataset, TrainingRun, Upstream
from ...core.experiments import registry
from ...core.numerics.arrays import Bundle
from ...core.settings import provenance
from ...core.settings.config import validate
from ...core.settings.user_code import is_allowed, named_modules, source_digest
from ...core.studies.named_files import check_unchanged
from ...core.studies.plan import Requirements
from ...db.files.blobs import Uploaded
from ...db.queue.lifecycle import Attempt
from . import devices
from .transfers import Files, Transfers
from .workspace import Workspace

_PROGRESS_SECONDS = 0.1


@dataclass(frozen=True)
class Job:
    """All that an attempt needs, read from the database beforehand."""

    attempt: Attempt
    dataset: StoredDataset | None
    upstream: tuple[Evidence, Mapping[str, bytes | Uploaded]] | None
    transfers: Transfers
    saved: bytes
    device: str
    threads: int
    allowed: Collection[str]
    shared: Mapping[str, bytes | Uploaded] = field(default_factory=dict)
    model: Any = None
    objects: Mapping[str, Any] = field(default_factory=dict)
    workspace: Workspace | None = None
    """Only a command has one."""


@dataclass(frozen=True)
class Progress:
    """How far the experiment says it is."""

    fraction: float = 0.0
    doing: str = ""


@dataclass(frozen=True)
class Ending:
    """How an attempt ended: with an error, or else well. An experiment then has an outcome."""

    outcome: Outcome | None = None
    error: str | None = None
    traceback: str | None = None
    peak_memory_mb: float | None = None
    uploaded: Mapping[str, Uploaded] = field(default_factory=dict)
    """The artifacts that are stored already, and so are not in the outcome."""


def perform(job: Job, send: Callable[[object], None]) -> Ending:
    """Send Provenance, then each CurvePoint, Progress and saved state's bytes as it comes."""
    outcome, error, trace, uploaded = None, None, None, {}
    try:
        with devices.repeatable(job.device):
            outcome = _run(job, send)
        uploaded = job.transfers.upload(outcome.artifacts, send)
        outcome.artifacts = {k: v for k, v in outcome.artifacts.items() if k not in uploaded}
    except (Exception, SystemExit) as raised:
        outcome = None
        plain = isinstance(raised, ExperimentError | InputError)
        error = str(raised) if plain else "".join(traceback.format_exception_only(raised)).strip()
        trace = traceback.format_exc()
    return Ending(outcome, error, trace, provenance.peak_memory_mb(), uploaded)


def _run(job: Job, send: Callable[[object], None]) -> Outcome:
    import torch

    code = registry.imported_code(job.attempt.experiment)
    send(provenance.observe(job.device, job.threads, code))

    settings = json.loads(job.attempt.config)
    experiment = registry.load(job.attempt.experiment, settings)
    config = validate(experiment.config, settings)
    requires = Requirements.from_json(job.attempt.requires)
    if reason := requires.outdated_by(experiment):
        raise InputError(f"{reason} Submit it again.")
    _check_modules(named_modules(config), requires.modules, job.allowed)
    check_unchanged(requires.files)
    # For code that draws from the global generators, as most users' models do.
    seed, training = job.attempt.seed % 2**64, job.attempt.training  # see `stored_seed`
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)

    reported = -math.inf

    def progress(fraction: float, doing: str) -> None:
        nonlocal reported
        if time.monotonic() - reported >= _PROGRESS_SECONDS:
            reported = time.monotonic()
            send(Progress(min(1.0, max(0.0, float(fraction))), str(doing)))

    checkpoint, files = None, partial(Files, job.transfers, send)
    if requires.checkpoint:
        fetch = partial(job.transfers.fetch, sha256=requires.checkpoint)
        checkpoint = job.transfers.patiently(fetch, send)
    context = Context(
        seed=seed,
        device=job.device,
        dataset=job.dataset,
        upstream=Upstream(job.upstream[0], files(job.upstream[1])) if job.upstream else None,
        model=job.model,
        objects=job.objects,
        checkpoint=checkpoint,
        training=TrainingRun(**json.loads(training)) if training else None,
        shared=dict(files(job.shared)),
        saved=Bundle.from_bytes(job.saved) if job.saved else None,
        save=lambda state: send(state.to_bytes()),
        progress=progress,
    )
    return execute(experiment, config, context, send, job.transfers.keep)


def _check_modules(modules: set[str], queued: Mapping[str, str], allowed: Collection[str]) -> None:
    """Go by the config itself: whoever wrote the row may have left a module out of `requires`."""
    for module in sorted(modules):
        if not is_allowed(module, allowed):
            raise InputError(
                f"The config names the module {module!r}, which this worker may not import."
            )
        if source_digest(module) != queued.get(module):
            raise InputError(
                f"The module {module!r} on this machine differs from the one the run was queued "
                "with; submit it again."
            )
