"""Check a study against its data, and its model against its contract, before queueing."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from ..core.basics.errors import ExperimentError, InputError, UnsupportedError, UntrainedError
from ..core.basics.hashing import canonical_json
from ..core.contract.experiment import Context, StoredDataset
from ..core.studies.plan import Plan
from ..core.studies.study_file import Study
from ..core.studies.study_plans import Planning
from ..db.engine.migrate import NoDatabaseError, open_database
from ..db.files import datasets
from .worker import devices
from .worker.child import preload

_NAMING_CODE = ("model", "env", "shifts", "invariant", "metrics")


class Planned(Planning):
    """A study's plans. Making them only reads, so a mistake in a study creates no database."""

    def __init__(
        self, study: Study, db: str | None, load: Callable[[str], StoredDataset] | None = None
    ) -> None:
        """`load` is a `dataset_loader` that several studies share."""
        super().__init__(study, load or dataset_loader(db))

    def rehearse(
        self, model: Any = None, device: str = "cpu", objects: Mapping[str, Any] | None = None
    ) -> None:
        """Raise InputError unless each of the study's models keeps its contract.

        In `all`, a test that a model does not support is left out instead.
        """
        self.leave_out(self._unsupported(model, device, objects or {}, {}))

    def rehearse_apart(self, device: str, checkpoints: Mapping[str, Path] | None = None) -> None:
        """The same in a process of its own, since running a model makes forking unsafe.

        `checkpoints` are a training run's, by the hashes of the plans that name them.
        """
        if not any(self._with_models()):
            return
        preload()
        device = devices.named(device)[0]
        devices.check_forkable(device)
        receiver, sender = multiprocessing.Pipe(duplex=False)
        process = multiprocessing.get_context("fork").Process(
            target=self._tell, args=[sender, device, checkpoints or {}]
        )
        process.start()
        sender.close()
        try:
            answer = receiver.recv()
        except EOFError:
            answer = "The check of the model ended without an answer; its process died."
        finally:
            process.kill()
            process.join()
        if isinstance(answer, str):
            raise InputError(answer)
        self.leave_out(answer)

    def _tell(self, sender: Connection, device: str, checkpoints: Mapping[str, Path]) -> None:
        os.dup2(2, 1)  # what the model prints is not the command's data
        try:
            sender.send(self._unsupported(None, device, {}, checkpoints))
        except InputError as error:
            sender.send(str(error))

    def _unsupported(
        self, model: Any, device: str, objects: Mapping[str, Any], checkpoints: Mapping[str, Path]
    ) -> dict[str, str]:
        """Rehearse, and give the reason for each test of a card that does not apply, by hash."""
        reasons = {}
        for plan in self._with_models():
            experiment, config = plan.prepared()
            own = plan.checkpoint.file if plan.checkpoint else None
            context = Context(
                self.study.seeds[0],
                device=device,
                dataset=self.dataset(plan),
                model=model,
                objects=objects,
                checkpoint=checkpoints.get(plan.config_hash, own),
                training=plan.training,
                rehearsing=True,
            )
            assert experiment.rehearse
            try:
                with suppress(UntrainedError):
                    list(experiment.rehearse(config, context))
            except (ExperimentError, InputError) as error:
                if not (self.cards and isinstance(error, UnsupportedError)):
                    where = f"In {experiment.name}: " if self.cards else ""
                    raise InputError(f"{where}{error}") from error
                reasons[plan.config_hash] = str(error)
        return reasons

    def _with_models(self) -> Iterator[Plan]:
        """One plan for each distinct set of the user's code on each dataset, or all of a card's."""
        distinct = {}
        for plan in self.plans:
            if any(code := [plan.config.get(key) for key in _NAMING_CODE]):
                apart = plan.config_hash if self.cards else plan.dataset
                distinct[canonical_json([*code, apart])] = plan
        yield from (plan for plan in distinct.values() if plan.prepared()[0].rehearse)


def dataset_loader(
    db: str | None, given: StoredDataset | None = None
) -> Callable[[str], StoredDataset]:
    """Reads each stored dataset once. One that is `given` stands in for that of its name."""

    @cache
    def load(name: str) -> StoredDataset:
        own = given if given and given.name == name else None
        try:
            database = open_database(db)
        except NoDatabaseError:
            if own:
                return own
            raise datasets.not_stored(name, []) from None
        with closing(database), database.read() as connection:
            return datasets.as_stored(connection, own) if own else datasets.load(connection, name)

    return load
