"""Rows as CSV, JSON, Markdown and LaTeX. Text stays text in each."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from .errors import InputError

Rows: TypeAlias = Sequence[Sequence[Any]]

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, [ and * would be read as options of the \\ before it
    "*": "{*}",
    "\n": " ",
    "\r": "",
}


def cell(value: Any) -> str:
    """A value in full: a float keeps every digit, and NULL is empty."""
    return "" if value is None else value.hex() if isinstance(value, bytes) else str(value)


def rounded(value: float, digits: int = 3) -> str:
    """For reading, to so many significant digits; whole numbers stay whole."""
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:.{digits}g}"


def mean_and_spread(row: dict[str, Any]) -> str:
    """A row of `v_seed_summary` in a few characters."""
    if row["n_nonfinite"]:
        return f"not finite in {row['n_nonfinite']} of {row['n_seeds']}"
    spread = f" ± {rounded(row['std'], 2)}" if row["std"] else ""
    return rounded(row["mean"]) + spread


def escape_markdown(text: str) -> str:
    """Text that Markdown shows as it is."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.splitlines()))


def to_csv(columns: Sequence[str], rows: Rows) -> str:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""

    def safe(value: Any) -> str:
        formula = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r"))
        return f"'{value}" if formula else cell(value)

    text = io.StringIO()
    csv.writer(text).writerows([map(safe, row) for row in [columns, *rows]])
    return text.getvalue()


def to_json(columns: Sequence[str], rows: Rows) -> str:
    """A list of objects. JSON has no NaN or infinity, so those are the texts 'nan' and 'inf'."""
    if repeated := [name for name in columns if columns.count(name) > 1]:
        raise InputError(
            f"Two columns are named {repeated[0]!r}; JSON needs AS to tell them apart."
        )

    def plain(value: Any) -> Any:
        return str(value) if isinstance(value, float) and not math.isfinite(value) else value

    objects = [dict(zip(columns, map(plain, row), strict=True)) for row in rows]
    return json.dumps(objects, indent=2, ensure_ascii=False, default=cell) + "\n"


def to_markdown(columns: Sequence[str], rows: Rows) -> str:
    """A pipe table."""

    def safe(value: Any) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(cell(value).splitlines()))

    rule = ["---:" if numeric else "---" for numeric in numeric_columns(columns, rows)]
    lines = [map(safe, columns), rule, *(map(safe, row) for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def to_latex(columns: Sequence[str], rows: Rows) -> str:
    """A booktabs tabular."""

    def line(values: Sequence[Any]) -> str:
        return " & ".join(cell(value).translate(str.maketrans(_LATEX)) for value in values) + r" \\"

    align = "".join("r" if numeric else "l" for numeric in numeric_columns(columns, rows))
    head = [rf"\begin{{tabular}}{{{align}}}", r"\toprule", line(columns), r"\midrule"]
    return "\n".join([*head, *map(line, rows), r"\bottomrule", r"\end{tabular}", ""])


def numeric_columns(columns: Sequence[str], rows: Rows) -> list[bool]:
    """Which columns hold numbers, and so align right."""
    return [any(isinstance(row[i], int | float) for row in rows) for i in range(len(columns))]


WRITERS: dict[str, Callable[[Sequence[str], Rows], str]] = {
    "csv": to_csv,
    "json": to_json,
    "markdown": to_markdown,
    "latex": to_latex,
}
