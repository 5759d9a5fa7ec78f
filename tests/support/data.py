"""Ways to make runs and datasets for a test."""

from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from worldlab.core.contract.claims import Evidence, judge, made
from worldlab.core.contract.execution import Outcome, execute
from worldlab.core.contract.experiment import Context
from worldlab.core.contract.records import Metric, Result
from worldlab.core.experiments import registry
from worldlab.core.settings.config import validate
from worldlab.core.studies.plan import Plan, Requirements
from worldlab.db.admin import roles
from worldlab.db.engine.database import Database
from worldlab.db.engine.location import locate
from worldlab.db.queue import lifecycle
from worldlab.db.queue.submit import submit
from worldlab.db.sql import console
from worldlab.db.write import outcomes

_kept_open = lru_cache(4)(partial(Database, read_only=True))


def ask(db, sql):
    """The rows that `worldlab sql` gives.

    PostgreSQL takes up to 0.1 s to plan a query of a view, so its connection and plans are kept.
    """
    database = _kept_open(roles.as_reader(locate(db)))
    if database.location.path:
        return console.query(database, sql, 1_000_000, 60).rows
    with database.read() as connection:
        rows = connection.connection.driver_connection.execute(sql, prepare=True)
        return [tuple(map(console._plain, row)) for row in rows]


def plan(**config):
    return Plan(config, Requirements("toy", 1, {}))


def result(value, **fields):
    return Result(
        **{"method": "m", "metric": "loss", "n": 1, "population": "p"} | fields, value=value
    )


def store(
    database, results, seed=0, study="s", status="succeeded", budgets=(), points=(), config=None
):
    """One finished run, written the way a worker writes it."""
    with database.write() as connection:
        made = submit(connection, study, [plan(**config or {})], [seed], force=True)
        attempt = lifecycle.claim(connection, 60, lifecycle.Scope(made.queued))
        outcomes.write_points(connection, attempt, [(point, 0.0) for point in points])
        if status == "succeeded":
            metrics = {each.metric: Metric(each.metric, "", "lower") for each in results}
            outcomes.write_outcome(
                connection, attempt, Outcome(metrics, results, list(budgets)), {}
            )
        lifecycle.end(connection, attempt, status)
    return attempt


def perform(name, seed=0, context=None, **settings):
    """An experiment's outcome, with no database."""
    return _performed(name, context or Context(seed), settings)


def perform_on(data, name, model=None, seed=0, objects=(), **settings):
    """The same on episodes, or in an environment, for a model that is called 'mine'.

    Our own model is left out unless `learned` is set. Functions may stand among the settings,
    and those in `objects` are named there as '__object__:KEY'.
    """
    functions = {key: each for key, each in settings.items() if callable(each)}
    settings |= {key: f"__object__:{key}" for key in functions}
    objects = {f"__object__:{key}": each for key, each in (functions | dict(objects)).items()}
    if model is not None:
        train = settings.pop("train", False)
        settings["model"] = {"object": "__object__:mine", "name": "mine", "train": train}
        settings["model"]["trained_on"] = "elsewhere"
    if name != "probe":
        settings.setdefault("learned", {"updates": 0})
    stored = None if isinstance(data, str | dict) else data
    settings |= {"dataset": data.name} if stored else {"env": data}
    return _performed(name, Context(seed, dataset=stored, model=model, objects=objects), settings)


def _performed(name, context, settings):
    on_episodes = ["env"] if context.dataset and context.dataset.kind == "episodes" else []
    experiment = registry.load(name, [*settings, *on_episodes])
    written = experiment.config.as_written(settings, Path())
    config = experiment.prepare(validate(experiment.config, written), context.dataset)
    outcome = execute(experiment, config, context)
    outcome.evidence = Evidence(config.model_dump(), outcome.results)
    outcome.claims = made(experiment.claims_for(config), [outcome.evidence])
    return outcome


def verdicts(outcome):
    """Each claim's verdict on that one seed."""
    return {c.statement: judge(c, [outcome.evidence]).verdict for c in outcome.claims}


def along(outcome, method, metric, condition="", axis="horizon"):
    """A result's values at each level of an axis, in order."""
    wanted = (method, metric, condition, axis, None)
    found = [
        r for r in outcome.results if (r.method, r.metric, r.condition, r.axis, r.unit) == wanted
    ]
    assert found, wanted
    return np.array([each.value for each in sorted(found, key=lambda each: each.level)])


def values(outcome, split="test"):
    return {
        (each.method, each.metric, each.condition): each.value
        for each in outcome.results
        if each.unit is None and not each.axis and each.split == split
    }


def write_dataset(folder, entities=20, seed=0):
    """Two sensors that see the same two properties, under three conditions with two repeats."""
    rng = np.random.default_rng(seed)
    properties = rng.normal(size=(entities, 2))
    for sensor in ("sound", "touch"):
        lines = ["thing,kind,action,trial,f0,f1,f2,f3"]
        for action in ("poke", "rub", "tap"):
            clean = properties @ rng.normal(size=(2, 4))
            for entity, trial in np.ndindex(entities, 2):
                features = ",".join(f"{x:.5f}" for x in clean[entity] + 0.1 * rng.normal(size=4))
                lines.append(f"{entity:03},k{entity % 4},{action},{trial},{features}")
        (folder / f"{sensor}.csv").write_text("\n".join(lines) + "\n")
    (folder / "dataset.toml").write_text(
        'name = "things"\nentity = "thing"\ngroup = "kind"\nconditions = ["action"]\n'
        'repeat = "trial"\n[sensors]\nsound = "sound.csv"\ntouch = "touch.csv"\n'
    )
    (folder / "study.toml").write_text(
        'name = "trial"\nexperiment = "sensor-consistency"\nseeds = [0, 1]\n'
        '[config]\ndataset = "things"\npanel_a = ["poke"]\npanel_b = ["rub"]\nrank = 2\n'
    )
    return folder / "dataset.toml"
