"""Write what an attempt produces. The caller's transaction has already shown it holds the run."""

import math
import sys
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, Table, delete, insert, select

from ...core.basics.dotted_keys import flatten, spell
from ...core.contract.records import CurvePoint
from .. import schema
from ..engine.rows import Rows, put_rows
from ..files.blobs import CHUNK_BYTES, Content
from ..queue.lifecycle import Attempt
from ..schema import logs, saved_states
from ..which_runs import among
from . import records
from .changes import Changes

if TYPE_CHECKING:
    from ...core.contract.execution import Outcome


def replace_params(connection: Connection, run: int, config: Mapping[str, Any]) -> None:
    """Store a row for each setting, in place of those that the run had."""
    connection.execute(delete(schema.params).filter_by(run=run))
    put_rows(connection, schema.params, param_rows(run, config, {}))


def param_rows(run: int, config: Mapping[str, Any], numbers: Mapping[str, float]) -> Rows:
    """A row for each setting. `numbers` has the values of those that came as text."""
    return [
        {
            "run": run,
            "name": name,
            "value_text": None if value is None else spell(value),
            "value_number": numbers.get(name, _worth(value)),
        }
        for name, value in flatten(config).items()
    ]


def _worth(value: Any) -> float | None:
    if type(value) is float:
        return None if math.isnan(value) else value
    return float(value) if type(value) is int and abs(value) <= sys.float_info.max else None


def write_outcome(
    connection: Connection, attempt: Attempt, outcome: "Outcome", uploaded: Mapping[str, Content]
) -> None:
    """Store a run's results, budgets and artifacts, of which some may be `uploaded` already."""
    about = {
        name: {"denominator": metric.denominator, "better": metric.better}
        for name, metric in outcome.metrics.items()
    }
    changes = Changes(
        results=[vars(each) | about[each.metric] for each in outcome.results],
        budgets={each.method: vars(each) | {"enforced": True} for each in outcome.budgets},
        artifacts={**outcome.artifacts, **uploaded},
    )
    records.add(connection, attempt.id, attempt.number, changes)
    write_state(connection, attempt.id, b"")


def write_points(
    connection: Connection, attempt: Attempt, points: Iterable[tuple[CurvePoint, float]]
) -> None:
    """Store an attempt's curve points, each with its time."""
    changes = Changes()
    for point, at in points:
        changes.add_point((point.method, point.name), point.step, float(point.value), at)
    if changes:
        records.add(connection, attempt.id, attempt.number, changes)


def clear(connection: Connection, ids: Collection[int], tables: Iterable[Table]) -> None:
    """Remove some runs' curves, and their rows of these tables."""
    points = schema.curve_points
    their_curves = select(schema.curves.c.id).where(among(ids, schema.curves.c.run))
    connection.execute(delete(points).where(points.c.curve.in_(their_curves)))
    for table in (schema.curves, *tables):
        connection.execute(delete(table).where(among(ids, table.c.run)))


def write_log(connection: Connection, attempt: Attempt, position: int, text: str) -> None:
    """Output from `position` characters in. Writing it again, after a doubtful commit, is safe."""
    row = {"run": attempt.id, "attempt": attempt.number, "position": position, "text": text}
    put_rows(connection, logs, [row])


def write_state(connection: Connection, run: int, data: bytes) -> None:
    """Replace what a later attempt would resume from."""
    connection.execute(delete(saved_states).filter_by(run=run))
    for position, start in enumerate(range(0, len(data), CHUNK_BYTES)):
        chunk = {"run": run, "position": position, "data": data[start : start + CHUNK_BYTES]}
        connection.execute(insert(saved_states), chunk)
