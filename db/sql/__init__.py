"""Users' own SQL: the read-only console, and queries by name."""
