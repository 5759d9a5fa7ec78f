"""A report card in the terminal."""

import sys

from ...core.analysis.card import PREDICTS, Card
from ...core.analysis.requests.table import TableRequest
from ...core.analysis.tables import card_table, correlations, render
from . import describe, output


def show(card: Card, form: str = "table") -> None:
    """A row for each model and a column for each test; in CSV and JSON, a row for each cell."""
    if form in ("csv", "json"):
        output.table(*card.tidy(), form)
        return
    grid = card_table.table(card, TableRequest(spread="none" if form == "table" else None))
    if not grid.cells:
        output.lines(grid.notes)
    elif form != "table":
        sys.stdout.write(render.write(grid, form))
    else:
        describe.table(grid)
        output.lines(["`worldlab claims STUDY` gives the evidence for each verdict."])
    if card.correlations and form == "table":
        output.heading(PREDICTS)
        output.table(*card.correlations_wide())
        output.lines(["", *card.correlation_notes, correlations.EXPLAINED])
