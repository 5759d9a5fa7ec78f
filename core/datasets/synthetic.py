"""`synthetic-haptic`: generated surfaces on the Cluster Haptic grid of scan conditions."""

import numpy as np
from pydantic import Field

from ..numerics.arrays import Array
from ..settings.config import Config
from .dataset import Dataset
from .grid import AXES, CONDITIONS, GROUPS, MATERIALS

NAME = "synthetic-haptic"

_PROPERTIES = 5
_BANDS = 16


class SyntheticHaptic(Config):
    """Settings of the generated dataset."""

    shared: float = Field(default=0.9, ge=0, le=1)
    """The fraction of variance in what audio senses that acceleration senses too."""
    noise: float = Field(default=0.6, ge=0, le=100)
    """The standard deviation of each recording's noise, in log band power."""
    surfaces: int = Field(default=118, ge=1, le=5000)
    """How many surfaces there are."""
    seed: int = Field(default=0, ge=0)
    """The seed of the data, which stays the same across the seeds of a study."""


def generate(settings: SyntheticHaptic) -> Dataset:
    """Log band powers of two sensors, each a different nonlinear function of hidden properties."""
    rng = np.random.default_rng(settings.seed)
    size = settings.surfaces
    material = np.array(GROUPS)
    material = material[np.arange(size) * len(material) // size]
    typical = rng.normal(size=(len(MATERIALS), _PROPERTIES))
    felt = np.sqrt(0.5) * (typical[material] + rng.normal(size=(size, _PROPERTIES)))
    # What audio alone senses has no group structure, or the groups would link the two sensors.
    private = rng.normal(size=felt.shape)
    heard = np.sqrt(settings.shared) * felt + np.sqrt(1 - settings.shared) * private

    sensors = {}
    for name, clean in {"accel": _acceleration(felt), "audio": _audio(heard)}.items():
        noise = rng.normal(size=(size, len(CONDITIONS), 2, _BANDS))
        sensors[name] = clean[:, :, None] + settings.noise * noise
    return Dataset(
        name=NAME,
        entities=[f"surface-{index:03}" for index in range(size)],
        groups=[f"material-{index}" for index in material],
        axes=AXES,
        conditions=CONDITIONS,
        repeats=(0, 1),
        sensors=sensors,
        features={name: [f"band-{band:02}" for band in range(_BANDS)] for name in sensors},
        synthetic=True,
    )


def _terms(properties: Array) -> tuple[Array, ...]:
    """Properties, scan settings and band, shaped to broadcast to (surface, condition, band)."""
    direction, speed, force = np.array(CONDITIONS).T[:, None, :, None]
    scan = (np.radians(direction), np.log(speed / 40), np.log(force / 750))
    return (*properties.T[:, :, None, None], *scan, np.linspace(-1, 1, _BANDS))


def _acceleration(properties: Array) -> Array:
    """A texture peak that moves up with speed, on a slope set by hardness."""
    roughness, fineness, hardness, grain, friction, angle, speed, force, band = _terms(properties)
    peak = np.exp(-(((band - 0.25 * fineness - 0.6 * speed) / 0.45) ** 2))
    level = 0.6 * roughness + speed + force * (0.5 + 0.9 * np.tanh(friction))
    power = level + 2.5 * peak + (0.8 * hardness - 1) * band
    power += 0.5 * grain * np.cos(2 * angle) * (1.2 - band**2)
    return power


def _audio(properties: Array) -> Array:
    """A ring at a pitch set by hardness, over a hiss that saturates with roughness."""
    roughness, fineness, hardness, grain, friction, angle, speed, force, band = _terms(properties)
    ring = np.exp(-(((band - 0.5 * np.tanh(hardness / 1.5)) / 0.4) ** 2))
    hiss = np.logaddexp(0, roughness + 2 * speed) + 0.5 * fineness * band
    power = hiss + (1.5 + force) * ring + 0.3 * friction * np.cos(3 * np.pi * band)
    power += 0.6 * np.tanh(grain) * np.abs(np.sin(angle)) * np.sin(2 * np.pi * band)
    return power
