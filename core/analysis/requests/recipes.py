"""How to make a table or a figure again: as a command, and as an entry of a paper file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from ..variants import Row
from .spelling import only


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


def _values(rows: Sequence[Row], key: str) -> list[Any]:
    return list(dict.fromkeys(row[key] for row in rows))
