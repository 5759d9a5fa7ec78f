"""Store a run's scores, so that runs can be listed, filtered and sorted by them.

As a config is kept whole and again as `params`, these are kept whole in `runs.summary` and again
as rows. Both follow from the results and curves, and are written in the same transaction.
"""

import json
import math
from collections.abc import Collection, Mapping

from sqlalchemy import Connection, delete, select, update

from ..engine.rows import Rows, put_rows
from ..schema import runs, scores


def read(connection: Connection, run: int) -> dict[str, float]:
    """Every score of one run, by name."""
    return json.loads(connection.execute(select(runs.c.summary).filter_by(id=run)).scalar_one())


def rows(run: int, values: Mapping[str, float]) -> Rows:
    """Some scores as rows. Whoever stores them also writes `runs.summary`."""
    return [
        {"run": run, "name": name, "value_number": None if math.isnan(value) else value}
        for name, value in values.items()
    ]


def write(connection: Connection, run: int, values: Mapping[str, float]) -> None:
    """Add or replace some scores, in both places. The caller's transaction holds the run."""
    if values:
        summary = json.dumps(read(connection, run) | dict(values))
        connection.execute(update(runs).filter_by(id=run), {"summary": summary})
        put_rows(connection, scores, rows(run, values))


def remove(connection: Connection, run: int, names: Collection[str]) -> None:
    """Remove some scores, from both places."""
    if names:
        kept = {name: value for name, value in read(connection, run).items() if name not in names}
        connection.execute(update(runs).filter_by(id=run), {"summary": json.dumps(kept)})
        connection.execute(delete(scores).filter_by(run=run))
        put_rows(connection, scores, rows(run, kept))
