"""A mean as results, overall and for each unit."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import NormalDist
from typing import Any

import numpy as np

from ..contract.records import Result
from ..numerics.arrays import Array


def within_90(z: Array) -> Array:
    """1 where an error of z standard deviations is inside the central 90% interval; NaN stays."""
    return np.where(np.isnan(z), np.nan, np.abs(z) <= NormalDist().inv_cdf(0.95))


def mean_of(values: Array, units: Array | None = None, /, **fields: Any) -> Iterator[Result]:
    """The mean of `values` with their count and, given each one's unit, every unit's own.

    No values give no result: what was not measured is never stored as zero.
    """
    if not len(values):
        return
    result = Result(value=float(np.mean(values)), n=len(values), **fields)
    yield result
    if units is None:
        return
    names, members, sizes = np.unique(units, return_inverse=True, return_counts=True)
    parts = np.split(values[np.argsort(members, kind="stable")], sizes.cumsum()[:-1])
    for unit, own in zip(names.tolist(), parts, strict=True):
        name = unit if isinstance(unit, str) else f"{unit:04}"
        yield replace(result, unit=name, value=float(np.mean(own)), n=len(own))
