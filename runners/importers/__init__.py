"""Runs that another tracker recorded."""
