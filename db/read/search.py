"""Find runs by any column, setting, score or tag. SQL does the filtering, sorting and paging."""

import math
import operator
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any

import sqlalchemy as sa
from sqlalchemy import ColumnElement, Connection, and_, exists, false, func, or_, select, true

from ...core.analysis.filters import Clause, Filter, as_number
from ...core.basics.dotted_keys import spell
from ...core.basics.errors import InputError, unknown
from ...core.basics.text import check_text
from .. import schema, studies
from ..schema import STATES, UNKNOWN, params, reruns, runs, scores, tags
from ..which_runs import KEPT, state
from .fields import Field, distinct, field_of

_MOST_KEYS = 50
_VALUES_AT_ONCE = 5000
_UNSET = (None, "null")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

Test = ColumnElement[bool]


@dataclass(frozen=True)
class Search:
    """A sort key that starts with - is descending. Ties, and no keys, give the latest first."""

    where: Filter = field(default_factory=Filter)
    sort: Sequence[str] = ()
    text: str = ""
    binned: bool = False
    """Whether it looks in the bin, in place of the other runs."""

    @property
    def studies(self) -> list[str]:
        """The studies that it is limited to, if any."""
        return [str(name).replace("\0", "") for name in self.where.required.get("study", ())]

    def field(self, connection: Connection, key: str) -> Field:
        """What a key means in this search."""
        return field_of(connection, key, self.studies, binned=self.binned)


def ids(connection: Connection, search: Search, limit: int | None, offset: int = 0) -> list[int]:
    """The row ids of one page. Runs that lack a sort key, or have NaN for it, come last."""
    query = select(runs.c.id).where(matches(connection, search))
    keys = [(search.field(connection, key.removeprefix("-")), key) for key in search.sort]
    order = [ordered(v, key) for each, key in keys for v in each.sort_values(connection)]
    order.append(runs.c.id.desc())
    if keys and limit is not None and keys[0][0].table in (params, scores):
        # Most often the page is filled by walking the index of the first key's numbers.
        leading, key = keys[0]
        first = leading.table.alias()
        number = first.c.value_number.desc() if key[:1] == "-" else first.c.value_number.asc()
        led = query.join(first, and_(first.c.run == runs.c.id, first.c.name.in_(leading.names)))
        led = led.where(first.c.value_number.is_not(None)).order_by(number, *order[1:])
        if len(found := connection.scalars(led.limit(limit).offset(offset)).all()) == limit:
            return list(found)
    return list(connection.scalars(query.order_by(*order).limit(limit).offset(offset)))


def count(connection: Connection, search: Search, most: int | None = None) -> int:
    """How many runs match, counting no further than `most`."""
    found = (
        select(runs.c.id).where(matches(connection, search)).order_by(runs.c.id.desc()).limit(most)
    )
    return connection.execute(select(func.count()).select_from(found.subquery())).scalar_one()


def values(connection: Connection, search: Search, column: str) -> list[Any]:
    """The different values that a column has among the runs that match."""
    query = select(runs.c[column]).distinct().where(matches(connection, search))
    return sorted(connection.scalars(query))


def matches(
    connection: Connection, search: Search, own: Callable[[Clause], Test | None] = lambda c: None
) -> Test:
    """Whether a row of the runs matches. `own` may give another meaning to some clauses."""
    if len(search.where.clauses) + len(search.sort) > _MOST_KEYS:
        raise InputError(f"A search takes at most {_MOST_KEYS} filters and sort keys.")

    def of_clause(clause: Clause) -> Test:
        return _of_field(connection, search, clause) if (found := own(clause)) is None else found

    each = partial(_tested, of_clause)
    tests = [search.where.reduce(each, lambda parts: and_(true(), *parts), _any)]
    for word in check_text("search", search.text).split()[:_MOST_KEYS]:
        texts = runs.c[
            "run_id", "name", "study", "experiment", "dataset", "owner", "notes", "error"
        ]
        tagged = _contains(tags.c.name, word) | _contains(tags.c.value, word)
        found = [_contains(column, word) for column in (*texts, runs.c.config)]
        tests.append(or_(*found, exists().where(tags.c.run == runs.c.id, tagged)))
    return and_(*tests, ~KEPT if search.binned else KEPT)


