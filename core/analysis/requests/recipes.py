"""How to make a table or a figure again: as a command, and as an entry of a paper file."""

import json
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from ...basics.dotted_keys import spell
from ..filters import equals
from ..variants import Row

# The options that a command takes once for each value. It takes other lists joined by commas.
_REPEATED = ("metric", "where")


@dataclass(frozen=True)
class Recipe:
    """`options` have the keys of a paper file. Those that are empty are left out."""

    verb: Literal["table", "plot"]
    studies: Sequence[str]
    options: Mapping[str, Any]

    @classmethod
    def of_rows(cls, verb: Literal["table", "plot"], rows: Sequence[Row], **options: Any) -> Self:
        """The one that shows these results: rows of `v_results` or `v_unit_results`."""
        metrics = _values(rows, "metric")
        where = [f"config={each[:8]}" for each in _values(rows, "config_hash")]
        where += only(rows, ["method", "split", "condition"])
        if any(_values(rows, "axis")) and "x" not in options:
            where += only(rows, ["axis", "level"])
        return cls(verb, _values(rows, "study"), {"metric": metrics, "where": where} | options)

    def command(self) -> str:
        """For a POSIX shell."""
        words: list[str] = []
        for key, value in self._given():
            if not isinstance(value, list):
                value = [spell(value)]
            for each in value if key in _REPEATED else [",".join(value)]:
                words += [f"--{key}={each}"] if each.startswith("-") else [f"--{key}", each]
        dashed = any(name.startswith("-") for name in self.studies)
        words = [*words, "--", *self.studies] if dashed else [*self.studies, *words]
        return shlex.join(["worldlab", self.verb, *words])

    def entry(self) -> str:
        """As TOML."""
        lines = [f"[{'tables' if self.verb == 'table' else 'figures'}.mine]"]
        for key, value in [("studies", list(self.studies)), *self._given()]:
            alone = isinstance(value, list) and len(value) == 1
            written = json.dumps(value[0] if alone else value, ensure_ascii=False)
            lines.append(f"{key} = {written}".replace("\x7f", "\\u007f"))
        return "\n".join(lines)

    def _given(self) -> list[tuple[str, Any]]:
        return [(key, value) for key, value in self.options.items() if value]


def only(rows: Sequence[Row], keys: Iterable[str]) -> list[str]:
    """Filters that allow just the values which these rows have."""
    return [equals(key, value) for key in keys for value in _values(rows, key)]


def _values(rows: Sequence[Row], key: str) -> list[Any]:
    return list(dict.fromkeys(row[key] for row in rows))
