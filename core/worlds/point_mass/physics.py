"""A point mass in the unit square, with reflecting walls and a band that hides it.

States are (x, y, vx, vy) in metres and metres per second; actions are accelerations.
"""

from collections.abc import Mapping

import numpy as np
from pydantic import Field

from ...numerics.arrays import Array
from ...settings.config import Config

STEP_S = 0.1
BAND_Y = (0.05, 0.95)
INPUTS = ("observations", "visible", "actions")


class World(Config):
    """What varies between trajectories, and how they are seen."""

    steps: int = Field(default=30, ge=10, le=300)
    """Steps of 0.1 s in a trajectory."""
    speed: float = Field(default=0.5, gt=0, le=2)
    """Each component of the start velocity is uniform within ± this."""
    push: float = Field(default=0.3, ge=0, le=1)
    """Each component of an action is uniform within ± this."""
    noise: float = Field(default=0.004, ge=0, le=1)
    """The standard deviation of an observed position."""
    half_width: float = Field(default=0.14, ge=0, lt=0.5)
    """The band hides x = 0.5 ± this, for y from 0.05 to 0.95."""

    def starts(self, count: int, rng: np.random.Generator) -> Array:
        """Random starting states, as (trajectory, 4): position, then velocity."""
        low, high = [0.1, 0.1, -self.speed, -self.speed], [0.9, 0.9, self.speed, self.speed]
        return rng.uniform(low, high, (count, 4))

    def sample(
        self, count: int, rng: np.random.Generator, *, driven: bool = True
    ) -> dict[str, Array]:
        """Simulate trajectories, by channel. `actions[:, t]` leads from step t to step t + 1."""
        actions = rng.uniform(-self.push, self.push, (count, self.steps + 1, 2))
        if not driven:  # drawn all the same, so that the starts do not depend on it
            actions = np.zeros_like(actions)
        states = roll(self.starts(count, rng), actions[:, :-1])
        return self.observe(states, rng) | {"actions": actions}

    def observe(self, states: Array, rng: np.random.Generator) -> dict[str, Array]:
        """Noisy positions, zero where the band hides the true one."""
        x, y = states[..., 0], states[..., 1]
        visible = (np.abs(x - 0.5) > self.half_width) | (y < BAND_Y[0]) | (y > BAND_Y[1])
        observations = rng.normal(states[..., :2], self.noise) * visible[..., None]
        return {"observations": observations, "visible": visible, "true_state": states}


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
    start: Array, actions: Array, damping: float = 1, restitution: float = 1, substeps: int = 1
) -> Array:
    """The start and the state after each action: (..., step + 1, 4). `damping` is per step."""
    states = [state := start]
    for action in np.moveaxis(actions, -2, 0):
        for _ in range(substeps):
            state = advance(
                state, action, damping ** (1 / substeps), restitution, STEP_S / substeps
            )
        states.append(state)
    return np.stack(states, axis=-2)


def split(channels: Mapping[str, Array]) -> dict[str, dict[str, Array]]:
    """Whole rows as train, dev and test: 60, 20 and 20 in a hundred."""
    held = len(next(iter(channels.values()))) // 5
    spans = {"train": slice(-2 * held), "dev": slice(-2 * held, -held), "test": slice(-held, None)}
    return {name: {key: a[span] for key, a in channels.items()} for name, span in spans.items()}
