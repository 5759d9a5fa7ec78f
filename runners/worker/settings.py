"""What a worker is told, and what it reads for each attempt."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ...core.basics.errors import InputError
from ...core.contract.experiment import StoredDataset
from ...core.settings.masks import MARK
from ...core.settings.provenance import cores
from ...core.studies.plan import Command, Requirements
from ...db.engine.database import Database
from ...db.files import datasets
from ...db.queue.lifecycle import Attempt
from ...db.read import lookup
from . import devices
from .job import Job
from .transfers import Transfers
from .workspace import Workspace


@dataclass(frozen=True)
class Settings:
    """`only` limits the worker to those rows; `allowed` lists the modules that it may import."""

    jobs: int = 1
    lease_seconds: float = 60.0
    device: str = "auto"
    allowed: Collection[str] = ()
    until_empty: bool = False
    only: Collection[int] | None = None
    until_idle: bool = False
    """As `until_empty`, but without waiting to take over from a worker that may die."""
    commands: bool = False
    """Whether it may run commands."""

    @property
    def threads(self) -> int:
        """Each child's share of the cores that this process may use."""
        return max(1, cores() // self.jobs)


class Jobs:
    """Reads what attempts need, keeping the last dataset since the next run usually shares it.

    A dataset that is `given` is used as it is by the runs that name its version.
    """

    def __init__(
        self, database: Database, settings: Settings, given: StoredDataset | None = None
    ) -> None:
        self._database, self._settings = database, settings
        self._given, self._latest = given, dict[tuple[str | None, ...], StoredDataset]()

    def load(self, attempt: Attempt, in_use: Sequence[str] = ()) -> Job:
        """An attempt's job, on a device that is least `in_use`. Raises InputError for damage."""
        if MARK in json.loads(attempt.requires):
            raise InputError(
                "A secret in its settings or files has been masked, so it cannot run as it was "
                "queued. Set the secret in the worker's environment, and submit it again."
            )
        requires, settings = Requirements.from_json(attempt.requires), self._settings
        dataset = self._dataset(attempt) if requires.stored_dataset else None
        with self._database.read() as connection:
            upstream = lookup.upstream(connection, attempt.upstream) if attempt.upstream else None
            shared = lookup.shared(connection, attempt.dataset_fingerprint, attempt.seed)
            saved = lookup.saved_state(connection, attempt.id)
            device = devices.least_busy(settings.device, attempt.needs, in_use)
            workspace = None
            if isinstance(requires, Command):
                workspace = Workspace(connection, self._database.location, attempt, requires)
        own = (device, settings.threads, settings.allowed)
        transfers = Transfers(self._database.location)
        return Job(attempt, dataset, upstream, transfers, saved, *own, shared, workspace=workspace)

    def _dataset(self, attempt: Attempt) -> StoredDataset:
        name, fingerprint = str(attempt.dataset), attempt.dataset_fingerprint
        if self._given and self._given.fingerprint() == fingerprint:
            return self._given
        with self._database.read() as connection:
            # By its stored form, which changes when its files are added again in another place.
            if (
                key := (name, fingerprint, datasets.stored_as(connection, name, fingerprint))
            ) not in self._latest:
                self._latest = {key: datasets.load(connection, name, fingerprint)}
        return self._latest[key]
