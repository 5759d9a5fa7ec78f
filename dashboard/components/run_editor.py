"""Edit or delete some runs from a page."""

from collections.abc import Callable, Sequence
from functools import partial

import streamlit as st
from sqlalchemy import Connection

from ...core.analysis.variants import Row
from ...core.basics.formats import escape_markdown
from ...core.basics.tags import typed_tags
from ...core.basics.text import count
from ...db.admin import deleting, editing
from ...db.read import lookup
from .. import access
from . import run_table, widgets

_UNDO = f"For {deleting.BIN_DAYS} days, the command 'worldlab restore' can bring them back."


def show(connection: Connection, rows: Sequence[Row], *, ticked: bool) -> None:
    """A form for these runs, and what deleting them would take away."""
    run_ids = [row["run_id"] for row in rows]
    key = run_table.key_of("ticked" if ticked else "matching", run_ids)

    def act(work: Callable[[Connection], str]) -> None:
        def checked(connection: Connection) -> str:
            run_table.check_ticked(run_ids if ticked else ())
            return work(connection)

        widgets.act(checked, "editor")

    run_table.list_by_name("Ticked" if ticked else "These match", rows)
    widgets.last_refusal("editor")
    edit, delete = st.tabs([f"Edit {count(len(run_ids), 'run')}", "Delete"])
    # The fields stay as they are until an edit succeeds.
    form = f"edit {st.session_state.get('edits made', 0)}"
    with edit, st.form(form, border=False):
        labels = ("Name", "Move to study", "Add tags", "Remove tags")
        hints = ("unchanged", "unchanged", "baseline, gpu=a100", "old, draft")
        for column, label, hint in zip(st.columns(4), labels, hints, strict=True):
            column.text_input(label, key=f"{form} {label}", placeholder=hint)
        st.text_area("Notes", key=f"{form} Notes", placeholder="unchanged", height=68)
        st.form_submit_button(
            "Save", key=f"save {key}", on_click=act, args=[partial(_edit, form, run_ids)]
        )
    with delete, widgets.refusals():
        loss = deleting.preview(connection, lookup.ids_of(connection, run_ids))
        said = [f"This deletes {loss}.", *loss.remarks, _UNDO]
        st.warning(escape_markdown(" ".join(said)))
        sure = st.checkbox("Move them to the bin", key=f"sure {key}")
        work = partial(_delete, loss.run_ids)
        st.button(
            "Delete", f"delete {key}", on_click=act, args=[work], disabled=not sure, type="primary"
        )


def _edit(form: str, run_ids: Sequence[str], connection: Connection) -> str:
    def typed(label: str) -> str | None:
        return st.session_state.get(f"{form} {label}", "").strip() or None

    def names(label: str) -> list[str]:
        return [name for each in (typed(label) or "").split(",") if (name := each.strip())]

    name, study, notes = map(typed, ("Name", "Move to study", "Notes"))
    asked = editing.Edit(name, study, notes, typed_tags(names("Add tags")), names("Remove tags"))
    ids = lookup.ids_of(connection, run_ids)
    remarks = editing.apply(connection, ids, asked, access.visitor() or "")
    st.session_state["edits made"] = st.session_state.get("edits made", 0) + 1
    return " ".join([f"Edited {count(len(ids), 'run')}.", *remarks])


def _delete(run_ids: Sequence[str], connection: Connection) -> str:
    loss = deleting.delete_runs(connection, run_ids, access.visitor() or "")
    run_table.untick(run_ids)
    return f"Deleted {loss}. {_UNDO}"
