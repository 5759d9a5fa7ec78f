"""Ways to make runs and datasets for a test."""

from contextlib import closing

import numpy as np

from worldlab.core.contract.config import validate
from worldlab.core.contract.execution import Outcome, execute
from worldlab.core.contract.experiment import Context
from worldlab.core.contract.records import Metric, Result
from worldlab.core.experiments import registry
from worldlab.core.planning.plan import Plan, Requirements
from worldlab.db.engine.migrate import open_database
from worldlab.db.queue import lifecycle
from worldlab.db.queue.submit import submit
from worldlab.db.sql import console
from worldlab.db.write import outcomes


def ask(db, sql):
    with closing(open_database(db)) as database:
        return console.query(database, sql, 1_000_000, 60).rows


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
        outcomes.write_points(connection, attempt, points)
        if status == "succeeded":
            metrics = {each.metric: Metric(each.metric, "", "lower") for each in results}
            outcomes.write_outcome(connection, attempt.id, Outcome(metrics, results, list(budgets)))
        lifecycle.end(connection, attempt, status)
    return attempt


def perform(name, seed=0, context=None, **settings):
    """An experiment's outcome, with no database."""
    experiment, context = registry.load(name), context or Context(seed)
    config = experiment.prepare(validate(experiment.config, settings), context.dataset)
    return execute(experiment, config, context)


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
