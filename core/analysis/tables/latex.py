"""A table for print, as LaTeX that needs only booktabs."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from operator import or_

from ...basics.formats import latex_line, latex_notes, latex_tabular, latex_text
from ..requests.table import Style
from .typeset import Cell, Typeset


def write(table: Typeset, style: Style) -> str:
    """A tabular; with a caption or a label, a whole float."""
    columns = list(zip(*(cells for _, cells in table.rows), strict=True))
    align = "".join("l" if any(cell.counts for cell in each) else "c" for each in columns)
    body = [
        latex_line([*map(latex_text, names), *cells])
        for (names, _), *cells in zip(table.rows, *map(_aligned, columns), strict=True)
    ]
    lines = latex_tabular(f"@{{}}{'l' * len(table.stub)}{align}@{{}}", _headings(table), body)
    text = floated("\n".join([*lines, *latex_notes(table.notes), ""]), table.caption, style)
    return "".join(f"% {latex_text(aside)}\n" for aside in table.asides) + text


def floated(tabular: str, caption: str, style: Style) -> str:
    """A tabular inside a float, if it has a caption or a label or is to span the page."""
    if not (caption or style.label or style.wide):
        return tabular
    kind = "table*" if style.wide else "table"
    lines = [rf"\begin{{{kind}}}[tb]", r"\centering"]
    lines += [rf"\caption{{{latex_text(caption)}}}"] if caption or style.label else []
    lines += [rf"\label{{{style.label}}}"] if style.label else []
    lines.append(r"\smallskip\small\setlength{\tabcolsep}{3.5pt}")
    return "\n".join([*lines, tabular + rf"\end{{{kind}}}", ""])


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
            spread = latex_text(cell.spread.replace("± ", "±"))
            text = rf"{left}{value}{right}\,{{\scriptsize {spread}{sign}{after}}}"
        else:
            text = f"{left}{value}{sign}{right}"
        found.append(f"{text} {latex_text(cell.counts)}".rstrip())
    return found


def _paddings(texts: Sequence[str]) -> list[str]:
    """For each text, the blank that makes it as wide as the others. All digits are as wide."""
    shapes = (re.sub(r"\d", "0", text).replace("± ", "±") for text in texts)
    held = [Counter(re.sub("(?<!e)-", "−", shape)) for shape in shapes]
    most = reduce(or_, held, Counter[str]())
    lacking = (latex_text("".join(sorted((most - each).elements()))) for each in held)
    return [text and rf"\phantom{{{text.replace(' ', '~')}}}" for text in lacking]
