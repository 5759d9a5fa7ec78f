"""Queue a study's runs, reusing those that it already has."""

import json
import shlex
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from sqlalchemy import Connection, Row, insert, select

from ...core.basics.hashing import canonical_json
from ...core.basics.text import count
from ...core.basics.values import beside_training, config_json
from ...core.experiments import registry
from ...core.models.config import CHECKPOINT
from ...core.settings import provenance
from ...core.studies import commands
from ...core.studies.plan import Command, Plan
from .. import studies
from ..engine.database import Database, now, take_turns
from ..engine.rows import put_rows
from ..files import blobs, uploads
from ..schema import UNSUCCESSFUL, artifacts, params, runs, stored_seed
from ..which_runs import ACTIVE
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
    outdated: set[int] = field(default_factory=set)
    """Runs that were not reused, since their experiment's code has been edited."""
    unchecked: set[int] = field(default_factory=set)
    """Runs that were reused, although it is not known whether their code has been edited."""

    @property
    def remarks(self) -> list[str]:
        """What whoever submitted it should know about edited code."""
        said = []
        if self.outdated:
            said.append(
                f"The experiment's code has changed since {count(len(self.outdated), 'run')} "
                "ran; each is queued anew. Tables will show both codes, until `worldlab retire` "
                "archives the old."
            )
        if self.unchecked:
            said.append(
                f"It is not known what code {count(len(self.unchecked), 'reused run')} ran; "
                "if the experiment has been edited since, add --force."
            )
        return said

    @property
    def every(self) -> set[int]:
        """All that must finish before the study has."""
        return {*self.queued, *self.reused, *self.upstream_queued, *self.upstream_reused}


def store_checkpoints(database: Database, plans: Sequence[Plan]) -> None:
    """Call it before `submit`, whose transaction would otherwise be as long as they are large."""
    for checkpoint in {plan.checkpoint for plan in plans if plan.checkpoint}:
        if blobs.size_of(checkpoint.file) > blobs.LARGE_BYTES:
            uploads.store(database, checkpoint.file, known=checkpoint.sha256)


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
    # One moment for all its runs, by which it can be told that they were queued together.
    moment = connection.execute(select(now(connection))).scalar_one()
    add = partial(_insert, connection, study, owner, moment)
    placement = placement or Placement()

    for snapshot in {plan.snapshot for plan in plans if plan.snapshot}:
        blobs.put(connection, snapshot)
    for weights in {plan.checkpoint for plan in plans if plan.checkpoint}:
        blobs.put(connection, blobs.Uploaded(weights.sha256, weights.file))
    code_on_disk = cache(registry.code_on_disk)

    def reusable(plan: Plan, seed: int, **match: str) -> int | None:
        if (run := _find(connection, plan.config_hash, seed, **match)) is None:
            return None
        code = code_on_disk(plan.requires.experiment)
        if code and run.status != "queued":  # one that is queued will run the code as it is then
            ran = json.loads(run.versions or "{}").get(provenance.EXPERIMENT_CODE)
            if ran is None or code == registry.UNREADABLE:
                submission.unchecked.add(run.id)
            elif ran != code:
                submission.outdated.add(run.id)
                return None
        return int(run.id)

    def upstream_of(plan: Plan, seed: int) -> int | None:
        if plan.upstream is None:
            return None
        found = reusable(plan.upstream, seed)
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
        same = {"study": study}
        if plan.training:  # with the same weights, which a resumed run may have replaced
            same |= {"evaluates": plan.training.run_id, "requires": plan.requires.to_json()}
        for seed in plan.seeds(seeds):
            found = None if force else reusable(plan, seed, **same)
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


def _find(connection: Connection, config_hash: str, seed: int, **match: str) -> Row[Any] | None:
    """The latest live run of that identity; outside one study, a finished one for choice."""
    finished_first = [] if match else [(runs.c.status == "succeeded").desc()]
    return connection.execute(
        select(*runs.c["id", "status", "versions"])
        .filter_by(config_hash=config_hash, seed=stored_seed(seed), **match)
        .where(ACTIVE, runs.c.status.not_in(UNSUCCESSFUL))
        .order_by(*finished_first, runs.c.created_at.desc(), runs.c.id.desc())
        .limit(1)
    ).first()


def _insert(
    connection: Connection,
    study: str,
    owner: str,
    created_at: float,
    plan: Plan,
    seed: int,
    upstream: int | None,
    placement: Placement,
) -> int:
    training, command, files = plan.training, None, {}
    if plan.requires.checkpoint:
        name = plan.config["model"]["checkpoint"] if training else CHECKPOINT
        files[name] = plan.requires.checkpoint
    if isinstance(plan.requires, Command):
        command = shlex.join(commands.arguments(plan.requires.command, plan.config, seed))
        files[provenance.SNAPSHOT] = plan.requires.snapshot
    run: int = connection.execute(
        insert(runs).values(created_at=created_at).returning(runs.c.id),
        {
            "run_id": str(uuid.uuid4()),
            "study": study,
            "experiment": plan.requires.experiment,
            "config": canonical_json(plan.config),
            "config_hash": plan.config_hash,
            "requires": plan.requires.to_json(),
            "seed": stored_seed(seed),
            "dataset": plan.dataset,
            "dataset_fingerprint": plan.dataset_fingerprint,
            "synthetic": plan.synthetic,
            "upstream": upstream,
            "evaluates": training and training.run_id,
            "training": training and config_json(vars(training)),
            "owner": owner,
            "status": "queued",
            "command": command,
            **vars(placement),
        },
    ).scalar_one()
    settings = beside_training(plan.config, training.settings if training else {})
    put_rows(connection, params, outcomes.param_rows(run, settings, {}))
    for name, sha256 in files.items():
        connection.execute(insert(artifacts), {"run": run, "name": name, "sha256": sha256})
    return run
