"""What a search for runs asks, from the text that people type."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..basics.errors import InputError

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_CONDITION = re.compile(rf"\s*((?:{_QUOTED}|[^<>=!~])+?)\s*(<=|>=|!=|==?|<|>|~)\s*(.*?)\s*", re.S)
_MAX_TEXT = 5000


@dataclass(frozen=True)
class Condition:
    """`test` is <, <=, >, >=, ~ (contains), != or =. With = any of several values will do."""

    key: str
    test: str
    values: Sequence[Any]


@dataclass(frozen=True)
class Search:
    """A sort key that starts with - is descending. Ties, and no keys, give the latest first."""

    where: Sequence[Condition] = ()
    sort: Sequence[str] = ()
    text: str = ""

    @property
    def studies(self) -> list[str]:
        """Those that it is limited to, if any."""
        named = (c for c in self.where if (c.key, c.test) == ("study", "="))
        return [str(value).replace("\0", "") for each in named for value in each.values]


def parse(where: str | Iterable[str] | Mapping[str, Any] | None) -> list[Condition]:
    """Conditions such as 'lr < 1e-3 and optimiser = adam', or a mapping of keys to equal."""
    if isinstance(where, Mapping):
        return [_equal(key, value) for key, value in where.items()]
    found = []
    for text in [where] if isinstance(where, str) else where or ():
        if len(text) > _MAX_TEXT:
            raise InputError(f"A filter is at most {_MAX_TEXT:,} characters long.")
        joints = [m for m in re.finditer(rf"{_QUOTED}|\s(and|or)\s", text, re.I) if m[1]]
        if any(joint[1].lower() == "or" for joint in joints):
            raise InputError(
                f"Filters are joined by 'and' alone, but got {text!r}; quote any text."
            )
        ends = [0, *(end for joint in joints for end in joint.span()), len(text)]
        for start, end in zip(ends[::2], ends[1::2], strict=True) if text.strip() else ():
            if not (match := _CONDITION.fullmatch(text[start:end])) or match[3][:1] in "<>=":
                raise InputError(f"Expected a filter such as 'lr < 0.01', but got {text!r}.")
            key, test, value = match.groups()
            quoted = len(value) > 1 and value[0] == value[-1] in "\"'"
            found.append(
                Condition(key, test.replace("==", "="), [value[1:-1] if quoted else value])
            )
    return found


def equal(**wanted: Any) -> list[Condition]:
    """A condition for each value that is not None. A list allows each of its values."""
    return [_equal(key, value) for key, value in wanted.items() if value is not None]


def _equal(key: str, value: Any) -> Condition:
    return Condition(key, "=", value if isinstance(value, list | tuple) else [value])
