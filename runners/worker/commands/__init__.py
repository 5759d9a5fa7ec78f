"""Run a queued command: the folder that it runs in, and its process."""
