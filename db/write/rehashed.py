"""Give stored runs the config hashes that they would get today, so that new seeds join them."""

import json
from typing import Any

from sqlalchemy import Connection, select, update

from ...core.basics.hashing import canonical_json
from ...core.basics.values import beside_training, config_json, shared_settings
from ...core.contract.experiment import TrainingRun
from ...core.planning.plan import Plan, Requirements
from ..schema import runs, true_seed
from . import outcomes, tracked

# Only columns that schema 0003 has too.
_OF_TRACKED = runs.c["id", "config", "config_hash", "seed", "dataset", "synthetic", "ignored"]
_OF_QUEUED = runs.c[
    "id", "config", "config_hash", "requires", "dataset_fingerprint", "upstream", "training"
]


def rehash(connection: Connection) -> int:
    """Rehash tracked runs and their evaluations, and say how many have changed."""
    renamed, changed = dict[str, str](), 0
    for run in connection.execute(select(*_OF_TRACKED).filter_by(tracked=True)).all():
        plain = {"config": json.loads(run.config), "ignored": json.loads(run.ignored or "[]")}
        new = tracked._identity(run._asdict() | plain | {"seed": true_seed(run.seed)})
        if new["config_hash"] != run.config_hash:
            renamed[run.config_hash] = new["config_hash"]
            _set(connection, run.id, config_hash=new["config_hash"])
            changed += 1

    of_training = select(*_OF_QUEUED).where(runs.c.training.is_not(None))
    evaluations = connection.execute(of_training).all()
    # A report card names its tests by their hashes, and so comes after them.
    for run in sorted(evaluations, key=lambda run: "queued" in json.loads(run.config)):
        config, training = json.loads(run.config), json.loads(run.training)
        if training["config_hash"] not in renamed:
            continue
        training["config_hash"] = renamed[training["config_hash"]]
        training["settings"] = shared_settings(training["settings"], None)
        if isinstance(config.get("queued"), dict):
            config["queued"] = {k: renamed.get(old, old) for k, old in config["queued"].items()}
        new_hash = _plan(connection, run, config, TrainingRun(**training)).config_hash
        texts = {"config": canonical_json(config), "training": config_json(training)}
        _set(connection, run.id, config_hash=new_hash, **texts)
        outcomes.replace_params(connection, run.id, beside_training(config, training["settings"]))
        renamed[run.config_hash] = new_hash
        changed += 1
    return changed


def _plan(connection: Connection, run: Any, config: Any, training: TrainingRun | None) -> Plan:
    """As much of a run's plan as its hash covers."""
    first = connection.execute(select(*_OF_QUEUED).filter_by(id=run.upstream)).first()
    return Plan(
        config,
        Requirements.from_json(run.requires),
        dataset_fingerprint=run.dataset_fingerprint,
        upstream=_plan(connection, first, json.loads(first.config), None) if first else None,
        training=training,
    )


def _set(connection: Connection, run: int, **values: str) -> None:
    connection.execute(update(runs).filter_by(id=run).values(values))
