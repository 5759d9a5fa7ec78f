"""Runs and results as data frames. No value is rounded to fit its column."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic_core import from_json
from sqlalchemy import Connection, column, select, table

from ...core.analysis.filters import Clause, unquoted
from ...core.basics.dotted_keys import flatten
from ...core.basics.errors import InputError, unknown
from ...core.contract.score_names import SCORE, SETTING
from .. import schema
from ..engine.database import fetch
from ..schema import runs
from . import lookup, search
from .fields import COLUMNS
from .search import Search

_OF_RUNS = (*COLUMNS[:9], "superseded", *COLUMNS[9:], "name", "variant")
_RUNS_AT_ONCE = 500
_DTYPES = {str: "str", int: "Int64", bool: "boolean"}


def of_runs(connection: Connection, ids: Sequence[int]) -> pd.DataFrame:
    """A row for each run, in this order: its own columns, its tags, settings and scores.

    A setting or score takes its prefix where its bare name is another column's.
    """
    view = table("v_runs", *map(column, _OF_RUNS))
    query = select(*runs.c["id", "config", "summary"], view)
    query = query.join_from(runs, view, view.c.run_id == runs.c.run_id)
    own: list[list[Any]] = [[] for _ in _OF_RUNS]
    by_setting, by_score = _Columns(), _Columns()
    # A few hundred at a time, so that what is made on the way stays in the processor's cache.
    for start in range(0, len(ids), _RUNS_AT_ONCE):
        some = ids[start : start + _RUNS_AT_ONCE]
        by_id = {row[0]: row for row in fetch(connection, query.where(runs.c.id.in_(some)))}
        _, configs, summaries, *rest = _transposed(map(by_id.__getitem__, some), 3 + len(own))
        for whole, part in zip(own, rest, strict=True):
            whole += part
        settings, scores = (from_json(f"[{','.join(texts)}]") for texts in (configs, summaries))
        nested = any(config.find("{", 1) > 0 for config in configs)
        by_setting.add(list(map(flatten, settings)) if nested else settings)
        by_score.add(scores)
    columns = {name: _array(values, name) for name, values in zip(_OF_RUNS, own, strict=True)}
    for name in ("name", "variant"):
        if name in by_setting.parts or name in by_score.parts:
            columns[f"run.{name}"] = columns.pop(name)
    tags = lookup.tags(connection, ids)
    columns["tags"] = _objects([tags.get(run) or {} for run in ids])
    taken = {*columns, *(by_setting.parts.keys() & by_score.parts.keys())}

    def heading(prefix: str, name: str) -> str:
        clash = name in taken or name.startswith((SETTING, SCORE))
        return prefix + name if clash else name

    for prefix, found in ((SETTING, by_setting), (SCORE, by_score)):
        columns |= {heading(prefix, name): found.column(name) for name in sorted(found.parts)}
    return pd.DataFrame(columns, copy=False)


def of_results(
    connection: Connection, asked: Search, limit: int | None, *, units: bool
) -> pd.DataFrame:
    """Rows of a result view. A key is one of its columns, or else anything that finds runs."""
    view = schema.v_unit_results if units else schema.v_results
    values_of = dict(view.c.items()) | {"value": schema.ordered(view)}

    def own(clause: Clause) -> Any:
        key = unquoted(clause.key)
        of_result = key in values_of and key not in (*COLUMNS, "variant")  # a common setting
        return search.compared(values_of[key], clause) if of_result else None

    query = select(view).join_from(view, runs, runs.c.run_id == view.c.run_id)
    query = query.where(search.matches(connection, asked, own))
    for key in asked.sort:
        if (name := key.removeprefix("-")) not in values_of:
            raise InputError(unknown("result column", name, values_of))
        query = query.order_by(search.ordered(values_of[name], key))
    ties = [each.asc().nulls_first() for each in list(view.c)[1:-7]]
    rows = fetch(connection, query.order_by(*ties, view.c.run_id).limit(limit))
    found_columns = dict(zip(values_of, _transposed(rows, len(values_of)), strict=True))
    values = list(map(schema.join_value, found_columns["value"], found_columns["nonfinite"]))
    columns = {name: _array(each, name) for name, each in found_columns.items()}
    numbers = {"value": values, "level": found_columns["level"]}
    return pd.DataFrame(columns | {k: np.array(v, dtype=float) for k, v in numbers.items()})


def _transposed(rows: Iterable[Iterable[Any]], width: int) -> list[Sequence[Any]]:
    """Not zip(*rows), whose iterator for each row keeps the garbage collector busy."""
    flat = list(chain.from_iterable(rows))
    return [flat[start::width] for start in range(width)]


class _Columns:
    """Records gathered into columns. A part that is all floats is packed at once."""

    def __init__(self) -> None:
        self.parts: dict[str, list[tuple[int, Any]]] = {}
        self._size = 0

    def add(self, records: list[dict[str, Any]]) -> None:
        keys = list(records[0])
        if all(list(record) == keys for record in records):
            parts = _transposed(map(dict.values, records), len(keys))
        else:
            keys = list(set().union(*records))
            parts = [[record.get(key) for record in records] for key in keys]
        for key, part in zip(keys, parts, strict=True):
            packed = (
                np.fromiter(part, float, len(part)) if set(map(type, part)) == {float} else part
            )
            self.parts.setdefault(key, []).append((self._size, packed))
        self._size += len(records)

    def column(self, key: str) -> Any:
        floats = all(isinstance(part, np.ndarray) for _, part in self.parts[key])
        whole: Any = np.full(self._size, np.nan) if floats else [None] * self._size
        for start, part in self.parts[key]:
            plain = part.tolist() if isinstance(part, np.ndarray) and not floats else part
            whole[start : start + len(part)] = plain
        return whole if floats else _array(whole)


def _array(values: Sequence[Any], name: str = "") -> Any:
    kinds = set(map(type, values))
    complete = type(None) not in kinds
    kinds -= {type(None)}
    if name == "seed":
        values = list(map(schema.true_seed, values))
    if name in lookup.FLAGS:  # SQLite gives 0 and 1
        kinds, values = (
            {bool},
            values if complete else [v if v is None else bool(v) for v in values],
        )
    elif not kinds and name:
        kinds = {{"seed": int, "n": int, "duration_s": float}.get(name, str)}
    if float in kinds and kinds <= {int, float}:
        exact = int not in kinds or all(abs(v) <= 2**53 for v in values if type(v) is int)
        return np.fromiter(values, float, len(values)) if exact else _objects(values)
    if len(kinds) == 1 and (kind := kinds.pop()) in _DTYPES:
        try:
            if complete and kind is not str:
                return np.array(values, dtype=np.int64 if kind is int else bool)
            if kind is str:
                return pd.array(pa.array(values, pa.large_string()), dtype="str")
            return pd.array(values, dtype=_DTYPES[kind])  # type: ignore[call-overload]
        except (OverflowError, TypeError):  # an integer past 64 bits
            pass
    return _objects(values)


def _objects(values: Sequence[Any]) -> Any:
    return np.fromiter(values, dtype=object, count=len(values))
