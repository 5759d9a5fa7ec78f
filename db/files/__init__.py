"""Artifacts and datasets, stored by content hash."""
