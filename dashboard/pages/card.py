"""The report card: a study's models by its tests, and the evidence for the cell that is chosen."""

from functools import partial

import streamlit as st
from sqlalchemy import Connection

from ...core.analysis.card import EXPLAINED, PREDICTS, Card, Cell
from ...core.analysis.requests.plot import PlotRequest
from ...core.analysis.requests.table import TableRequest
from ...core.analysis.tables import card_table, correlations
from ...core.basics.formats import escape_markdown
from ...core.experiments.every_test.experiment import NAME
from ...db.read import lookup
from ...db.reviews import card_of
from .. import visit
from ..components import address, refresh, widgets
from ..drawing import export
from ..drawing.marks import card as marks
from ..drawing.marks import correlation
from ..experiment_pages import claims, links


def show(connection: Connection) -> None:
    """The card of a chosen study. A click on a cell chooses its model and test."""
    if not (names := lookup.studies_of(connection, NAME)):
        refresh.on_lab()
        widgets.nothing_yet(
            "No model has a report card yet.",
            "worldlab run all --set model=MODULE:MODEL --set env=Pendulum-v1",
        )
        return
    first, second, third = st.columns(3)
    with first:
        study = address.study(names)
    refresh.on_studies([study])
    card = card_of(connection, study)
    with second:
        model = address.optional("Model", "model", list(card.cells), "Choose one")
    with third:
        test = address.optional("Test", "test", card.titles, "Choose one")
    if model and test:
        title, close = escape_markdown(f"{model} · {test}"), partial(visit.keep, "test", [])
        st.dialog(title, width="medium", on_dismiss=close)(_evidence)(card.cells[model][test])
    for label in ("Model", "Test"):  # they do not bear on what is exported
        del address.choices()[label]
    draw(card, study)
    if card.correlations:
        _correlations(card)


def draw(card: Card, study: str) -> None:
    """A row for each model, and a column for each test."""
    figure = PlotRequest(studies=[study], kind="card")
    table = TableRequest(studies=[study], card=True)
    grid = card_table.table(card, table)
    if card.columns:
        chart = marks.cells(card, figure, partial(links.of_cell, study))
        columns, rows = card.tidy()
        export.describe(chart, table=lambda: [dict(zip(columns, e, strict=True)) for e in rows])
        about = " ".join([marks.EXPLAINED, card_table.measures(card, table), card.data])
        widgets.chart(chart, "card", request=figure, about=about)
        st.caption(f"Click a cell for its evidence. {marks.EXPLAINED} {EXPLAINED}")
    with st.container(key="card-notes"):
        widgets.notes([card.data, *card.notes, *card.omissions])
    if grid.cells:
        with st.expander("As a table"):
            widgets.grid(grid, "card-table", table, most=40)


def _evidence(cell: Cell) -> None:
    with st.container(key="evidence"):
        st.markdown(f"{claims.badge(cell.verdict)} {cell.tally}")
        if (variant := cell.variant) and variant.results:
            worst = links.of_worst_unit(variant, cell.result[0].rows[0] if cell.result else None)
            kind = "episode" if "episodes" in cell.population else "case"
            ways = [address.markdown(f"Its worst {kind} →", worst)] if cell.result else []
            ways.append(address.markdown("All its charts →", links.of_config(variant)))
            st.markdown(" &emsp; ".join(ways))
        if cell.values:
            st.markdown("  \n".join(map(escape_markdown, cell.values)))
        claims.listed(cell.claims)
        st.caption("  \n".join(map(escape_markdown, filter(None, [cell.budget, *cell.notes]))))


def _correlations(card: Card) -> None:
    widgets.section(PREDICTS, correlations.EXPLAINED)
    key = correlations.key_of(card.correlations)
    grid = st.container(key="correlations").container(horizontal=True, key="grid-of-3")
    for index, each in enumerate(card.correlations):
        with grid.container():
            st.markdown(escape_markdown(each.summary))
            chart = correlation.points(each, PlotRequest(), card.correlations)
            about = " ".join([f"{each.summary}. {each.data}.", key, *each.notes])
            widgets.chart(chart, f"correlation-{index}", about=about)
    for note in [key, *card.correlation_notes]:
        st.caption(escape_markdown(note))
