"""Read runs and their records back, as plain rows."""

import json
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Table,
    column,
    false,
    func,
    literal_column,
    select,
    table,
)

from ...core.analysis.filters import Filter
from ...core.analysis.variants import Row
from ...core.basics.errors import InputError, listing
from ...core.contract.claims import Evidence
from ...core.contract.records import SHARED, UNMEASURED, Unmeasured
from .. import schema, studies
from ..engine.database import fetch
from ..files import blobs
from ..files.blobs import Uploaded
from ..schema import counts, join_value, runs, true_seed, v_runs
from ..which_runs import ACTIVE, KEPT, among, with_evaluations
from . import run_files, search

_MOST_SHARED = 32

FLAGS = (
    *("synthetic", "tracked", "archived", "superseded", "finished"),
    *("git_dirty", "oracle", "enforced"),
)


def rows(connection: Connection, query: Executable) -> list[Row]:
    """The answer, with SQLite's 0 and 1 as booleans and a non-finite value as itself."""
    found = [dict(row) for row in connection.execute(query).mappings()]
    for row in found:
        row.update({flag: bool(row[flag]) for flag in FLAGS if row.get(flag) is not None})
        if "seed" in row:
            row["seed"] = true_seed(row["seed"])
        if "nonfinite" in row and "value" in row:
            row["value"] = join_value(row["value"], row["nonfinite"])
    return found


def view(connection: Connection, name: str, **match: Any) -> list[Row]:
    """The rows of a public view whose columns have these values."""
    equal = [column(key) == value for key, value in match.items()]
    return rows(connection, select(literal_column("*")).select_from(table(name)).where(*equal))


def studies_of(connection: Connection, experiment: str) -> list[str]:
    """The studies with unarchived runs of an experiment, the most recently used first."""
    query = select(runs.c.study).filter_by(experiment=experiment).where(ACTIVE)
    return list(
        connection.scalars(query.group_by(runs.c.study).order_by(func.max(runs.c.id).desc()))
    )


def experiments(connection: Connection) -> list[str]:
    """The experiments that have unarchived runs. A user's own script is none."""
    query = select(runs.c.experiment).distinct().where(ACTIVE)
    return sorted(connection.scalars(query.where(runs.c.experiment.not_in(schema.SCRIPTED))))


def list_runs(connection: Connection, ids: Sequence[int]) -> list[Row]:
    """Rows of `v_runs` in this order, each with its config, scores and tags."""
    private = (
        *runs.c["id", "config", "summary", "progress", "versions", "traceback", "command"],
        *runs.c["changed_at", "ignored", "training"],
    )
    query: Any = select(literal_column("v_runs.*"), *private).where(among(ids))
    found = rows(connection, query.join_from(runs, v_runs, runs.c.run_id == v_runs.c.run_id))
    by_id, tagged = {row["id"]: row for row in found}, tags(connection, ids)
    for row in found:
        row.update({key: json.loads(row[key] or "{}") for key in ("config", "summary", "versions")})
        row["ignored"] = json.loads(row["ignored"] or "[]")
        row["training"] = json.loads(row["training"] or "{}").get("settings", {})
        row["tags"], row["counts"] = tagged.get(row["id"], {}), counts(row)
    return [by_id[run] for run in ids]


def ids_of(connection: Connection, run_ids: Collection[str]) -> list[int]:
    """The row ids of those of these runs that there are."""
    given = [each for each in run_ids if each.isprintable()]
    return sorted(connection.scalars(select(runs.c.id).where(runs.c.run_id.in_(given), KEPT)))


def of_study(connection: Connection, study: str) -> list[int]:
    """The row ids of every run of a study."""
    studies.check(connection, study)
    query = select(runs.c.id).filter_by(study=study).where(KEPT)
    return list(connection.scalars(query.order_by(runs.c.id)))


def chosen(
    connection: Connection, prefixes: Collection[str] | None, where: Filter, *, binned: bool = False
) -> list[int]:
    """The row ids of the runs that pass a filter, among those named if any are."""
    named = {_id_of(connection, prefix, binned=binned) for prefix in prefixes or ()}
    if prefixes is not None and not where.parts:
        return sorted(named)
    passing = search.ids(connection, search.Search(where, binned=binned), None)
    return sorted(run for run in passing if prefixes is None or run in named)


