"""Read MLflow's database with SELECT alone. The columns used are the same in 2.x and 3.x."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, column, create_engine, inspect, select, table
from sqlalchemy.exc import SQLAlchemyError

from ....core.basics.errors import InputError
from ....db.engine.database import connect_sqlite
from . import artifacts
from .records import Point, TheirRun

_OF_RUNS = ("run_uuid", "experiment_id", "lifecycle_stage", "status", "user_id")
_OF_MODELS = ("metric_name", "metric_timestamp_ms", "metric_step", "metric_value", "dataset_name")


def read(where: Path | str) -> Iterator[TheirRun]:
    """The runs in a SQLite file or at a SQL address, the oldest first."""
    shown = where if isinstance(where, Path) else "That database"
    beside = where.resolve().parent if isinstance(where, Path) else Path()
    try:
        with ExitStack() as stack:
            if isinstance(where, Path):
                file = where.resolve()
                engine = create_engine("sqlite://", creator=lambda: connect_sqlite(file, True))
            else:
                engine = create_engine(_with_our_driver(where))
            stack.callback(engine.dispose)
            connection = stack.enter_context(engine.connect())
            connection.execution_options(postgresql_readonly=True)
            tables = inspect(connection).get_table_names()
            if "latest_metrics" not in tables:
                raise InputError(f"{shown} is not an MLflow store: it lacks MLflow's tables.")
            yield from _runs(connection, beside, has_models="logged_model_metrics" in tables)
    except (SQLAlchemyError, ImportError, ValueError) as error:
        reason = " ".join(str(getattr(error, "orig", error)).split())[:300].rstrip(".")
        raise InputError(f"{shown} cannot be read as an MLflow store: {reason}.") from None


def _with_our_driver(address: str) -> str:
    """MLflow's addresses usually mean psycopg2, which worldlab does not install."""
    scheme, _, rest = address.partition("://")
    return f"postgresql+psycopg://{rest}" if scheme.startswith("postgres") else address


def _runs(connection: Connection, beside: Path, *, has_models: bool) -> Iterator[TheirRun]:
    def rows(name: str, *columns: str, **match: str) -> list[Any]:
        query: Any = select(*map(column, columns)).select_from(table(name))
        return list(connection.execute(query.where(*(column(k) == v for k, v in match.items()))))

    experiments = {
        row.experiment_id: row
        for row in rows("experiments", "experiment_id", "name", "lifecycle_stage")
    }
    every = rows("runs", *_OF_RUNS, "start_time", "end_time", "artifact_uri")
    for run in sorted(every, key=lambda run: (run.start_time or 0, run.run_uuid)):
        own, experiment = {"run_uuid": run.run_uuid}, experiments[run.experiment_id]
        logged = rows("metrics", "key", "timestamp", "step", "value", "is_nan", **own)
        # Only the metrics of a logged model have their dataset's name kept, in a second table.
        of_models = rows("logged_model_metrics", *_OF_MODELS, run_id=run[0]) if has_models else []
        datasets: dict[tuple[Any, ...], list[str]] = {}
        for *point, dataset in of_models:
            datasets.setdefault(tuple(point), []).append(dataset or "")
        points = [
            Point(key, time_ms or 0, step, math.nan if is_nan else value, dataset)
            for key, time_ms, step, value, is_nan in logged
            for dataset in dict.fromkeys(datasets.get((key, time_ms, step, value), [""]))
        ]
        yield TheirRun(
            id=run.run_uuid,
            experiment=experiment.name,
            deleted="deleted" in (run.lifecycle_stage, experiment.lifecycle_stage),
            status=run.status,
            user=run.user_id,
            start_ms=run.start_time,
            end_ms=run.end_time,
            params=dict(rows("params", "key", "value", **own)),
            tags={key: value or "" for key, value in rows("tags", "key", "value", **own)},
            points=points,
            folders=artifacts.places(run.artifact_uri, beside),
        )
