"""A table for print, as LaTeX that needs only booktabs."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate
from operator import or_

from ...basics.formats import latex_line, latex_notes, latex_tabular, latex_text
from ..labels import Aside
from ..requests.table import Style
from .typeset import Cell, Typeset

# In points: the text of an article, and that of a page with two columns.
_ROOM, _WIDE_ROOM = 345, 480
# The average widths of a character at 10 pt and in a spread's small type.
_LETTER, _SMALL_LETTER = 5.0, 3.6


def write(table: Typeset, style: Style) -> str:
    """A tabular; with a caption or a label, a whole float."""
    columns = list(zip(*(cells for _, cells in table.rows), strict=True))
    align = "".join("l" if any(cell.counts for cell in each) else "c" for each in columns)
    stacked = not fits(table, style) and any(cell.spread for each in columns for cell in each)
    values = [[replace(c, spread="") for c in each] for each in columns] if stacked else columns
    body = []
    for (names, own), *cells in zip(table.rows, *map(_aligned, values), strict=True):
        body.append(latex_line([*map(latex_text, names), *cells]))
        if stacked:
            spreads = (cell.spread and rf"{{\scriptsize {_spread(cell)}}}" for cell in own)
            body[-1] += "[-2pt]"
            body.append(latex_line([*[""] * len(names), *spreads]))
    lines = latex_tabular(f"@{{}}{'l' * len(table.stub)}{align}@{{}}", _headings(table), body)
    printed = latex_notes([note for note in table.notes if not isinstance(note, Aside)])
    text = floated("\n".join([*lines, *printed, ""]), table.caption, style)
    return comments([*table.notes, *table.asides]) + text


def comments(notes: Sequence[str]) -> str:
    """Those of the notes that are for the author, as lines that are not typeset."""
    return "".join(f"% {latex_text(note)}\n" for note in notes if isinstance(note, Aside))


def fits(table: Typeset, style: Style) -> bool:
    """Whether a table with each cell on one line is, by an estimate, no wider than the text."""
    small = _SMALL_LETTER if style.for_print else _LETTER

    def width(cell: Cell) -> float:
        return (
            _LETTER * len(f"{cell.verdict} {cell.value} {cell.counts}".strip())
            + small * len(cell.spread)
            + 2
        )

    names = zip(table.stub, *(names for names, _ in table.rows), strict=True)
    widths = [_LETTER * max(map(len, each)) for each in names]
    for heading, *cells in zip(table.columns, *(cells for _, cells in table.rows), strict=True):
        widths.append(max(_LETTER * len(heading[-1]), *map(width, cells)))
    scale, gap = (0.925, 7) if _is_float(table.caption, style) else (1, 12)
    return scale * sum(widths) + gap * len(widths) <= (_WIDE_ROOM if style.wide else _ROOM)


def floated(tabular: str, caption: str, style: Style) -> str:
    """A tabular inside a float, if it has a caption or a label or is to span the page."""
    if not _is_float(caption, style):
        return tabular
    kind = "table*" if style.wide else "table"
    lines = [rf"\begin{{{kind}}}[tb]", r"\centering"]
    lines += [rf"\caption{{{latex_text(caption)}}}"] if caption or style.label else []
    lines += [rf"\label{{{style.label}}}"] if style.label else []
    lines.append(r"\smallskip\small\setlength{\tabcolsep}{3.5pt}")
    return "\n".join([*lines, tabular + rf"\end{{{kind}}}", ""])


def _is_float(caption: str, style: Style) -> bool:
    return bool(caption or style.label or style.wide)


def _spread(cell: Cell) -> str:
    return latex_text(cell.spread.replace("± ", "±"))


def _headings(table: Typeset) -> list[str]:
    *upper, lowest = (
        [(text, span, rf"\multicolumn{{{span}}}{{c}}{{{latex_text(text)}}}") for text, span in row]
        for row in table.headings
    )
    lines, before = [], len(table.stub)
    for row in upper:
        lines.append(latex_line([""] * before + [cell for _, _, cell in row]))
        ends = accumulate(span for _, span, _ in row)
        rules = (
            rf"\cmidrule(lr){{{before + end - span + 1}-{before + end}}}"
            for (text, span, _), end in zip(row, ends, strict=True)
            if text
        )
        lines.append(" ".join(rules))
    return [*lines, latex_line([*map(latex_text, table.stub), *(cell for _, _, cell in lowest)])]


def _aligned(column: Sequence[Cell]) -> list[str]:
    """The cells of a column, each padded so that their decimal points line up."""
    numbers = [cell for cell in column if re.match(r"-?\d", cell.value)]
    wholes = [re.split("[.e]", cell.value)[0] for cell in numbers]
    fractions = [c.value.removeprefix(whole) for c, whole in zip(numbers, wholes, strict=True)]
    paddings = map(_paddings, (wholes, fractions, [cell.spread for cell in numbers]))
    around = dict(zip(numbers, zip(*paddings, strict=True), strict=True))
    found = []
    for cell in column:
        left, right, after = around.get(cell, ("", "", ""))
        value = latex_text(cell.value)
        if cell.rank:
            # Series b is as wide as the regular one, which \bfseries is not.
            best = rf"{{\fontseries{{b}}\selectfont {value}}}"
            value = best if cell.rank == "best" else rf"\underline{{{value}}}"
        sign = cell.sign and rf"\rlap{{\textsuperscript{{{latex_text(cell.sign)}}}}}"
        if cell.spread or after:
            text = rf"{left}{value}{right}\,{{\scriptsize {_spread(cell)}{sign}{after}}}"
        else:
            text = f"{left}{value}{sign}{right}"
        if any(each.verdict for each in column):
            text = rf"\makebox[1.1em][l]{{{latex_text(cell.verdict)}}}{text}"
        found.append(f"{text} {latex_text(cell.counts)}".rstrip())
    return found


def _paddings(texts: Sequence[str]) -> list[str]:
    """For each text, the blank that makes it as wide as the others. All digits are as wide."""
    shapes = (re.sub(r"\d", "0", text).replace("± ", "±") for text in texts)
    held = [Counter(re.sub("(?<!e)-", "−", shape)) for shape in shapes]
    most = reduce(or_, held, Counter[str]())
    lacking = (latex_text("".join(sorted((most - each).elements()))) for each in held)
    return [text and rf"\phantom{{{text.replace(' ', '~')}}}" for text in lacking]
