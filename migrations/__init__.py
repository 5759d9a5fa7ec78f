"""Alembic revisions. A revision describes its own tables and imports nothing of ours."""
