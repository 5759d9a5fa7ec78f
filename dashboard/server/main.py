"""The app that Streamlit serves. Its pages are imported while the browser loads its own scripts."""

import gc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import streamlit as st
from starlette.middleware import Middleware

from worldlab.dashboard.server.policy import Policy
from worldlab.dashboard.server.shell import WithNavigation
from worldlab.dashboard.server.token_gate import TokenGate


def _import_pages() -> Callable[[], None]:
    gc.disable()  # importing makes no garbage, and looking for some is a fifth of its time
    from altair.utils.schemapi import disable_debug_mode

    from worldlab.dashboard.app import show

    gc.freeze()
    gc.enable()
    # Altair would check each part of a chart against its schema, as the tests still have it do.
    disable_debug_mode()
    return show


_pages = ThreadPoolExecutor(1).submit(_import_pages)


def _show() -> None:
    _pages.result()()


_policy = Policy.current()
_gate = [] if _policy.login else [Middleware(TokenGate, _policy.token, _policy.url)]
app = st.App(_show, middleware=[*_gate, Middleware(WithNavigation)])
