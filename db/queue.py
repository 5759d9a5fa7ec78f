"""A run's states. Every change names the attempt, so a worker that comes late changes nothing."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    and_,
    bindparam,
    case,
    exists,
    func,
    select,
    update,
)

from worldlab.core.hashing import canonical_json
from worldlab.core.provenance import Provenance
from worldlab.core.usercode import IN_MEMORY

from .database import is_postgres, now
from .schema import runs

MAX_LOSSES = 3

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

    @property
    def held(self) -> ColumnElement[bool]:
        """True of the run's row for as long as this attempt owns it."""
        return and_(
            runs.c.id == self.id, runs.c.attempts == self.number, runs.c.status == "running"
        )


_ATTEMPT = [runs.c["attempts" if name == "number" else name] for name in Attempt.__annotations__]


def last_attempt(connection: Connection, run: int) -> Attempt:
    """A run as its last worker saw it."""
    return Attempt(*connection.execute(select(*_ATTEMPT).where(runs.c.id == run)).one())


def among(ids: Collection[int]) -> ColumnElement[bool]:
    """Rows with these ids, written into the SQL, where there is no limit on their number."""
    return runs.c.id.in_(bindparam("ids", sorted(ids), expanding=True, literal_execute=True))


def _scope(refused: Collection[str], only: Collection[int] | None) -> list[ColumnElement[bool]]:
    scope = [runs.c.requires.not_in(refused)] if refused else []
    return [*scope, ~runs.c.archived, *([] if only is None else [among(only)])]


def claim(
    connection: Connection,
    lease_seconds: float,
    refused: Collection[str] = (),
    only: Collection[int] | None = None,
) -> Attempt | None:
    """Take the oldest run that is ready, in one statement. `refused` lists `requires` values."""
    waiting = exists().where(_upstream.c.id == runs.c.upstream, _upstream.c.status != "succeeded")
    oldest = (
        select(runs.c.id)
        .where(runs.c.status == "queued", ~waiting, *_scope(refused, only))
        .order_by(runs.c.id)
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
            error=None,
        )
        .returning(*_ATTEMPT)
    ).first()
    return Attempt(*row) if row else None


def outstanding(
    connection: Connection, refused: Collection[str], only: Collection[int] | None
) -> bool:
    """Whether any run could still fall to this worker: ready, or held by one that may die."""
    stuck = exists().where(
        _upstream.c.id == runs.c.upstream,
        _upstream.c.status == "queued",
        _upstream.c.requires.in_(refused) | _upstream.c.archived,
    )
    live = exists().where(runs.c.status.in_(["queued", "running"]), ~stuck, *_scope(refused, only))
    return bool(connection.scalar(select(live)))


def describe(connection: Connection, attempt: Attempt, provenance: Provenance) -> None:
    """Record where the attempt runs."""
    values = asdict(provenance) | {"versions": canonical_json(provenance.versions)}
    _change(connection, attempt, **values)


def renew(connection: Connection, attempt: Attempt, lease_seconds: float, progress: float) -> bool:
    """Extend the lease. False when the run is no longer this attempt's."""
    expires = now(connection) + lease_seconds
    return _change(connection, attempt, lease_expires_at=expires, progress=progress)


def end(connection: Connection, attempt: Attempt, status: str, **values: Any) -> bool:
    """Give the run its final state. False when it is no longer this attempt's."""
    finished = now(connection)
    values |= {"finished_at": finished, "duration_s": finished - runs.c.started_at}
    return _change(connection, attempt, status=status, lease_expires_at=None, **values)


def hand_back(connection: Connection, attempt: Attempt) -> None:
    """Queue the run again, with nothing held against it."""
    _change(connection, attempt, status="queued", lease_expires_at=None)


def cancel(connection: Connection, ids: Collection[int]) -> None:
    """End those of these runs that have not ended."""
    live = update(runs).where(among(ids), runs.c.status.in_(["queued", "running"]))
    connection.execute(
        live.values(status="cancelled", lease_expires_at=None, finished_at=now(connection))
    )


def lose(connection: Connection, which: ColumnElement[bool], reason: str) -> None:
    """Queue running runs again, or mark as lost those that this has happened to too often."""
    # A model that was an object in memory has gone with its process.
    orphaned = runs.c.requires.contains(f'"{IN_MEMORY}"', autoescape=True)
    last = (runs.c.losses + 1 >= MAX_LOSSES) | orphaned
    connection.execute(
        update(runs)
        .where(runs.c.status == "running", which)
        .values(
            status=case((last, "lost"), else_="queued"),
            losses=runs.c.losses + 1,
            lease_expires_at=None,
            finished_at=case((last, now(connection))),
            error=reason,
        )
    )


def recover(connection: Connection, lease_seconds: float) -> None:
    """Take back the runs of silent workers, and fail those that can now never start."""
    expired = runs.c.lease_expires_at < now(connection)
    if is_postgres(connection):
        # No worker could renew while the server was down, so each gets a lease to come back.
        started = func.extract("epoch", func.pg_postmaster_start_time())
        expired &= started + lease_seconds < now(connection)
    lose(connection, expired, "Its worker stopped renewing the lease.")

    ended = select(_upstream.c.id).where(_upstream.c.status.in_(["failed", "cancelled", "lost"]))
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
