"""Angles in radians, which are compared around the circle."""

import numpy as np

from .arrays import Array


def difference(a: Array, b: Array, angular: Array) -> Array:
    """a − b, the short way round in the columns (the last axis) that `angular` marks."""
    with np.errstate(invalid="ignore"):
        apart = np.subtract(a, b, dtype=float)
        turns = np.round(apart / (2 * np.pi))
        return np.where(angular, apart - 2 * np.pi * turns, apart)


def on_circle(values: Array, angular: Array) -> Array:
    """The other columns, then the cosines of the angles, then their sines."""
    angles = values[..., angular]
    return np.concatenate([values[..., ~angular], np.cos(angles), np.sin(angles)], axis=-1)


def off_circle(points: Array, angular: Array) -> Array:
    """The inverse of `on_circle`. A point need not lie on the circle: only its direction counts."""
    plain = int((~angular).sum())
    cosines, sines = np.split(points[..., plain:], 2, axis=-1)
    values = np.empty((*points.shape[:-1], len(angular)))
    values[..., ~angular], values[..., angular] = points[..., :plain], np.arctan2(sines, cosines)
    return values
