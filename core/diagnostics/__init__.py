"""Four independent tests of a world model. Nothing adds them into one score."""
