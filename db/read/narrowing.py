"""Apply filters to loaded variants. SQL makes every test, exactly as when runs are listed."""

import operator
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from ...core.analysis import filters
from ...core.analysis.filters import Clause, Filter, Where
from ...core.analysis.summary import GROUNDS
from ...core.analysis.variants import OF_CONFIGS, OF_RESULTS, Row, Variant
from ...core.basics.dotted_keys import spell
from ...core.basics.errors import InputError, unknown
from ...core.contract.score_names import SETTING
from ..schema import MARKS, budgets, results, runs, scores
from ..which_runs import among
from . import search
from .fields import OF_RUNS, RUN_NAME, field_of

_OF_RESULTS = {key: results.c.get(key, budgets.c.oracle) for key in (*OF_RESULTS, *GROUNDS)}


def narrow(
    connection: Connection, variants: Sequence[Variant], *wheres: Where, shown: Sequence[str] = ()
) -> list[Variant]:
    """What passes every filter; where two require a value of the same key, the later one decides.

    A test of how a run came out keeps or drops its whole config, for otherwise a table would
    average only the seeds that did well. Points of a sweep inside a run are left out unless a
    filter or `shown` names the axis or level.
    """
    values: dict[str, dict[str, Any]] = {"seed": {}}
    for each in variants:
        for key, value in [*_keys(each).items(), *(("seed", seed) for seed in each.seeds())]:
            values.setdefault(key, {})[spell(value)] = value
    parts: list[Clause | Filter] = []
    for where in wheres:
        later = filters.parse(where)
        parts = [p for p in parts if not Filter([p]).required.keys() & later.required.keys()]
        parts += [later] if later.either else later.parts
    asked = Filter(parts)

    keys = {c: c.key if c.key in values else filters.unquoted(c.key) for c in asked.clauses}
    run_ids: dict[Clause, set[str]] = {}
    cells: dict[Clause, set[Any]] = {}
    for clause, key in keys.items():
        if key in _OF_RESULTS and key not in values:
            given = {row[key] for each in variants for row in each.results}
            cells[clause] = _among(connection, replace(clause, key=key), _OF_RESULTS[key], given)
        elif mark := _mark(variants, key):  # which an evaluation takes from its model's run
            marks = {run["run_id"]: run[mark] or None for each in variants for run in each.runs}
            found = _among(connection, replace(clause, key=mark), runs.c.name, {*marks.values()})
            run_ids[clause] = {run_id for run_id, value in marks.items() if value in found}
        else:
            known = replace(clause, key=key) if key in values else clause
            run_ids[clause] = _passing(connection, variants, known, values)

    def holds(run: Row | None, result: Row | None, variant: Variant) -> bool:
        def test(clause: Clause) -> bool:
            if clause in cells:
                return result is None or result[keys[clause]] in cells[clause]
            if run is None and (keys[clause] not in values or keys[clause] == "seed"):
                return True
            return (run or variant.runs[0])["run_id"] in run_ids[clause]

        return asked.reduce(test, all, any)

    kept = [
        replace(
            each,
            runs=[run for run in each.runs if holds(run, None, each)],
            results=[row for row in each.results if holds(row, row, each)],
        )
        for each in variants
        if holds(None, None, each)
    ]
    asking = (cells[c] for c in cells if keys[c] == "metric" and c.test in ("=", "~"))
    metrics = set[str]().union(*asking)
    kept = [usual(each, metrics) for each in kept]
    if not {"axis", "level"} & {*shown, *keys.values()}:
        # Two tests may share a metric's name, and only one have it on a sweep.
        measure = operator.itemgetter("experiment", "metric")
        plain = {measure(row) for each in kept for row in each.results if not row["axis"]}
        kept = [each.keeping(lambda r: not r["axis"] or measure(r) not in plain) for each in kept]
    return kept


def usual(variant: Variant, asked: Collection[str] = ()) -> Variant:
    """A variant with its stored results, and only those derived ones that were `asked` for.

    One that stored none has its curves' last values and its units' means instead.
    """
    kept = variant.keeping(lambda row: row["metric"] == row["quantity"] or row["metric"] in asked)
    if kept.results:
        return kept
    return variant.keeping(lambda row: row["metric"].startswith(("last(", "mean(")))


def _passing(
    connection: Connection, variants: Sequence[Variant], clause: Clause, values: dict[str, Any]
) -> set[str]:
    """The ids of the runs that pass. An = that finds none of a known key's values is an error."""
    key, chosen = clause.key, list({each.keys["study"] for each in variants})
    full = "config_hash" if key == "config" else key

    def ids(test: str, wanted: Sequence[Any]) -> set[str]:
        within = filters.matching(Filter([Clause(full, test, wanted)]), study=chosen)
        return set(search.values(connection, search.Search(within), "run_id"))

    found = ids(clause.test, clause.values)
    for value in clause.values if clause.test == "=" and key in values else ():
        if spell(value) == "null" and key != "seed" and (unset := _unset(variants, key)):
            found |= unset
        elif not (found if len(clause.values) == 1 else ids("=", [value])):
            raise InputError(unknown(key, spell(value), sorted(values[key])))
    if (field := field_of(connection, full, chosen)).is_outcome:
        if field.table is scores:
            found &= _with_standing_score(connection, variants, field.names)
        whole = (v for v in variants if any(run["run_id"] in found for run in v.runs))
        return {run["run_id"] for each in whole for run in each.runs}
    return found


def _mark(variants: Sequence[Variant], key: str) -> str | None:
    """Which of the things that tell runs apart a key means, if no setting is called so."""
    mark = key.removeprefix("run.")
    is_setting = any(key in each.keys and key not in each.marks for each in variants)
    return mark if mark in MARKS and not is_setting else None


def _among(
    connection: Connection, clause: Clause, like: ColumnElement[Any], given: set[Any]
) -> set[Any]:
    """Those of the given values that pass. An = that finds none of them is an error."""
    texts = set(map(str, given))
    for value in clause.values if clause.test == "=" else ():
        alone = replace(clause, values=[value])
        if str(value) not in texts and not search.passing(connection, alone, like, given):
            raise InputError(unknown(clause.key, spell(value), sorted(map(spell, given))))
    return search.passing(connection, clause, like, given)


def _with_standing_score(
    connection: Connection, variants: Sequence[Variant], names: Sequence[str]
) -> set[str]:
    """The runs that count, but for those in which a rerun has replaced this one score."""
    counted = [run for each in variants for run in each.runs if run["counts"]]
    partly = among([run["id"] for run in counted if run["n_replaced"]], scores.c.run)
    query = select(scores.c.run).where(partly, scores.c.name.in_(names), search.measured_again())
    replaced = set(connection.scalars(query))
    return {run["run_id"] for run in counted if run["id"] not in replaced}


def _unset(variants: Sequence[Variant], key: str) -> set[str]:
    """The runs whose cell for this key is blank: it is null, or their config lacks it."""
    return {run["run_id"] for each in variants if _keys(each).get(key) is None for run in each.runs}


def _keys(variant: Variant) -> dict[str, Any]:
    """Its keys as a filter names them: a run's own column comes before a setting of that name."""
    own = {*OF_CONFIGS, *variant.marks}
    return {
        SETTING + key if key in (*OF_RUNS, RUN_NAME) and key not in own else key: value
        for key, value in variant.keys.items()
    }
