"""Storing what runs produce."""
