"""A run's states. Every change names the attempt, so a worker that comes late changes nothing."""

from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    and_,
    case,
    exists,
    func,
    select,
    update,
)

from ...core.basics.errors import InputError
from ...core.basics.hashing import canonical_json
from ...core.basics.values import IN_MEMORY
from ...core.settings.provenance import EXPERIMENT_CODE, Provenance
from ..engine.database import is_postgres, now
from ..schema import LIVE, UNSUCCESSFUL, runs
from ..which_runs import ACTIVE, among, silent, state, with_evaluations
from . import history

MAX_LOSSES = 3

# A user's script, or a model that was an object in its memory, cannot be run again by a worker.
_UNREPEATABLE = runs.c.tracked | runs.c.requires.contains(f'"{IN_MEMORY}"', autoescape=True)

_upstream = runs.alias("upstream")


@dataclass(frozen=True)
class Attempt:
    """One worker's hold on one run."""

    id: int
    run_id: str
    number: int
    study: str
    experiment: str
    config: str
    requires: str
    seed: int
    dataset: str | None
    dataset_fingerprint: str | None
    upstream: int | None
    needs: str | None
    time_limit_s: float | None
    memory_limit_mb: float | None
    training: str | None = None

    @property
    def held(self) -> ColumnElement[bool]:
        """True of the run's row for as long as this attempt owns it."""
        # Not by `id` alone, which SQLite gives out again once a run has been deleted.
        own = (runs.c.id == self.id, runs.c.run_id == self.run_id)
        return and_(*own, runs.c.attempts == self.number, runs.c.status == "running")


_ATTEMPT = [runs.c["attempts" if name == "number" else name] for name in Attempt.__annotations__]


def last_attempt(connection: Connection, run: int) -> Attempt:
    """A run as its last worker saw it."""
    return Attempt(*connection.execute(select(*_ATTEMPT).where(runs.c.id == run)).one())


@dataclass
class Scope:
    """The runs that one worker can take. `refused` lists `requires` values that it cannot meet."""

    only: Collection[int] | None = None
    devices: Collection[str] = ("cpu",)
    refused: set[str] = field(default_factory=set)

    def takes(self, table: FromClause) -> ColumnElement[bool]:
        """Whether this worker can take a run of `table`, leaving `only` aside."""
        suited = table.c.needs.is_(None) | table.c.needs.in_(self.devices)
        if self.refused:
            suited &= table.c.requires.not_in(self.refused)
        return suited & ~table.c.archived & table.c.binned_at.is_(None)

    @property
    def conditions(self) -> list[ColumnElement[bool]]:
        """The tests that a row of `runs` must pass to be in this scope."""
        return [self.takes(runs), *([] if self.only is None else [among(self.only)])]


def claim(
    connection: Connection,
    lease_seconds: float,
    scope: Scope | None = None,
    worker_id: str | None = None,
) -> Attempt | None:
    """Take the ready run of the highest priority that has waited longest, in one statement."""
    waiting = exists().where(_upstream.c.id == runs.c.upstream, _upstream.c.status != "succeeded")
    oldest = (
        select(runs.c.id)
        .where(runs.c.status == "queued", ~waiting, *(scope or Scope()).conditions)
        .order_by(runs.c.priority.desc(), runs.c.id)
        .limit(1)
        .with_for_update(skip_locked=True)
        .correlate(None)
    )
    row = connection.execute(
        update(runs)
        .where(runs.c.id == oldest.scalar_subquery())
        .values(
            status="running",
            attempts=runs.c.attempts + 1,
            started_at=now(connection),
            lease_expires_at=now(connection) + lease_seconds,
            worker_id=worker_id,
            error=None,
        )
        .returning(*_ATTEMPT)
    ).first()
    return Attempt(*row) if row else None


def next_up(connection: Connection, limit: int, *among_those: ColumnElement[bool]) -> list[int]:
    """The queued runs that will be taken next."""
    query = select(runs.c.id).filter_by(status="queued").where(ACTIVE, *among_those)
    return list(connection.scalars(query.order_by(runs.c.priority.desc(), runs.c.id).limit(limit)))


