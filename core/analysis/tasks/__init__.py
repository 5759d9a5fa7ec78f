"""Aggregates over the tasks of a benchmark, as Agarwal et al. (2021) define them."""
