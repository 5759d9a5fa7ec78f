"""Which variants make up one page of a search whose runs are grouped over seeds."""

from typing import Any

from sqlalchemy import Connection, Select, Subquery, and_, case, func, select

from ...core.analysis.summary import GROUNDS
from ...core.analysis.variants import Variant
from ...core.basics.errors import InputError
from ...core.basics.values import group_by
from ...core.contract import score_names
from ..engine.database import fetch
from ..schema import COUNTS, budgets, results, runs, scores, v_runs
from . import search, study_results
from .fields import Field
from .search import Search

_IDENTITY = runs.c["study", "config_hash"]


def page(connection: Connection, asked: Search, limit: int, offset: int) -> list[Variant]:
    """Each config with a run that matches, with all its seeds.

    All of them, since a filter on a score would otherwise leave the mean of the seeds that passed.
    """
    matching = select(*_IDENTITY).where(search.matches(connection, asked), ~runs.c.archived)
    if asked.sort:
        places = _sorted(connection, matching, asked, offset + limit)[offset:]
    else:
        places = _latest(connection, matching, offset + limit)[offset:]
    studies, hashes = list({study for study, _ in places}), {key for _, key in places}
    variants = study_results.variants(connection, studies, hashes)
    by_place = group_by(variants, lambda each: (each.keys["study"], each.config_hash))
    chosen = [each for place in places for each in by_place.get(place, ())]
    found = study_results.with_results(connection, chosen, axis="")
    return study_results.with_curve_ends(connection, found)


def _latest(connection: Connection, matching: Select[Any], wanted: int) -> list[Any]:
    """Read back from the latest run, no further than it takes."""
    reach = 8 * wanted
    while True:
        rows = fetch(connection, matching.order_by(runs.c.id.desc()).limit(reach))
        if len(places := list(dict.fromkeys(rows))) >= wanted or len(rows) < reach:
            return places[:wanted]
        reach *= 8


def _sorted(connection: Connection, matching: Select[Any], asked: Search, wanted: int) -> list[Any]:
    latest = func.max(runs.c.id).label("latest")
    groups = matching.add_columns(latest).group_by(*_IDENTITY).subquery()
    order = []
    for key in asked.sort:
        field = asked.field(connection, key.removeprefix("-"))
        if field.table is runs and field.names[0] in ("seed", "status", "duration_s"):
            raise InputError(f"Grouped runs have no one {field.names[0]} to sort by.")
        queries = [
            select(value).select_from(runs).where(runs.c.id == groups.c.latest)
            for value in field.sort_values(connection)
        ]
        for query in [_mean(groups, field)] if field.table is scores else queries:
            order.append(search.ordered(query.scalar_subquery(), key))
    page = select(groups.c.study, groups.c.config_hash).order_by(*order, groups.c.latest.desc())
    return fetch(connection, page.limit(wanted))


def _mean(groups: Subquery, field: Field) -> Select[Any]:
    """A score's mean, only to sort by. It is NULL wherever `summarise` would give no one mean."""
    number, parts = scores.c.value_number, score_names.parts(field.names[0])
    methods = {name: score_names.parts(name)["method"] for name in field.names}
    method = case(methods, value=scores.c.name)
    place = [results.c[key] == parts[key] for key in ("metric", "split", "condition")]
    place += [results.c.run == runs.c.id, results.c.method == method, results.c.axis == ""]
    oracle = case((budgets.c.oracle, "oracle"), else_="")
    alike = [results.c[key] for key in GROUNDS if key in results.c and not parts["kind"]]
    one_sample = [func.min(each) == func.max(each) for each in (*alike, oracle, scores.c.name)]
    finite = func.sum(case((func.abs(number) < float("inf"), 1), else_=0)) == func.count()
    return (
        select(case((and_(finite, *one_sample), func.sum(number) / func.count())))
        .join_from(runs, scores)
        .join(v_runs, v_runs.c.run_id == runs.c.run_id)
        .outerjoin(results, and_(*place))
        .outerjoin(budgets, and_(budgets.c.run == runs.c.id, budgets.c.method == method))
        .where(*(each == groups.c[each.name] for each in _IDENTITY))
        .where(COUNTS, ~search.measured_again(), scores.c.name.in_(field.names))
    )
