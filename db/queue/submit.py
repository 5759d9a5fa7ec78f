"""Queue a study's runs, reusing those that it already has."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import Connection, insert, select

from ...core.basics.hashing import canonical_json
from ...core.models.config import CHECKPOINT
from ...core.planning import provenance
from ...core.planning.plan import Plan
from .. import studies
from ..engine.database import now, take_turns
from ..files import blobs
from ..schema import UNSUCCESSFUL, artifacts, runs
from ..write import outcomes


@dataclass(frozen=True)
class Placement:
    """Where a run stands in the queue, and what it may spend. It is no part of its identity."""

    priority: int = 0
    needs: str | None = None
    time_limit_s: float | None = None
    memory_limit_mb: float | None = None


@dataclass
class Submission:
    """Row ids of the runs asked for, and of the runs that they build on."""

    begun_by: str
    queued: list[int] = field(default_factory=list)
    reused: list[int] = field(default_factory=list)
    upstream_queued: list[int] = field(default_factory=list)
    upstream_reused: list[int] = field(default_factory=list)

    @property
    def every(self) -> set[int]:
        """All that must finish before the study has."""
        return {*self.queued, *self.reused, *self.upstream_queued, *self.upstream_reused}


def submit(
    connection: Connection,
    study: str,
    plans: Sequence[Plan],
    seeds: Sequence[int],
    force: bool = False,
    placement: Placement | None = None,
    owner: str | None = None,
) -> Submission:
    """A run that is queued, running or succeeded is reused; one that failed is queued anew."""
    take_turns(connection)
    owner = owner or provenance.owner()
    submission = Submission(studies.begin(connection, study, owner))
    add = partial(_insert, connection, study, owner)
    placement = placement or Placement()

    def upstream_of(plan: Plan, seed: int) -> int | None:
        if plan.upstream is None:
            return None
        found = _find(connection, plan.upstream.config_hash, seed)
        if found is None:
            found = add(
                plan.upstream,
                seed,
                upstream_of(plan.upstream, seed),
                Placement(placement.priority),
            )
            submission.upstream_queued.append(found)
        elif found not in submission.upstream_queued + submission.upstream_reused:
            submission.upstream_reused.append(found)
        return found

    for plan in plans:
        config_hash = plan.config_hash
        for seed in seeds:
            found = None if force else _find(connection, config_hash, seed, study=study)
            if found is None:
                submission.queued.append(add(plan, seed, upstream_of(plan, seed), placement))
                continue
            submission.reused.append(found)
            # Its upstream run may still be queued, and whoever waits for this one must work on it.
            while found := connection.scalar(select(runs.c.upstream).filter_by(id=found)):
                if found not in submission.upstream_reused:
                    submission.upstream_reused.append(found)
    studies.count_in(connection, study, submission.queued + submission.upstream_queued)
    return submission


def _find(connection: Connection, config_hash: str, seed: int, **match: str) -> int | None:
    """The latest live run of that identity; outside one study, a finished one for choice."""
    finished_first = [] if match else [(runs.c.status == "succeeded").desc()]
    found: int | None = connection.scalar(
        select(runs.c.id)
        .filter_by(config_hash=config_hash, seed=seed, archived=False, **match)
        .where(runs.c.status.not_in(UNSUCCESSFUL))
        .order_by(*finished_first, runs.c.created_at.desc(), runs.c.id.desc())
        .limit(1)
    )
    return found


def _insert(
    connection: Connection,
    study: str,
    owner: str,
    plan: Plan,
    seed: int,
    upstream: int | None,
    placement: Placement,
) -> int:
    run: int = connection.execute(
        insert(runs).values(created_at=now(connection)).returning(runs.c.id),
        {
            "run_id": str(uuid.uuid4()),
            "study": study,
            "experiment": plan.requires.experiment,
            "config": canonical_json(plan.config),
            "config_hash": plan.config_hash,
            "requires": plan.requires.to_json(),
            "seed": seed,
            "dataset": plan.dataset,
            "dataset_fingerprint": plan.dataset_fingerprint,
            "synthetic": plan.synthetic,
            "upstream": upstream,
            "owner": owner,
            "status": "queued",
            **vars(placement),
        },
    ).scalar_one()
    outcomes.write_params(connection, run, plan.config)
    if plan.checkpoint:
        stored = {"run": run, "name": CHECKPOINT, "sha256": blobs.put(connection, plan.checkpoint)}
        connection.execute(insert(artifacts), stored)
    return run
