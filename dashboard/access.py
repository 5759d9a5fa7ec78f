"""The pages' only ways to the database, each of which asks first who is there."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

import streamlit as st
from sqlalchemy import Connection

from ..core.basics.errors import InputError
from ..core.planning import provenance
from ..db.engine.database import Database
from ..db.engine.location import locate
from ..db.engine.migrate import open_database, open_existing
from .server.policy import Login, Policy

# Streamlit's own signing out clears the cookie, and leaves other open tabs as they were.
_SIGNED_OUT: set[str] = set()


def visitor() -> str | None:
    """The visitor, if they are allowed. The list is read each time, so a removal holds at once."""
    if (file := Policy.current().login) is None:
        return provenance.owner()
    try:
        return Login.read(Path(file)).admits(st.user) if _signed_in() else None
    except InputError:
        return None


def let_in() -> bool:
    """Otherwise the page shows only the way to sign in."""
    if (name := visitor()) is not None:
        if Policy.current().login:
            st.sidebar.text(name)
            st.sidebar.button("Sign out", on_click=_sign_out)
        return True
    if _signed_in():
        st.error("This account is not on the list of who may see this dashboard.")
        # Some providers, Microsoft Entra among them, never say that an email address is verified.
        st.caption("Whoever keeps the list can add it as:")
        st.code(f"sub:{st.user.get('sub')}", language=None)
        st.button("Sign out", on_click=_sign_out)
    else:
        st.button("Sign in", on_click=st.login, key="sign-in", type="primary")
    return False


def may_write() -> bool:
    """Whether to offer anything that changes the database."""
    return Policy.current().writes and visitor() is not None


def database() -> Database:
    """The dashboard's database, opened to read."""
    if visitor() is None:
        raise InputError("Sign in first.")
    return _opened(str(locate()))


def read() -> AbstractContextManager[Connection]:
    """A transaction that sees one moment."""
    return database().read()


@contextmanager
def write() -> Iterator[Connection]:
    """A transaction that commits whole or not at all."""
    if not may_write():
        raise InputError("This dashboard is read-only.")
    with closing(open_existing()) as opened, opened.write() as connection:
        yield connection


def _signed_in() -> bool:
    return bool(st.user.get("is_logged_in")) and _sign_in_id() not in _SIGNED_OUT


def _sign_out() -> None:
    _SIGNED_OUT.add(_sign_in_id())
    st.logout()


def _sign_in_id() -> str:
    """The same in every tab that one sign-in serves, and different after the next."""
    return repr([st.user.get(claim) for claim in ("sub", "nonce", "iat")])


@st.cache_resource(show_spinner=False)
def _opened(location: str) -> Database:
    return open_database()
