"""Delete runs for good. Their ids are kept, so that no merge, spool or import brings one back."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection, Table, delete, func, select

from ...core.basics.errors import InputError, listing
from ...core.basics.text import count
from .. import schema, studies
from ..engine.database import now, take_turns
from ..engine.rows import put_rows
from ..queue import lifecycle
from ..queue.lifecycle import among
from ..schema import curve_points, curves, deleted_runs, runs
from .editing import replacements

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
    running = select(runs.c.run_id).where(among(ids), lifecycle.state(connection) == "running")
    if run_id := connection.scalar(running.limit(1)):
        raise InputError(f"Run {run_id[:8]} is running; let it end or cancel it first.")
    later = runs.alias()
    builds_on = (later.c.upstream == runs.c.id) | (later.c.evaluates == runs.c.run_id)
    needed = select(runs.c.run_id, later.c.run_id).where(among(ids), builds_on)
    if found := connection.execute(needed.where(~among(ids, later.c.id)).limit(1)).first():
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
    """Delete those of these runs that are still there. `db gc` then frees their files."""
    take_turns(connection)
    ids: list[int] = []
    for run_id in sorted(run_ids):  # locked, so that no worker takes one meanwhile
        ids += connection.scalars(select(runs.c.id).filter_by(run_id=run_id).with_for_update())
    loss = preview(connection, ids)
    their_curves = select(curves.c.id).where(among(ids, curves.c.run))
    connection.execute(delete(curve_points).where(curve_points.c.curve.in_(their_curves)))
    for table in _OF_RUNS:
        connection.execute(delete(table).where(among(ids, table.c.run)))
    connection.execute(delete(runs).where(among(ids)))
    studies.recount(connection, list(loss.studies.elements()), [])
    about = {"deleted_at": connection.scalar(select(now(connection))), "deleted_by": who}
    put_rows(connection, deleted_runs, [about | {"run_id": each} for each in loss.run_ids])
    return loss
