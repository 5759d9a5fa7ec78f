"""The numbers in a paper's sentences, as LaTeX macros."""

import math
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field
from sqlalchemy import Connection

from ...core.analysis import fairness, labels
from ...core.analysis.requests.shared import CompareRequest, Pairing
from ...core.analysis.requests.table import TableRequest
from ...core.analysis.tables import notes as table_notes
from ...core.analysis.tables import style
from ...core.analysis.variants import Variant, caveats
from ...core.basics import formats
from ...core.basics.errors import InputError, listing
from ...core.settings.config import Config
from ...db import questions
from ...db.engine.database import Database
from .entries import answer, source_of
from .folder import Made

_Found = tuple[str, dict[str, Any], list[str]]
"""A number's text, its source, and warnings."""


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


def number(
    database: Database, connection: Connection, name: str, entry: Number, request: TableRequest
) -> Made:
    """Its `tex` is one line that defines the macro."""
    if entry.sql is not None:
        text, source, warnings = _from_sql(database, entry, request)
    else:
        find = _from_comparison if entry.compare else _from_cell
        text, source, warnings = find(connection, entry, request)
    # A box keeps a value and its spread on one line, and works in mathematics too.
    line = rf"\newcommand{{\{name}}}{{\mbox{{{formats.latex_text(text)}}}}}"
    return Made(source | {"text": text}, {"tex": line}, warnings=warnings)


def _from_cell(connection: Connection, entry: Number, request: TableRequest) -> _Found:
    grid = questions.table(connection, request)
    if len(grid.cells) > 1:
        raise InputError(
            f"That is {len(grid.cells)} numbers; narrow it to one of {grid.choices()}."
        )
    ((place, cell),) = grid.cells.items()
    notes = [note for note in grid.notes[1:] if not isinstance(note, labels.Aside)]
    if not math.isfinite(cell.value) and entry.show != "n":
        raise InputError(" ".join([f"There is no value ({labels.counts(cell)}).", *notes]))
    value, after = grid.estimate(place)
    texts = {"value": value, "full": f"{value} {after}".strip(), "n": str(cell.n)}
    sizes = dict(zip(("low", "high"), cell.interval or (), strict=False))
    sizes |= {} if cell.spread is None else {"spread": cell.spread}
    texts |= {key: style.number(request, size, cell.rows[0]) for key, size in sizes.items()}
    source = source_of(grid) | {"notes": grid.notes}
    used = [sample.variant for sample in cell.samples]
    return _chosen(texts, entry), source, _warnings(used, table_notes.on_tasks(grid))


def _from_comparison(connection: Connection, entry: Number, request: TableRequest) -> _Found:
    studies, names = request.studies, entry.compare or ("", "")
    found = questions.comparison(connection, names, request.to(CompareRequest, by=entry.by))
    if len(found.differences) > 1:
        parts = ((row.config, row.method, labels.measure(vars(row))) for row in found.differences)
        choices = listing(f"[{' '.join(filter(None, each))}]" for each in parts)
        raise InputError(
            f"That is {len(found.differences)} numbers; narrow it to one of {choices}."
        )
    (row,) = found.differences
    sizes = {"value": row.difference, "low": row.low, "high": row.high}
    sizes |= {"p": row.p, "p-better": row.p_better}
    texts = {k: _text(v, request) for k, v in sizes.items() if v is not None and math.isfinite(v)}
    if {"value", "low", "high"} <= texts.keys():
        texts["full"] = "{value} [{low}, {high}]".format(**texts)
    used = [each for side in found.given.values() for each in side if each.results]
    runs = {row["run_id"] for each in used for row in each.results}
    source = {"compare": names, "studies": studies, "runs": sorted(runs), "notes": found.notes}
    source["fairness"] = [found.fairness.heading, *found.fairness.sentences]
    warnings = _warnings(used, found.fairness.differences)
    return _chosen(texts | {"n": str(row.n)}, entry), source, warnings


def _from_sql(database: Database, entry: Number, looks: TableRequest) -> _Found:
    found = answer(database, entry.sql or "", entry.params)
    if (len(found.rows), len(found.columns)) != (1, 1):
        raise InputError(
            f"Expected one value, but got {len(found.rows):,} × {len(found.columns)} of them."
        )
    value = found.rows[0][0]
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        raise InputError(f"The query gave {'NULL' if value is None else value}.")
    plain = looks.decimals is None and not looks.percent
    if isinstance(value, float) or (isinstance(value, int) and not plain):
        text = _text(value, looks)
    else:
        text = looks.name(value) if isinstance(value, str) else formats.cell(value)
    return text, {"query": entry.sql, "params": entry.params}, []


def _warnings(used: Sequence[Variant], more: Sequence[str]) -> list[str]:
    """What a table would say beside this number, and a macro cannot."""
    rows = [row for each in used for row in each.results]
    notes = [*labels.origins(rows), *fairness.oracles(rows), *more]
    notes += [sentence for each in used for sentence in caveats([each])]
    return [note for note in dict.fromkeys(notes) if not isinstance(note, labels.Aside)]


def _text(value: float, looks: TableRequest) -> str:
    """A number that is not a table's cell, and so has no metric of its own."""
    return style.number(looks, value, {"metric": "", "quantity": ""})


def _chosen(texts: dict[str, str], entry: Number) -> str:
    if entry.show not in texts:
        raise InputError(f"It has no {entry.show} to show, only {listing(texts)}.")
    return texts[entry.show]
