"""The point mass's motion and settings.

States are (x, y, vx, vy) in metres and metres per second; actions are accelerations.
"""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from ...numerics.arrays import Array
from ...settings.config import Config

ID = "worldlab/PointMass-v0"
STEP_S = 0.1
BAND_Y = (0.05, 0.95)
WALLS = (0.0, 1.0)
_SUBSTEPS = (1, 2, 4, 8, 16)
_FINEST = 256


class World(Config):
    """What varies between trajectories, and how they are seen."""

    steps: int = Field(default=30, ge=10, le=300)
    """Steps of 0.1 s in a trajectory."""
    speed: float = Field(default=0.5, gt=0, le=2)
    """Each component of the start velocity is uniform within ± this."""
    push: float = Field(default=0.3, ge=0, le=1)
    """Each component of an action is within ± this."""
    noise: float = Field(default=0.004, ge=0, le=1)
    """The standard deviation of an observed position."""
    half_width: float = Field(default=0.14, ge=0, lt=0.5)
    """The band hides x = 0.5 ± this, for y from 0.05 to 0.95."""


def advance(
    state: Array,
    action: Array | float,
    damping: float = 1,
    restitution: float = 1,
    step_s: float = STEP_S,
) -> Array:
    """One step of semi-implicit Euler. A wall mirrors the position and turns the velocity."""
    velocity = (state[..., 2:] + action * step_s) * damping
    position = state[..., :2] + velocity * step_s
    bounces = np.abs(np.floor(position))
    position = np.where(bounces > 0, 1 - np.abs(position % 2 - 1), position)
    return np.concatenate([position, velocity * (-restitution) ** bounces], axis=-1)


def roll(
    start: Array, steps: int, damping: float = 1, restitution: float = 1, substeps: int = 1
) -> Array:
    """The start and so many unforced steps: (..., step + 1, 4). `damping` is per step."""
    states = [state := start]
    for _ in range(steps):
        for _ in range(substeps):
            state = advance(state, 0, damping ** (1 / substeps), restitution, STEP_S / substeps)
        states.append(state)
    return np.stack(states, axis=-2)


def drift(start: Array, steps: int, **physics: float) -> Iterator[tuple[float, Array]]:
    """For some lengths of step, each path's mean distance from one with a far finer step."""
    finest = roll(start, steps, substeps=_FINEST, **physics)
    for substeps in _SUBSTEPS:
        apart = roll(start, steps, substeps=substeps, **physics) - finest
        yield STEP_S / substeps, np.linalg.norm(apart[:, 1:, :2], axis=-1).mean(axis=1)


def energy(state: Array) -> Array:
    """The kinetic energy of each state (..., 4)."""
    return (state[..., 2:] ** 2).sum(axis=-1) / 2


@np.errstate(all="ignore")
def read_state(positions: Array) -> Array:
    """States (row, step, 4) from positions (row, step, 2), each velocity from the move before it.

    A move is taken to have bounced where that is nearer to the velocity before it. What a lossy
    bounce takes away shows only a step later. The first step has the second's velocity.
    """
    before, after = positions[:, :-1], positions[:, 1:]
    moves = after - before
    for step in range(1, moves.shape[1]):
        both = before[:, step] + after[:, step]
        # Straight, or to the mirror image behind either wall.
        ways = np.stack([moves[:, step], -both, 2 - both])
        way = np.abs(ways - moves[:, step - 1]).argmin(axis=0)
        moves[:, step] = np.where(way, -np.choose(way, ways), ways[0])
    first = moves[:, :1] if moves.size else np.zeros_like(positions)
    return np.concatenate([positions, np.concatenate([first, moves], axis=1) / STEP_S], axis=-1)
