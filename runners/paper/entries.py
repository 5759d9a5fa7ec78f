"""Work out a paper's tables, figures and queries."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

from pydantic import Field
from sqlalchemy import Connection

from ...core.analysis.labels import Aside
from ...core.analysis.requests.plot import PlotRequest
from ...core.analysis.requests.table import TableRequest
from ...core.analysis.tables import latex, render
from ...core.analysis.tables.grid import Grid
from ...core.analysis.tables.style import decimals_of
from ...core.basics import formats
from ...core.basics.errors import InputError
from ...core.basics.hashing import digest
from ...core.settings.config import Config
from ...dashboard.drawing import build, printed
from ...dashboard.drawing.export import SUFFIXES
from ...db import questions
from ...db.engine.database import Database
from ...db.read import study_results
from ...db.sql import console, named_queries
from .folder import Made

_FORMS = {"tex": "latex", "md": "markdown", "csv": "csv"}

_MOST_ROWS, _SECONDS = 10_000, 300


class Query(Config):
    """A table from SQL."""

    sql: str | None = None
    """One SELECT over the views."""
    named: str | None = None
    """Or the name of a shipped or saved query."""
    params: dict[str, str | int | float | bool] = Field(default_factory=dict)
    """A value for each :NAME."""


def table(connection: Connection, request: TableRequest) -> Made:
    """As LaTeX, Markdown and CSV."""
    grid = questions.table(connection, request)
    return Made(source_of(grid), {key: render.write(grid, form) for key, form in _FORMS.items()})


def figure(connection: Connection, request: PlotRequest) -> Made:
    """As a chart, which is not drawn until it is needed."""
    drawing = build.drawing(connection, request)
    chart = printed.figure(drawing)
    # A table carries its notes; a figure's are for its author to put in the caption.
    notes = [note for note in drawing.grid.notes[1:] if not isinstance(note, Aside)]
    notes = [note for note in notes if note not in chart.usermeta["footer"]]
    source = source_of(drawing.grid) | {"notes": chart.notes, "chart": _fingerprint(chart)}
    return Made(source, pictures=partial(printed.pictures, chart, SUFFIXES), warnings=notes)


def query(database: Database, connection: Connection, entry: Query, looks: TableRequest) -> Made:
    """As LaTeX, Markdown and CSV. The last has every digit, and no display names."""
    if (entry.sql is None) == (entry.named is None):
        raise InputError("Give either sql or named.")
    sql = entry.sql or named_queries.find(connection, entry.named or "").sql
    found = answer(database, sql, entry.params)

    def shown(value: Any, column: str) -> Any:
        if isinstance(value, float):
            return formats.Numeral(formats.fixed(value, decimals_of(looks, column), looks.digits))
        return looks.name(value, column) if isinstance(value, str) else value

    columns = [looks.name(column) for column in found.columns]
    rows = [list(map(shown, row, found.columns)) for row in found.rows]
    above = f"{formats.markdown_text(looks.caption)}\n\n" if looks.caption else ""
    texts = {
        "tex": latex.floated(formats.to_latex(columns, rows), looks.caption or "", looks),
        "md": above + formats.to_markdown(columns, rows),
        "csv": formats.to_csv(found.columns, found.rows),
    }
    return Made({"query": sql, "params": entry.params}, texts)


def answer(database: Database, sql: str, params: Mapping[str, Any]) -> console.Answer:
    """The whole answer to a read-only query."""
    found = console.query(database, sql, _MOST_ROWS, _SECONDS, params)
    if found.truncated:
        raise InputError(f"The answer has more than {_MOST_ROWS:,} rows.")
    return found


def source_of(grid: Grid) -> dict[str, Any]:
    """The query and the runs behind a table, and behind each of its cells."""
    cells: list[dict[str, Any]] = [
        {
            "at": {key: label.value for key, label in grid.at(place).items()},
            "runs": sorted(row["run_id"] for row in cell.rows),
        }
        for place, cell in grid.cells.items()
    ]
    runs = sorted({run for cell in cells for run in cell["runs"]})
    studies = grid.request.studies
    return {"query": study_results.QUERY, "studies": studies, "cells": cells, "runs": runs}


def _fingerprint(chart: printed.PrintedChart) -> str:
    """Of all that is drawn, but for the last digits, in which two machines may differ."""
    spec = chart.to_dict(validate=False)
    spec["usermeta"] = {key: each for key, each in spec["usermeta"].items() if key != "notes"}
    del spec["$schema"]
    return digest(json.loads(json.dumps(spec), parse_float=lambda text: f"{float(text):.9g}"))
