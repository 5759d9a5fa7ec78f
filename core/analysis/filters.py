"""The one grammar of filters, as in `lr < 0.01 and (model = gru or width in (8, 16))`.

Nothing here tests a value: `db/read/search.py` does, in SQL.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from ..basics.dotted_keys import spell
from ..basics.errors import InputError
from ..basics.values import MAX_DEPTH, scalar

MAX_CHARACTERS = 5000

# A single quote opens text only at the start of a word, so that an apostrophe needs no care.
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"|(?<![^\s=~<>(\[,])'[^']*'(?![^\s=~<>!)\],])""")
_BRACKETED = re.compile(r"\([^()]*\)|\[[^][]*]")
_COMPARISON = re.compile(r"([^<>=!~]+?)\s*(<=|>=|!=|==?|<|>|~)\s*(?![\s<>=])(.*)", re.S)
_MEMBERSHIP = re.compile(r"(.+?)\s+(not\s+)?in\s*(\(_*\)|\[_*])", re.S | re.I)

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Clause:
    """One test of one key: <, <=, >, >=, ~ (contains), = (any of the values) or != (none)."""

    key: str
    test: str
    values: Sequence[Any]


@dataclass(frozen=True)
class Filter:
    """Parts that must all hold, or with `either`, one of which must. With no parts it holds."""

    parts: Sequence["Clause | Filter"] = ()
    either: bool = False

    def reduce(
        self,
        test: Callable[[Clause], T],
        all_of: Callable[[list[T]], T],
        any_of: Callable[[list[T]], T],
    ) -> T:
        """The result of `test` for each clause, combined as the filter combines the clauses."""
        found = [
            test(part) if isinstance(part, Clause) else part.reduce(test, all_of, any_of)
            for part in self.parts
        ]
        return any_of(found) if self.either else all_of(found)

    @property
    def clauses(self) -> list[Clause]:
        """Every clause, at any depth."""
        nested = ([part] if isinstance(part, Clause) else part.clauses for part in self.parts)
        return [clause for clauses in nested for clause in clauses]

    @property
    def required(self) -> dict[str, Sequence[Any]]:
        """For each key that must equal something, the values that it may have."""
        if self.either:
            return {}
        return {p.key: p.values for p in self.parts if isinstance(p, Clause) and p.test == "="}


Where: TypeAlias = str | Iterable[str] | Mapping[str, Any] | Filter | None


def parse(where: Where) -> Filter:
    """A filter from one text or several, or from a mapping of keys to a value or a list of them.

    Several texts must all hold, but repeating `KEY=VALUE` allows each of the values; a run has
    many tags, so those must all be there.
    """
    if isinstance(where, Filter):
        return where
    if isinstance(where, Mapping):
        lists = {k: v if isinstance(v, list | tuple) else [v] for k, v in where.items()}
        return Filter([Clause(key, "=", list(map(scalar, each))) for key, each in lists.items()])
    parts: list[Clause | Filter] = []
    allowed: dict[str, list[Any]] = {}
    for text in filter(str.strip, [where] if isinstance(where, str) else where or ()):
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"A filter is at most {MAX_CHARACTERS:,} characters long.")
        part = _parse(text)
        if isinstance(part, Filter) and not part.either:
            parts += part.parts
        elif isinstance(part, Clause) and part.test == "=" and part.key != "tag":
            allowed.setdefault(part.key, []).extend(part.values)
        else:
            parts.append(part)
    return Filter([*parse(allowed).parts, *parts] if allowed else parts)


def matching(where: Where = None, **equal: Any) -> Filter:
    """`where`, and also that each keyword's key has its value. A value of None asks nothing."""
    given = parse({key: value for key, value in equal.items() if value is not None})
    return Filter([*given.parts, *parse(where).parts])


def equals(key: str, value: Any) -> str:
    """The text of a filter for one value, which is in quotes if it could be read as more."""
    text = spell(value)
    if re.fullmatch(r"(?!=)[\w.,:/=+-]*", text):
        return f"{key}={text}"
    escaped = text.replace('"', '\\"')
    return f'{key}="{escaped}"'


def unquoted(key: str) -> str:
    """A key without the quotes that protected it or its parts."""
    return _QUOTED.sub(lambda match: match[0][1:-1].replace('\\"', '"'), key)


def as_number(value: Any) -> float | None:
    """The number that a filter's value is or spells, if there is one."""
    try:
        return None if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return None


def _parse(text: str) -> Clause | Filter:
    text = text.strip()
    for joint in ("or", "and"):
        if len(pieces := _split(text, rf"\s{joint}\s")) > 1:
            return Filter([_parse(piece) for piece in pieces], either=joint == "or")
    masked = _masked(text)
    if re.fullmatch(r"\(_*\)", masked):
        return _parse(text[1:-1])
    if match := _COMPARISON.fullmatch(masked):
        value = _value(text[match.start(3) :])
        return Clause(text[: match.end(1)], match[2].replace("==", "="), [value])
    if match := _MEMBERSHIP.fullmatch(masked):
        values = [_value(each.strip()) for each in _split(text[match.start(3) + 1 : -1], ",")]
        return Clause(text[: match.end(1)], "!=" if match[2] else "=", values)
    raise InputError(
        f"Expected a filter such as KEY=VALUE or 'lr < 0.01', but got {text!r}; "
        "put a key or value that has 'and', 'or' or an operator in it in double quotes."
    )


def _value(text: str) -> str:
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"
    return text[1:-1].replace('\\"', '"') if quoted else text


def _split(text: str, separator: str) -> list[str]:
    """The pieces between those separators that are outside quotes and brackets."""
    cuts = [end for found in re.finditer(separator, _masked(text), re.I) for end in found.span()]
    return [
        text[start:end] for start, end in zip([0, *cuts[1::2]], [*cuts[::2], None], strict=True)
    ]


def _masked(text: str) -> str:
    """The text at its own length, with underscores for whatever is inside quotes or brackets."""
    masked = flat = _QUOTED.sub(lambda match: "_" * len(match[0]), text)
    for _ in range(MAX_DEPTH + 1):
        if not (innermost := list(_BRACKETED.finditer(flat))):
            return masked
        for start, end in (match.span() for match in innermost):
            flat = flat[:start] + "_" * (end - start) + flat[end:]
            masked = masked[: start + 1] + "_" * (end - start - 2) + masked[end - 1 :]
    raise InputError(f"A filter's brackets are nested at most {MAX_DEPTH} deep.")
