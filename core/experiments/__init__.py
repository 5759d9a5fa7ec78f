"""The built-in experiments. In each, `experiment.py` declares it and `pipeline.py` runs it."""
