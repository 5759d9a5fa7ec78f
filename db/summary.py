"""A study at a glance: for each config, its headline results over seeds and its claims."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, select

from worldlab.core import registry
from worldlab.core.claims import Judgement, judge
from worldlab.core.config import differences, validate
from worldlab.core.errors import InputError
from worldlab.core.experiment import Experiment

from . import read
from .read import Row
from .schema import runs


@dataclass(frozen=True)
class Variant:
    """One config of a study. `label` names what sets it apart from the study's others."""

    study: str
    experiment: str
    config_hash: str
    config: dict[str, Any]
    label: str
    dataset: str | None
    synthetic: bool
    seeds: frozenset[int]
    basis: tuple[str, str | None]
    """Its protocol, code and data. Configs on another basis are not its peers."""

    def view(self, connection: Connection, name: str, **match: Any) -> list[Row]:
        """This config's rows of one of the three result views."""
        return read.view(connection, name, study=self.study, config_hash=self.config_hash, **match)


@dataclass(frozen=True)
class Summary:
    """Rows of `v_seed_summary`, verdicts, and the seeds that were asked for but have no result."""

    variant: Variant
    headlines: list[Row]
    judgements: list[Judgement]
    unfinished: list[int]


def variants(
    connection: Connection, study: str, only: Collection[str] | None = None
) -> list[Variant]:
    """The study's configs in the order they were queued, or those with a hash in `only`."""
    columns = runs.c[
        "experiment",
        "config_hash",
        "config",
        "dataset",
        "synthetic",
        "seed",
        "requires",
        "dataset_fingerprint",
    ]
    query = select(*columns).filter_by(study=study, archived=False).order_by(runs.c.id)
    grouped: dict[str, dict[str, list[Row]]] = {}
    for row in read.rows(connection, query):
        grouped.setdefault(row["experiment"], {}).setdefault(row["config_hash"], []).append(row)

    found = []
    for experiment, by_hash in grouped.items():
        configs = [json.loads(members[0]["config"]) for members in by_hash.values()]
        labels = differences(configs)
        for (key, members), config, label in zip(by_hash.items(), configs, labels, strict=True):
            if labels.count(label) > 1:  # the same settings on other data, code or protocol
                label = f"{label} config {key[:8]}".strip()
            about = (members[0]["dataset"], members[0]["synthetic"])
            seeds = frozenset(row["seed"] for row in members)
            basis = (members[0]["requires"], members[0]["dataset_fingerprint"])
            found.append(Variant(study, experiment, key, config, label, *about, seeds, basis))
    return [variant for variant in found if only is None or variant.config_hash in only]


def summarise(connection: Connection, variant: Variant) -> Summary:
    """Claims are judged here, from the same rows that `v_results` gives anyone."""
    by_run: dict[tuple[int, str], list[Row]] = {}
    for row in read.view(
        connection, "v_results", study=variant.study, experiment=variant.experiment
    ):
        by_run.setdefault((row["seed"], row["config_hash"]), []).append(row)
    configs = {
        v.config_hash: v.config
        for v in variants(connection, variant.study)
        if v.basis == variant.basis
    }
    seeds = []
    for seed in sorted(seed for seed, key in by_run if key == variant.config_hash):
        peers = {
            key: read.evidence(config, by_run[seed, key])
            for key, config in configs.items()
            if (seed, key) in by_run
        }
        peers[variant.config_hash].peers = list(peers.values())
        seeds.append(peers[variant.config_hash])
    unfinished = sorted(seed for seed in variant.seeds if (seed, variant.config_hash) not in by_run)

    place = ("method", "metric", "condition", "split")
    stored: dict[tuple[str, ...], list[Row]] = {}
    for row in variant.view(connection, "v_seed_summary", axis=""):
        stored.setdefault(tuple(row[key] for key in place), []).append(row)
    try:
        experiment: Experiment[Any] = registry.load(variant.experiment)
        config = validate(experiment.config, variant.config)
    except InputError:  # someone else's experiment, or another version of it
        return Summary(
            variant, [row for key in sorted(stored) for row in stored[key]], [], unfinished
        )
    wanted = sorted(stored)
    if experiment.headlines:
        wanted = [
            tuple(getattr(each, key) for key in place) for each in experiment.headlines(config)
        ]
    judgements = [judge(claim, seeds, len(unfinished)) for claim in experiment.claims_for(config)]
    return Summary(
        variant, [row for key in wanted for row in stored.get(key, ())], judgements, unfinished
    )
