"""Streamlit pages, and Altair charts as pure functions of data frames."""
