"""The app that Streamlit serves. Its pages are imported before it answers anyone."""

import scipy.stats  # noqa: F401
import streamlit as st
from starlette.middleware import Middleware

from worldlab.dashboard.app import show
from worldlab.dashboard.server.shell import WithNavigation

app = st.App(show, middleware=[Middleware(WithNavigation)])
