"""A researcher's own model: how a config names it, and how an experiment calls it."""
