"""A grid's texts in their places: what every format then writes in its own way."""

import re
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from .. import labels
from ..variants import OF_RESULTS
from . import notes
from .grid import BARE, STATISTIC, Grid, Head, Label, Place, heading
from .style import in_percent

_ARROWS = {"higher": " ↑", "lower": " ↓"}


@dataclass(frozen=True)
class Cell:
    """A cell has either its `counts`, such as '(n=3)', or a `sign` that a note explains."""

    value: str = ""
    spread: str = ""
    counts: str = ""
    sign: str = ""
    rank: Literal["best", "second", ""] = ""
    verdict: str = ""

    def __str__(self) -> str:
        return (
            " ".join(filter(None, [self.verdict, self.value, self.spread, self.counts])) + self.sign
        )


@dataclass(frozen=True)
class Typeset:
    """`stub` heads the rows' labels. `columns` has each column's headings, from the top down.

    `title` is what all the columns' headings would share.
    """

    stub: list[str]
    title: str
    columns: list[tuple[str, ...]]
    rows: list[tuple[list[str], list[Cell]]]
    caption: str
    notes: list[str]
    asides: list[str]
    """Notes for the author, if the caption took the others."""

    @property
    def headings(self) -> list[list[tuple[str, int]]]:
        """Each row of headings, as texts with the number of columns that each spans."""
        paths = [(self.title, *each) if self.title else each for each in self.columns]
        return [
            [(path[-1], len(list(alike))) for path, alike in groupby(p[:depth] for p in paths)]
            for depth in range(1, len(paths[0]) + 1)
        ]


def typeset(grid: Grid) -> Typeset:
    """Lay out a grid as its style asks."""
    style, signs = grid.request, notes.signs(grid)
    # A row needs the setting for its name, unless the method's is there too.
    left_out = repeating_the_method(grid) if "method" in grid.row_keys else set()
    if len(grid.row_keys) - len(left_out) > 1 and not any(
        cell.oracle or cell.rows[0]["method"] for cell in grid.cells.values()
    ):
        left_out.add("method")
    rows, columns = (_annotated(grid, side, left_out) for side in (0, 1))
    flat: list[tuple[str, ...]] = [(heading(each, style) or "value",) for each in columns.values()]
    title, paths = _grouped(grid, columns) if style.grouped else ("", flat)
    caption, below, asides = style.caption or "", grid.notes, list[str]()
    if style.notes == "caption":
        asides = [note for note in grid.notes if isinstance(note, labels.Aside)]
        caption = " ".join(filter(None, [caption, *(n for n in grid.notes if n not in asides)]))
        below = []
    body = [
        (list(texts.values()), [_cell(grid, (row, column), signs) for column in columns])
        for row, texts in rows.items()
    ]
    stub = [style.name(key) for key in grid.row_keys if key not in left_out]
    return Typeset(stub, title, paths, body, caption, below, asides)


def titled(key: str, label: Label, text: str, grid: Grid) -> str:
    """A label as a heading of its own. A bare number or flag would not say what it is."""
    speaks = key in BARE or isinstance(label.value, str) or label.shown != label.text
    return text if speaks or not text else f"{grid.request.name(key)} = {text}"


def _cell(grid: Grid, place: Place, signs: dict[str, str]) -> Cell:
    if place not in grid.cells:
        return Cell()
    counts = labels.counts(grid.cells[place])
    return Cell(
        *grid.estimate(place),
        counts="" if signs else f"({counts})",
        sign=signs.get(counts, ""),
        rank="best" if place in grid.best else "second" if place in grid.second else "",
        verdict=grid.verdicts.get(place, ""),
    )


def _annotated(grid: Grid, side: int, left_out: set[str]) -> dict[Head, dict[str, str]]:
    """The heads of a side, with the unit and direction after each metric or statistic."""
    style, heads = grid.request, grid.heads(side)
    measured = "experiment" if grid.verdicts else "metric"
    directed = STATISTIC if STATISTIC in grid.column_keys else measured
    ways: dict[Label, set[str]] = {}
    for place, cell in grid.cells.items():
        ways.setdefault(grid.at(place)[directed], set()).add(cell.better)
    for head, place in {place[side]: place for place in grid.cells}.items():
        texts, way = heads[head], ways[grid.at(place)[directed]]
        if measured in texts and in_percent(style, grid.cells[place].rows[0]):
            texts[measured] += " (%)"
        if directed in texts and style.arrows and len(way) == 1:
            texts[directed] += _ARROWS.get(min(way), "")
        heads[head] = {key: text for key, text in texts.items() if key not in left_out}
    return heads


def _grouped(grid: Grid, heads: dict[Head, dict[str, str]]) -> tuple[str, list[tuple[str, ...]]]:
    """What all columns share, and each column's headings for the keys that vary."""
    columns = [
        {
            key: titled(key, label, texts[key], grid)
            for key, label in zip(grid.column_keys, head, strict=True)
            if key in texts
        }
        for head, texts in heads.items()
    ]
    varying = [key for key in columns[0] if len({texts[key] for texts in columns}) > 1]
    shared = ", ".join(text for key, text in columns[0].items() if text and key not in varying)
    if not varying:
        return "", [(shared or "value",) for _ in columns]
    return shared, [tuple(texts[key] for key in varying) for texts in columns]


def repeating_the_method(grid: Grid) -> set[str]:
    """The settings that nobody asked for and that only spell each method's name again."""

    def repeats(setting: str, method: str) -> bool:
        first, second = (re.sub(r"[\W_]", "", text.casefold()) for text in (setting, method))
        return bool(first and second) and (first in second or second in first)

    labelled = [grid.at(place) for place in grid.cells]
    named = {*grid.request.rows, *grid.request.columns, *OF_RESULTS}
    found = set()
    for key in set(grid.row_keys) - named if "method" in labelled[0] else ():
        pairs = {(at[key].text, at["method"].text) for at in labelled}
        one_each = len(pairs) == len({method for _, method in pairs})
        if one_each and all(repeats(*pair) for pair in pairs):
            found.add(key)
    return found
