"""What `constraints` measures and claims in every world."""

import numpy as np

from ...contract.claims import Evidence, Finding
from ...numerics.arrays import Array


def violates(residual: Array, tolerance: float) -> Array:
    """Whether each residual is over the tolerance. NaN counts as a violation."""
    return ~(np.abs(residual) <= tolerance)


def beyond(paths: Array, low: float, high: float) -> Array:
    """How far each path (row, step, column) goes outside some bounds at most."""
    return np.maximum(np.maximum(low - paths, paths - high).max(axis=(1, 2)), 0)


def respects(method: str, condition: str, run: Evidence, metric: str = "violation_rate") -> Finding:
    """Whether few rollouts violate the law. Their error stands beside it, since rest obeys most."""
    rate, error = (run.value(method, name, condition) for name in (metric, "trajectory_error"))
    return Finding(
        rate < run.config["violation_mark"], {"violation rate": rate, "trajectory error": error}
    )
