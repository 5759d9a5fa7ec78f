"""Find a table's runs among those that were imported before a run's id named its file.

Nothing says which file such a run came from, so its numbers have to.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, select

from ...db import schema
from ...db.read import lookup
from ...db.write import tracked
from .storing import Incoming

Numbers = dict[tuple[str, int | None], float]
"""A run's values, by metric and step."""


def adopt(connection: Connection, table: Sequence[Incoming]) -> list[Incoming]:
    """The runs of one table, each under its former id if it is stored under that."""
    query = select(*schema.runs.c["id", "source", "created_at"])
    own, unclaimed = set(), []
    for run in table:
        assert run.changes.begin
        if not (stored := connection.execute(query.filter_by(run_id=run.former_id)).first()):
            continue
        if run.known_by_time:
            if abs(stored.created_at - run.changes.begin["at"]) < 1:
                own.add(run.run_id)
        elif stored.source == run.changes.begin["source"]:
            own.add(run.run_id)
        elif stored.source is None and not lookup.ids_of(connection, [run.run_id]):
            unclaimed.append((run, _stored(connection, stored.id)))
    if _mostly_kept([(_given(run), numbers) for run, numbers in unclaimed]):
        own |= {run.run_id for run, _ in unclaimed}

    def is_former(run: Incoming) -> bool:
        return run.run_id in own or bool(own and tracked.was_deleted(connection, run.former_id))

    return [replace(run, run_id=run.former_id) if is_former(run) else run for run in table]


def _mostly_kept(runs: Sequence[tuple[Numbers, Numbers]]) -> bool:
    """Whether over half of each metric's stored values are still given in the same place.

    A value counts once however often it comes, since any two methods may share a stretch of zeros.
    """
    kept: dict[str, dict[str, bool]] = {}
    for given, stored in runs:
        for place, value in stored.items():
            of_metric, text = kept.setdefault(place[0], {}), repr(value)
            of_metric[text] = of_metric.get(text, True) and repr(given.get(place)) == text
    return all(2 * sum(each.values()) > len(each) for each in kept.values())


def _given(run: Incoming) -> Numbers:
    found: Numbers = {(each["metric"], None): each["value"] for each in run.changes.results}
    for (_, name), curve in run.changes.points.items():
        found |= {(name, step): value for step, value in curve.items()}
    return found


def _stored(connection: Connection, run: int) -> Numbers:
    found: dict[Any, float] = {
        (each["metric"], None): each["value"] for each in lookup.results(connection, run)
    }
    for curve in lookup.curves(connection, [run]):
        steps, values = (each.tolist() for each in lookup.points(connection, curve["id"]))
        found |= {(curve["name"], step): value for step, value in zip(steps, values, strict=True)}
    return found
