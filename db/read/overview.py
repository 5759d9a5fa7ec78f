"""How the lab stands. No query here reads the runs that simply succeeded."""

from collections import Counter
from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, Integer, cast, func, select

from ...core.analysis.variants import Row
from ..schema import EVER_ARCHIVED, LIVE, SCRIPTED, UNSUCCESSFUL, runs, studies, tags
from ..which_runs import ACTIVE, KEPT, among, silent, state
from . import fields, lookup

MOST_COUNTED = 1000


def progress(
    connection: Connection, limit: int, only: str | None = None, *, skip: int = 0
) -> list[Row]:
    """The studies with the latest runs, and how many of their unarchived runs are in each state."""
    query = select(
        *studies.c["name", "owner", "n_runs"], *runs.c["experiment", "dataset", "synthetic"]
    )
    query = query.join_from(studies, runs, runs.c.id == studies.c.last_run)
    query = query if only is None else query.where(studies.c.name == only.replace("\0", ""))
    query = query.order_by(studies.c.last_run.desc())
    found = lookup.rows(connection, query.limit(limit).offset(skip))
    counts: dict[str, Counter[str]] = {row["name"]: Counter() for row in found}
    place = runs.c["study", "status", "archived"]
    tally: Any = select(*place, func.count()).where(runs.c.study.in_(counts)).group_by(*place)
    for which in (
        runs.c.status.in_([*LIVE, *UNSUCCESSFUL]),
        (runs.c.status == "succeeded") & (runs.c.archived == True),  # noqa: E712
    ):
        for study, status, archived, number in connection.execute(tally.where(which, KEPT)):
            counts[study]["archived" if archived else status] += number
    for study in connection.scalars(select(runs.c.study).where(silent(connection), ACTIVE)):
        counts.get(study, Counter()).update(running=-1, lost=1)
    for row in found:
        row["states"] = states = counts[row["name"]]
        states["succeeded"] = row["n_runs"] - sum(states.values())
    return found


def latest_of_each(connection: Connection) -> list[str]:
    """For each experiment that workers run, the study of its latest run."""
    found: list[Any] = []
    for experiment in fields.distinct(connection, runs.c.experiment):
        if experiment not in SCRIPTED:
            query = select(runs.c.id, runs.c.study).filter_by(experiment=experiment).where(ACTIVE)
            newest = query.order_by(runs.c.experiment.desc(), runs.c.id.desc())
            found += connection.execute(newest.limit(1)).all()
    return list(dict.fromkeys(study for _, study in sorted(found)))


def failures(connection: Connection, limit: int) -> list[Row]:
    """The latest runs that failed or were lost, and are not archived."""
    ids: list[int] = []
    for which in (runs.c.status == "failed", runs.c.status == "lost", silent(connection)):
        query = select(runs.c.id).where(which, ACTIVE)
        ids += connection.scalars(
            query.order_by(runs.c.status.desc(), runs.c.id.desc()).limit(limit)
        )
    return lookup.list_runs(connection, sorted(ids, reverse=True)[:limit])


def running(connection: Connection, limit: int) -> list[Row]:
    """The latest runs that are running, and have not fallen silent."""
    query = select(runs.c.id).where(runs.c.status == "running", ~silent(connection), KEPT)
    latest = query.order_by(runs.c.status.desc(), runs.c.id.desc()).limit(limit)
    return lookup.list_runs(connection, connection.scalars(latest).all())


def waiting(connection: Connection) -> int:
    """How many runs are queued, up to `MOST_COUNTED`."""
    queued = select(runs.c.id).filter_by(status="queued").where(KEPT).limit(MOST_COUNTED)
    return connection.execute(select(func.count()).select_from(queued.subquery())).scalar_one()


def study_count(connection: Connection) -> int:
    """How many studies have runs."""
    return connection.execute(select(func.count()).where(studies.c.n_runs > 0)).scalar_one()


def activity(connection: Connection) -> tuple[Any, ...]:
    """Cheap to ask, and different once a run is queued, started, ended, archived or deleted."""
    alive = (runs.c.status == "running") & ~silent(connection)
    queued = select(runs.c.id).filter_by(status="queued").where(KEPT)
    front = queued.order_by(runs.c.priority.desc(), runs.c.id).limit(MOST_COUNTED).subquery()
    parts = (
        select(func.max(runs.c.id)),
        select(func.sum(runs.c.id)).where(alive),
        select(func.sum(front.c.id)),
        select(func.max(runs.c.archived_at)).where(EVER_ARCHIVED),
        # Weighted, so that moving a run to another study changes it too.
        select(func.sum(studies.c.n_runs * (studies.c.last_run + 1))),
    )
    return tuple(connection.execute(select(*(part.scalar_subquery() for part in parts))).one())


def standing_of_studies(connection: Connection, names: Collection[str], *, live: bool) -> list[Any]:
    """Different whenever a run of these studies has changed; with `live`, also as one goes on."""
    return _standing(connection, runs.c.study.in_(names), live=live)


def standing_of_runs(connection: Connection, ids: Collection[int]) -> list[Any]:
    """Different whenever one of these runs has changed at all."""
    return _standing(connection, among(ids), live=True)


def _standing(connection: Connection, which: ColumnElement[bool], *, live: bool) -> list[Any]:
    times = ["started_at", "finished_at", "archived_at", "name_at", "study_at", "notes_at"]
    parts = [func.sum(runs.c.id), *(func.max(runs.c[name]) for name in times)]
    if live:
        parts += [func.max(runs.c.changed_at), func.sum(cast(1000 * runs.c.progress, Integer))]
    states = select(state(connection).label("state"), runs.c.archived, *parts)
    states = states.where(which, KEPT).group_by("state", runs.c.archived)
    tagged = select(func.count(), func.max(tags.c.set_at)).join_from(runs, tags).where(which)
    return [set(connection.execute(query)) for query in (states, tagged)]
