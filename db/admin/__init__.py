"""Backups, merges, checks and roles."""
