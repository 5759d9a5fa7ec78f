"""Rows as CSV, JSON, Markdown, LaTeX and HTML. Text stays text in each."""

import csv
import io
import json
import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache
from html import escape
from typing import Any, TypeAlias

from .errors import InputError

Rows: TypeAlias = Sequence[Sequence[Any]]

# Beyond ASCII, pdflatex sets these as they are with no extra package.
_LATIN = re.compile("[À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]")
# Nearly half of pylatexenc's commands need a package. Those for these characters need none.
_SETTABLE = re.compile("[ -~±\u0391-\u03a1\u03a3-\u03c9–—\u2018\u2019“”…−≈≠≤≥∞√]")
# pylatexenc leaves these as they are, or takes them from a font that may only be there as bitmaps.
_LATEX = {
    "[": "{[}",  # at the start of a row, [ and * would be read as options of the \\ before it
    "*": "{*}",
    "|": r"\textbar{}",
    "`": r"\`{}",
    "\n": " ",
    "\t": " ",
    "\r": "",
    "\u00a0": "~",
    "\u2009": r"\,",
    "\u202f": r"\,",
    "²": "$^2$",
    "✓": r"$\surd$",
    "✗": r"$\times$",
}
_SIGNS = "times div cdot to uparrow downarrow dagger ddagger mathsection mathparagraph mu"
_LATEX |= {sign: f"$\\{name}$" for sign, name in zip("×÷·→↑↓†‡§¶µ", _SIGNS.split(), strict=True)}


class Bold(str):
    """A cell to be emphasised."""


class Underlined(str):
    """A cell to be emphasised less."""


class Numeral(str):
    """A number that has been rounded already, and still aligns as one."""


def cell(value: Any) -> str:
    """A value in full: a float keeps every digit, and NULL is empty."""
    return "" if value is None else value.hex() if isinstance(value, bytes) else str(value)


def rounded(value: float, digits: int = 3) -> str:
    """For reading: so many significant digits, trailing zeros too. Whole numbers stay whole."""
    if abs(value) < 1e9 and (value == round(value) or abs(value) >= 10 ** (digits - 1)):
        return f"{value + 0.0:.0f}"
    return f"{value:#.{digits}g}".replace(".e", "e").removesuffix(".")


def fixed(value: float, decimals: int | None, digits: int = 3) -> str:
    """With so many decimals, and no sign on a zero. With none given, or if huge, as `rounded`."""
    if decimals is None or not abs(value) < 1e15:
        return rounded(value, digits)
    return f"{value:z.{decimals}f}"


def within(value: float, interval: tuple[float, float] | None, digits: int = 3) -> tuple[str, str]:
    """A value and its interval, with enough digits for the ends to differ and hold the value."""
    if interval is None:
        return rounded(value, digits), ""
    while digits < 17 and len({float(rounded(end, digits)) for end in interval}) == 1:
        digits += 1
    low, high = (rounded(end, digits) for end in interval)
    return rounded(value, digits), f"[{low}, {high}]"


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
    """Rows as JSON objects. JSON has no NaN or infinity, so those are the texts 'nan' and 'inf'."""
    if repeated := [name for name in columns if columns.count(name) > 1]:
        raise InputError(
            f"Two columns are named {repeated[0]!r}; JSON needs AS to tell them apart."
        )

    def plain(value: Any) -> Any:
        return str(value) if isinstance(value, float) and not math.isfinite(value) else value

    objects = [dict(zip(columns, map(plain, row), strict=True)) for row in rows]
    return json.dumps(objects, indent=2, ensure_ascii=False, default=cell) + "\n"


def markdown_text(value: Any) -> str:
    """Escaped no more than a table needs, so that the source stays readable."""
    text = re.sub(r"([\\`*_<>|&~$#]|\](?=[(\[:]))", r"\\\1", " ".join(cell(value).splitlines()))
    if isinstance(value, Underlined):
        return f"<ins>{text}</ins>"
    return f"**{text}**" if isinstance(value, Bold) else text


