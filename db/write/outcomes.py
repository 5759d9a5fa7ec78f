"""Write what an attempt produces. The caller's transaction has already shown it holds the run."""

import math
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, Table, delete, select

from ...core.basics.dotted_keys import flatten, spell
from ...core.contract import score_names
from ...core.contract.records import CurvePoint
from .. import schema
from ..engine.rows import Rows, put_rows, put_tables
from ..files import blobs
from ..queue.lifecycle import Attempt
from ..schema import UNKNOWN_N, logs, saved_states, split_value
from . import curves, scores
from .changes import Changes

if TYPE_CHECKING:
    from ...core.contract.execution import Outcome


def write_params(connection: Connection, run: int, config: Mapping[str, Any]) -> None:
    """Store a row for each setting."""
    put_rows(connection, schema.params, param_rows(run, config, {}))


def replace_params(connection: Connection, run: int, config: Mapping[str, Any]) -> None:
    """Store a row for each setting, in place of those that the run had."""
    connection.execute(delete(schema.params).filter_by(run=run))
    write_params(connection, run, config)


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


def write_outcome(connection: Connection, run: int, outcome: "Outcome") -> None:
    """Store a run's results, budgets and artifacts."""
    about = {
        name: {"denominator": metric.denominator, "better": metric.better}
        for name, metric in outcome.metrics.items()
    }
    results = [vars(each) | about[each.metric] for each in outcome.results]
    budgets = budget_rows(run, map(vars, outcome.budgets), enforced=True)
    made = artifact_rows(connection, run, outcome.artifacts)
    named = {schema.budgets: budgets, schema.artifacts: made}
    put_tables(connection, result_rows(run, results) | named)
    scores.write(connection, run, scores_of(results))
    write_state(connection, run, b"")


def result_rows(run: int, results: Iterable[dict[str, Any]]) -> dict[Table, Rows]:
    """Results as rows, by table. Each has the fields of a Result, `denominator` and `better`."""
    overall: list[dict[str, Any]] = []
    per_unit: list[dict[str, Any]] = []
    for result in results:
        row = result | split_value(result["value"])
        row |= {"run": run, "level": row["level"] or 0.0}
        row["n"] = UNKNOWN_N if row["n"] is None else row["n"]
        (overall if row["unit"] is None else per_unit).append(row)
    return {schema.results: overall, schema.unit_results: per_unit}


def scores_of(results: Iterable[dict[str, Any]]) -> dict[str, float]:
    """The scores among some results: those that are of no one unit or point of a sweep."""
    overall = (each for each in results if each["unit"] is None and not each["axis"])
    return {score_names.of_result(each): each["value"] for each in overall}


def budget_rows(
    run: int, budgets: Iterable[dict[str, Any]], *, enforced: bool, at: float | None = None
) -> Rows:
    """Budgets as rows. Each has some fields of a Budget; what was not stated is None."""

    def joined(channels: Iterable[str] | None) -> str | None:
        return None if channels is None else ", ".join(sorted(channels))

    return [
        dict.fromkeys(schema.budgets.c.keys())
        | budget
        | {"run": run, "enforced": enforced, "set_at": at}
        | {key: joined(budget.get(key)) for key in ("reads", "supervision", "readout_supervision")}
        for budget in budgets
    ]


def artifact_rows(
    connection: Connection, run: int, files: Mapping[str, Path | bytes], at: float | None = None
) -> Rows:
    """Store the content of some artifacts, and give the rows that name them."""
    own = {"run": run, "set_at": at}
    return [own | {"name": k, "sha256": blobs.put(connection, data)} for k, data in files.items()]


def write_points(
    connection: Connection, attempt: Attempt, points: Iterable[tuple[CurvePoint, float]]
) -> None:
    """Store an attempt's curve points, each with its time."""
    changes = Changes()
    for point, at in points:
        changes.add_point((point.method, point.name), point.step, float(point.value), at)
    if changes:
        run, before = attempt.id, scores.read(connection, attempt.id)
        changed = curves.write(connection, run, attempt.number, changes, before)
        scores.write(connection, run, changed)


def clear(connection: Connection, run: int, tables: Iterable[Table]) -> None:
    """Remove a run's curves and its rows of these tables, to make way for a later copy."""
    its_curves = select(schema.curves.c.id).filter_by(run=run)
    connection.execute(
        delete(schema.curve_points).where(schema.curve_points.c.curve.in_(its_curves))
    )
    for table in (schema.curves, *tables):
        connection.execute(delete(table).filter_by(run=run))


def write_log(connection: Connection, attempt: Attempt, position: int, text: str) -> None:
    """Output from `position` characters in. Writing it again, after a doubtful commit, is safe."""
    row = {"run": attempt.id, "attempt": attempt.number, "position": position, "text": text}
    put_rows(connection, logs, [row])


def write_state(connection: Connection, run: int, data: bytes) -> None:
    """Replace what a later attempt would resume from."""
    connection.execute(delete(saved_states).filter_by(run=run))
    blobs.write_chunks(connection, saved_states, data, run=run)
