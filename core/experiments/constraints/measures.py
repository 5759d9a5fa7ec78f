"""What `constraints` measures and claims in every world."""

from contextlib import suppress

import numpy as np

from ...contract.claims import Evidence, Finding, NotMeasuredError
from ...contract.experiment import Headline
from ...contract.intervals import by_unit
from ...numerics import paired
from ...numerics.arrays import Array


def violates(residual: Array, tolerance: float) -> Array:
    """Whether each residual is over the tolerance. NaN counts as a violation."""
    return ~(np.abs(residual) <= tolerance)


def beyond(paths: Array, low: float, high: float) -> Array:
    """How far each path (..., step, column) goes outside some bounds at most."""
    return np.maximum(np.maximum(low - paths, paths - high).max(axis=(-2, -1)), 0)


def respects(method: str, condition: str, run: Evidence, metric: str = "violation_rate") -> Finding:
    """Whether few rollouts violate the law, by each episode's rate of violations."""
    rates, sizes = by_unit(run, Headline(method, metric, condition))
    return _rarely(method, condition, run, rates, sizes)


def respects_energy(method: str, regime: str, run: Evidence) -> Finding:
    """The same on the point mass, where each rollout is a unit of its own."""
    residuals, sizes = by_unit(run, Headline(method, "signed_energy_residual", regime))
    return _rarely(method, regime, run, violates(residuals, run.config["tolerance"]), sizes)


def _rarely(method: str, condition: str, run: Evidence, rates: Array, sizes: Array) -> Finding:
    """The rollouts' error stands beside their rate of violations, since rest obeys most laws."""
    found = paired.of_mean(rates, sizes)
    figures = {"violation rate": float(np.average(rates, weights=sizes))}
    with suppress(NotMeasuredError):  # as when a rollout is NaN, which is already a violation
        figures["trajectory error"] = run.value(method, "trajectory_error", condition)
    shown = paired.Interval(max(found.low, 0), min(found.high, 1))
    return Finding(found.under(run.config["violation_mark"]), figures, {"rate": shown})