def html_text(value: Any) -> str:
    """Text that a browser shows as it is."""
    tag = "b" if isinstance(value, Bold) else "u" if isinstance(value, Underlined) else ""
    return f"<{tag}>{escape(value)}</{tag}>" if tag else escape(cell(value))


def latex_text(value: Any) -> str:
    """Text that pdflatex sets as it is; a character that it has no glyph for is named by number."""
    text = "".join(map(_latex_character, unicodedata.normalize("NFC", cell(value))))
    text = re.sub(r"(?<![\w$-])-(?=\d)", "$-$", text)
    return rf"{{\bfseries\boldmath {text}}}" if isinstance(value, Bold) else text


@cache
def _latex_character(character: str) -> str:
    from pylatexenc.latexencode import unicode_to_latex

    if character in _LATEX or _LATIN.match(character):
        return _LATEX.get(character, character)
    if not _SETTABLE.match(character):
        return f"(U+{ord(character):04X})"
    command = unicode_to_latex(character, replacement_latex_protection="braces-after-macro")
    return re.sub(r"\\ensuremath\{(.*)\}", r"$\1$", command)


def to_markdown(columns: Sequence[str], rows: Rows) -> str:
    """Rows as a Markdown pipe table."""
    rule = ["---:" if numeric else "---" for numeric in numeric_columns(columns, rows)]
    lines = [map(markdown_text, columns), rule, *(map(markdown_text, row) for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def to_latex(columns: Sequence[str], rows: Rows, notes: Sequence[str] = ()) -> str:
    """A booktabs tabular, with any notes in small type beneath it."""
    align = "".join("r" if numeric else "l" for numeric in numeric_columns(columns, rows))
    head, *body = (latex_line(list(map(latex_text, row))) for row in [columns, *rows])
    return "\n".join([*latex_tabular(align, [head], body), *latex_notes(notes), ""])


def latex_line(cells: Sequence[str]) -> str:
    """Cells that are LaTeX already, as a row."""
    # booktabs would read a bracket at the start of a row as an option of the rule above.
    return re.sub(r"^\(", "{(}", " & ".join(cells)) + r" \\"


def latex_tabular(align: str, head: Sequence[str], body: Sequence[str]) -> list[str]:
    """The lines of a tabular, with booktabs' rules."""
    opening = [rf"\begin{{tabular}}{{{align}}}", r"\toprule"]
    return [*opening, *head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]


def latex_notes(notes: Sequence[str]) -> list[str]:
    """A line of small type for each."""
    return [rf"\par{{\footnotesize\raggedright {latex_text(note)}\par}}" for note in notes]


def to_html(headings: Sequence[Sequence[tuple[str, int]]], rows: Rows, caption: str = "") -> str:
    """A table element. A heading is its text and the number of columns that it spans."""

    def spanning(text: str, span: int) -> str:
        wide = f' colspan="{span}" style="text-align:center"' if span > 1 else ""
        return f"<th{wide}>{escape(text)}</th>"

    head = "".join(f"<tr>{''.join(spanning(*each) for each in row)}</tr>\n" for row in headings)
    body = "".join(f"<tr>{''.join(f'<td>{html_text(v)}</td>' for v in row)}</tr>\n" for row in rows)
    above = f"<caption>{escape(caption)}</caption>\n" if caption else ""
    return f"<table>\n{above}<thead>\n{head}</thead>\n<tbody>\n{body}</tbody>\n</table>"


def numeric_columns(columns: Sequence[str], rows: Rows) -> list[bool]:
    """Which columns hold numbers, and so align right."""
    kinds = (int, float, Numeral)
    return [any(isinstance(row[i], kinds) for row in rows) for i in range(len(columns))]


WRITERS: dict[str, Callable[[Sequence[str], Rows], str]] = {
    "csv": to_csv,
    "json": to_json,
    "markdown": to_markdown,
    "latex": to_latex,
}
