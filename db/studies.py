"""The table of studies. Each counts its runs outside the bin, so that no page has to."""

from collections import Counter
from collections.abc import Iterable

from sqlalchemy import Connection, bindparam, select, update

from ..core.basics.errors import InputError, unknown
from .engine.database import now, upsert
from .schema import runs, studies

_NAMED = studies.c.name == bindparam("study")
_OWNER = select(studies.c.owner).where(_NAMED)
_IN_USE = select(studies.c.name).where(studies.c.n_runs > 0)
_COUNT_IN = update(studies).where(_NAMED).values(n_runs=studies.c.n_runs + bindparam("more"))


def begin(connection: Connection, name: str, owner: str) -> str:
    """Make the study unless it is there, and give the owner who began it."""
    if (found := connection.scalar(_OWNER, {"study": name})) is None:
        new = upsert(connection, studies).values(name=name, owner=owner, created_at=now(connection))
        connection.execute(new.on_conflict_do_nothing())
        found = connection.scalar(_OWNER, {"study": name})
    return str(found)


def count_in(connection: Connection, name: str, ids: list[int]) -> None:
    """Call it for every run that is inserted."""
    if ids:
        connection.execute(_COUNT_IN, {"study": name, "more": len(ids), "last_run": max(ids)})


def recount(connection: Connection, left: Iterable[str], joined: Iterable[str]) -> None:
    """Call it after moving, deleting or restoring runs, with the study of each before and after.

    A study that is now empty keeps its row, since a script may be about to add a run to it.
    """
    changes = Counter(joined)
    changes.subtract(left)
    for name, more in sorted(changes.items()):
        kept = select(runs.c.id).filter_by(study=name, binned_at=None)
        last = connection.scalar(kept.order_by(runs.c.id.desc()).limit(1))
        connection.execute(_COUNT_IN, {"study": name, "more": more, "last_run": last or 0})


def names(connection: Connection) -> list[str]:
    """Those that have runs. The study with the latest run comes first."""
    return list(connection.scalars(_IN_USE.order_by(studies.c.last_run.desc())))


def size(connection: Connection, chosen: list[str]) -> int:
    """How many runs these studies have in all."""
    query = select(studies.c.n_runs).where(
        studies.c.name.in_([name for name in chosen if "\0" not in name])
    )
    return sum(connection.scalars(query))


def check(connection: Connection, name: str) -> None:
    """Raise InputError unless there is such a study."""
    if "\0" in name or not connection.scalar(_IN_USE.filter_by(name=name)):
        raise InputError(unknown("study", name, names(connection)))
