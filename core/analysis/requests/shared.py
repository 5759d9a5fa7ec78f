"""What tables, plots and comparisons are all asked: which results, and how they are summed up."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, TypeAlias, get_args

from ...basics.dotted_keys import spell
from ...basics.errors import InputError
from ...basics.text import check_long
from ...basics.values import listed, shown
from ..filters import Filter, Where
from .options import Form, Keys, Options, Several, by_metric, joined, one_of, option, single, texts

Statistic: TypeAlias = Literal["mean", "median", "iqm", "optimality-gap"]
Pairing: TypeAlias = Literal["seed", "unit"]
Scores: TypeAlias = str | os.PathLike[str] | Mapping[Any, Sequence[float]]
"""A table with the columns `low` and `high`, or (low, high) for each task."""

STATISTICS: tuple[Statistic, ...] = get_args(Statistic)
DIRECTIONS = ("lower", "higher")


def _filters(name: str, where: Any) -> Where:
    return where if isinstance(where, Mapping | Filter) else texts(name, where)


def _scores(name: str, given: Any) -> Scores:
    if not isinstance(given, str | os.PathLike | Mapping):
        raise InputError(f"{name} takes a file or a dict, but got {shown(given)}.")
    return given


def _statistics(name: str, asked: Any) -> tuple[Statistic, ...]:
    if not (named := [one_of("statistic", each, [*STATISTICS, "all"]) for each in listed(asked)]):
        raise InputError("Name at least one statistic.")
    return STATISTICS if "all" in named else tuple(dict.fromkeys(named))


def _names(name: str, names: Any) -> dict[str, str]:
    if not isinstance(names, Mapping):
        raise InputError(f"{name} must be a dict, but got {shown(names)}.")
    return {spell(old): check_long("display name", new) for old, new in names.items()}


def _read_names(given: Iterable[str]) -> dict[str, str]:
    """An old name that holds an = goes in double quotes."""
    names = {}
    for text in given:
        if not (parts := re.fullmatch(r'(?:"([^"]*)"|([^=]*))=(.*)', text, re.S)):
            raise InputError(f"Expected --name OLD=NEW, but got {text!r}.")
        names[parts[1] or (parts[2] or "").strip()] = parts[3].strip()
    return names


def _written_names(names: Mapping[str, str]) -> list[str]:
    return [f'"{old}"={new}' if "=" in old else f"{old}={new}" for old, new in names.items()]


FILTERS = Form("FILTER", _filters)
FILE = single("FILE", _scores)
_STATISTICS = joined("NAME,...", _statistics)
_NAMES = Form("OLD=NEW", _names, _read_names, _written_names)
_VALUES = joined("VALUE,...", lambda _, values: tuple(map(spell, listed(values))))
_DIRECTIONS = by_metric("|".join(DIRECTIONS), partial(one_of, choices=DIRECTIONS))


@dataclass(frozen=True, kw_only=True)
class Request(Options):
    """What tables, figures and numbers share."""

    studies: Several = option((), "The studies to look in.", word="study")
    metric: Several = option((), "A result or a curve; one or several.")
    where: Annotated[Where, FILTERS] = option(
        (),
        "Such as 'lr < 0.01 and split = test'; one or several.",
        label="Filter",
        example="split = test and lr < 0.01",
    )
    pool: Keys = option((), "Average configs that differ in these.", unset="seeds only")
    over: Keys = option(
        (),
        "Aggregate over the tasks that these settings name.",
        unset="no tasks",
        label="Over tasks",
    )
    normalise: Annotated[Scores | None, FILE] = option(
        None, "A file with each task's low and high score."
    )
    stat: Annotated[Sequence[Statistic], _STATISTICS] = option(
        ("mean",),
        "mean, median, iqm (the interquartile mean) or optimality-gap; several, or all.",
        label="Statistic",
    )


@dataclass(frozen=True, kw_only=True)
class Ranking(Request):
    """A request whose answer says which is better."""

    better: Annotated[str | Mapping[str, str] | None, _DIRECTIONS] = option(
        None, "The direction of every metric, or of each by name.", unset="as recorded"
    )


@dataclass(frozen=True, kw_only=True)
class CompareRequest(Ranking):
    """What a comparison is asked, besides its two sides."""

    pool: Keys = option((), "Set aside these settings, which follow the seed.")
    by: Pairing | None = option(None, "What pairs values.", unset="seed; for two runs, unit")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.over and self.by:
            raise InputError(
                "Runs on different tasks are not paired, so --by cannot go with --over."
            )
        if not self.over and {"normalise", "stat"} & self.given().keys():
            raise InputError("In a comparison, --stat and --normalise need --over.")
        if len(self.stat) > 1:
            raise InputError("A comparison takes one statistic.")


@dataclass(frozen=True, kw_only=True)
class Naming(Options):
    """What keys and values are called in a table or a plot, and which come first."""

    names: Annotated[Mapping[str, str], _NAMES] = option(
        {}, "A display name for a key or a value; one or several.", word="name"
    )
    order: Annotated[Sequence[Any], _VALUES] = option((), "The values that come first, in order.")

    def name(self, text: str, key: str = "") -> str:
        """The display name of a key, or of a key's value."""
        return self.names.get(f"{key}:{text}", self.names.get(text, text))

    def place(self, text: str, key: str) -> int:
        """Where a key's value comes in `order`. Those that are not there come last."""
        found = (each for each in (f"{key}:{text}", text) if each in self.order)
        return next(map(self.order.index, found), len(self.order))
