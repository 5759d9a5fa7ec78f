"""Tables and comparisons as text for people, and as tidy rows for programs."""

import math
from collections.abc import Sequence
from typing import Any

from ...basics import formats
from ...basics.formats import Bold, Underlined
from .. import labels
from ..labels import Aside
from . import latex
from .grid import GROUND, STATISTIC, Grid, Label
from .notes import with_counts_in_notes
from .typeset import Cell, Typeset, typeset

Rows = tuple[list[str], list[list[Any]]]

TIDY = (
    *("value", "spread", "low", "high", "n", "n_failed", "n_missing", "n_nonfinite"),
    *("best", "oracle", "synthetic", "denominator", "population", "notes"),
)


def tidy(grid: Grid) -> Rows:
    """A row for each cell, with every digit. The notes go with each, so that none is lost."""
    keys = [key for key in [*grid.row_keys, *grid.column_keys] if key != GROUND]
    values = {key: _exactly({grid.at(place)[key] for place in grid.cells}) for key in keys}
    of_tasks = ["n_tasks", "n_tasks_missing"] if grid.request.over else []
    uneven = any(cell.uneven_ends for cell in grid.cells.values())
    of_ends = ["earliest_end", "latest_end"] if uneven else []
    of_cards = ["measure", "verdict"] if grid.verdicts else []
    rows = []
    for place, cell in grid.cells.items():
        row = [values[key][grid.at(place)[key]] for key in keys]
        row += [cell.value if math.isfinite(cell.value) else None, cell.spread]
        row += [*(cell.interval or (None, None)), cell.n, cell.failed, cell.missing, cell.nonfinite]
        row += [place in grid.best]
        row += [any(each[key] for each in cell.rows) for key in ("oracle", "synthetic")]
        row += [" or ".join(sorted({each[key] for each in cell.rows})) for key in TIDY[-3:-1]]
        row += [" ".join(grid.notes), *([len(cell.tasks), len(cell.absent)] if of_tasks else [])]
        row += (cell.uneven_ends or (None, None)) if uneven else ()
        row += [labels.metric_at(cell.rows[0]), grid.verdicts.get(place)] if of_cards else []
        rows.append(row)
    taken = [*TIDY, *of_tasks, *of_ends, *(["stat"] if STATISTIC in keys else [])]
    names = ("stat" if k == STATISTIC else f"config.{k}" if k in taken else k for k in keys)
    return [*names, *TIDY, *of_tasks, *of_ends, *of_cards], rows


def write(grid: Grid, form: str) -> str:
    """A table as a file's text. CSV and JSON are tidy; Markdown, LaTeX and HTML are wide."""
    if form in ("csv", "json"):
        return formats.WRITERS[form](*tidy(grid))
    if form == "latex":
        return _latex(grid)
    table = typeset(grid)
    if form == "html":
        return _html(table)
    above = (f"{formats.markdown_text(text)}\n\n" for text in (table.caption, table.title) if text)
    return "".join(above) + with_notes(form, *flat(table), table.notes)


def with_notes(form: str, columns: Sequence[str], rows: formats.Rows, notes: Sequence[str]) -> str:
    """Rows as Markdown or LaTeX, with the notes beneath."""
    if form == "latex":
        printed = [note for note in notes if not isinstance(note, Aside)]
        return latex.comments(notes) + formats.to_latex(columns, rows, printed)
    below = "".join(f"\n{formats.markdown_text(note)}\n" for note in notes)
    return formats.to_markdown(columns, rows) + below


def flat(table: Typeset) -> Rows:
    """One row of headings, and rows of text. The best cells are `Bold`."""

    def text(cell: Cell) -> str:
        return {"best": Bold, "second": Underlined, "": str}[cell.rank](cell)

    columns = [", ".join(filter(None, path)) for path in table.columns]
    return [*table.stub, *columns], [[*names, *map(text, cells)] for names, cells in table.rows]


def _latex(grid: Grid) -> str:
    """A table that would be too wide moves n to its notes, and then its spreads a line down."""
    if not latex.fits(table := typeset(grid), grid.request):
        table = typeset(grid := with_counts_in_notes(grid))
    if grid.request.for_print:
        return latex.write(table, grid.request)
    return with_notes("latex", *flat(table), table.notes)


def _html(table: Typeset) -> str:
    *upper, lowest = table.headings
    blank = [("", 1)] * len(table.stub)
    headings = [*(blank + row for row in upper), [(name, 1) for name in table.stub] + lowest]
    notes = (f"<p><small>{formats.html_text(note)}</small></p>" for note in table.notes)
    return "\n".join([formats.to_html(headings, flat(table)[1], table.caption), *notes, ""])


def _exactly(found: set[Label]) -> dict[Label, Any]:
    """Each label's value; or all as text, where a frame or CSV would make two of them one."""
    plain = {f: f.text if isinstance(f.value, list | dict | bool) else f.value for f in found}
    as_frame, as_csv = set(plain.values()), set(map(formats.cell, plain.values()))
    return plain if len(as_frame) == len(as_csv) == len(found) else {f: f.text for f in found}