def passing(
    connection: Connection, clause: Clause, like: ColumnElement[Any], given: Collection[Any]
) -> set[Any]:
    """Those of some values in memory that would pass if they were stored in a column `like` so."""
    rows, found = [(value,) for value in given], set[Any]()
    for start in range(0, len(rows), _VALUES_AT_ONCE):
        some = sa.values(sa.column("value", like.type)).data(rows[start : start + _VALUES_AT_ONCE])
        value = sa.cast(some.cte().c.value, like.type)
        test = _tested(partial(compared, value), clause)
        found.update(connection.scalars(select(value).where(test)))
    return found


def measured_again() -> Test:
    """Whether a rerun has replaced a row of the scores."""
    later = scores.alias()
    return exists().where(
        reruns.c.run == scores.c.run, later.c.run == reruns.c.later, later.c.name == scores.c.name
    )


def ordered(value: ColumnElement[Any], key: str) -> ColumnElement[Any]:
    """A term of ORDER BY for a sort key. NULL comes last either way."""
    return (value.desc() if key.startswith("-") else value.asc()).nulls_last()


def starts(column: ColumnElement[str], digits: str) -> Test:
    """Whether an id or hash starts so, in a form that its index serves."""
    return and_(column >= digits, column < f"{digits}~")


def compared(column: ColumnElement[Any], clause: Clause) -> Test:
    """A clause on a typed column, with values that may have come as text."""
    kind, test = column.type, clause.test
    if test == "=":
        given = (_typed(kind, clause, value) for value in clause.values if value is not None)
        among = column.in_([sa.literal(value) for value in given if value is not None])
        return among | column.is_(None) if any(v in _UNSET for v in clause.values) else among
    value = _typed(kind, clause, clause.values[0])
    return _contains(column, value) if test == "~" else _ORDERINGS[test](column, value)


def _tested(plain: Callable[[Clause], Test], clause: Clause) -> Test:
    """A clause's test, given that of any but !=, which passes all that = does not."""
    for value in clause.values:
        check_text(f"value of {clause.key!r},", str(value))
    if clause.test == "!=":
        return ~func.coalesce(plain(Clause(clause.key, "=", clause.values)), false())
    return plain(clause)


def _any(tests: Sequence[Test]) -> Test:
    return or_(false(), *tests)


def _of_field(connection: Connection, search: Search, clause: Clause) -> Test:
    meant = search.field(connection, clause.key)
    table, name, test = meant.table, meant.names[0], clause.test
    if table is runs:
        for value in clause.values if test == "=" and not search.binned else ():
            _check_known(connection, name, value)
        return _any([_of_run(connection, name, test, value) for value in clause.values])
    if table is schema.results:  # the run has such a result, or a curve of that method
        sources = [s for s in (table, schema.unit_results, schema.curves) if name in s.c]
        found = (exists().where(s.c.run == runs.c.id, _of_result(s, name, clause)) for s in sources)
        return or_(*found)
    if table is tags:
        either = _any([_of_tag(test, str(value)) for value in clause.values])
    else:
        either = _any([_of_named(table, clause.key, test, value) for value in clause.values])
        either &= table.c.name.in_(meant.names)
    return exists().where(table.c.run == runs.c.id, either)


def _of_result(table: sa.Table, name: str, clause: Clause) -> Test:
    column: ColumnElement[Any] = table.c[name]
    return compared(sa.case((table.c.axis != "", column)) if name == "level" else column, clause)


