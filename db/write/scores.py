"""A run's numbers under one name each, so that runs can be listed, filtered and sorted by them.

As a config is kept whole and again as `params`, these are kept whole in `runs.summary` and again
as rows. Both follow from the results and curves, and are written in the same transaction.
"""

import json
import math
import re
from collections.abc import Mapping

from sqlalchemy import Connection, select, update

from ..engine.database import put_rows
from ..schema import runs, scores

OF_CURVES = ("last", "min", "max")

_SPECIAL = re.compile('[:()"]')


def of_result(metric: str, method: str, split: str, condition: str) -> str:
    """Such as `nmse`, `nmse:mine` or `nmse:mine:dev:AB`: what ends in defaults is left off."""
    shown = 4 if condition else 3 if split != "test" else 2 if method else 1
    return _join(*(metric, method, split, condition)[:shown])


def of_curve(kind: str, name: str, method: str) -> str:
    """Such as `last(loss)` or `min(loss:mine)`."""
    return f"{kind}({_join(name, method) if method else _join(name)})"


def method_of(name: str) -> str:
    """The method in a score's name."""
    inside = re.fullmatch(r"(?:last|min|max)\((.*)\)", name, re.S)
    parts = re.findall(r'(?:^|:)("(?:[^"\\]|\\.)*"|[^:]*)', inside[1] if inside else name)
    method = parts[1] if len(parts) > 1 else ""
    return json.loads(method) if method.startswith('"') else method


def read(connection: Connection, run: int) -> dict[str, float]:
    """All of a run's."""
    return json.loads(connection.execute(select(runs.c.summary).filter_by(id=run)).scalar_one())


def put(connection: Connection, run: int, values: Mapping[str, float]) -> None:
    """Add or replace rows. The caller writes the summary."""
    rows = [
        {"run": run, "name": name, "value_number": None if math.isnan(value) else value}
        for name, value in values.items()
    ]
    put_rows(connection, scores, rows)


def write(connection: Connection, run: int, values: Mapping[str, float]) -> None:
    """Add or replace some, in both places. The caller's transaction holds the run."""
    if values:
        summary = json.dumps(read(connection, run) | dict(values))
        connection.execute(update(runs).filter_by(id=run), {"summary": summary})
        put(connection, run, values)


def _join(*parts: str) -> str:
    """Quoted where need be, so that no two things share a name."""
    return ":".join(
        json.dumps(part, ensure_ascii=False) if _SPECIAL.search(part) else part for part in parts
    )
