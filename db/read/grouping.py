"""A search's runs, grouped over seeds."""

from typing import Any

from sqlalchemy import Boolean, Connection, Select, Subquery, case, column, func, select, table

from ...core.analysis.filters import Search
from ...core.basics.errors import InputError
from ..engine.database import fetch
from ..schema import runs, scores
from . import lookup, search
from .lookup import Row

Place = tuple[Any, ...]

_IDENTITY = runs.c["study", "config_hash"]


def page(connection: Connection, asked: Search, limit: int, offset: int) -> list[list[Row]]:
    """For each config with a run that matches, all its runs that are not archived.

    All of them, since a filter on a score would otherwise leave the mean of the seeds that passed.
    A score sorts by its mean over the runs that count.
    """
    matching = search.matching(connection, asked).where(~runs.c.archived)
    matching = matching.with_only_columns(*_IDENTITY)
    wanted = offset + limit
    places = (
        _sorted(connection, matching, asked, wanted)
        if asked.sort
        else _latest(connection, matching, wanted)
    )
    found: dict[Place, list[Row]] = {place: [] for place in places[offset:wanted]}
    members = select(runs.c.id, *_IDENTITY).where(
        runs.c.config_hash.in_({key for _, key in found}), ~runs.c.archived
    )
    ids = [row[0] for row in connection.execute(members) if row[1:] in found]
    for row in lookup.list_runs(connection, sorted(ids)):
        found[row["study"], row["config_hash"]].append(row)
    return list(found.values())


def _latest(connection: Connection, matching: Select[Any], wanted: int) -> list[Place]:
    """Back from the latest run, no further than it takes."""
    reach = 8 * wanted
    while True:
        rows = fetch(connection, matching.order_by(runs.c.id.desc()).limit(reach))
        if len(places := list(dict.fromkeys(rows))) >= wanted or len(rows) < reach:
            return places
        reach *= 8


def _sorted(
    connection: Connection, matching: Select[Any], asked: Search, wanted: int
) -> list[Place]:
    groups = (
        matching.add_columns(func.max(runs.c.id).label("latest")).group_by(*_IDENTITY).subquery()
    )
    order = []
    for key in asked.sort:
        field = search.field_of(connection, key.removeprefix("-"), asked.studies)
        if field.table is None and field.name in ("seed", "status", "duration_s"):
            raise InputError(f"Grouped runs have no one {field.name} to sort by.")
        queries = [
            select(value).select_from(runs).where(runs.c.id == groups.c.latest)
            for value in search.sort_values(connection, field)
        ]
        for query in [_mean(groups, field.name)] if field.table is scores else queries:
            value = query.scalar_subquery()
            order.append((value.desc() if key[:1] == "-" else value.asc()).nulls_last())
    page = select(groups.c.study, groups.c.config_hash).order_by(*order, groups.c.latest.desc())
    return fetch(connection, page.limit(wanted))


def _mean(groups: Subquery, name: str) -> Select[Any]:
    """NULL if any is NaN."""
    view, number = (
        table("v_runs", column("run_id"), column("superseded", Boolean)),
        scores.c.value_number,
    )
    return (
        select(case((func.count(number) == func.count(), func.avg(number))))
        .join_from(runs, scores)
        .join(view, view.c.run_id == runs.c.run_id)
        .where(*(each == groups.c[each.name] for each in _IDENTITY), scores.c.name == name)
        .where(runs.c.status == "succeeded", ~runs.c.archived, ~view.c.superseded)
    )
