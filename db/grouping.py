"""A search's runs, grouped over seeds."""

from sqlalchemy import Boolean, Connection, case, column, func, select, table

from worldlab.core.errors import InputError

from . import read, search
from .read import Row
from .schema import runs, scores
from .search import Search


def page(connection: Connection, asked: Search, limit: int, offset: int) -> list[list[Row]]:
    """For each config with a run that matches, all its runs that are not archived.

    All of them, since a filter on a score would otherwise leave the mean of the seeds that passed.
    A score sorts by its mean over the runs that count.
    """
    identity = runs.c["study", "config_hash"]
    matching = search.matching(connection, asked).where(~runs.c.archived)
    configs = matching.with_only_columns(*identity, func.max(runs.c.id).label("latest"))
    groups = configs.group_by(*identity).subquery()
    order = []
    for key in asked.sort:
        field = search.field_of(connection, key.removeprefix("-"))
        if field.table is scores:
            view = table("v_runs", column("run_id"), column("superseded", Boolean))
            number = scores.c.value_number
            mean = select(case((func.count(number) == func.count(), func.avg(number))))
            counted = (
                mean.join_from(runs, scores)
                .join(view, view.c.run_id == runs.c.run_id)
                .where(
                    *(each == groups.c[each.name] for each in identity),
                    scores.c.name == field.name,
                    runs.c.status.concat("") == "succeeded",  # so that the index of configs leads
                    ~runs.c.archived,
                    ~view.c.superseded,
                )
            )
            values = [counted.scalar_subquery()]
        elif field.name in ("seed", "status", "duration_s") and field.table is None:
            raise InputError(f"Grouped runs have no one {field.name} to sort by.")
        else:
            values = [
                select(value)
                .select_from(runs)
                .where(runs.c.id == groups.c.latest)
                .scalar_subquery()
                for value in search.sort_values(connection, field)
            ]
        order += [(v.desc() if key[:1] == "-" else v.asc()).nulls_last() for v in values]
    query = select(groups.c.study, groups.c.config_hash).order_by(*order, groups.c.latest.desc())
    found: dict[tuple[str, str], list[Row]] = {
        (study, key): [] for study, key in connection.execute(query.limit(limit).offset(offset))
    }
    members = select(runs.c.id, *identity).where(
        runs.c.config_hash.in_({key for _, key in found}), ~runs.c.archived
    )
    ids = [run for run, *place in connection.execute(members) if tuple(place) in found]
    for row in read.list_runs(connection, sorted(ids)):
        found[row["study"], row["config_hash"]].append(row)
    return list(found.values())
