"""The SQL console of the Tables page."""

import shlex
from functools import partial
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
_PLACE, _TYPED, _PICKED = "console", "_typed query", "_picked query"


def show(connection: Connection) -> None:
    """A query and its answer, with the views' reference beneath."""
    refresh.on_lab()
    _editor(named_queries.every(connection))
    sql = visit.get("sql")
    if sql:
        with widgets.refusals():
            _answer(sql)
    with st.expander("The views"):
        page = (resources.files("worldlab") / "docs" / "views.md").read_text("utf-8")
        st.markdown(page.partition("\n")[2].replace("\n## ", "\n#### "))


@st.fragment
def _editor(queries: dict[str, named_queries.NamedQuery]) -> None:
    """Typing neither runs the last query again nor needs the database."""
    visit.catch_up()
    typed = visit.get(_TYPED, visit.get("sql") or _EXAMPLE)
    _stored(queries, typed)
    box = visit.control(_TYPED, typed, lambda text: {_TYPED: [text]})
    st.text_area("Query", box.first, height=170, key=box.key)
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button("Run", type="primary"):
            visit.keep("sql", [typed])
            st.rerun()
        if access.may_write():
            hidden = {"placeholder": "a name, to save it", "label_visibility": "collapsed"}
            name = st.text_input("Name", key="query name", width=200, **hidden)  # type: ignore[call-overload]
            saving = st.button("Save the query")
            replace = st.checkbox("Replace my query of that name")
            if saving and widgets.attempt(partial(_save, name.strip(), typed, replace), _PLACE):
                visit.keep("sql", [typed])
                st.rerun()
    widgets.last_refusal(_PLACE)


def _stored(queries: dict[str, named_queries.NamedQuery], typed: str) -> None:
    """The box names the query that is in the editor, so one that was edited can be picked again."""
    by_label = {f"{name}: {each.about}".removesuffix(": "): name for name, each in queries.items()}
    same = [label for label, name in by_label.items() if queries[name].sql == typed]
    shown = min(same, key=lambda label: by_label[label] != visit.get(_PICKED), default=None)

    def means(label: str | None) -> visit.Changes:
        if label not in by_label:
            return {}
        sql = queries[by_label[label]].sql
        return {_PICKED: [by_label[label]], _TYPED: [sql], "sql": [sql]}

    left, right = st.columns([2, 1], vertical_alignment="bottom")
    box = visit.control(_PICKED, shown, means)
    labels = list(by_label)
    index = labels.index(shown) if shown else None
    left.selectbox("Saved and shipped queries", labels, index, key=box.key, on_change=st.rerun)
    if shown and access.may_write() and queries[name := by_label[shown]].owner == access.visitor():
        with right:
            work = partial(_delete, name)
            if widgets.delete_button("Delete this query", f"the query {name}", work, _PLACE):
                st.rerun()


def _save(name: str, sql: str, replace: bool, connection: Connection) -> str:
    named_queries.save(connection, name, sql, access.visitor(), replace=replace)
    visit.keep(_PICKED, [name])
    return f"Saved as {name}."


def _delete(name: str, connection: Connection) -> str:
    named_queries.delete(connection, name, access.visitor())
    return f"Deleted the query {name}."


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
