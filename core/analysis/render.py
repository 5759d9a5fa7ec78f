"""Tables and comparisons as text for people, and as tidy rows for programs."""

import math
from collections.abc import Sequence
from typing import Any

from ..basics import formats
from ..basics.formats import Bold, rounded
from . import labels
from .compare import Comparison
from .table import GROUND, Grid, Head, Label, heading

Rows = tuple[list[str], list[list[Any]]]

TIDY = (
    *("value", "spread", "low", "high", "n", "n_failed", "n_missing", "n_nonfinite"),
    *("best", "oracle", "synthetic", "denominator", "population", "notes"),
)


def heads(grid: Grid, side: int) -> dict[Head, dict[str, str]]:
    """The text of each key at the head of every row (side 0) or column (side 1), in order."""
    keys, found = (grid.row_keys, grid.column_keys)[side], {}
    for head in sorted({place[side] for place in grid.cells}):
        found[head] = {key: label.text for key, label in zip(keys, head, strict=True)}
    for place, cell in grid.cells.items():
        if "method" in keys and (oracle := next((r for r in cell.rows if r["oracle"]), None)):
            found[place[side]]["method"] = labels.method(oracle)
    return found


def wide(grid: Grid) -> Rows:
    """A header and rows of text. The best cells are `Bold`."""
    columns, rows = heads(grid, 1), []
    for at, texts in heads(grid, 0).items():
        rows.append(list(texts.values()))
        for place in ((at, across) for across in columns):
            text = labels.summary(grid.cells[place], grid.digits) if place in grid.cells else ""
            rows[-1].append(Bold(text) if place in grid.best else text)
    return [*grid.row_keys, *(heading(texts) or "value" for texts in columns.values())], rows


def tidy(grid: Grid) -> Rows:
    """A row for each cell, with every digit. The notes go with each, so that none is lost."""
    keys = [key for key in [*grid.row_keys, *grid.column_keys] if key != GROUND]
    values = {key: _exactly({grid.at(place)[key] for place in grid.cells}) for key in keys}
    rows = []
    for place, cell in grid.cells.items():
        row = [values[key][grid.at(place)[key]] for key in keys]
        row += [cell.value if math.isfinite(cell.value) else None, cell.spread]
        row += [*(cell.interval or (None, None)), cell.n, cell.failed, cell.missing, cell.nonfinite]
        row += [place in grid.best]
        row += [any(each[key] for each in cell.rows) for key in ("oracle", "synthetic")]
        row += [" or ".join(sorted({each[key] for each in cell.rows})) for key in TIDY[-3:-1]]
        rows.append([*row, " ".join(grid.notes)])
    return [*(f"config.{key}" if key in TIDY else key for key in keys), *TIDY], rows


def write(grid: Grid, form: str) -> str:
    """A table as a file's text. CSV and JSON are tidy; Markdown and LaTeX are wide."""
    if form in ("csv", "json"):
        return formats.WRITERS[form](*tidy(grid))
    return with_notes(form, *wide(grid), grid.notes)


def with_notes(form: str, columns: Sequence[str], rows: formats.Rows, notes: Sequence[str]) -> str:
    """Rows as Markdown or LaTeX, with the notes beneath."""
    if form == "latex":
        return formats.to_latex(columns, rows, notes)
    below = "".join(f"\n{formats.markdown_text(note)}\n" for note in notes)
    return formats.to_markdown(columns, rows) + below


def differences(found: Comparison) -> list[dict[str, Any]]:
    """Each difference of a comparison as text, without the columns that are empty."""
    rows = []
    for row in found.differences:
        interval = None if row.low is None or row.high is None else (row.low, row.high)
        size, ends = formats.within(row.difference, interval)
        chances = {"p": row.p, "Holm": row.p_holm, "P(A better)": row.p_better}
        rows.append(
            {"config": row.config, "method": row.method and labels.method(vars(row))}
            | {"measure": labels.measure(vars(row)), "A": rounded(row.a), "B": rounded(row.b)}
            | {"A − B": size if math.isfinite(row.difference) else "not finite"}
            | {"95% interval": ends}
            | {name: "" if p is None else rounded(p) for name, p in chances.items()}
            | {"n": row.n}
        )
    return [{key: row[key] for key in row if any(each[key] for each in rows)} for row in rows]


def _exactly(found: set[Label]) -> dict[Label, Any]:
    """Each label's value; or all as text, where a frame or CSV would make two of them one."""
    plain = {f: f.text if isinstance(f.value, list | dict | bool) else f.value for f in found}
    as_frame, as_csv = set(plain.values()), set(map(formats.cell, plain.values()))
    return plain if len(as_frame) == len(as_csv) == len(found) else {f: f.text for f in found}
