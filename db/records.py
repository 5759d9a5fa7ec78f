"""Write what an attempt produces. The caller's transaction has already shown it holds the run."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, delete, insert, select

from worldlab.core.execution import Outcome
from worldlab.core.records import CurvePoint

from . import blobs
from .database import upsert
from .queue import Attempt
from .schema import (
    artifacts,
    budgets,
    curve_points,
    curves,
    logs,
    results,
    saved_states,
    split_value,
    unit_results,
)


def write_outcome(connection: Connection, run: int, outcome: Outcome) -> None:
    """Results, budgets and artifacts."""
    overall: list[dict[str, Any]] = []
    per_unit: list[dict[str, Any]] = []
    for result in outcome.results:
        metric = outcome.metrics[result.metric]
        row = vars(result) | split_value(result.value)
        row |= {"run": run, "level": result.level or 0.0}
        row |= {"denominator": metric.denominator, "better": metric.better}
        if result.unit is None:
            del row["unit"]
        (overall if result.unit is None else per_unit).append(row)
    spent = [
        vars(budget)
        | {"run": run, "enforced": True}
        | {key: ", ".join(sorted(getattr(budget, key))) for key in ("reads", "supervision")}
        for budget in outcome.budgets
    ]
    made = [
        {"run": run, "name": name, "sha256": blobs.put(connection, data)}
        for name, data in outcome.artifacts.items()
    ]
    for table, rows in (
        (results, overall),
        (unit_results, per_unit),
        (budgets, spent),
        (artifacts, made),
    ):
        if rows:
            connection.execute(insert(table), rows)
    write_state(connection, run, b"")


def write_points(connection: Connection, run: int, points: Iterable[CurvePoint]) -> None:
    """The last write of a step wins."""
    by_curve: dict[tuple[str, str], dict[int, float]] = {}
    for point in points:
        by_curve.setdefault((point.method, point.name), {})[point.step] = point.value
    for (method, name), values in by_curve.items():
        key = {"run": run, "method": method, "name": name}
        curve = connection.scalar(select(curves.c.id).filter_by(**key))
        curve = curve or connection.scalar(insert(curves).values(key).returning(curves.c.id))
        new = upsert(connection, curve_points)
        latest = {"value": new.excluded.value, "nonfinite": new.excluded.nonfinite}
        connection.execute(
            new.on_conflict_do_update(index_elements=["curve", "step"], set_=latest),
            [{"curve": curve, "step": step} | split_value(value) for step, value in values.items()],
        )


def write_log(connection: Connection, attempt: Attempt, position: int, text: str) -> None:
    """Output from `position` characters in. Writing it again, after a doubtful commit, is safe."""
    new = upsert(connection, logs).values(
        run=attempt.id, attempt=attempt.number, position=position, text=text
    )
    key = ["run", "attempt", "position"]
    connection.execute(
        new.on_conflict_do_update(index_elements=key, set_={"text": new.excluded.text})
    )


def write_state(connection: Connection, run: int, data: bytes) -> None:
    """Replace what a later attempt would resume from."""
    connection.execute(delete(saved_states).filter_by(run=run))
    blobs.write_chunks(connection, saved_states, data, run=run)
