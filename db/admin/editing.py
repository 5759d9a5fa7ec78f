"""Rename, move, annotate and tag runs, and say that one finished whose ending was not seen.

Each edit has a time, by which a merge finds the later.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, delete, select, update

from ...core.basics.errors import InputError
from ...core.basics.text import check_long, check_name, count
from ...core.settings import masks
from .. import studies
from ..engine.database import now, take_turns
from ..engine.rows import put_rows
from ..schema import UNKNOWN, attempts, removed_tags, reruns, runs, tags, v_runs
from ..which_runs import KEPT, among, state, with_evaluations
from ..write import curves, records
from ..write.changes import Changes

# The least by which a time can be later on every database's clock.
_TICK_S = 0.001


@dataclass(frozen=True)
class Edit:
    """What is None stays as it is. An empty name or note removes it."""

    name: str | None = None
    study: str | None = None
    notes: str | None = None
    add_tags: Mapping[str, str] = field(default_factory=dict)
    remove_tags: Collection[str] = ()
    status: str | None = None

    def __post_init__(self) -> None:
        given = (self.name, self.study, self.notes, self.status)
        if all(each is None for each in given) and not (self.add_tags or self.remove_tags):
            raise InputError("Say what to change: a name, a study, notes, tags or the status.")
        if self.status not in (None, "succeeded"):
            raise InputError(
                f"The status can only be set to 'succeeded', but got {self.status!r}; "
                "`worldlab archive` leaves a run out."
            )
        if self.name is not None:
            check_name("run's name", self.name, may_be_empty=True)
        if self.study is not None:
            check_name("study name", self.study)
        if self.notes is not None:
            check_long("note", self.notes)
        for tag in self.remove_tags:
            if check_name("tag", tag) in self.add_tags:
                raise InputError(f"The tag {tag!r} cannot be both added and removed.")

    @property
    def bears_on_reruns(self) -> bool:
        """Whether it can change which run replaces which."""
        regroups = "group" in (*self.add_tags, *self.remove_tags)
        return regroups or (self.name, self.study, self.status) != (None,) * 3


def apply(connection: Connection, ids: Collection[int], edit: Edit, who: str) -> list[str]:
    """Edit these runs, and give a sentence for each effect on which runs count."""
    take_turns(connection)
    affected = with_evaluations(connection, ids) if edit.bears_on_reruns else []
    with effects(connection, affected) as said:
        _apply(connection, ids, edit, who)
    return said


@contextmanager
def effects(connection: Connection, ids: Collection[int]) -> Iterator[list[str]]:
    """A list that ends up with a sentence for each effect of a change to these runs on others."""
    said: list[str] = []
    before = set(replacements(connection, ids))
    yield said
    after = set(replacements(connection, ids))
    sentences = {
        "A later run with the same config and seed now replaces results of": after - before,
        "No later run any longer replaces results of": before - after,
    }
    said += [f"{words} {count(len(which), 'run')}." for words, which in sentences.items() if which]


def _apply(connection: Connection, ids: Collection[int], edit: Edit, who: str) -> None:
    at = connection.execute(select(now(connection))).scalar_one()
    values: dict[str, Any] = {"name": runs.c.name}  # which locks the rows even if only tags change
    masks.remember_surroundings()
    for key, text in (("name", edit.name), ("notes", edit.notes)):
        if text is not None:
            values |= {key: masks.text(text) or None, f"{key}_at": at}
    ids = connection.scalars(
        update(runs).where(among(ids)).values(values).returning(runs.c.id)
    ).all()

    for table, names in ((tags, edit.remove_tags), (removed_tags, edit.add_tags)):
        connection.execute(delete(table).where(among(ids, table.c.run), table.c.name.in_(names)))
    given = masks.settings(edit.add_tags)
    added = [{"name": name, "value": value, "set_at": at} for name, value in given.items()]
    removed = [{"name": name, "removed_at": at} for name in edit.remove_tags]
    for table, rows in ((tags, added), (removed_tags, removed)):
        put_rows(connection, table, [row | {"run": run} for run in ids for row in rows])

    if edit.status:
        _let_in(connection, ids)
    if edit.study is not None and ids:
        studies.begin(connection, edit.study, who)
        move(connection, with_evaluations(connection, ids, "study"), edit.study, at)


def _let_in(connection: Connection, ids: Collection[int]) -> None:
    """End each run's last attempt as if its script had said that it succeeded."""
    status = state(connection)
    other = select(runs.c.run_id, status).where(among(ids), status.not_in([UNKNOWN, "succeeded"]))
    if found := connection.execute(other.limit(1)).first():
        raise InputError(
            f"Only a run whose status is {UNKNOWN} can be set to succeeded, "
            f"but that of run {found[0][:8]} is {found[1]}."
        )
    own = runs.c["id", "attempts", "worker_id", "held_results"]
    unknown = select(*own).where(among(ids), runs.c.ending_unknown)
    for run in connection.execute(unknown).mappings().all():
        held = Changes(results=json.loads(run["held_results"] or "[]"))
        records.add(connection, run["id"], run["attempts"], held)
        # A tick later, the attempt has gone further than any copy of it that was not let in, so a
        # merge takes this one. Two copies that were both let in are still alike.
        values = {"ending_unknown": False, "precedence": runs.c.created_at, "held_results": None}
        values["changed_at"] = runs.c.changed_at + _TICK_S
        connection.execute(update(runs).filter_by(id=run["id"]).values(values))
        its = {"run": run["id"], "session": run["worker_id"]}
        number = connection.scalar(select(attempts.c.number).filter_by(**its))
        curves.settle(connection, run["id"], number)  # after the row, whose scores it adds to
        last = update(attempts).filter_by(**its, status=UNKNOWN)
        connection.execute(
            last.values(status="succeeded", changed_at=attempts.c.changed_at + _TICK_S)
        )


def move(connection: Connection, ids: Collection[int], study: str, at: float | None) -> None:
    """Put runs into a study that has been begun."""
    left = list(connection.scalars(select(runs.c.study).where(among(ids), KEPT)))
    connection.execute(update(runs).where(among(ids)).values(study=study, study_at=at))
    studies.recount(connection, left, [study] * len(left))


def replacements(connection: Connection, ids: Collection[int] | None = None) -> dict[int, set[int]]:
    """Each run that has replaced results, and its reruns. With `ids`, only those runs' configs."""
    query = select(reruns).where(runs.c.id == reruns.c.run, v_runs.c.run_id == runs.c.run_id)
    query = query.where(v_runs.c.n_replaced > 0)
    if ids is not None:
        chosen = runs.alias()
        hashes = select(chosen.c.config_hash).where(among(ids, chosen.c.id))
        query = query.where(runs.c.config_hash.in_(hashes))
    found: dict[int, set[int]] = {}
    for run, later in connection.execute(query):
        found.setdefault(run, set()).add(later)
    return found