def tags(connection: Connection, ids: Collection[int]) -> dict[int, dict[str, str]]:
    """The tags of those of these runs that have any."""
    query = select(*schema.tags.c["run", "name", "value"]).where(among(ids, schema.tags.c.run))
    found: dict[int, dict[str, str]] = {}
    for run, name, value in connection.execute(query.order_by(*schema.tags.primary_key)):
        found.setdefault(run, {})[name] = value
    return found


def find_run(connection: Connection, prefix: str) -> Row:
    """The one run whose id starts with `prefix`."""
    return list_runs(connection, [_id_of(connection, prefix)])[0]


def _id_of(connection: Connection, prefix: str, *, binned: bool = False) -> int:
    start = prefix.strip().lower()

    def first_few(these: ColumnElement[bool]) -> dict[str, int]:
        if not start or not start.isprintable():
            return {}
        query = select(*runs.c["run_id", "id"]).where(search.starts(runs.c.run_id, start), these)
        return dict(fetch(connection, query.order_by(runs.c.run_id).limit(5)))

    found = first_few(~KEPT if binned else KEPT)
    if not found and binned:
        raise InputError(f"No id in the bin starts with {prefix!r}; `worldlab restore` lists them.")
    if not found and (deleted := first_few(~KEPT)):
        short = min(deleted)[:8]
        raise InputError(f"Run {short} is in the bin; `worldlab restore {short}` brings it back.")
    if not found:
        raise InputError(f"No run's id starts with {prefix!r}; `worldlab runs` lists them.")
    if len(found) > 1:
        raise InputError(f"Several runs' ids start with {prefix!r}, among them {listing(found)}.")
    return found.popitem()[1]


def recent_configs(
    connection: Connection, study: str, experiment: str, limit: int
) -> list[dict[str, Any]]:
    """The different configs among a study's latest runs that are of this experiment."""
    query = select(runs.c.config, runs.c.experiment).filter_by(study=study).where(KEPT)
    latest = connection.execute(query.order_by(runs.c.id.desc()).limit(limit))
    return list(map(json.loads, {run.config for run in latest if run.experiment == experiment}))


def states(connection: Connection, ids: Collection[int]) -> list[Row]:
    """The id, seed, status and error of each of these runs."""
    query = select(*runs.c["id", "run_id", "seed", "status", "error"]).where(among(ids))
    return rows(connection, query.order_by(runs.c.id))


def _of_run(connection: Connection, source: Table, run: int) -> list[Row]:
    return rows(connection, select(source).filter_by(run=run).order_by(*source.primary_key))


def budgets(connection: Connection, run: int) -> list[Row]:
    """A run's budgets, by method."""
    return _of_run(connection, schema.budgets, run)


def results(connection: Connection, run: int) -> list[Row]:
    """A run's own results, whether or not the views still count it."""
    oracles = {row["method"] for row in budgets(connection, run) if row["oracle"]}
    return [
        row
        | {"oracle": row["method"] in oracles, "level": row["level"] if row["axis"] else None}
        | {"n": None if row["n"] == schema.UNKNOWN_N else row["n"]}
        for row in _of_run(connection, schema.results, run)
    ]


def unit_results(connection: Connection, run: int) -> list[Row]:
    """A run's own unit results."""
    return _of_run(connection, schema.unit_results, run)


def curves(
    connection: Connection, ids: Collection[int], *more: ColumnElement[Any], held: bool = False
) -> list[Row]:
    """Each curve of these runs: its id, run, method and name, and whether it is an oracle's.

    With `held`, what they have logged since they finished, which does not count yet.
    """
    own, spent = schema.curves.c, schema.budgets.c
    query = select(*schema.OF_CURVES, func.coalesce(spent.oracle, false()).label("oracle"), *more)
    budget = (spent.run == own.run) & (spent.method == own.method)
    query = query.outerjoin_from(schema.curves, schema.budgets, budget).where(among(ids, own.run))
    return rows(connection, query.where(own.held == held).order_by(own.name, own.method, own.run))


def points(connection: Connection, curve: int) -> tuple[np.ndarray, np.ndarray]:
    """One curve's steps and values."""
    point = schema.curve_points.c
    query = select(point.step, point.value).filter_by(curve=curve).order_by(point.step)
    rows = fetch(connection, query)
    steps = np.array([row[0] for row in rows], dtype=np.int64)
    values = np.array([row[1] for row in rows], dtype=float)
    if (odd := np.isnan(values)).any():
        kinds = query.with_only_columns(point.nonfinite).where(point.value.is_(None))
        values[odd] = [float(kind) for kind in connection.scalars(kinds)]
    return steps, values


