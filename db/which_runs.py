"""Conditions on the table of runs, which readers and writers share."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, and_, case, literal_column, select

from .engine.database import now
from .schema import UNKNOWN, runs

# Whatever reads `runs` for a user asks for one of these, or joins a view, which does so itself.
KEPT = runs.c.binned_at.is_(None)
ACTIVE = and_(KEPT, ~runs.c.archived)


def among(ids: Collection[int], column: ColumnElement[int] = runs.c.id) -> ColumnElement[bool]:
    """Rows with these ids, written into the SQL, where there is no limit on their number."""
    return column.op("IN", is_comparison=True)(
        literal_column(f"({','.join(map(str, sorted(map(int, ids)))) or 'NULL'})")
    )


def silent(connection: Connection) -> ColumnElement[bool]:
    """True of a tracked run whose script has died. As in the views, it counts as lost."""
    expired = runs.c.lease_expires_at < now(connection)
    return and_(runs.c.status == "running", runs.c.tracked, expired)


def state(connection: Connection) -> ColumnElement[str]:
    """A run's status as `v_runs` gives it."""
    return case((silent(connection), "lost"), (runs.c.ending_unknown, UNKNOWN), else_=runs.c.status)


def with_evaluations(connection: Connection, ids: Collection[int], *alike: str) -> list[int]:
    """These runs, and those evaluations of their models that have the same in some columns.

    Those in the bin are among them, so that they are with their training run when restored.
    """
    trained = runs.alias("trained")
    same = (runs.c[name] == trained.c[name] for name in alike)
    theirs = (among(ids, trained.c.id), runs.c.evaluates == trained.c.run_id, *same)
    return sorted({*ids, *connection.scalars(select(runs.c.id).where(*theirs))})
