"""The plots that an experiment declares, drawn alike for its page and for the report."""