def _of_tag(test: str, value: str) -> Test:
    if test not in ("=", "~"):
        raise InputError(f"A tag takes =, != or ~, but got {test}.")
    paired = tags.c.name + "=" + tags.c.value
    if test == "~":
        return _contains(paired, value)
    return (tags.c.name == value) | (paired == value) if "=" in value else tags.c.name == value


def _of_named(table: sa.Table, key: str, test: str, value: Any) -> Test:
    """A test of a setting or a score."""
    number, text = as_number(value), table.c.get("value_text")
    if test in _ORDERINGS or text is None:
        if number is not None and math.isnan(number) and test == "=":
            return table.c.value_number.is_(None)
        return _compared(table.c.value_number, key, test, value)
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


def _check_known(connection: Connection, key: str, value: Any) -> None:
    if key == "study":
        studies.check(connection, str(value))
    if key == "experiment" and value not in (known := distinct(connection, runs.c.experiment)):
        raise InputError(unknown(key, value, known))


def _of_run(connection: Connection, key: str, test: str, value: Any) -> Test:
    if key == "status" and test == "=":
        if value not in (*STATES, UNKNOWN):
            raise InputError(unknown(key, value, [*STATES, UNKNOWN]))
        stored = {"lost": ["running", "lost"], UNKNOWN: ["succeeded"]}.get(value, [value])
        return and_(runs.c.status.in_(stored), state(connection) == value)
    if key == "seed" and value not in _UNSET:
        return _of_seed(test, value)
    if key in ("run_id", "config_hash", "git_commit") and test == "=":
        if not str(value).strip():  # as an unset shell variable gives, and every id starts so
            raise InputError(f"Expected the start of a {key} after the =, but got nothing.")
        return starts(runs.c[key], str(value))
    if key == "created_at":
        try:
            moment = datetime.fromisoformat(str(value))
        except ValueError:
            raise InputError(f"Expected a time such as 2026-01-31, but got {value!r}.") from None
        value = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return _compared(Field(runs, [key]).sort_values(connection)[-1], key, test, value)


def _of_seed(test: str, value: Any) -> Test:
    """A seed of 2^63 or more is stored as a negative number, but is above all the others."""
    long = runs.c.seed < 0
    if str(value).isdigit() and 2**63 <= int(value) < 2**64 and test != "~":
        among_long = long & _ORDERINGS.get(test, operator.eq)(runs.c.seed, int(value) - 2**64)
        return among_long | ~long if test.startswith("<") else among_long
    plain = _compared(runs.c.seed, "seed", test, value)
    return plain | long if test.startswith(">") else plain & ~long


def _compared(column: ColumnElement[Any], key: str, test: str, value: Any) -> Test:
    return compared(column, Clause(key, test, [value]))


def _typed(kind: object, clause: Clause, value: Any) -> Any:
    """One of a clause's values as a column of that type holds it. `null` is None but in text."""
    key, test = clause.key, clause.test
    if not isinstance(kind, sa.Boolean | sa.Integer | sa.Double):
        return str(value)
    if test == "=" and value == "null":
        return None
    if isinstance(kind, sa.Boolean):
        flag = {"true": True, "1": True, "false": False, "0": False}.get(str(value).lower())
        if flag is None or test != "=":
            raise InputError(f"Expected {key} = true or false, but got {test} {value!r}.")
        return flag
    number = as_number(value)
    if number is None or math.isnan(number) or test == "~":
        raise InputError(f"Expected {key} {test} a number, but got {value!r}.")
    whole = isinstance(kind, sa.Integer) and str(value).isdigit() and number <= 2**63
    return min(int(value), 2**63 - 1) if whole else number


def _contains(text: ColumnElement[Any], part: str) -> Test:
    """In either case as far as ASCII goes, since SQLite folds no other letters."""
    folded = re.sub("[A-Z]", lambda letter: letter[0].lower(), part)
    return func.lower(text).contains(folded, autoescape=True)
