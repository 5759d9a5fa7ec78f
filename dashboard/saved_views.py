"""Any page's address, kept under a name for the whole lab."""

from functools import partial

import streamlit as st
from sqlalchemy import Connection

from ..core.basics.errors import InputError
from ..db import saved
from ..db.schema import saved_views
from . import access
from .components import address, widgets

_PLACE = "saved views"


def show(connection: Connection) -> None:
    """A menu of the saved views, with a form to save the page as it is now."""
    views = saved.every(connection, saved_views)
    with st.popover("Saved views", icon=":material/bookmark:", type="tertiary", key="views"):
        for name, (to, owner) in views.items():
            with st.container(horizontal=True, vertical_alignment="center"):
                st.markdown(address.markdown(name, to), width="stretch")
                if access.may_write() and owner == access.visitor():
                    widgets.delete_button(
                        "Delete", f"the view {name}", partial(_delete, name), _PLACE
                    )
        if not views:
            st.caption("None yet.")
        if access.may_write():
            with st.form("save view", border=False):
                st.text_input("Name of this view", key="view name")
                st.checkbox("Replace my view of that name", key="replace view")
                st.form_submit_button("Save this view", on_click=widgets.act, args=(_save, _PLACE))
        widgets.last_refusal(_PLACE)


def _save(connection: Connection) -> str:
    if not (name := st.session_state["view name"].strip()):
        raise InputError("Give the view a name.")
    owner, replace = access.visitor() or "", st.session_state["replace view"]
    saved.put(connection, saved_views, name, address.current(), owner, replace=replace)
    return f"Saved the view {name}."


def _delete(name: str, connection: Connection) -> str:
    saved.remove(connection, saved_views, name, access.visitor() or "")
    return f"Deleted the view {name}."
