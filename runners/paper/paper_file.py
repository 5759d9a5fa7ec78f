"""Read a paper file."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field
from sqlalchemy import Connection

from ...core.analysis.requests.plot import PlotRequest
from ...core.analysis.requests.shared import Request
from ...core.analysis.requests.table import TableRequest
from ...core.basics.dotted_keys import flatten
from ...core.basics.errors import InputError, located, unknown
from ...core.basics.text import check_long, read_toml
from ...core.settings.config import Config, SomeNames, validate
from ...db.engine.database import Database
from . import entries
from .folder import Made, Paper
from .numbers import Number, number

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


def read(database: Database, connection: Connection, path: Path) -> tuple[Paper, Path]:
    """The paper, and the folder that it names. An InputError names the file and the entry."""
    values = _dotted(read_toml(path), "names")
    with located(path):
        top = validate(PaperFile, values, "key")
    if not 0 < sum(len(getattr(top, section)) for section in OPTIONS) <= MOST_ENTRIES:
        raise InputError(
            f"{path} must have from 1 to {MOST_ENTRIES:,} entries, such as [tables.main]."
        )
    makers: dict[str, Callable[[str, Any, Any], Made]] = {
        "tables": lambda name, own, request: entries.table(connection, request),
        "figures": lambda name, own, request: entries.figure(connection, request),
        "queries": lambda name, own, request: entries.query(database, connection, own, request),
        "numbers": partial(number, database, connection),
    }
    paper = Paper("paper", path.name, {section: {} for section in OPTIONS})
    for section, found in paper.entries.items():
        for name, keys in getattr(top, section).items():
            with located(f"{path}, [{section}.{name}]"):
                _check_name(name, section, found)
                found[name] = partial(
                    makers[section], name, *_entry(path, top, section, name, keys)
                )
    return paper, _beside(path, top.out)


def _entry(path: Path, top: PaperFile, section: str, name: str, keys: Any) -> tuple[Any, Request]:
    """Its own keys, and a request with the file's studies, names and order, and its options."""
    if not isinstance(keys, dict):
        raise InputError("Expected a table of keys.")
    keys = _dotted(keys, "where", "decimals", "better", "names")
    model: Any = {"queries": entries.Query, "numbers": Number}.get(section, Config)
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
    return own, replace(request, studies=studies, names=names, order=order)


def _check_name(name: str, section: str, earlier: Iterable[str]) -> None:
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
