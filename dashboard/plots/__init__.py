"""The plots that an experiment declares, for its page and the report, and a run's samples."""
