"""Find runs by any column, setting, score or tag. SQL does the filtering, sorting and paging."""

import math
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Double,
    Integer,
    Select,
    Table,
    and_,
    exists,
    false,
    func,
    or_,
    select,
)

from ...core.analysis.filters import Condition, Search
from ...core.basics.dotted_keys import spell
from ...core.basics.errors import InputError, listing, unknown
from ...core.basics.text import check_text
from .. import studies
from ..queue import lifecycle
from ..schema import STATES, params, runs, scores, tags

COLUMNS = (
    *("run_id", "study", "experiment", "status", "seed", "config_hash", "dataset", "synthetic"),
    *("archived", "tracked", "owner", "host", "git_commit", "git_dirty", "created_at"),
    *("duration_s", "error", "notes"),
)
SETTING, SCORE = "config.", "score."

_TESTS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_MAX_CONDITIONS = 50


def ids(connection: Connection, search: Search, limit: int | None, offset: int = 0) -> list[int]:
    """The row ids of one page. Runs that lack a sort key, or have NaN for it, come last."""
    query = matching(connection, search)
    keys = [
        (field_of(connection, key.removeprefix("-"), search.studies), key[:1] == "-")
        for key in search.sort
    ]
    order = [
        (value.desc() if descending else value.asc()).nulls_last()
        for field, descending in keys
        for value in sort_values(connection, field)
    ] + [runs.c.id.desc()]
    if keys and limit is not None and (table := keys[0][0].table) is not None:
        # Most often the page is filled by walking the index of the first key's numbers.
        first = table.alias()
        number = first.c.value_number.desc() if keys[0][1] else first.c.value_number.asc()
        led = query.join(first, and_(first.c.run == runs.c.id, first.c.name == keys[0][0].name))
        led = led.where(first.c.value_number.is_not(None)).order_by(number, *order[1:])
        if len(found := connection.scalars(led.limit(limit).offset(offset)).all()) == limit:
            return list(found)
    return list(connection.scalars(query.order_by(*order).limit(limit).offset(offset)))


def count(connection: Connection, search: Search, most: int | None = None) -> int:
    """How many match, counting no further than `most`."""
    found = matching(connection, search).order_by(runs.c.id.desc()).limit(most).subquery()
    return connection.execute(select(func.count()).select_from(found)).scalar_one()


def matching(connection: Connection, search: Search) -> Select[Any]:
    """A query for the ids of the runs that match."""
    if len(search.where) + len(search.sort) > _MAX_CONDITIONS:
        raise InputError(f"A search takes at most {_MAX_CONDITIONS} filters and sort keys.")
    tests = [_test(connection, condition, search.studies) for condition in search.where]
    for word in check_text("search", search.text).split()[:_MAX_CONDITIONS]:
        texts = runs.c["run_id", "study", "experiment", "dataset", "owner", "notes", "error"]
        tagged = _contains(tags.c.name, word) | _contains(tags.c.value, word)
        tests.append(
            or_(
                *(_contains(column, word) for column in (*texts, runs.c.config)),
                exists().where(tags.c.run == runs.c.id, tagged),
            )
        )
    return select(runs.c.id).where(*tests)


def heading(connection: Connection, key: str, search: Search) -> str:
    """A key in full: a column of the run, or config.NAME, or score.NAME."""
    field = field_of(connection, key, search.studies)
    return {None: "", params: SETTING, scores: SCORE}[field.table] + field.name


def starts(column: ColumnElement[str], digits: str) -> ColumnElement[bool]:
    """Whether an id or hash starts so, in a form that its index serves."""
    return and_(column >= digits, column < f"{digits}~")


def distinct(connection: Connection, column: Column[Any]) -> list[str]:
    """The values of an indexed column, in order. It hops through the index, and reads no more."""
    found = select(func.min(column).label("value")).cte(recursive=True)
    following = select(func.min(column)).where(column > found.c.value).scalar_subquery()
    found = found.union_all(select(following).where(found.c.value.is_not(None)))
    return list(connection.scalars(select(found).where(found.c.value.is_not(None))))


@dataclass(frozen=True)
class Field:
    """A row of `table` by its name, or without one a column of the run."""

    table: Table | None
    name: str


def field_of(connection: Connection, key: str, within: Sequence[str] = ()) -> Field:
    """What a key means in these studies, or else in the lab. One that could mean two is refused."""
    if check_text("key", key) in COLUMNS:
        return Field(None, key)
    meant = [Field(params, key), Field(scores, key)]
    for prefix, table in ((SETTING, params), (SCORE, scores)):
        meant = [Field(table, key.removeprefix(prefix))] if key.startswith(prefix) else meant
    found = [field for field in meant if _is_known(connection, field, within)]
    if len(found) > 1:
        raise InputError(f"{key!r} is a setting and a score; write {SETTING}{key} or {SCORE}{key}.")
    if found or _is_known(connection, Field(params, key), within):
        return found[0] if found else Field(params, key)
    known, start = distinct(connection, scores.c.name), re.escape(key.removesuffix(")"))
    near = [Field(scores, name) for name in known if re.match(rf"(\w+\()?{start}[:)]", name)]
    near = [field for field in near if _is_known(connection, field, within)]
    if len(near) == 1:
        return near[0]
    if near:
        raise InputError(f"{key!r} could be {listing(f.name for f in near)}; name one of them.")
    if within:
        return field_of(connection, key)
    raise InputError(unknown("key", key, [*known, *distinct(connection, params.c.name), *COLUMNS]))


