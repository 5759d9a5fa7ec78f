"""`worldlab.evaluate`: an experiment on models in memory."""

import operator
import os
import re
import sys
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from ...core.analysis.variants import Row
from ...core.basics.dotted_keys import flatten
from ...core.basics.errors import ExperimentError, InputError
from ...core.basics.hashing import digest
from ...core.contract.experiment import TrainingRun
from ...core.episodes.episode_set import EpisodeSet
from ...core.settings.user_code import in_memory_name
from ...core.studies.study_file import load_study
from ...db.engine.database import Database
from ...db.engine.migrate import open_database
from ...db.read import lookup
from ...db.reviews import card_of
from ..submission import Planned, dataset_loader
from ..terminal import report_card
from ..worker import devices
from ..worker.settings import Jobs, Settings
from . import in_process
from .data import add_data, checked
from .function_names import name_of

_DATA = "data as worldlab.Episodes or a stored dataset's name"


def evaluate(
    experiment: str,
    model: Any,
    *,
    data: EpisodeSet | str | None = None,
    env: Any = None,
    seeds: Sequence[int] | None = None,
    name: str | None = None,
    train: bool = False,
    version: str | None = None,
    metrics: Mapping[str, Callable[..., Any]] | None = None,
    config: Mapping[str, Any] | None = None,
    preset: str | None = None,
    study: str | None = None,
    device: str = "auto",
    db: str | os.PathLike[str] | None = None,
) -> pd.DataFrame:
    """Run `experiment` with a copy of `model` beside its baselines; return the `v_results` rows.

    `data` is `Episodes`, which are stored, or the name of a stored dataset. `env` is a Gymnasium id
    or a function that makes an environment. `config` may hold functions, such as `invariant`, and
    `metrics` are your own, by name.

    `model` may be a dict of models by name. The experiment "all" runs every test that applies, and
    prints the report card.

    worldlab cannot see what is inside an object, so every call runs anew, as a config of its own.
    Calls that give the same `version` are taken for one model, and summarised together over seeds,
    unless their functions differ in name or in the values that they were made with.
    With `train`, the copy's `fit` is called first. Raises InputError before anything is stored if
    the model breaks its contract, and ExperimentError if a run fails.
    """
    devices.named(device)
    where = None if db is None else os.fspath(db)
    numbers = None if seeds is None else list(map(operator.index, seeds))
    seed = numbers[0] if numbers and len(numbers) == 1 else None
    asked = (experiment, model, data, env, name, metrics, config, preset, version, where)
    request = Request(*asked, seed=seed)
    studies = [
        (request.planned(method, train=train, seeds=numbers, study=study), each)
        for method, each in request.models.items()
    ]
    return perform(request, studies, device)


@dataclass
class Request:
    """The arguments of an evaluation. `settings` have a name in place of each of the `objects`."""

    experiment: str
    model: Any
    data: Any
    env: Any
    name: str | None
    metrics: Mapping[str, Any] | None
    config: Mapping[str, Any] | None
    preset: str | None
    version: str | None
    db: str | None
    seed: int | None = None
    """The seed, if there is just one."""
    name_function: Callable[[Any, int | None], str] = name_of

    def __post_init__(self) -> None:
        self.models = _by_name(self.model, self.name)
        self._version = _readable(self.version)
        config = {**(self.config or {}), **({"metrics": self.metrics} if self.metrics else {})}
        self.given = None if isinstance(self.data, str | None) else checked(self.data, _DATA)
        dataset = self.given.name if self.given else self.data
        self.settings, self.objects = _settings(config, dataset, self.env, self._named)
        self.load = dataset_loader(self.db, self.given)

    def _named(self, function: Any) -> str:
        return in_memory_name(self._version, self.name_function(function, self.seed))

    def planned(
        self,
        method: str,
        training: TrainingRun | None = None,
        *,
        train: bool = False,
        seeds: Sequence[int] | None = None,
        study: str | None = None,
    ) -> Planned:
        """The plans for one of the models."""
        named = {"object": in_memory_name(self._version), "name": method, "train": train}
        every = [*self.settings, ("model", named)]
        asked = load_study(
            self.experiment,
            preset=self.preset,
            settings=every,
            seeds=seeds,
            name=study,
            load_dataset=self.load,
        )
        if training:
            asked = replace(asked, name=training.study, training=training)
        return Planned(asked, self.db, self.load)

    def store_data(self) -> None:
        """Store the episodes, if they were given as an object."""
        if self.given:
            add_data(self.given, self.db)


