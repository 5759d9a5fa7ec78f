"""The report card: a study's models side by side on every test."""

import shlex

import pandas as pd
import streamlit as st
from sqlalchemy import Connection

from ...core.analysis.card import EXPLAINED, PREDICTS, Card, Cell
from ...core.analysis.requests.plot import PlotRequest
from ...core.analysis.tables import correlations
from ...core.basics.formats import escape_markdown
from ...core.experiments.every_test.experiment import NAME
from ...db.read import lookup
from ...db.reviews import card_of
from ..components import address, refresh, widgets
from ..drawing.marks import correlation
from ..experiment_pages import claims, links

_CHART_PIXELS = 340


def show(connection: Connection) -> None:
    """The card of a chosen study."""
    if not (names := lookup.studies_of(connection, NAME)):
        refresh.on_lab()
        widgets.nothing_yet(
            "No model has a report card yet.",
            "worldlab run all --set model=MODULE:MODEL --set env=Pendulum-v1",
        )
        return
    with st.columns(3)[0]:
        study = address.study(names)
    refresh.on_studies([study])
    draw(card_of(connection, study), study)


def draw(card: Card, study: str) -> None:
    """A row for each test, and a column for each model."""
    st.caption(EXPLAINED)
    columns = {
        escape_markdown(model): [_markdown(cell) for cell in cells.values()]
        for model, cells in card.cells.items()
    }
    with st.container(key="card"):
        st.table(pd.DataFrame(columns, index=card.tests), border="horizontal")
    for note in card.notes:
        st.caption(escape_markdown(note))
    widgets.command(shlex.join(["worldlab", "card", "--", study]), "card")
    if card.correlations:
        _correlations(card)


def _correlations(card: Card) -> None:
    widgets.section(PREDICTS, correlations.EXPLAINED)
    with st.container(horizontal=True):
        for index, each in enumerate(card.correlations):
            with st.container(width=_CHART_PIXELS):
                st.markdown(escape_markdown(each.summary))
                key = correlations.key_of(card.correlations)
                about = " ".join([f"{each.summary}. {each.data}.", key, *each.notes])
                widgets.chart(
                    correlation.points(each, PlotRequest(), card.correlations),
                    f"correlation-{index}",
                    about=about,
                )
    for note in [correlations.key_of(card.correlations), *card.correlation_notes]:
        st.caption(escape_markdown(note))


def _markdown(cell: Cell) -> str:
    first = f"{claims.badge(cell.verdict)} {cell.tally}"
    if cell.variant and cell.variant.results:
        first += f" [details]({links.of_config(cell.variant)})"
    return "  \n".join([first, *map(escape_markdown, cell.lines())])
