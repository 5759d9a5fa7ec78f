"""The app that Streamlit serves. Its pages are imported before it answers anyone."""

import scipy.stats  # noqa: F401
import streamlit as st
from altair.utils.schemapi import disable_debug_mode
from starlette.middleware import Middleware

from worldlab.dashboard.app import show
from worldlab.dashboard.server.shell import WithNavigation

# Altair would check each part of a chart against its schema, as the tests still have it do.
disable_debug_mode()
app = st.App(show, middleware=[Middleware(WithNavigation)])
