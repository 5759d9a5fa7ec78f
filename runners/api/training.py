"""`run.evaluate`: dev scores while a script trains, and test results that are linked to its run."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import torch

from ...core.basics.errors import ExperimentError, InputError, UnsupportedError
from ...core.contract.execution import execute
from ...core.contract.experiment import Context, Experiment
from ...core.contract.records import Result
from ...core.datasets.splits import DEV
from ...core.experiments.every_test.experiment import NAME as ALL
from ...core.models.randomness import Generators
from ...core.studies.plan import Plan
from ...db.engine.migrate import open_database
from ...db.read import lookup, training_runs
from ..submission import Planned
from ..worker import devices
from .evaluate import Request, perform
from .function_names import name_of

# The training run's config tells its model from others, so every seed has this for its version.
_VERSION = "training"


@dataclass
class _DevTest:
    """A test as it was first asked for, and what it has worked out that no model changes."""

    identity: str
    planned: Planned
    kept: dict[str, dict[str, Any]] = field(default_factory=dict)
    latest: tuple[int, Any] = (-1, None)


class Evaluator:
    """One run's evaluations."""

    def __init__(self, db: str | None) -> None:
        self._db = db
        self._on_dev: dict[tuple[str, str | None], _DevTest] = {}
        self._tested: dict[str, Any] = {}
        self._names: list[tuple[Any, str]] = []

    def on_dev(self, step: int, device: str | None, **asked: Any) -> dict[str, float]:
        """The model's headline numbers on the dev split, by the names of their curves."""
        request = Request(**asked, version=_VERSION, db=self._db, name_function=self._first_name)
        if len(request.models) > 1:
            raise InputError("With step, give one model in each call, and tell them apart by name.")
        ((method, model),) = request.models.items()
        key = (request.experiment, request.name)
        data_version = request.given.fingerprint() if request.given else None
        identity = repr([request.settings, request.preset, data_version])
        test = self._on_dev.get(key) or _DevTest(identity, request.planned(method))
        if test.identity != identity or (test.latest[0] == step and test.latest[1] is not model):
            raise InputError(
                f"The run has curves of {request.experiment} for another model, data or settings, "
                "which these would overwrite; give name= to keep both."
            )
        context = {"device": _device(device, model), "model": model, "objects": request.objects}
        with Generators(model).kept():
            scores = dict(_scores(test, context))
        if key not in self._on_dev:
            request.store_data()
        self._on_dev[key], test.latest = test, (step, model)
        return scores

    def on_test(
        self, run_id: str, budgets: Mapping[str, Any], device: str | None, **asked: Any
    ) -> pd.DataFrame:
        """Make evaluation runs in the run's study, and give their results."""
        with closing(open_database(self._db)) as database, database.read() as connection:
            run = lookup.find_run(connection, run_id)
            training = training_runs.taken_from(connection, run, budgets)
            request = Request(**asked, version=_VERSION, db=self._db, seed=run["seed"])
            studies = [(request.planned(m, training), each) for m, each in request.models.items()]
            for plan in studies[0][0].plans:
                training_runs.check_held_out(connection, run, studies[0][0].dataset(plan))
        models = {plan.config_hash: each for planned, each in studies for plan in planned.plans}
        if any(self._tested.get(config, each) is not each for config, each in models.items()):
            raise InputError(
                "The run has evaluated another model under this name, whose results these would "
                "replace; give name= to keep both."
            )
        results = perform(request, studies, _device(device, studies[0][1]))
        self._tested |= models
        return results

    def _first_name(self, function: Any, seed: int | None) -> str:
        """A function keeps its name from step to step, though what it holds may be in training."""
        for known, name in self._names:
            if known == function:
                return name
        self._names = [*self._names[-100:], (function, name := name_of(function, seed))]
        return name


def _device(asked: str | None, model: Any) -> str:
    """By default, where the model is being trained."""
    if asked is not None:
        return devices.named(asked)[0]
    weights = next(model.parameters(), None) if isinstance(model, torch.nn.Module) else None
    return str(weights.device) if weights is not None and weights.is_cuda else "cpu"


def _scores(test: _DevTest, context: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
    """Of `all`, those of every test that applies."""
    planned, reasons = test.planned, {}
    for plan in (plan for plan in planned.plans if plan.requires.experiment != ALL):
        experiment, config = plan.prepared()
        dataset, kept = planned.dataset(plan), test.kept.setdefault(plan.config_hash, {})
        _check_dev(plan, dataset)
        try:
            on_dev = Context(0, dataset=dataset, split=DEV, kept=kept, **context)
            yield from _headlines(experiment, config, execute(experiment, config, on_dev).results)
        except UnsupportedError as error:
            if not planned.cards:
                raise
            reasons[plan.config_hash] = str(error)
        except ExperimentError as error:
            raise InputError(str(error)) from error
    if reasons:
        planned.leave_out(reasons)


def _check_dev(plan: Plan, dataset: Any) -> None:
    if not (dataset or plan.config.get("env") or plan.config.get("world")):
        raise InputError("With step, a dev split is scored, so give data= or env=.")
    if dataset and not (dataset.splits and DEV in dataset.splits.members):
        way_out = (
            "" if dataset.splits else f", or draw one with `worldlab data split {dataset.name}`"
        )
        raise InputError(
            f"With step, the dev split is scored, but {dataset.name!r} has none; give it one "
            f"among its splits{way_out}."
        )


def _headlines(
    experiment: Experiment[Any], config: Any, results: list[Result]
) -> Iterator[tuple[str, float]]:
    """Each at the last of its levels. The result on the report card has the plainest name."""
    if not experiment.on_card:
        raise InputError(f"{experiment.name} names no result of a model to draw a curve of.")
    model, values = config.model.method, {each.key[:-1]: each for each in results if not each.unit}
    first = experiment.on_card(config, model)[0]
    others = experiment.headlines(config) if experiment.headlines else ()
    for each in [first, *sorted(others, key=lambda each: each.level or 0)]:
        place = (each.method, each.metric, each.split, each.condition, each.axis, each.level)
        if place in values and f"{each.method}/".startswith(f"{model}/"):
            part = "" if each.method == first.method else each.method.removeprefix(f"{model}/")
            name = "/".join(filter(None, [experiment.name, each.metric, each.condition, part]))
            yield name, values[place].value
