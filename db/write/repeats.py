"""Keep the values that gave way to a later one of the same curve and step.

A value is known by the time of its logging, so one that is delivered twice is stored once.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, exists, func, select, update

from ..engine.rows import put_rows
from ..schema import curves, join_value, repeated_points, split_value
from .changes import Repeat

Points = dict[int, tuple[float, float]]
"""A value and its time, by step. A time that is not known is 0."""


@dataclass
class Batch:
    """What one attempt has logged to one curve since it last wrote."""

    run: int
    attempt: int
    method: str
    name: str
    values: Mapping[int, float]
    times: Mapping[int, float]
    repeats: Sequence[Repeat]

    def only(self, steps: set[int]) -> "Batch":
        """The part of it at these steps."""
        values = {step: value for step, value in self.values.items() if step in steps}
        repeats = [each for each in self.repeats if each[2] in steps]
        return Batch(self.run, self.attempt, self.method, self.name, values, self.times, repeats)

    @property
    def whose(self) -> dict[str, Any]:
        """The columns that name its curve and attempt."""
        return {key: vars(self)[key] for key in ("run", "attempt", "method", "name")}


def stored_at(connection: Connection, table: Table, batch: Batch, **match: Any) -> Points:
    """The points of a table that are at a batch's steps."""
    query = select(*table.c["step", "value", "nonfinite", "logged_at"]).filter_by(**match)
    query = query.where(table.c.step.between(min(batch.values), max(batch.values)))
    rows = (row for row in connection.execute(query) if row.step in batch.values)
    return {step: (join_value(value, kind), at or 0) for step, value, kind, at in rows}


def keep(
    connection: Connection, batch: Batch, stored: Points, reason: str
) -> tuple[Mapping[int, float], int | None]:
    """Store the values that give way, whether they are in the batch or `stored` already.

    Gives the batch's points that are to be written, and the first step whose values differ.
    """
    if not (batch.repeats or stored):
        return batch.values, None
    values, times, kept = dict(batch.values), batch.times, repeated_points.c
    if stored:  # a point that comes a second time does not displace what has followed it
        since = min(times.get(step, 0) for step in stored)
        known = select(kept.step, kept.logged_at).filter_by(**batch.whose)
        for step, at in connection.execute(known.where(kept.logged_at >= since)):
            if step in stored and at and at == times.get(step):
                values.pop(step, None)
    standing = stored | {step: (value, times.get(step, 0)) for step, value in values.items()}
    every = [(step, *point) for step, point in stored.items()] + [r[2:] for r in batch.repeats]
    # As text, in which NaN equals NaN.
    marks = [(step, repr(float(v)) != repr(float(standing[step][0]))) for step, v, _ in every]
    rows = [
        batch.whose | {"step": step, "logged_at": at, "reason": reason} | split_value(value)
        for (step, value, at), (_, differs) in zip(every, marks, strict=True)
        if differs or at != standing[step][1]
    ]
    put_rows(connection, repeated_points, rows)
    return values, min((step for step, differs in marks if differs), default=None)


def mark(connection: Connection, curve: int, step: int | None) -> None:
    """Note on a curve that different values were logged at `step`, so that tables can say so."""
    if step is not None:
        later = func.coalesce(curves.c.first_repeat, step) >= step
        connection.execute(update(curves).filter_by(id=curve).where(later), {"first_repeat": step})


def follow(
    connection: Connection, which: ColumnElement[bool], step: int, was: str, becomes: str
) -> None:
    """Have the values that were repeated on some curves, from `step` on, follow their points."""
    kept = repeated_points.c
    own = exists().where(which, curves.c.method == kept.method, curves.c.name == kept.name)
    moved = update(repeated_points).where(kept.run.in_(select(curves.c.run).where(which)), own)
    connection.execute(moved.where(kept.reason == was, kept.step >= step), {"reason": becomes})
