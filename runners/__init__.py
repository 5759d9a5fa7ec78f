"""Workers, their child processes, and the command line."""
