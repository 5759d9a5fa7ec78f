"""The bin. A deleted run waits there, whole and out of sight, until it is restored or emptied out.

An emptied run's id is kept, so that no merge, spool or import brings it back.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, Connection, Table, delete, func, or_, select, update

from ...core.analysis.variants import Row
from ...core.basics.errors import InputError, listing
from ...core.basics.text import count
from .. import schema, studies
from ..engine.database import Database, now, take_turns
from ..engine.rows import put_rows
from ..read import lookup
from ..schema import curves, deleted_runs, runs
from ..which_runs import KEPT, among, state
from ..write import outcomes
from .editing import effects, replacements

BIN_DAYS = 30
LISTED = ("run_id", "study", "name", "experiment", "seed", "status", "deleted_at", "deleted_by")

_later = runs.alias("later")
_LINKS = (_later.c.upstream == runs.c.id, _later.c.evaluates == runs.c.run_id)
_OF_RUNS = [table for table in schema.metadata.sorted_tables if "run" in table.c]


@dataclass(frozen=True)
class Loss:
    """What deleting some runs takes away. `uncovered` counts the runs that they may replace."""

    run_ids: list[str]
    studies: Counter[str]
    results: int
    curves: int
    files: int
    uncovered: int

    def __str__(self) -> str:
        where = listing(f"{number:,} of {study}" for study, number in self.studies.items())
        held = f"{count(self.results, 'result')}, {count(self.curves, 'curve')}"
        said = f"{count(len(self.run_ids), 'run')} ({where}), with {held}"
        return f"{said} and {count(self.files, 'file')}"

    @property
    def remarks(self) -> list[str]:
        """Anything else that it changes in tables."""
        earlier = count(self.uncovered, "earlier run")
        return [f"Replaced results of {earlier} may then count again."] if self.uncovered else []


def preview(connection: Connection, ids: Collection[int]) -> Loss:
    """What would go. Refuses a run that is running, and one that another builds on."""
    running = select(runs.c.run_id).where(among(ids), state(connection) == "running")
    if run_id := connection.scalar(running.limit(1)):
        raise InputError(f"Run {run_id[:8]} is running; let it end or cancel it first.")
    stays = (~among(ids, _later.c.id), _later.c.binned_at.is_(None))
    needed = select(runs.c.run_id, _later.c.run_id).where(among(ids), or_(*_LINKS), *stays)
    if found := connection.execute(needed.limit(1)).first():
        raise InputError(
            f"Run {found[1][:8]} builds on run {found[0][:8]}; delete both, or archive it instead."
        )

    def rows_of(*tables: Table) -> int:
        queries = (select(func.count()).where(among(ids, table.c.run)) for table in tables)
        return sum(connection.execute(query).scalar_one() for query in queries)

    chosen, going = connection.execute(select(*runs.c["run_id", "study"]).where(among(ids))), {*ids}
    study_of = {run_id: study for run_id, study in chosen}  # noqa: C416  (a Result has `keys`)
    replaced = replacements(connection, ids).items()
    return Loss(
        list(study_of),
        Counter(study_of.values()),
        results=rows_of(schema.results, schema.unit_results),
        curves=rows_of(curves),
        files=rows_of(schema.artifacts, schema.step_files),
        uncovered=sum(run not in going and bool(reruns & going) for run, reruns in replaced),
    )


def delete_runs(connection: Connection, run_ids: Collection[str], who: str) -> Loss:
    """Put those of these runs that are still there in the bin. They stay whole."""
    ids = _locked(connection, run_ids, KEPT)
    loss = preview(connection, ids)
    # One moment for them all, by which `restore --last` knows them.
    at = connection.scalar(select(now(connection)))
    connection.execute(update(runs).where(among(ids)).values(binned_at=at, binned_by=who))
    studies.recount(connection, list(loss.studies.elements()), [])
    return loss


def in_bin(connection: Connection, ids: Collection[int] | None = None) -> list[Row]:
    """The `LISTED` columns of these runs, or of all in the bin. The last deleted come first."""
    own = runs.c["run_id", "study", "name", "experiment", "seed"]
    deletion = (runs.c.binned_at.label("deleted_at"), runs.c.binned_by.label("deleted_by"))
    query = select(*own, state(connection).label("status"), *deletion).where(~KEPT)
    query = query if ids is None else query.where(among(ids))
    found = lookup.rows(connection, query.order_by(runs.c.binned_at.desc(), runs.c.id.desc()))
    for row in found:
        row["deleted_at"] = f"{datetime.fromtimestamp(row['deleted_at'], UTC):%Y-%m-%d %H:%M:%S}"
    return found


def last_deleted(connection: Connection, who: str) -> list[int]:
    """The row ids of the runs in the bin that someone's latest deletion put there."""
    theirs = runs.c.binned_by == who
    at = connection.scalar(select(func.max(runs.c.binned_at)).where(theirs))
    return list(connection.scalars(select(runs.c.id).where(theirs, ~KEPT, runs.c.binned_at == at)))


