"""A page for each built-in experiment; `show` draws it."""
