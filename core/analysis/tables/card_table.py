"""A report card as a table: a row for each model, and in each cell a verdict and a result."""

from dataclasses import replace

from ...datasets.splits import TEST
from .. import labels
from ..card import EXPLAINED, Card, Cell
from ..labels import Aside
from ..requests.shared import Naming
from ..requests.table import TableRequest
from ..summary import Sample, Summary, summarise
from . import notes
from .grid import Grid, Head, Label
from .tabulate import mark_best

SIGNS = {"holds": "✓", "fails": "✗", "lacks evidence": "?"}
_KEY = "✓ the test holds, ✗ it fails, ? it lacks evidence."
_BASELINE = "baseline"


def table(card: Card, request: TableRequest) -> Grid:
    """The baselines come last. A model has a row of its own for one that differs from the rest."""
    request = replace(request, counts=request.counts or "notes")
    request = replace(request, names={"method": "model", **request.names})
    split_keys = ["split"] if card.splits != [TEST] else []
    grid = Grid(["method", *split_keys], ["experiment"], {}, request)

    def label(key: str, text: str, usual: int) -> Label:
        return Label((request.place(text, key), 0, usual), text, text, request.name(text, key))

    def row(name: str, usual: int, cell: Cell) -> Head:
        splits = (label(key, cell.split, card.splits.index(cell.split)) for key in split_keys)
        return (label("method", name, usual), *splits)

    def summary(sample: Sample) -> Summary:
        return summarise([sample], spread=request.shown_spread)

    last = len(card.cells)
    for place, (heading, cells) in enumerate(card.columns.items()):
        column = (label("experiment", heading, place),)
        for model, cell in ((model, cell) for model, cell in cells if cell.result):
            number = list(card.cells).index(model)
            grid.cells[at := (row(model, number, cell), column)] = summary(cell.result[0])
            grid.verdicts[at] = SIGNS[cell.verdict]
            for own in map(summary, cell.baseline[:1]):
                usual = grid.cells.setdefault((row(_BASELINE, last, cell), column), own)
                if repr(usual.by_seed) != repr(own.by_seed):
                    grid.cells[row(f"{_BASELINE} of {model}", last + 1 + number, cell), column] = (
                        own
                    )
    in_order = sorted(grid.cells.items(), key=lambda item: item[0])
    grid = replace(grid, cells=dict(in_order))
    if grid.cells:
        mark_best(grid)
        grid.notes.extend([*notes.opening(grid), f"{_KEY} {EXPLAINED}", measures(card, request)])
    grid.notes.extend([card.data, *card.notes, *map(Aside, card.omissions)])
    return grid


def measures(card: Card, request: Naming) -> str:
    """What each column shows, and what its baseline is."""
    said = []
    for heading, cells in card.columns.items():
        if rows := [each.rows[0] for _, cell in cells for each in cell.result]:
            row = rows[0] | {"metric": request.name(rows[0]["metric"], "metric")}
            way = f", where {row['better']} is better" if row["better"] else ""
            rivals = {labels.method(e.rows[0]) for _, cell in cells for e in cell.baseline}
            against = "".join(f", against {request.name(e, 'method')}" for e in sorted(rivals))
            name = request.name(heading, "experiment")
            said.append(f"{name}: {labels.metric_at(row)}{way}{against}.")
    return " ".join(said)
