"""The settings that the point-mass diagnostics share, and the way all store a mean."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import NormalDist
from typing import Any

import numpy as np
from pydantic import Field

from ..contract.experiment import Generated, Need, Preset
from ..contract.records import Result
from ..models.config import Model, own_methods
from ..numerics.arrays import Array
from ..settings.config import Config
from ..worlds.point_mass.physics import World

LEARNED = "learned"
DATASET = "point-mass"


class Training(Config):
    """The settings for training the small recurrent world model."""

    updates: int = Field(default=2000, ge=0)
    """Gradient updates. In a diagnostic, 0 leaves this model out."""
    memory: int = Field(default=64, ge=1, le=2048)
    """Units of its GRU."""
    trajectories: int = Field(default=5000, ge=10, le=200_000)
    """Trajectories drawn for it, apart from any that a diagnostic uses."""
    batch: int = Field(default=64, ge=1, le=4096)
    """Trajectories in a batch."""
    learning_rate: float = Field(default=1.5e-2, gt=0)
    """Adam's first rate."""


class PointMassConfig(Config):
    """What `probe`, `permanence` and `constraints` have in common."""

    model: Model | None = None
    """Your own model, tested beside the others."""
    trajectories: int = Field(default=500, ge=10, le=20_000)
    """Whole trajectories, split 60 / 20 / 20."""
    world: World = World()
    """The point mass."""
    learned: Training = Training()
    """The built-in recurrent model, which a `world-model` run trains once for each seed."""

    @property
    def models(self) -> list[str]:
        """The names of the built-in model and the user's, where they take part."""
        return [
            *([LEARNED] if self.learned.updates else []),
            *own_methods(self.model),
        ]


PRESETS = {
    "quick": Preset({"learned": {"updates": 1000}}, seeds=(0, 1, 2)),
    "paper": Preset({"trajectories": 100, "learned": {"updates": 8000}}, seeds=(0, 1, 2)),
}


def data_source(config: PointMassConfig) -> Generated:
    """The world's settings and the number of trajectories determine the data."""
    return Generated(DATASET, config.model_dump(include={"world", "trajectories"}))


def needs(config: PointMassConfig) -> Need | None:
    """The run that trains the built-in model."""
    settings = config.learned.model_dump() | {"world": config.world.model_dump()}
    return Need("world-model", settings) if config.learned.updates else None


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
