"""Summaries in rows and columns: what goes where, the notes, and each way of printing them."""
