"""What a key in a filter or a sort means: a setting, a score, or a column of a run or result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, Table, exists, func, select

from ...core.analysis.filters import unquoted
from ...core.analysis.variants import OF_RESULTS
from ...core.basics.errors import InputError, listing, unknown
from ...core.basics.text import check_text
from ...core.contract import score_names
from ...core.contract.score_names import RESULT, SCORE, SETTING
from ..schema import params, results, runs, scores, tags
from ..which_runs import KEPT, state

COLUMNS = (
    *("run_id", "study", "experiment", "status", "seed", "config_hash", "dataset", "synthetic"),
    *("archived", "tracked", "owner", "host", "git_commit", "git_dirty", "created_at"),
    *("duration_s", "error", "notes"),
)
OF_RUNS = (*COLUMNS, "tag")

# A run's name is also plain `name`, where no setting or score is called so.
RUN_NAME = "run.name"

_OF_RESULTS = (*OF_RESULTS, "population", "denominator")


@dataclass(frozen=True)
class Field:
    """Rows of `params` or `scores` by name, or a column of another table.

    A score has several names where different runs measured it with different methods.
    """

    table: Table
    names: Sequence[str]

    @property
    def headings(self) -> list[str]:
        """The full keys under which a listed run shows it."""
        prefix = {runs: "", params: SETTING, scores: SCORE}.get(self.table)
        return [] if prefix is None else [prefix + name for name in self.names]

    @property
    def is_outcome(self) -> bool:
        """Whether it says how a run came out, and not what was run."""
        of_run = self.table is runs and self.names[0] in ("status", "error", "duration_s")
        return of_run or self.table is scores

    def sort_values(self, connection: Connection) -> list[ColumnElement[Any]]:
        """What to sort runs by: the number, and then the text."""
        table, name = self.table, self.names[0]
        if table is runs and name == "seed":  # see `stored_seed`
            return [runs.c.seed < 0, runs.c.seed]
        if table is runs:
            return [state(connection) if name == "status" else runs.c[name]]
        if not self.headings:
            raise InputError(f"A run has no one {name} to be sorted by.")
        own = (table.c.run == runs.c.id, table.c.name.in_(self.names))
        columns = (table.c[each] for each in ("value_number", "value_text") if each in table.c)
        return [select(column).where(*own).limit(1).scalar_subquery() for column in columns]


def field_of(
    connection: Connection, key: str, within: Sequence[str] = (), *, binned: bool = False
) -> Field:
    """What a key means in these studies, or else in the lab. One that could mean two is refused."""
    these = ~KEPT if binned else KEPT
    # A score's own name may have quotes in it, so the key is first tried as it was written.
    for spelling in dict.fromkeys([check_text("key", key), unquoted(key)]):
        if found := _meaning(connection, spelling, within, these):
            return found
    if within:
        return field_of(connection, key, binned=binned)
    known = [
        name for table in (scores, params) for name in distinct(connection, table.c.name, these)
    ]
    raise InputError(unknown("key", key, [*known, *COLUMNS, "name", *_OF_RESULTS]))


def distinct(
    connection: Connection, column: Column[Any], these: ColumnElement[bool] = KEPT
) -> list[str]:
    """The values that an indexed column has in these runs, in order. It hops through the index."""
    found = select(func.min(column).label("value")).cte(recursive=True)
    following = select(func.min(column)).where(column > found.c.value).scalar_subquery()
    found = found.union_all(select(following).where(found.c.value.is_not(None)))
    # With EXISTS, or with = and no order, PostgreSQL may read every run rather than the index.
    value = found.c.value
    one = select(runs.c.id).where(column.between(value, value), these).order_by(column).limit(1)
    if column.table is not runs:
        one = one.where(column.table.c.run == runs.c.id)
    return list(connection.scalars(select(found).where(one.scalar_subquery().is_not(None))))


def _meaning(
    connection: Connection, key: str, within: Sequence[str], anywhere: ColumnElement[bool]
) -> Field | None:
    these = anywhere & runs.c.study.in_(within) if within else anywhere

    def known(table: Table, name: str) -> bool:
        first = connection.scalar(select(func.min(table.c.name)).where(table.c.name >= name))
        has = (table.c.run == runs.c.id, table.c.name == name)
        # Led by the studies' runs if there are any, and else by the index of names.
        here = select(exists().where(these, *([exists().where(*has)] if within else has)))
        return first == name and bool(connection.scalar(here))

    if key == RUN_NAME:
        return Field(runs, ["name"])
    if key in OF_RUNS:
        return Field(tags if key == "tag" else runs, [key])
    meant = [(params, key), (scores, key)]
    for prefix, table in ((SETTING, params), (SCORE, scores)):
        if key.startswith(prefix):
            meant = [(table, key.removeprefix(prefix))]
    found = [Field(table, [name]) for table, name in meant if known(table, name)]
    if len(found) > 1:
        raise InputError(f"{key!r} is a setting and a score; write {SETTING}{key} or {SCORE}{key}.")
    if found or known(params, key):
        return found[0] if found else Field(params, [key])
    if key == "name":
        return Field(runs, [key])
    # A short name, such as `nmse` for `nmse:mine`, or `loss` for `min(loss)`.
    start = key.removeprefix(SCORE).removesuffix(")")
    near = [
        name
        for name in distinct(connection, scores.c.name, anywhere)
        for inside in [name.partition("(")[2] if score_names.parts(name)["kind"] else name]
        if any(text.startswith((f"{start}:", f"{start})")) for text in (name, inside))
        and known(scores, name)
    ]
    if len(near) > 1 and not _one_for_each_run(connection, near, these):
        raise InputError(f"{key!r} could be {listing(near)}; name one of them.")
    if near:
        return Field(scores, near)
    if key.removeprefix(RESULT) in _OF_RESULTS:
        return Field(results, [key.removeprefix(RESULT)])
    return Field(runs, ["config_hash"]) if key == "config" else None


def _one_for_each_run(
    connection: Connection, names: Sequence[str], these: ColumnElement[bool]
) -> bool:
    """Whether these scores differ only in their method, and no run has two of them."""
    if len({repr(score_names.parts(name) | {"method": ""}) for name in names}) > 1:
        return False
    query = select(scores.c.run).where(scores.c.name.in_(names)).group_by(scores.c.run)
    query = query.join(runs).where(these)
    return connection.scalar(query.having(func.count() > 1).limit(1)) is None
