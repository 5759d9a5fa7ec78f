"""A grid as text for people, and as tidy rows for programs."""

import math
from collections.abc import Sequence
from typing import Any

from ..basics import formats
from ..basics.dotted_keys import spell
from ..basics.formats import Bold, rounded
from .table import Cell, Grid, Key
from .variants import OF_RESULTS

TIDY = (
    "value",
    "spread",
    "low",
    "high",
    "n",
    "n_failed",
    "n_missing",
    "n_nonfinite",
    "best",
    "oracle",
    "synthetic",
    "denominator",
    "population",
    "notes",
)


def cell_text(cell: Cell, digits: int) -> str:
    """Such as '0.31 [0.2, 0.42] (n=2, 1 failed)'."""
    text = "diverged" if cell.nonfinite else rounded(cell.value, digits) if cell.n else "none"
    if cell.spread is not None:
        text += f" ± {rounded(cell.spread, max(digits - 1, 1))}"
    if cell.interval:
        text += " " + interval_text(cell.interval, digits)
    short = {"not finite": cell.nonfinite, "failed": cell.failed, "missing": cell.missing}
    return (
        f"{text} ({', '.join([f'n={cell.n}', *(f'{n} {what}' for what, n in short.items() if n)])})"
    )


def interval_text(interval: tuple[float, float], digits: int) -> str:
    """With more digits if that is what it takes to tell the two ends apart."""
    while digits < 17 and len({float(rounded(end, digits)) for end in interval}) == 1:
        digits += 1
    return f"[{rounded(interval[0], digits)}, {rounded(interval[1], digits)}]"


def wide(grid: Grid) -> tuple[list[str], list[list[Any]]]:
    """A header and rows of text. The best cells are `Bold`."""
    oracles = {
        row["method"] for cell in grid.cells.values() for _, row in cell.members if row["oracle"]
    }

    def label(key: str, value: Any) -> str:
        marked = key == "method" and value in oracles and value != "oracle"
        whole = isinstance(value, float) and value.is_integer() and key == "level"
        return "" if value is None else spell(int(value) if whole else value) + " (oracle)" * marked

    def heading(across: Key) -> str:
        parts = [
            (key, label(key, value)) for key, value in zip(grid.column_keys, across, strict=True)
        ]
        return (
            " ".join(text if key in OF_RESULTS else f"{key}={text}" for key, text in parts if text)
            or "value"
        )

    def entry(cell: Cell | None) -> str:
        text = cell_text(cell, grid.digits) if cell else ""
        return Bold(text) if cell and cell.best else text

    rows = [
        [
            *map(label, grid.row_keys, at),
            *(entry(grid.cells.get((at, across))) for across in grid.columns),
        ]
        for at in grid.rows
    ]
    return [*grid.row_keys, *map(heading, grid.columns)], rows


def tidy(grid: Grid) -> tuple[list[str], list[list[Any]]]:
    """A row for each cell, with every digit. The notes go with each, so that none is lost."""
    keys = [*grid.row_keys, *grid.column_keys]
    rows = []
    for (at, across), cell in grid.cells.items():
        about = [
            " or ".join(sorted({row[key] for _, row in cell.members}))
            for key in ("denominator", "population")
        ]
        counts = [cell.n, cell.failed, cell.missing, cell.nonfinite]
        numbers = [
            cell.value if math.isfinite(cell.value) else None,
            cell.spread,
            *(cell.interval or (None, None)),
        ]
        rows.append(
            [
                *at,
                *across,
                *numbers,
                *counts,
                cell.best,
                cell.oracle,
                cell.synthetic,
                *about,
                " ".join(grid.notes),
            ]
        )
    return [*(f"config.{key}" if key in TIDY else key for key in keys), *TIDY], rows


def write(grid: Grid, form: str) -> str:
    """CSV and JSON are tidy; Markdown and LaTeX are wide, with the notes beneath."""
    if form in ("csv", "json"):
        return formats.WRITERS[form](*tidy(grid))
    return with_notes(form, *wide(grid), grid.notes)


def with_notes(form: str, columns: Sequence[str], rows: formats.Rows, notes: Sequence[str]) -> str:
    """Markdown or LaTeX."""
    if form == "latex":
        return formats.to_latex(columns, rows, notes)
    return formats.to_markdown(columns, rows) + "".join(
        f"\n{formats.markdown_text(n)}\n" for n in notes
    )