def restore(connection: Connection, ids: Collection[int]) -> tuple[list[str], list[str]]:
    """Take runs out of the bin, with those that they build on.

    Gives the ids of them all, and a sentence for each effect on other runs.
    """
    take_turns(connection)
    wanted, more = set(ids), set(ids)
    while more:
        more = {*_built_on(connection, ~KEPT, among(more, _later.c.id))} - wanted
        wanted |= more
    with effects(connection, wanted) as said:
        back = update(runs).where(among(wanted), ~KEPT).values(binned_at=None, binned_by=None)
        found = connection.execute(back.returning(runs.c.run_id, runs.c.study)).all()
        studies.recount(connection, [], [run.study for run in found])
    if others := len(wanted) - len(set(ids)):
        said.insert(0, f"That includes {count(others, 'run')} that the others build on.")
    return sorted(run.run_id for run in found), said


def disposable(connection: Connection, ids: Collection[int]) -> list[int]:
    """Those of these runs in the bin that are not running, and that no run which stays builds on.

    A script or a merge may have made either so since they were deleted.
    """
    ended = select(runs.c.id).where(among(ids), ~KEPT, state(connection) != "running")
    going = set(connection.scalars(ended))
    while needed := _built_on(connection, among(going), ~among(going, _later.c.id)):
        going -= needed
    return sorted(going)


def empty(connection: Connection, run_ids: Collection[str]) -> int:
    """Delete the `disposable` of these runs for good, and count them. `db gc` frees their files."""
    ids = disposable(connection, _locked(connection, run_ids, ~KEPT))
    gone = select(*runs.c["run_id", "binned_at", "binned_by"]).where(among(ids))
    rows = [dict(zip(deleted_runs.c.keys(), run, strict=True)) for run in connection.execute(gone)]
    put_rows(connection, deleted_runs, rows)
    outcomes.clear(connection, ids, _OF_RUNS)
    connection.execute(delete(runs).where(among(ids)))
    return len(ids)


def empty_overdue(database: Database, *, dry_run: bool = False) -> int:
    """Empty out the runs deleted over `BIN_DAYS` ago, and count them. `dry_run` only counts."""
    with database.read() if dry_run else database.write() as connection:
        if not dry_run:
            take_turns(connection)
        old = select(runs.c.id).where(runs.c.binned_at < now(connection) - BIN_DAYS * 86_400)
        going = in_bin(connection, disposable(connection, connection.scalars(old).all()))
        return len(going) if dry_run else empty(connection, [run["run_id"] for run in going])


def _built_on(connection: Connection, *conditions: ColumnElement[bool]) -> set[int]:
    """The runs that a row of `_later` builds on or evaluates, where the pair meets these tests."""
    pairs = (select(runs.c.id).where(link, *conditions) for link in _LINKS)
    return {run for query in pairs for run in connection.scalars(query)}


def _locked(
    connection: Connection, run_ids: Collection[str], which: ColumnElement[bool]
) -> list[int]:
    """Their row ids, locked, so that no worker or script changes one meanwhile."""
    take_turns(connection)
    query = select(runs.c.id).where(which).with_for_update()
    return [
        run for each in sorted(run_ids) for run in connection.scalars(query.filter_by(run_id=each))
    ]
