"""The SQL console of the Tables page."""

from functools import partial
from importlib import resources

import streamlit as st
from sqlalchemy import Connection

from ...core.basics import formats
from ...core.basics.text import count
from ...db.sql import console, named_queries
from .. import access
from ..components import address, widgets

MAX_ROWS, TIMEOUT_SECONDS = 10_000, 10

_EXAMPLE = "SELECT study, status, count(*) AS runs\nFROM v_runs\nGROUP BY study, status"


def show(connection: Connection) -> None:
    """A query and its answer, with the views' reference beneath."""
    queries = named_queries.every(connection)

    def load() -> None:
        if chosen := st.session_state["saved"]:
            address.keep("sql", [queries[chosen].sql])

    st.columns([2, 1])[0].selectbox(
        "Saved and shipped queries",
        list(queries),
        None,
        lambda name: f"{name}: {queries[name].about}".removesuffix(": "),
        key="saved",
        on_change=load,
    )
    sql = st.query_params.get("sql", "")
    with st.form("query", border=False):
        st.text_area("Query", sql or _EXAMPLE, height=170, key=(box := f"sql {sql}"))
        st.form_submit_button(
            "Run", type="primary", on_click=lambda: address.keep("sql", [st.session_state[box]])
        )
    if sql:
        with widgets.refusals():
            _answer(sql)
    with st.expander("The views"):
        page = (resources.files("worldlab") / "docs" / "views.md").read_text("utf-8")
        st.markdown(page.partition("\n")[2].replace("\n## ", "\n#### "))


def _answer(sql: str) -> None:
    answer = console.query(access.database(), sql, MAX_ROWS, TIMEOUT_SECONDS, trusted=False)
    if answer.truncated:
        st.warning(f"Only the first {MAX_ROWS:,} rows are shown, and downloaded.")
    texts = [[formats.cell(value)[:1000] for value in row] for row in answer.rows]
    widgets.cells(answer.columns, texts, "answer")
    with st.container(horizontal=True, vertical_alignment="center"):
        widgets.downloads(lambda form: formats.WRITERS[form](answer.columns, answer.rows), "query")
        if access.may_write():
            with st.popover("Save"), st.form("save", border=False):
                name = st.text_input("Name")
                if st.form_submit_button("Save the query"):
                    widgets.act(partial(_save, name, sql))
        st.caption(count(len(answer.rows), "row"))


def _save(name: str, sql: str, connection: Connection) -> str:
    named_queries.save(connection, name, sql, access.visitor())
    return f"Saved as {name}."
