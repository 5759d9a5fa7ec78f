"""The script that Streamlit runs."""

from worldlab.dashboard.app import show

show()
