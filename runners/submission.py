"""Check a study against its data, and its model against its contract, before queueing."""

import multiprocessing
import os
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from ..core.basics.errors import ExperimentError, InputError, UntrainedError
from ..core.basics.hashing import canonical_json
from ..core.contract.config import validate
from ..core.contract.experiment import Context
from ..core.datasets.dataset import Dataset
from ..core.experiments import registry
from ..core.planning.plan import Plan
from ..core.planning.study_file import Study
from ..core.planning.study_plans import Planning
from ..db.engine.migrate import NoDatabaseError, open_database
from ..db.files import datasets
from .worker import devices
from .worker.child import preload


class Planned(Planning):
    """A study's plans. Making them only reads, so a mistake in a study creates no database."""

    def __init__(self, study: Study, db: str | None) -> None:
        super().__init__(study, partial(_load, db))

    def rehearse(self, model: Any = None, device: str = "cpu") -> None:
        """Raise InputError unless each of the study's models keeps its contract."""
        for plan in self._with_models():
            experiment = registry.load(plan.requires.experiment)
            context = Context(
                self.study.seeds[0],
                device,
                self.dataset(plan),
                model=model,
                checkpoint=plan.checkpoint,
                rehearsing=True,
            )
            assert experiment.rehearse
            try:
                with suppress(UntrainedError):
                    list(experiment.rehearse(validate(experiment.config, plan.config), context))
            except ExperimentError as error:
                raise InputError(str(error)) from error

    def rehearse_apart(self, device: str) -> None:
        """The same in a process of its own, since running a model makes forking unsafe."""
        if not any(self._with_models()):
            return
        preload()
        device = devices.named(device)[0]
        devices.check_forkable(device)
        receiver, sender = multiprocessing.Pipe(duplex=False)
        process = multiprocessing.get_context("fork").Process(
            target=self._tell, args=[sender, device]
        )
        process.start()
        sender.close()
        try:
            complaint = receiver.recv()
        except EOFError:
            complaint = "The check of the model ended without an answer; its process died."
        finally:
            process.kill()
            process.join()
        if complaint:
            raise InputError(complaint)

    def _tell(self, sender: Connection, device: str) -> None:
        os.dup2(2, 1)  # what the model prints is not the command's data
        try:
            self.rehearse(device=device)
        except InputError as error:
            sender.send(str(error))
        else:
            sender.send("")

    def _with_models(self) -> Iterator[Plan]:
        """One plan for each distinct model."""
        if self.study.experiment.rehearse:
            named = (plan for plan in self.plans if plan.config.get("model"))
            yield from {canonical_json(plan.config["model"]): plan for plan in named}.values()


def _load(db: str | None, name: str) -> Dataset:
    try:
        database = open_database(db)
    except NoDatabaseError:
        raise datasets.not_stored(name, []) from None
    with closing(database), database.read() as connection:
        return datasets.load(connection, name)
