"""What `constraints` measures and claims in every world."""

from contextlib import suppress

import numpy as np

from ...contract.claims import Evidence, Finding, NotMeasuredError
from ...numerics.arrays import Array


def violates(residual: Array, tolerance: float) -> Array:
    """Whether each residual is over the tolerance. NaN counts as a violation."""
    return ~(np.abs(residual) <= tolerance)


def beyond(paths: Array, low: float, high: float) -> Array:
    """How far each path (row, step, column) goes outside some bounds at most."""
    return np.maximum(np.maximum(low - paths, paths - high).max(axis=(1, 2)), 0)


def respects(method: str, condition: str, run: Evidence, metric: str = "violation_rate") -> Finding:
    """Whether few rollouts violate the law. Their error stands beside it, since rest obeys most."""
    figures = {"violation rate": (rate := run.value(method, metric, condition))}
    with suppress(NotMeasuredError):  # as when a rollout is NaN, which is already a violation
        figures["trajectory error"] = run.value(method, "trajectory_error", condition)
    return Finding(rate < run.config["violation_mark"], figures)
