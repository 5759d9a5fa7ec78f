"""Rows as CSV, JSON, Markdown, LaTeX and HTML. Text stays text in each."""

import csv
import io
import json
import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from html import escape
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
_LATEX |= {
    "±": r"$\pm$",
    "×": r"$\times$",
    "÷": r"$\div$",
    "−": "$-$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
}
_LATEX |= {
    "²": "$^2$",
    "·": r"$\cdot$",
    "→": r"$\to$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "†": r"$\dagger$",
    "‡": r"$\ddagger$",
    "§": r"$\mathsection$",
    "¶": r"$\mathparagraph$",
    "—": "---",
    "\u2019": "'",
    "µ": r"$\mu$",
    "–": "--",
    "\t": " ",
    '"': "''",
    "`": r"\`{}",
}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi - pi rho -"
_GREEK += " sigma tau upsilon phi chi psi omega"
_LATEX |= {chr(0x3B1 + i): f"$\\{name}$" for i, name in enumerate(_GREEK.split()) if name != "-"}
_LATEX["Δ"] = r"$\Delta$"
# Beyond ASCII, pdflatex sets these with no extra package.
_LATIN = re.compile("[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]")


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
    text = "".join(
        _LATEX[c] if c in _LATEX else c if _LATIN.match(c) else f"(U+{ord(c):04X})"
        for c in unicodedata.normalize("NFC", cell(value))
    )
    text = re.sub(r"(?<![\w$-])-(?=\d)", "$-$", text)
    return rf"{{\bfseries\boldmath {text}}}" if isinstance(value, Bold) else text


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
