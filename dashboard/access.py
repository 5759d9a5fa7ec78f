"""The pages' only ways to the database, each of which asks first who is there."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

import streamlit as st
from sqlalchemy import Connection

from ..core.basics.errors import InputError
from ..core.settings import provenance
from ..db.engine.database import Database
from ..db.engine.location import locate
from ..db.engine.migrate import open_database, open_existing
from .server.credentials import Credentials
from .server.policy import Login, Policy

_log = logging.getLogger(__name__)


def visitor() -> str | None:
    """The visitor, if they are allowed. The list is read each time, so a removal holds at once."""
    if (file := Policy.current().login) is None:
        return provenance.owner()  # the server has already asked for the token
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
    if not _signed_in():
        st.button("Sign in", on_click=st.login, key="sign-in", type="primary")
        return False
    try:
        Login.read(Path(Policy.current().login or ""))
    except InputError as error:
        _log.warning("%s", error)  # not on the page, since this visitor may be a stranger
        st.error(
            "The dashboard's login file cannot be read, so nobody is let in. Whoever started the "
            "dashboard will find the reason in its output. Reload once it is mended."
        )
    else:
        st.error("This account is not on the list of who may see this dashboard.")
        # Some providers, Microsoft Entra among them, never say that an email address is verified.
        st.caption("Whoever keeps the list can add it as:")
        st.code(f"sub:{st.user.get('sub')}", language=None)
    st.button("Sign out", on_click=_sign_out)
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
    return bool(st.user.get("is_logged_in")) and not _credentials().is_signed_out(st.user)


def _sign_out() -> None:
    _credentials().sign_out(st.user)
    st.logout()


def _credentials() -> Credentials:
    return Credentials(Path(Policy.current().credentials))


@st.cache_resource(show_spinner=False)
def _opened(location: str) -> Database:
    return open_database()
