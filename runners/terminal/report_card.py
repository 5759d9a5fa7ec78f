"""A report card in the terminal."""

from rich import box
from rich.table import Table
from rich.text import Text

from ...core.analysis.card import EXPLAINED, PREDICTS, Card, Cell
from ...core.analysis.tables import correlations
from . import output

# So that a pipe or a notebook, which has no width of its own, still gets columns.
_WIDEST_CELL = 52


def show(card: Card, form: str = "table") -> None:
    """A row for each test and a column for each model; in CSV and JSON, a row for each cell."""
    if form != "table":
        output.table(*(card.tidy() if form in ("csv", "json") else card.wide()), form)
        return
    grid = Table("test", box=box.HORIZONTALS, show_lines=True, show_edge=False, pad_edge=False)
    for model in card.cells:
        grid.add_column(output.plain(model), overflow="fold", max_width=_WIDEST_CELL)
    for test in card.tests:
        grid.add_row(test, *(_text(cells[test]) for cells in card.cells.values()))
    output.grid(grid)
    output.lines(["", *card.notes, EXPLAINED])
    if card.correlations:
        output.heading(PREDICTS)
        output.table(*card.correlations_wide())
        output.lines(["", *card.correlation_notes, correlations.EXPLAINED])


def _text(cell: Cell) -> Text:
    first = output.plain(cell.heading, output.VERDICT_STYLES.get(cell.verdict, "dim"))
    return Text("\n").join([first, *map(output.plain, cell.lines())])
