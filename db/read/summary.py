"""A study at a glance: for each config, its headline results over seeds and its claims."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from sqlalchemy import Connection, select

from ...core.analysis.variants import repeat
from ...core.basics.dotted_keys import differences
from ...core.basics.errors import InputError
from ...core.contract.claims import Evidence, Judgement, judge
from ...core.contract.config import validate
from ...core.contract.experiment import Experiment
from ...core.experiments import registry
from ..schema import runs
from ..write import tracked
from . import lookup, search
from .lookup import Row


@dataclass(frozen=True, eq=False)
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

    @property
    def tracked(self) -> bool:
        """Whether scripts recorded its runs."""
        return self.basis[0] == tracked.REQUIRES

    def view(self, connection: Connection, name: str, **match: Any) -> list[Row]:
        """This config's rows of one of the three result views."""
        return lookup.view(
            connection, name, study=self.study, config_hash=self.config_hash, **match
        )


@dataclass(frozen=True)
class Summary:
    """Rows of `v_seed_summary`, verdicts, and the seeds that were asked for but have no result."""

    variant: Variant
    headlines: list[Row]
    judgements: list[Judgement]
    unfinished: list[int]


def variants(
    connection: Connection,
    study: str,
    only: Collection[str] | None = None,
    *,
    latest: int | None = None,
    including: str | None = None,
) -> list[Variant]:
    """The study's configs in the order they were queued, or those with a hash in `only`.

    With `latest`, only the configs of so many of its latest runs are read, and any whose hash
    starts with `including`.
    """
    columns = runs.c[
        "run_id", "experiment", "config_hash", "config", "dataset", "synthetic", "seed"
    ]
    query = select(*columns, *runs.c["requires", "dataset_fingerprint", "tracked"])
    query = query.filter_by(study=study, archived=False).order_by(runs.c.id)
    if latest is not None:
        recent = select(runs.c.config_hash).filter_by(study=study).order_by(runs.c.id.desc())
        hashes = set(connection.scalars(recent.limit(latest)))
        if including and including.isalnum():
            starting = search.starts(runs.c.config_hash, including)
            hashes.update(connection.scalars(select(runs.c.config_hash).where(starting).limit(1)))
        query = query.where(runs.c.config_hash.in_(hashes))
    grouped: dict[str, dict[str, list[Row]]] = {}
    for row in lookup.rows(connection, query):
        grouped.setdefault(row["experiment"], {}).setdefault(row["config_hash"], []).append(row)

    found = []
    for experiment, by_hash in grouped.items():
        configs = [lookup.shared_config(members[0]) for members in by_hash.values()]
        labels = differences(configs)
        uses = Counter(labels)
        for (key, members), config, label in zip(by_hash.items(), configs, labels, strict=True):
            if uses[label] > 1:  # the same settings on other data, code or protocol
                label = f"{label} config {key[:8]}".strip()
            about = (members[0]["dataset"], members[0]["synthetic"])
            seeds = frozenset(map(repeat, members))
            basis = (members[0]["requires"], members[0]["dataset_fingerprint"])
            found.append(Variant(study, experiment, key, config, label, *about, seeds, basis))
    return [variant for variant in found if only is None or variant.config_hash in only]


def summarise(connection: Connection, variant: Variant) -> Summary:
    """Claims are judged here, from the same rows that `v_results` gives anyone."""
    by_seed = cache(partial(_evidence, connection))
    peers = cache(lambda: variants(connection, variant.study))

    def runs_with(seed: int, config: Mapping[str, Any]) -> list[Evidence]:
        alike = [by_seed(v) for v in peers() if v.basis == variant.basis and v.config == config]
        return [each[seed] for each in alike if seed in each]

    for seed, evidence in by_seed(variant).items():
        evidence.runs_with = partial(runs_with, seed)
    seeds = list(by_seed(variant).values())
    unfinished = sorted(variant.seeds - by_seed(variant).keys())
    if variant.tracked:  # a script may succeed with curves alone
        done = select(*runs.c["run_id", "seed"]).filter_by(status="succeeded", archived=False)
        done = done.filter_by(study=variant.study, config_hash=variant.config_hash)
        unfinished = sorted(variant.seeds - set(map(repeat, lookup.rows(connection, done))))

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


def _evidence(connection: Connection, variant: Variant) -> dict[int, Evidence]:
    by_seed: dict[int, list[Row]] = {}
    for row in variant.view(connection, "v_results"):
        by_seed.setdefault(repeat(row), []).append(row)
    return {seed: lookup.evidence(variant.config, by_seed[seed]) for seed in sorted(by_seed)}
