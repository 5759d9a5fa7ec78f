"""Two records of an entity, each blind to one of its parameters."""

import numpy as np

from ..experiments.fusion.config import Sensors
from ..numerics.arrays import Array
from .elastoplastic import System, integrate, slide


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