def outstanding(connection: Connection, scope: Scope, *, held: bool = True) -> bool:
    """Whether any run could still fall to this worker: queued, or `held` by one that may die."""
    stuck = exists().where(
        _upstream.c.id == runs.c.upstream, _upstream.c.status == "queued", ~scope.takes(_upstream)
    )
    live = exists().where(runs.c.status.in_(LIVE), ~runs.c.tracked, ~stuck, *scope.conditions)
    if not held:
        live = live.where((runs.c.status == "queued") | (runs.c.lease_expires_at < now(connection)))
    return bool(connection.scalar(select(live)))


def describe(connection: Connection, attempt: Attempt, provenance: Provenance) -> None:
    """Record where the attempt runs, and the code that tells it from a run of edited code."""
    values = asdict(provenance) | {"versions": canonical_json(provenance.versions)}
    if code := provenance.versions.get(EXPERIMENT_CODE):
        values["code"] = code[:8]
    _change(connection, attempt, **values)


def renew(connection: Connection, attempt: Attempt, lease_seconds: float, progress: float) -> bool:
    """Extend the lease. False when the run is no longer this attempt's."""
    expires = now(connection) + lease_seconds
    return _change(connection, attempt, lease_expires_at=expires, progress=progress)


def end(connection: Connection, attempt: Attempt, status: str, **values: Any) -> bool:
    """Give the run its final state. False when it is no longer this attempt's."""
    finished = now(connection)
    values |= {"finished_at": finished, "duration_s": finished - runs.c.started_at}
    if status == "succeeded":
        values["precedence"] = runs.c.created_at
    return _change(connection, attempt, status=status, lease_expires_at=None, **values)


def hand_back(connection: Connection, attempt: Attempt) -> None:
    """Queue the run again, with nothing held against it."""
    if _change(connection, attempt, status="queued", lease_expires_at=None):
        _interrupted(connection, [attempt.id], status="cancelled", error="Its worker was stopped.")


def cancel(connection: Connection, ids: Collection[int]) -> int:
    """End those of these runs that have not ended, and count them. Their workers find out."""
    live = update(runs).where(among(ids), runs.c.status.in_(LIVE), ~silent(connection))
    return connection.execute(
        live.values(status="cancelled", lease_expires_at=None, finished_at=now(connection))
    ).rowcount


def retry(connection: Connection, ids: Collection[int]) -> int:
    """Queue those of these runs, and of the runs they build on, that ended without results."""
    again = and_(among(ids), runs.c.status.in_(UNSUCCESSFUL), ~_UNREPEATABLE, ACTIVE)
    blocked = select(runs.c.run_id, _upstream.c.run_id).where(
        again, _upstream.c.id == runs.c.upstream
    )
    blocked = blocked.where(_upstream.c.archived, _upstream.c.status != "succeeded")
    if found := connection.execute(blocked.limit(1)).first():
        raise InputError(
            f"Run {found[0][:8]} builds on run {found[1][:8]}, which is archived and has no "
            f"results; `worldlab archive --undo {found[1][:8]}` brings that back."
        )
    history.record(connection, again)
    fresh = update(runs).where(again).values(status="queued", losses=0, finished_at=None)
    fresh = fresh.values(error=None, traceback=None, duration_s=None)
    before = connection.scalars(fresh.returning(runs.c.upstream)).all()
    upstream = set(filter(None, before))
    return len(before) + (retry(connection, upstream) if upstream else 0)


