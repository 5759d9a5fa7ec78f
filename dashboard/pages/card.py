"""The report card: a study's models side by side on every test."""

import pandas as pd
import streamlit as st
from sqlalchemy import Connection

from ...core.analysis.card import EXPLAINED, Card, Cell
from ...core.analysis.variants import Variant
from ...core.basics.formats import escape_markdown
from ...core.experiments.every_test.experiment import NAME
from ...core.experiments.every_test.routing import WORLDS
from ...db.read import lookup, study_results
from ..components import address, widgets
from ..experiment_pages import parts

_PAGES = {"action-order": "action-orders", "sensor-consistency": "sensors"}


def show(connection: Connection) -> None:
    """The card of a chosen study."""
    if not (names := lookup.studies_of(connection, NAME)):
        widgets.nothing_yet(
            "No model has a report card yet.",
            "worldlab run all --set model=MODULE:MODEL --set env=Pendulum-v1",
        )
        return
    with st.columns(3)[0]:
        study = address.choose("Study", "study", names)
    draw(study_results.card(connection, study))


def draw(card: Card) -> None:
    """A row for each test, and a column for each model."""
    st.caption(EXPLAINED)
    columns = {
        escape_markdown(model): [_markdown(test, cell) for test, cell in cells.items()]
        for model, cells in card.cells.items()
    }
    with st.container(key="card"):
        st.table(pd.DataFrame(columns, index=list(WORLDS)), border="horizontal")
    for note in card.notes:
        st.caption(escape_markdown(note))


def _markdown(test: str, cell: Cell) -> str:
    first = f"{parts.badge(cell.verdict)} {cell.tally}"
    if cell.variant and cell.variant.results:
        first += f" [details]({_address(test, cell.variant)})"
    return "  \n".join([first, *map(escape_markdown, cell.lines())])


def _address(test: str, variant: Variant) -> str:
    chosen = {"study": variant.keys["study"], "config": variant.config_hash[:12]}
    if test == "action-order" and "env" in variant.config:  # whose own page opens with our spring
        return address.of("experiment", experiment=test, **chosen)
    return address.of(_PAGES.get(test, test), **chosen)
