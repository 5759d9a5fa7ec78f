"""Apply filters to loaded variants. SQL tests the runs, exactly as when they are listed."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, select

from ...core.analysis import filters
from ...core.analysis.evaluations import at_a_glance
from ...core.analysis.filters import Clause, Filter, Where
from ...core.analysis.summary import GROUNDS
from ...core.analysis.variants import OF_CONFIGS, OF_RESULTS, Row, Variant
from ...core.basics.dotted_keys import spell
from ...core.basics.errors import InputError, unknown
from ...core.contract.score_names import SETTING
from ..schema import MARKS, scores
from ..which_runs import among
from . import search
from .fields import OF_RUNS, RUN_NAME, field_of


def narrow(
    connection: Connection,
    variants: Sequence[Variant],
    *wheres: Where,
    shown: Sequence[str] = (),
    brief: bool = False,
) -> list[Variant]:
    """What passes every filter; where two require a value of the same key, the later one decides.

    A test of how a run came out keeps or drops its whole config, for otherwise a table would
    average only the seeds that did well. Points of a sweep inside a run are left out unless a
    filter or `shown` names the axis or level. With `brief`, so is all but the headline of an
    evaluation of training runs.
    """
    values: dict[str, dict[str, Any]] = {key: {} for key in (*OF_RESULTS, "seed")}
    for each in variants:
        pairs = [*_keys(each).items(), *(("seed", seed) for seed in each.seeds())]
        for key, value in [*pairs, *((k, row[k]) for row in each.results for k in OF_RESULTS)]:
            values.setdefault(key, {})[spell(value)] = value
    parts: list[Clause | Filter] = []
    for where in wheres:
        later = filters.parse(where)
        parts = [p for p in parts if not Filter([p]).required.keys() & later.required.keys()]
        parts += [later] if later.either else later.parts
    asked = Filter(parts)

    keys = {c: c.key if c.key in values else filters.unquoted(c.key) for c in asked.clauses}
    passing: dict[Clause, set[str]] = {}
    for clause, key in keys.items():
        for value in clause.values if key in OF_RESULTS and clause.test == "=" else ():
            if not any(map(Clause(key, "=", [value]).accepts, values[key].values())):
                raise InputError(unknown(key, spell(value), sorted(values[key])))
        if mark := _mark(variants, key):
            passing[clause] = _marked(variants, clause, mark)
        elif key not in OF_RESULTS and (key in values or key not in GROUNDS):
            known = replace(clause, key=key) if key in values else clause
            passing[clause] = _passing(connection, variants, known, values)

    def holds(run: Row | None, result: Row | None, variant: Variant) -> bool:
        def test(clause: Clause) -> bool:
            if clause not in passing:
                return result is None or clause.accepts(result[keys[clause]])
            if run is None and (keys[clause] not in values or keys[clause] == "seed"):
                return True
            return (run or variant.runs[0])["run_id"] in passing[clause]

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
    metrics = [c for c, key in keys.items() if key == "metric" and c.test in ("=", "~")]
    kept = [usual(each, metrics) for each in kept]
    if not {"axis", "level"} & (named := {*shown, *keys.values()}):
        # Two tests may share a metric's name, and only one have it on a sweep.
        measure = operator.itemgetter("experiment", "metric")
        plain = {measure(row) for each in kept for row in each.results if not row["axis"]}
        kept = [each.keeping(lambda r: not r["axis"] or measure(r) not in plain) for each in kept]
    return at_a_glance(kept, named) if brief else kept


def usual(variant: Variant, asked: Sequence[Clause] = ()) -> Variant:
    """A variant with its stored results, and only those derived ones that were `asked` for.

    One that stored none has its curves' last values and its units' means instead.
    """

    def wanted(row: Row) -> bool:
        return row["metric"] == row["quantity"] or any(c.accepts(row["metric"]) for c in asked)

    if (kept := variant.keeping(wanted)).results:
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
        whole = (v.runs for v in variants if any(run["run_id"] in found for run in v.runs))
        return {run["run_id"] for runs in whole for run in runs}
    return found


def _mark(variants: Sequence[Variant], key: str) -> str | None:
    """Which of the things that tell runs apart a key means, if no setting is called so."""
    mark = key.removeprefix("run.")
    is_setting = any(key in each.keys and key not in each.marks for each in variants)
    return mark if mark in MARKS and not is_setting else None


def _marked(variants: Sequence[Variant], clause: Clause, mark: str) -> set[str]:
    """The ids of the runs that pass a test of a mark, which an evaluation takes from its model."""
    marks = {run["run_id"]: run[mark] or None for each in variants for run in each.runs}
    for value in clause.values if clause.test == "=" else ():
        if not any(map(Clause(mark, "=", [value]).accepts, marks.values())):
            raise InputError(unknown(mark, spell(value), sorted(map(spell, set(marks.values())))))
    return {run_id for run_id, value in marks.items() if clause.accepts(value)}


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