def archive(connection: Connection, ids: Collection[int], *, archived: bool) -> int:
    """Set or clear the flag, also of these runs' evaluations, and count the runs that changed.

    Refuses to archive a run that is running, or one that a queued run still waits for.
    """
    # One that was archived for a reason of its own does not come back with its training run.
    ids = with_evaluations(connection, ids, *(() if archived else ["archived_at"]))
    changed = and_(among(ids), runs.c.archived != archived)
    running = select(runs.c.run_id).where(changed, state(connection) == "running")
    if archived and (run_id := connection.scalar(running.limit(1))):
        raise InputError(
            f"Run {run_id[:8]} is running, and would go on unseen; let it end or cancel it first."
        )
    waiting = select(runs.c.run_id, _upstream.c.run_id).where(_upstream.c.id == runs.c.upstream)
    waiting = waiting.where(among(ids, _upstream.c.id), _upstream.c.status == "queued")
    waiting = waiting.where(runs.c.status == "queued", ACTIVE, ~among(ids))
    if archived and (found := connection.execute(waiting.limit(1)).first()):
        raise InputError(
            f"Run {found[0][:8]} waits for run {found[1][:8]}, and would never start; "
            "archive or cancel it too."
        )
    edit = update(runs).where(changed).values(archived=archived, archived_at=now(connection))
    return connection.scalars(edit.returning(runs.c.binned_at)).all().count(None)


# What people can do to runs, and the word that reports it.
ACTIONS: dict[str, tuple[Callable[[Connection, Collection[int]], int], str]] = {
    "cancel": (cancel, "Cancelled"),
    "retry": (retry, "Queued"),
    "archive": (partial(archive, archived=True), "Archived"),
    "unarchive": (partial(archive, archived=False), "Unarchived"),
}


def lose(connection: Connection, which: ColumnElement[bool], reason: str) -> None:
    """Queue running runs again, or mark as lost those that this has happened to too often."""
    last = (runs.c.losses + 1 >= MAX_LOSSES) | _UNREPEATABLE
    lost = connection.scalars(
        update(runs)
        .where(runs.c.status == "running", which)
        .values(
            status=case((last, "lost"), else_="queued"),
            losses=runs.c.losses + 1,
            lease_expires_at=None,
            finished_at=case((last, now(connection))),
            error=reason,
        )
        .returning(runs.c.id)
    ).all()
    if lost:
        _interrupted(connection, lost, status="lost")


def _interrupted(connection: Connection, ids: Collection[int], **ending: str) -> None:
    """Keep the attempts of runs that have just gone back to the queue."""
    times = {"finished_at": now(connection), "duration_s": now(connection) - runs.c.started_at}
    history.record(connection, among(ids) & (runs.c.status == "queued"), **ending, **times)


def recover(connection: Connection, lease_seconds: float) -> None:
    """Take back the runs of silent workers, and fail those that can now never start."""
    expired = runs.c.lease_expires_at < now(connection)
    if is_postgres(connection):
        # No worker could renew while the server was down, so each gets a lease to come back.
        started = func.extract("epoch", func.pg_postmaster_start_time())
        expired &= started + lease_seconds < now(connection)
    # A script's lease is judged by whoever reads it: see `silent`.
    lose(connection, expired & ~runs.c.tracked, "Its worker stopped renewing the lease.")

    # Led by the few runs that ended badly, and not by the many that may be queued.
    waiting = runs.alias("waiting")
    first = select(waiting.c.id).filter_by(upstream=_upstream.c.id, status="queued").limit(1)
    needed = first.scalar_subquery().is_not(None)
    ended = connection.scalars(
        select(_upstream.c.id).where(_upstream.c.status.in_(UNSUCCESSFUL), needed)
    ).all()
    if not ended:
        return
    reason = select(
        "It cannot start: the " + _upstream.c.experiment + " run " + _upstream.c.run_id
        + " that it builds on ended as " + _upstream.c.status + ". "
        + func.coalesce(_upstream.c.error, "")
    ).where(_upstream.c.id == runs.c.upstream)  # fmt: skip
    connection.execute(
        update(runs)
        .where(runs.c.status == "queued", runs.c.upstream.in_(ended))
        .values(status="failed", finished_at=now(connection), error=reason.scalar_subquery())
    )


def _change(connection: Connection, attempt: Attempt, **values: Any) -> bool:
    return connection.execute(update(runs).where(attempt.held).values(**values)).rowcount == 1
