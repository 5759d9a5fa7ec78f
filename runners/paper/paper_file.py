"""The keys of a paper file."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from ...core.analysis.requests.plot import PlotRequest
from ...core.analysis.requests.shared import Pairing, Request
from ...core.analysis.requests.table import TableRequest
from ...core.basics.dotted_keys import flatten
from ...core.basics.errors import InputError, unknown
from ...core.basics.text import check_long, read_toml
from ...core.settings.config import Config, SomeNames, validate

MOST_ENTRIES = 2000

_OF_VALUES = ("digits", "decimals", "percent")
_OF_RESULTS = (*Request.options(), "better", *_OF_VALUES)
# For each section, the options of a table or plot that its entries take.
OPTIONS = {
    "tables": tuple(TableRequest.options()),
    "figures": tuple(PlotRequest.options()),
    "queries": ("digits", "decimals", "caption", "label", "wide"),
    "numbers": (*_OF_RESULTS, "spread", "spread_as"),
}


class Query(Config):
    """A table from SQL."""

    sql: str | None = None
    """One SELECT over the views."""
    named: str | None = None
    """Or the name of a shipped or saved query."""
    params: dict[str, str | int | float | bool] = Field(default_factory=dict)
    """A value for each :NAME."""


class Number(Config):
    """One cell of a table, one row of a comparison, or one value from SQL."""

    compare: tuple[str, str] | None = None
    """A and B, as for `worldlab compare`."""
    by: Pairing | None = None
    """What pairs the values of a comparison."""
    sql: str | None = None
    """A query that gives one value."""
    params: dict[str, str | int | float | bool] = Field(default_factory=dict)
    """A value for each :NAME."""
    show: Literal["value", "full", "spread", "low", "high", "n", "p", "p-better"] = "value"
    """full is the value with its spread. The value of a comparison is A − B."""


class PaperFile(Config):
    """The top of the file."""

    out: str = "generated"
    """The folder to write, relative to the paper file."""
    studies: SomeNames = ()
    """For every entry that names none."""
    order: tuple[str | int | float | bool, ...] = ()
    """The values that come first, in order."""
    names: dict[str, str] = Field(default_factory=dict)
    """A display name for any key or value."""
    tables: dict[str, Any] = Field(default_factory=dict)
    """Each becomes tables/NAME.tex, .md and .csv."""
    figures: dict[str, Any] = Field(default_factory=dict)
    """Each becomes figures/NAME.pdf, .svg and .png."""
    queries: dict[str, Any] = Field(default_factory=dict)
    """Each becomes queries/NAME.tex, .md and .csv."""
    numbers: dict[str, Any] = Field(default_factory=dict)
    """Each becomes the macro \\NAME in numbers.tex."""


@dataclass(frozen=True)
class Entry:
    """`own` has the keys of a query or number that are not options of its `request`."""

    section: str
    name: str
    request: Any
    own: Any = None


def read(path: Path) -> tuple[Path, list[Entry]]:
    """The folder to write, and every entry. An InputError names the file and the entry."""
    values = _dotted(read_toml(path), "names")
    try:
        top = validate(PaperFile, values, "key")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not 0 < sum(len(getattr(top, section)) for section in OPTIONS) <= MOST_ENTRIES:
        raise InputError(
            f"{path} must have from 1 to {MOST_ENTRIES:,} entries, such as [tables.main]."
        )
    entries: list[Entry] = []
    for section in OPTIONS:
        for name, keys in getattr(top, section).items():
            try:
                _check_name(name, section, [e.name for e in entries if e.section == section])
                if not isinstance(keys, dict):
                    raise InputError("Expected a table of keys.")
                keys = _dotted(keys, "where", "decimals", "better", "names")
                entries.append(_entry(path, top, section, name, keys))
            except InputError as error:
                raise InputError(f"{path}, [{section}.{name}]: {error}") from None
    return _beside(path, top.out), entries


def _entry(path: Path, top: PaperFile, section: str, name: str, keys: dict[str, Any]) -> Entry:
    """With the file's studies, display names and order, and the defaults that suit a paper."""
    model: Any = {"queries": Query, "numbers": Number}.get(section, Config)
    known = [*OPTIONS[section], *model.model_fields]
    for key in (key for key in keys if key not in known):
        raise InputError(unknown("key", key, known))
    own = validate(model, {k: v for k, v in keys.items() if k in model.model_fields}, "key")
    if section == "numbers":
        _check_number(own, keys)
    options = {key: value for key, value in keys.items() if key not in model.model_fields}
    if section == "tables":
        options.setdefault("headings", "grouped")
    if options.get("caption") or options.get("notes") == "caption":
        options["label"] = options.get("label") or f"tab:{name}"
    if "normalise" in options:
        options["normalise"] = _beside(path, check_long("file's name", options["normalise"]))
    request = (PlotRequest if section == "figures" else TableRequest)(**options)
    studies = request.studies or top.studies
    if not studies and section != "queries" and "sql" not in keys:
        raise InputError("Name its studies, here or at the top of the file.")
    names, order = {**top.names, **request.names}, (*request.order, *top.order)
    return Entry(section, name, replace(request, studies=studies, names=names, order=order), own)


def _check_name(name: str, section: str, earlier: list[str]) -> None:
    if section == "numbers":
        if not re.fullmatch("(?!end)[A-Za-z]{1,80}", name):
            raise InputError("A LaTeX macro has only letters, and cannot start with end.")
    elif not re.fullmatch("[A-Za-z0-9_-]{1,80}", name):
        raise InputError("A name has up to 80 letters, digits, - and _.")
    elif name.lower() in map(str.lower, earlier):
        raise InputError("Another has this name but for its case, as its files would.")


def _check_number(number: Number, keys: dict[str, Any]) -> None:
    """A key that would have no effect is a mistake."""
    kind, taken = "a table's cell", (*OPTIONS["numbers"], "show")
    if number.sql is not None:
        kind, taken = "a query", (*_OF_VALUES, "sql", "params")
    elif number.compare:
        kind, taken = "a comparison", (*_OF_RESULTS, "show", "compare", "by")
    for key in (key for key in keys if key not in taken):
        raise InputError(f"The key {key!r} does not go with a number from {kind}.")
    if any(isinstance(keys.get(key), dict | list | str) for key in _OF_VALUES):
        raise InputError(
            "One number has one choice of decimals and percent, with no metric's name."
        )


def _beside(path: Path, name: str) -> Path:
    return path.parent / Path(name.replace("\\", "/")).expanduser()


def _dotted(values: dict[str, Any], *keys: str) -> dict[str, Any]:
    """TOML reads an unquoted optim.lr as a table in a table, but under these keys it is a name."""
    return values | {key: flatten(values[key]) for key in keys if isinstance(values.get(key), dict)}
