"""The SQL console of the Tables page."""

import shlex
from importlib import resources

import streamlit as st
from sqlalchemy import Connection

from ...core.basics import formats
from ...core.basics.text import count
from ...db.sql import console, named_queries
from .. import access, visit
from ..components import refresh, widgets

MAX_ROWS, TIMEOUT_SECONDS = 10_000, 10

_EXAMPLE = "SELECT study, status, count(*) AS runs\nFROM v_runs\nGROUP BY study, status"
_PLACE = "console"


def show(connection: Connection) -> None:
    """A query and its answer, with the views' reference beneath."""
    refresh.on_lab()
    _stored(named_queries.every(connection))
    sql = visit.get("sql")
    with st.form("query", border=False, enter_to_submit=False):
        st.text_area("Query", sql or _EXAMPLE, height=170, key=(box := f"sql {sql}"))

        def run() -> None:
            visit.keep("sql", [st.session_state[box]])

        def save(connection: Connection) -> str:
            name, replace = st.session_state["query name"].strip(), st.session_state["replace"]
            named_queries.save(
                connection, name, st.session_state[box], access.visitor(), replace=replace
            )
            run()
            return f"Saved as {name}."

        with st.container(horizontal=True, vertical_alignment="center"):
            st.form_submit_button("Run", type="primary", on_click=run)
            if access.may_write():
                hidden = {"placeholder": "a name, to save it", "label_visibility": "collapsed"}
                st.text_input("Name", key="query name", width=200, **hidden)  # type: ignore[call-overload]
                st.form_submit_button("Save the query", on_click=widgets.act, args=[save, _PLACE])
                st.checkbox("Replace my query of that name", key="replace")
    widgets.last_refusal(_PLACE)
    if sql:
        with widgets.refusals():
            _answer(sql)
    with st.expander("The views"):
        page = (resources.files("worldlab") / "docs" / "views.md").read_text("utf-8")
        st.markdown(page.partition("\n")[2].replace("\n## ", "\n#### "))


def _stored(queries: dict[str, named_queries.NamedQuery]) -> None:
    def load() -> None:
        if chosen := st.session_state["saved"]:
            visit.keep("sql", [queries[chosen].sql])

    def delete(connection: Connection) -> str:
        named_queries.delete(connection, name := st.session_state["saved"], access.visitor())
        st.session_state["saved"] = None
        return f"Deleted the query {name}."

    left, right = st.columns([2, 1], vertical_alignment="bottom")
    chosen = left.selectbox(
        "Saved and shipped queries",
        list(queries),
        None,
        lambda name: f"{name}: {queries[name].about}".removesuffix(": "),
        key="saved",
        on_change=load,
    )
    if chosen and access.may_write() and queries[chosen].owner == access.visitor():
        right.button("Delete this query", on_click=widgets.act, args=[delete, _PLACE])


def _answer(sql: str) -> None:
    answer = console.query(access.database(), sql, MAX_ROWS, TIMEOUT_SECONDS, trusted=False)
    if answer.truncated:
        st.warning(f"Only the first {MAX_ROWS:,} rows are shown, and downloaded.")
    texts = [[formats.cell(value)[:1000] for value in row] for row in answer.rows]
    widgets.cells(answer.columns, texts, "answer")
    with st.container(horizontal=True, vertical_alignment="center"):
        widgets.downloads(lambda form: formats.WRITERS[form](answer.columns, answer.rows), "query")
        widgets.command(shlex.join(["worldlab", "sql", "--", sql]), "answer")
        st.caption(count(len(answer.rows), "row"))
