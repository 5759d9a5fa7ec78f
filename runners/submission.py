"""Check a study against its data, and its model against its contract, before queueing."""

import multiprocessing
import os
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, partial
from multiprocessing.connection import Connection
from typing import Any

from worldlab.core import registry
from worldlab.core.config import validate
from worldlab.core.datasets.dataset import Dataset
from worldlab.core.errors import ExperimentError, InputError, UntrainedError
from worldlab.core.experiment import Context
from worldlab.core.hashing import canonical_json
from worldlab.core.plan import Plan, plan_study
from worldlab.core.study import Study
from worldlab.db import datasets
from worldlab.db.migrate import NoDatabaseError, open_database

from .child import preload

_MOST_REMARKED = 20


class Planned:
    """A study's plans. Making them only reads, so a mistake in a study creates no database."""

    def __init__(self, study: Study, db: str | None) -> None:
        self._load = cache(partial(_load, db))
        self.remarks: list[str] = []
        self.study = self._with_preferred_data(study)
        self.plans = plan_study(self.study, self._load)
        for plan in self.plans[:_MOST_REMARKED]:
            stored = self._load(plan.dataset) if plan.requires.stored_dataset else None
            found = study.experiment.remarks(validate(study.experiment.config, plan.config), stored)
            self.remarks += [remark for remark in found if remark not in self.remarks]

    def _with_preferred_data(self, study: Study) -> Study:
        if not study.prefers or any(
            {"dataset", "synthetic"} & c.model_fields_set for c in study.configs
        ):
            return study
        with suppress(InputError):
            if self._load(study.prefers).settings.get("reader") == study.prefers:
                configs = [c.model_copy(update={"dataset": study.prefers}) for c in study.configs]
                return replace(study, configs=configs)
        self.remarks.append(
            f"This runs on synthetic data, since {study.prefers} has not been added."
        )
        return study

    def rehearse(self, model: Any = None, device: str = "cpu") -> None:
        """Raise InputError unless each of the study's models keeps its contract."""
        for plan in self._with_models():
            experiment = registry.load(plan.requires.experiment)
            dataset = self._load(plan.dataset) if plan.requires.stored_dataset else None
            context = Context(
                self.study.seeds[0],
                device,
                dataset,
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

    def rehearse_apart(self) -> None:
        """The same in a process of its own, since running a model makes forking unsafe."""
        if not any(self._with_models()):
            return
        preload()
        receiver, sender = multiprocessing.Pipe(duplex=False)
        process = multiprocessing.get_context("fork").Process(target=self._tell, args=[sender])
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

    def _tell(self, sender: Connection) -> None:
        os.dup2(2, 1)  # what the model prints is not the command's data
        try:
            self.rehearse()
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
