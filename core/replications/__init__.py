"""The source texts' own experiments, which ask what no user's world can."""
