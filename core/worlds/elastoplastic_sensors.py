"""Two records of an entity, each blind to one of its parameters."""

import numpy as np
from pydantic import Field, PositiveFloat

from ..numerics.arrays import Array
from ..settings.config import Config
from .elastoplastic import System, integrate, slide


class Sensors(Config):
    """The settings of the two sensors that record each entity."""

    samples: int = Field(default=24, ge=2, le=500)
    """Samples in each record."""
    release: PositiveFloat = 0.05
    """Where the free decay starts. It is blind to the yield force while k × release is under it."""
    decay_step_s: PositiveFloat = Field(default=0.1, le=10)
    """Time between the free decay's samples."""
    amplitude: PositiveFloat = 0.8
    """The amplitude of the displacement that the hysteresis loop imposes."""
    period: int = Field(default=20, ge=3)
    """Samples in one loop."""
    noise: float = Field(default=0.05, ge=0, le=100)
    """The noise's standard deviation, as a fraction of the train records' RMS."""
    recordings: int = Field(default=32, ge=1, le=1024)
    """Noisy recordings of each train entity."""
    test_recordings: int = Field(default=4, ge=1, le=64)
    """Noisy recordings of each dev and test entity. Each is predicted from alone."""


def free_decay(entities: Array, settings: Sensors, system: System) -> Array:
    """x (entity, sample) after a small release. The slider never moves, so Fy has no part in it."""
    substeps = round(settings.decay_step_s / system.integrator_step_s)
    rest = np.zeros(settings.samples)
    return integrate(entities, rest, settings.decay_step_s / substeps, substeps, settings.release)[
        :, 1:, 0
    ]


def hysteresis(entities: Array, settings: Sensors) -> Array:
    """The settled force (entity, sample) round an imposed loop. Nothing moves, so c has no part."""
    k, _, yield_force = entities.T
    slider, forces = np.zeros_like(k), []
    for x in settings.amplitude * np.sin(2 * np.pi * np.arange(settings.samples) / settings.period):
        slider = slide(x, slider, k, yield_force)
        forces.append(k * (x - slider))
    return np.stack(forces, axis=1)