def _is_known(connection: Connection, field: Field, within: Sequence[str]) -> bool:
    table = field.table
    assert table is not None
    first = select(func.min(table.c.name)).where(table.c.name >= field.name)
    if (anywhere := connection.scalar(first) == field.name) and within:
        has = exists().where(table.c.run == runs.c.id, table.c.name == field.name)
        return bool(connection.scalar(select(exists().where(runs.c.study.in_(within), has))))
    return bool(anywhere)


def sort_values(connection: Connection, field: Field) -> list[ColumnElement[Any]]:
    """What to sort by: the number, and then the text."""
    if field.table is None:
        return [lifecycle.state(connection) if field.name == "status" else runs.c[field.name]]
    table = field.table
    return [
        select(table.c[name]).filter_by(run=runs.c.id, name=field.name).scalar_subquery()
        for name in ("value_number", "value_text")
        if name in table.c
    ]


def _test(
    connection: Connection, condition: Condition, within: Sequence[str]
) -> ColumnElement[bool]:
    key, test = condition.key, condition.test
    values = [v.item() if hasattr(v, "item") else v for v in condition.values]
    for value in values:
        check_text(f"value of {key!r},", str(value))
    if test == "!=":
        return ~func.coalesce(_test(connection, Condition(key, "=", values), within), false())
    if key == "tag":
        return exists().where(
            tags.c.run == runs.c.id, or_(false(), *(_tag(test, v) for v in values))
        )
    field = field_of(connection, key, within)
    if field.table is not None:
        either = or_(false(), *(_of_rows(field.table, key, test, value) for value in values))
        return exists().where(
            field.table.c.run == runs.c.id, field.table.c.name == field.name, either
        )
    return or_(false(), *(_of_run(connection, key, test, value) for value in values))


def _tag(test: str, value: Any) -> ColumnElement[bool]:
    if test not in ("=", "~"):
        raise InputError(f"A tag takes =, != or ~, but got {test}.")
    paired = tags.c.name + "=" + tags.c.value
    texts = [tags.c.name, *[paired] * (test == "~" or "=" in str(value))]
    return or_(*(t == str(value) if test == "=" else _contains(t, str(value)) for t in texts))


def _of_rows(table: Table, key: str, test: str, value: Any) -> ColumnElement[bool]:
    number, text = _number(value), table.c.get("value_text")
    if test in _TESTS or text is None:
        if number is not None and math.isnan(number) and test == "=":
            return table.c.value_number.is_(None)
        return compared(table.c.value_number, key, test, value)
    if test == "~":
        return _contains(text, spell(value))
    if value is None or value in ("null", "None"):
        return text.is_(None) | (text == str(value))
    if (word := spell(value).lower()) in ("true", "false"):
        return func.lower(text) == word
    # Beyond 2^53 a float stands for several integers, which only their text tells apart.
    if number is None or math.isnan(number) or (spell(value).isdigit() and number >= 2**53):
        return text == spell(value)
    return (table.c.value_number == number) | (text == spell(value))


def _of_run(connection: Connection, key: str, test: str, value: Any) -> ColumnElement[bool]:
    if key == "status" and test == "=":
        if value not in STATES:
            raise InputError(unknown(key, value, STATES))
        if value not in ("running", "lost"):
            return runs.c.status == value
        return and_(runs.c.status.in_({"running", value}), lifecycle.state(connection) == value)
    if key == "study" and test == "=":
        studies.check(connection, str(value))
    if key == "experiment" and test == "=":
        known = distinct(connection, runs.c.experiment)
        if value not in known:
            raise InputError(unknown(key, value, known))
    if key in ("run_id", "config_hash", "git_commit") and test == "=":
        return starts(runs.c[key], str(value))
    if key == "created_at":
        try:
            moment = datetime.fromisoformat(str(value))
        except ValueError:
            raise InputError(f"Expected a time such as 2026-01-31, but got {value!r}.") from None
        value = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return compared(sort_values(connection, Field(None, key))[0], key, test, value)


def compared(column: ColumnElement[Any], key: str, test: str, value: Any) -> ColumnElement[bool]:
    """One test of a typed column, with a value that may have come as text."""
    if value is None and test == "=":
        return column.is_(None)
    kind: Any = column.type
    if isinstance(kind, Boolean):
        flag = {"true": True, "1": True, "false": False, "0": False}.get(str(value).lower())
        if flag is None or test not in ("=", "!="):
            raise InputError(f"Expected {key} = true or false, but got {test} {value!r}.")
        value = flag
    elif isinstance(kind, Integer | Double):
        number = _number(value)
        if number is None or math.isnan(number) or test == "~":
            raise InputError(f"Expected {key} {test} a number, but got {value!r}.")
        whole = isinstance(kind, Integer) and str(value).isdigit() and number <= 2**63
        value = min(int(value), 2**63 - 1) if whole else number
    elif test == "~":
        return _contains(column, str(value))
    else:
        value = str(value)
    return (_TESTS | {"=": operator.eq, "!=": operator.ne})[test](column, value)


def _contains(text: ColumnElement[Any], part: str) -> ColumnElement[bool]:
    """In any letter case, as far as ASCII goes: SQLite folds no other letters."""
    folded = re.sub("[A-Z]", lambda letter: letter[0].lower(), part)
    return func.lower(text).contains(folded, autoescape=True)


def _number(value: Any) -> float | None:
    try:
        return None if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return None
