"""Rename, move, annotate and tag runs. Each edit has a time, by which a merge finds the later."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, delete, select, update

from ...core.basics.errors import InputError
from ...core.basics.text import check_long, check_name, count
from ...core.masking import masks
from .. import studies
from ..engine.database import now, take_turns
from ..engine.rows import put_rows
from ..queue.lifecycle import among, with_evaluations
from ..schema import removed_tags, reruns, runs, tags, v_runs


@dataclass(frozen=True)
class Edit:
    """What is None stays as it is. An empty name or note removes it."""

    name: str | None = None
    study: str | None = None
    notes: str | None = None
    add_tags: Mapping[str, str] = field(default_factory=dict)
    remove_tags: Collection[str] = ()

    def __post_init__(self) -> None:
        if (self.name, self.study, self.notes) == (None,) * 3 and not self.changes_tags:
            raise InputError("Say what to change: a name, a study, notes or tags.")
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
    def changes_tags(self) -> bool:
        """Whether it adds or removes any."""
        return bool(self.add_tags or self.remove_tags)


def apply(connection: Connection, ids: Collection[int], edit: Edit, who: str) -> list[str]:
    """Edit these runs, and give a sentence for each effect on which runs count."""
    take_turns(connection)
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

    if edit.study is None or not ids:
        return []
    ids = with_evaluations(connection, ids, "study")
    before = set(replacements(connection, ids))
    studies.begin(connection, edit.study, who)
    move(connection, ids, edit.study, at)
    after = set(replacements(connection, ids))
    sentences = {
        "A later run with the same config and seed now replaces results of": after - before,
        "No later run any longer replaces results of": before - after,
    }
    return [f"{words} {count(len(which), 'run')}." for words, which in sentences.items() if which]


def move(connection: Connection, ids: Collection[int], study: str, at: float | None) -> None:
    """Put runs into a study that has been begun."""
    left = list(connection.scalars(select(runs.c.study).where(among(ids))))
    connection.execute(update(runs).where(among(ids)).values(study=study, study_at=at))
    studies.recount(connection, left, [study] * len(left))


def replacements(connection: Connection, ids: Collection[int]) -> dict[int, set[int]]:
    """Each run with the config of one of these that has replaced results, and its reruns."""
    chosen = runs.alias()
    hashes = select(chosen.c.config_hash).where(among(ids, chosen.c.id))
    query = select(reruns).where(runs.c.config_hash.in_(hashes), runs.c.id == reruns.c.run)
    query = query.where(v_runs.c.run_id == runs.c.run_id, v_runs.c.n_replaced > 0)
    found: dict[int, set[int]] = {}
    for run, later in connection.execute(query):
        found.setdefault(run, set()).add(later)
    return found
