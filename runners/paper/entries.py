"""Work out a paper's tables, figures and queries."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from ...core.analysis.labels import Aside
from ...core.analysis.requests.plot import PlotRequest
from ...core.analysis.tables import latex, render
from ...core.analysis.tables.grid import Grid, Layout
from ...core.analysis.tables.style import Style
from ...core.basics import formats
from ...core.basics.errors import InputError
from ...core.basics.values import listed
from ...dashboard.drawing import build, printed
from ...dashboard.report.contents import source_of
from ...db import questions
from ...db.engine.database import Database
from ...db.sql import console, named_queries
from .paper_file import Figure, OfResults, Paper, Query, Table

_MOST_ROWS, _SECONDS = 10_000, 300
_FORMS = {"tex": "latex", "md": "markdown", "csv": "csv"}


@dataclass(frozen=True)
class Made:
    """One entry. `source` goes in the manifest, and `warnings` to whoever writes the paper."""

    source: dict[str, Any]
    texts: dict[str, str] = field(default_factory=dict)
    """By suffix."""
    chart: printed.Figure | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Maker:
    """A paper, and the database that it is made from."""

    database: Database
    connection: Connection
    paper: Paper

    def table(self, name: str, entry: Table) -> Made:
        """As LaTeX, Markdown and CSV."""
        looks = entry.model_dump(include=set(Style.__dataclass_fields__) - {"order"})
        looks["label"] = _label(name, entry.label, entry.caption or entry.notes == "caption")
        layout = Layout(
            rows=listed(entry.rows),
            columns=listed(entry.columns),
            spread=entry.spread,
            digits=entry.digits,
            better=entry.better,
            style=self.style(entry.order, **looks),
            **self.summarised(entry),
        )
        grid = self.grid(entry, layout)
        texts = {suffix: render.write(grid, form) for suffix, form in _FORMS.items()}
        return Made(source_of(grid, self.studies(entry)), texts)

    def figure(self, name: str, entry: Figure) -> Made:
        """As a chart, which is not drawn until it is needed."""
        own = entry.model_dump(include=set(PlotRequest.__dataclass_fields__))
        own |= {key: listed(own[key]) for key in ("color", "facet", "pool", "over")}
        own["normalise"] = self._reference(entry)
        plot = PlotRequest(**own, style=self.style(entry.order))
        studies = self.studies(entry)
        built = build.figure(self.connection, studies, listed(entry.metric), entry.where, plot)
        # A table carries its notes; a figure's are for its author to put in the caption.
        notes = [note for note in built.grid.notes[1:] if not isinstance(note, Aside)]
        notes = [note for note in notes if note not in built.chart.usermeta["footer"]]
        source = source_of(built.grid, studies) | {"notes": built.chart.notes}
        return Made(source, chart=built.chart, warnings=notes)

    def query(self, name: str, entry: Query) -> Made:
        """As LaTeX, Markdown and CSV. The last has every digit, and no display names."""
        if (entry.sql is None) == (entry.named is None):
            raise InputError("Give either sql or named.")
        sql = entry.sql or named_queries.find(self.connection, entry.named or "").sql
        answer, label = self.answer(sql, entry.params), _label(name, entry.label, entry.caption)
        style = self.style(caption=entry.caption, label=label, wide=entry.wide)

        def shown(value: Any, column: str) -> Any:
            if isinstance(value, float):
                return formats.Numeral(formats.fixed(value, entry.decimals, entry.digits))
            return style.name(value, column) if isinstance(value, str) else value

        columns = [style.name(column) for column in answer.columns]
        rows = [list(map(shown, row, answer.columns)) for row in answer.rows]
        above = f"{formats.markdown_text(entry.caption)}\n\n" if entry.caption else ""
        texts = {
            "tex": latex.floated(formats.to_latex(columns, rows), entry.caption or "", style),
            "md": above + formats.to_markdown(columns, rows),
            "csv": formats.to_csv(answer.columns, answer.rows),
        }
        return Made({"query": sql, "params": entry.params}, texts)

    def answer(self, sql: str, params: Mapping[str, Any]) -> console.Answer:
        """The whole answer to a read-only query."""
        answer = console.query(self.database, sql, _MOST_ROWS, _SECONDS, params)
        if answer.truncated:
            raise InputError(f"The answer has more than {_MOST_ROWS:,} rows.")
        return answer

    def grid(self, entry: OfResults, layout: Layout) -> Grid:
        """The cells that an entry asks for."""
        asked = (self.studies(entry), listed(entry.metric), entry.where, layout)
        return questions.table(self.connection, *asked)

    def studies(self, entry: OfResults) -> list[str]:
        """An entry's own, or else the file's."""
        if not (studies := listed(entry.studies or self.paper.top.studies)):
            raise InputError("Name its studies, here or at the top of the file.")
        return studies

    def style(self, order: tuple[Any, ...] = (), **looks: Any) -> Style:
        """With the paper's display names and order."""
        return Style(self.paper.top.names, (*order, *self.paper.top.order), **looks)

    def summarised(self, entry: OfResults) -> dict[str, Any]:
        """The fields of a `Layout` that say how values become one number."""
        keys = {"pool": listed(entry.pool), "over": listed(entry.over)}
        return keys | {"statistic": entry.stat, "normalise": self._reference(entry)}

    def _reference(self, entry: OfResults) -> Path | None:
        return None if entry.normalise is None else self.paper.beside(entry.normalise)


def _label(name: str, label: str | None, captioned: object) -> str | None:
    return label or (f"tab:{name}" if captioned else None)