def point_times(connection: Connection, curve: int) -> tuple[np.ndarray, np.ndarray]:
    """One curve's steps, and when each was logged. A time that is not known is NaN."""
    point = schema.curve_points.c
    query = select(point.step, point.logged_at).filter_by(curve=curve).order_by(point.step)
    steps, times = zip(*fetch(connection, query), strict=True)
    return np.array(steps, dtype=np.int64), np.array(times, dtype=float)


def methods(connection: Connection) -> list[str]:
    """Every method that has a budget."""
    return sorted(connection.scalars(select(schema.v_budgets.c.method).distinct()))


def has_units(connection: Connection, chosen: Sequence[str]) -> bool:
    """Whether any run of these studies that counts has a result for a single unit."""
    view = schema.v_unit_results
    return bool(connection.scalar(select(view.c.run_id).where(view.c.study.in_(chosen)).limit(1)))


def oracles(connection: Connection, ids: Collection[int]) -> set[str]:
    """The methods that are oracles in any of these runs."""
    spent = schema.budgets.c
    return set(connection.scalars(select(spent.method).where(among(ids, spent.run), spent.oracle)))


def downstream(connection: Connection, run: int, limit: int) -> list[int]:
    """The row ids of the runs that build on this one, or evaluate its model."""
    kept = select(runs.c.id).where(KEPT).limit(limit)
    evaluations = among({*with_evaluations(connection, [run])} - {run})
    found = (connection.scalars(kept.where(each)) for each in (runs.c.upstream == run, evaluations))
    return sorted(set().union(*found))[:limit]


def unmeasured(connection: Connection, ids: Collection[int]) -> list[Unmeasured]:
    """What some runs could not measure, each thing once."""
    made = schema.artifacts.c
    query = select(made.sha256).distinct().where(among(ids, made.run), made.name == UNMEASURED)
    files = (blobs.get(connection, each) for each in sorted(connection.scalars(query).all()))
    return list(dict.fromkeys(Unmeasured(**each) for file in files for each in json.loads(file)))


def upstream(connection: Connection, run: int) -> tuple[Evidence, dict[str, bytes | Uploaded]]:
    """What a run offers to those that build on it."""
    config = json.loads(connection.execute(select(runs.c.config).filter_by(id=run)).scalar_one())
    made = run_files.latest(connection, run)
    files = {name: blobs.get_if_small(connection, row["sha256"]) for name, row in made.items()}
    return Evidence.of_rows(config, results(connection, run)), files


def shared(
    connection: Connection, fingerprint: str | None, seed: int
) -> dict[str, bytes | Uploaded]:
    """What the latest runs of this data and seed have fitted for others to use."""
    if fingerprint is None:
        return {}
    made, same = (
        schema.artifacts.c,
        (runs.c.dataset_fingerprint == fingerprint, runs.c.seed == seed, KEPT),
    )
    query = select(made.name, func.min(made.sha256)).where(made.run == runs.c.id, *same)
    query = query.where(made.name.startswith(SHARED)).group_by(made.name)
    latest = connection.execute(query.order_by(func.max(runs.c.id).desc()).limit(_MOST_SHARED))
    return {name: blobs.get_if_small(connection, sha256) for name, sha256 in latest.all()}


def saved_state(connection: Connection, run: int) -> bytes:
    """What an earlier attempt saved; empty if none did."""
    return b"".join(row["data"] for row in _of_run(connection, schema.saved_states, run))


def attempts(connection: Connection, run_id: str) -> list[Row]:
    """A run's rows of `v_attempts`, in order."""
    found = view(connection, "v_attempts", run_id=run_id)
    return sorted(found, key=lambda row: (row["attempt"], row["started_at"] or ""))


def log(connection: Connection, run: int) -> str:
    """A run's output, with a line where each later attempt begins."""
    return "".join(
        f"--- attempt {row['attempt']} ---\n{row['text']}"
        if row["attempt"] > 1 and not row["position"]
        else row["text"]
        for row in _of_run(connection, schema.logs, run)
    )


def log_size(connection: Connection, run: int) -> int:
    """How many pieces a run's output has come in."""
    return connection.execute(select(func.count()).where(schema.logs.c.run == run)).scalar_one()
