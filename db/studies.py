"""The table of studies. Each counts its runs, so that no page has to."""

from sqlalchemy import Connection, select, update

from worldlab.core.errors import InputError, unknown

from .database import now, upsert
from .schema import studies


def begin(connection: Connection, name: str, owner: str) -> str:
    """Make the study unless it is there, and give the owner who began it."""
    query = select(studies.c.owner).filter_by(name=name)
    if (found := connection.scalar(query)) is None:
        new = upsert(connection, studies).values(name=name, owner=owner, created_at=now(connection))
        connection.execute(new.on_conflict_do_nothing())
        found = connection.execute(query).scalar_one()
    return str(found)


def count_in(connection: Connection, name: str, ids: list[int]) -> None:
    """Call it for every run that is inserted."""
    if ids:
        counted = {"n_runs": studies.c.n_runs + len(ids), "last_run": max(ids)}
        connection.execute(update(studies).filter_by(name=name).values(counted))


def names(connection: Connection) -> list[str]:
    """The study with the latest run comes first."""
    return list(connection.scalars(select(studies.c.name).order_by(studies.c.last_run.desc())))


def check(connection: Connection, name: str) -> None:
    """Raise InputError unless there is such a study."""
    if not name.isprintable() or not connection.scalar(select(studies.c.name).filter_by(name=name)):
        known = names(connection)
        if name not in known:
            raise InputError(unknown("study", name, known))
