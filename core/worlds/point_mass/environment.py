"""The point mass in Gymnasium. Importing this registers it."""

from typing import Any

import gymnasium
import numpy as np

from ...numerics.arrays import Array
from ...settings.config import validate
from ..traits import Traits
from .baselines import KALMAN, PHASES, WALLS_AND_ACTIONS, Kalman, phases
from .physics import BAND_Y, ID, STEP_S, World, advance, read_state

Info = dict[str, Any]


class _Pushes(gymnasium.spaces.Box):
    """Box's own `sample` takes a third of the time of recording an episode."""

    def sample(self, mask: None = None, probability: None = None) -> Array:
        return self.high * (2 * self.np_random.random(2) - 1)


class PointMass(gymnasium.Env[Array, Array]):
    """It is observed as its position, with noise. There is no reward, and no end."""

    dt = STEP_S

    def __init__(self, world: World, damping: float, restitution: float) -> None:
        self._world, self._physics = world, (damping, restitution)
        self.action_space = _Pushes(-world.push, world.push, (2,), np.float64)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float64)
        self.traits = Traits(
            state=lambda: {"position": self.state[:2], "velocity": self.state[2:]},
            baselines={
                KALMAN: Kalman(world.noise, walls=False),
                WALLS_AND_ACTIONS: Kalman(world.noise, walls=True),
                PHASES: phases,
            },
            observed="position",
            read_state=read_state,
        )

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        super().reset(seed=seed)
        speed = self._world.speed
        self.state = self.np_random.uniform([0.1, 0.1, -speed, -speed], [0.9, 0.9, speed, speed])
        return self._observation(), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, Info]:
        self.state = advance(self.state, action, *self._physics)
        return self._observation(), 0.0, False, False, {}

    def _observation(self) -> Array:
        return self.state[:2] + self._world.noise * self.np_random.standard_normal(2)


class Band(gymnasium.Wrapper[Array, Array, Array, Array]):
    """Behind the band the observation is zero, and `info["visible"]` is false."""

    def __init__(self, env: PointMass, half_width: float) -> None:
        super().__init__(env)
        self._mass, self._half_width = env, half_width

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        return self._hidden(*self.env.reset(seed=seed, options=options))

    def step(self, action: Array) -> tuple[Array, Any, bool, bool, Info]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        observation, info = self._hidden(observation, info)
        return observation, reward, terminated, truncated, info

    def _hidden(self, observation: Array, info: Info) -> tuple[Array, Info]:
        x, y = self._mass.state[:2].tolist()
        visible = abs(x - 0.5) >= self._half_width or not BAND_Y[0] <= y <= BAND_Y[1]
        return observation * visible, info | {"visible": visible}


def make(damping: float = 1, restitution: float = 1, **settings: Any) -> Band:
    """A step multiplies the velocity by `damping`, and a bounce its normal part by `restitution`.

    The other `settings` are those of `World`.
    """
    world = validate(World, settings, "argument")
    return Band(PointMass(world, damping, restitution), world.half_width)


# The checker would warn of the actions of an undriven mass, whose bounds are equal.
gymnasium.register(ID, f"{__name__}:make", disable_env_checker=True)
