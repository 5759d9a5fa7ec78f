"""What a worker is told, and what it reads for each attempt."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

from ...core.basics.errors import InputError
from ...core.contract.experiment import Upstream
from ...core.datasets.dataset import Dataset
from ...core.planning.plan import Requirements
from ...core.planning.provenance import cores
from ...db.engine.database import Database
from ...db.files import blobs, datasets
from ...db.queue.lifecycle import Attempt
from ...db.read import lookup
from .job import Job


@dataclass(frozen=True)
class Settings:
    """`only` limits the worker to those rows; `allowed` lists the modules that it may import."""

    jobs: int = 1
    lease_seconds: float = 60.0
    device: str = "auto"
    allowed: Collection[str] = ()
    until_empty: bool = False
    only: Collection[int] | None = None

    @property
    def threads(self) -> int:
        """Each child's share of the cores that this process may use."""
        return max(1, cores() // self.jobs)


def check_device(device: str) -> None:
    """Raise InputError unless this machine has that device."""
    match = re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", device)
    if not match:
        raise InputError(f"Expected --device auto, cpu, cuda or cuda:N, but got {device!r}.")
    if device.startswith("cuda"):
        import torch

        # Counting leaves CUDA uninitialised, as it must be in a process that forks.
        if int(match[1] or 0) >= (found := torch.cuda.device_count()):
            raise InputError(
                f"Cannot use --device {device}: torch finds {found} CUDA devices here."
            )


def devices(device: str) -> list[str]:
    """The kinds of device whose runs a worker started with `--device` takes."""
    if device != "auto":
        return [device.partition(":")[0]]
    import torch

    return ["cpu", "cuda"] if torch.cuda.device_count() else ["cpu"]


class Jobs:
    """Reads what attempts need, keeping the last dataset since the next run usually shares it."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings
        self._dataset = lru_cache(maxsize=1)(self._load_dataset)

    def load(self, attempt: Attempt) -> Job:
        """Raises InputError if something stored is damaged."""
        requires, settings = Requirements.from_json(attempt.requires), self._settings
        dataset = (
            self._dataset(attempt.dataset, attempt.dataset_fingerprint)
            if requires.stored_dataset
            else None
        )
        with self._database.read() as connection:
            upstream = (
                Upstream(*lookup.upstream(connection, attempt.upstream))
                if attempt.upstream
                else None
            )
            checkpoint = blobs.get(connection, requires.checkpoint) if requires.checkpoint else None
            saved = lookup.saved_state(connection, attempt.id)
        return Job(
            attempt,
            dataset,
            upstream,
            checkpoint,
            saved,
            settings.device,
            settings.threads,
            settings.allowed,
        )

    def _load_dataset(self, name: str, fingerprint: str) -> Dataset:
        with self._database.read() as connection:
            return datasets.load(connection, name, fingerprint)