def perform(request: Request, studies: Sequence[tuple[Planned, Any]], device: str) -> pd.DataFrame:
    """Check each model against its plans, and then do their runs."""
    for remark in dict.fromkeys(remark for planned, _ in studies for remark in planned.remarks):
        print(remark, file=sys.stderr)
    with in_process.as_found(list(request.models.values())):
        for planned, each in studies:
            planned.rehearse(each, devices.named(device)[0], request.objects)
        request.store_data()
        allowed = {m for planned, _ in studies for p in planned.plans for m in p.modules()}
        given = request.given and request.load(request.given.name)
        with closing(open_database(request.db, create=True)) as database:
            jobs = Jobs(database, Settings(device=device, allowed=allowed), given)
            return pd.DataFrame(_run(database, jobs, studies, request.objects))


def _readable(version: str | None) -> str:
    """A version as labels show it. A call that gives none is a version of its own."""
    if version is None:
        return f"call {uuid.uuid4().hex[:12]}"
    text = re.sub(r"[^\w .+/:=-]", "_", given := str(version))[:60]
    return f"version {text}" if text == given else f"version {text}#{digest(ascii(given))[:8]}"


def _by_name(model: Any, name: str | None) -> dict[str, Any]:
    if isinstance(model, dict) and name:
        raise InputError("The keys of a dict of models are their names, so leave name out.")
    own_name = name or getattr(model, "__name__", type(model).__name__).strip("<>")
    models = model if isinstance(model, dict) else {own_name: model}
    if not models or any(each is None or isinstance(each, str) for each in models.values()):
        raise InputError("Expected the model as an object; for a name, use `worldlab run`.")
    return models


def _run(
    database: Database,
    jobs: Jobs,
    studies: Sequence[tuple[Planned, Any]],
    objects: Mapping[str, Any],
) -> list[Row]:
    """Do every run. A card goes on past a test that fails, and raises once it has been shown."""
    rows, failures = list[Row](), list[ExperimentError]()
    name, is_card = studies[0][0].study.name, bool(studies[0][0].cards)
    for planned, model in studies:
        for plan, seed in ((p, s) for p in planned.plans for s in p.seeds(planned.study.seeds)):
            try:
                rows += in_process.run(database, jobs, (name, plan, seed), model, objects)
            except ExperimentError as error:
                if not is_card:
                    raise
                failures.append(error)
    with database.read() as connection:
        if is_card:
            hashes = {plan.config_hash for planned, _ in studies for plan in planned.plans}
            report_card.show(card_of(connection, name, hashes))
        elif not studies[0][0].study.training:
            ids = lookup.ids_of(connection, {row["run_id"] for row in rows})
            for lacking in lookup.unmeasured(connection, ids):
                print(lacking, file=sys.stderr)
    if failures:
        raise failures[0]
    return rows


def _settings(
    config: Mapping[str, Any], dataset: str | None, env: Any, named: Callable[[Any], str]
) -> tuple[list[tuple[str, Any]], dict[str, Any]]:
    """The settings with a name in place of each function, and the functions by those names."""
    if hasattr(env, "action_space") and not isinstance(env, type):
        raise InputError(
            "Expected env as an id, or a function that makes it: env=lambda: make(...)."
        )
    sources = {"dataset": dataset, "env.factory" if callable(env) else "env": env}
    settings, objects = [], dict[str, Any]()
    given = [(key, each) for key, each in sources.items() if each is not None]
    for key, value in [*given, *flatten(config).items()]:
        if callable(value):
            name = named(value)
            if objects.get(name, value) is not value:  # another that looks the same
                name = f"<{key}={name[1:]}"
            objects[name], value = value, name
        settings.append((key, value))
    return settings, objects
