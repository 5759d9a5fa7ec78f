"""The simulator. Entities are rows of (k, c, yield force); states are (x, v, slider)."""

import itertools
import math
from typing import Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from ..numerics.arrays import Array
from ..settings.config import Config

PARAMETERS = ("k", "c", "yield_force")
ACTIONS = "ABR"

_MAX_STEPS = {"step_s": 10_000, "action_s": 100}

Range = tuple[PositiveFloat, PositiveFloat]


class System(Config):
    """A unit mass with a spring in series with a slider, and a dashpot beside both."""

    k: Range = (3.0, 12.0)
    """The least and greatest stiffness; the levels between are geometric."""
    c: Range = (1.2, 2.0)
    """The least and greatest damping; geometric."""
    yield_force: Range = (0.8, 2.0)
    """The least and greatest force at which the slider gives; linear."""
    levels: int = Field(default=5, ge=3, le=12)
    """Levels of each parameter. Every combination is an entity."""
    force_a: float = 3.2
    """The force of action A. Action R is rest."""
    force_b: float = -2.8
    """The force of action B."""
    action_s: PositiveFloat = 1.2
    """How long each action lasts."""
    step_s: PositiveFloat = 0.2
    """The models' time step."""
    integrator_step_s: PositiveFloat = 0.005
    """The simulator's time step."""
    response_steps: int = Field(default=16, ge=2, le=200)
    """Model steps after the last action whose (x, v) make up the response."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in PARAMETERS:
            low, high = getattr(self, name)
            if low >= high:
                raise ValueError(
                    f"system.{name} must be [least, greatest], but got [{low}, {high}]."
                )
        for long, short in (("action_s", "step_s"), ("step_s", "integrator_step_s")):
            times = getattr(self, long) / getattr(self, short)
            if not 0.5 < times <= _MAX_STEPS[long] or not math.isclose(times, round(times)):
                raise ValueError(
                    f"system.{long} must be a whole number of system.{short}, "
                    f"up to {_MAX_STEPS[long]:,}, but is {times:g} of them."
                )
        step = self.integrator_step_s
        if self.k[1] * step**2 + 2 * self.c[1] * step >= 4:
            raise ValueError("The simulator would be unstable; lower system.integrator_step_s.")
        if 0 in (self.force_a, self.force_b) or self.force_a == self.force_b:
            raise ValueError(
                "system.force_a and system.force_b must differ from zero and each other."
            )
        return self

    @property
    def substeps(self) -> int:
        """How many steps the integrator takes within one step of the model."""
        return round(self.step_s / self.integrator_step_s)

    def entities(self) -> Array:
        """The grid, with k changing slowest and the yield force fastest."""
        k, c = (np.geomspace(*each, self.levels) for each in (self.k, self.c))
        return np.array(list(itertools.product(k, c, np.linspace(*self.yield_force, self.levels))))

    def forces(self, program: str) -> Array:
        """The force during each model step of a program, and of the rest that follows it."""
        level = dict(zip(ACTIONS, (self.force_a, self.force_b, 0.0), strict=True))
        acting = np.repeat(
            [level[action] for action in program], round(self.action_s / self.step_s)
        )
        return np.concatenate([acting, np.zeros(self.response_steps)])

    def simulate(self, entities: Array, *programs: str) -> list[Array]:
        """For each program, the states (entity, step, 3) at each model step, starting with rest.

        They are integrated side by side, which takes little longer than one of them.
        """
        forces = [self.forces(program) for program in programs]
        together = np.array(list(itertools.zip_longest(*forces, fillvalue=0.0)))
        states = integrate(
            np.tile(entities, (len(programs), 1)),
            together.repeat(len(entities), axis=1),
            self.integrator_step_s,
            self.substeps,
        )
        parts = np.split(states, len(programs))
        return [part[:, : len(own) + 1] for part, own in zip(parts, forces, strict=True)]

    def response(self, states: Array) -> Array:
        """The (x, v) of the last `response_steps` of states (..., step, 3)."""
        return states[..., -self.response_steps :, :2]


def slide(x: Array | float, slider: Array, k: Array, yield_force: Array) -> Array:
    """Return mapping: move the slider just far enough that the spring's force is within yield."""
    stretch = yield_force / k
    return np.minimum(np.maximum(slider, x - stretch), x + stretch)


def integrate(
    entities: Array, forces: Array, step_s: float, substeps: int, start: float = 0.0
) -> Array:
    """Semi-implicit Euler from x = `start`, holding each force for `substeps` steps.

    A force is one number, or one for each entity.
    Returns the first state and the one after each force: (entity, len(forces) + 1, 3).
    """
    k, c, yield_force = np.ascontiguousarray(entities.T)
    x, v, slider = np.full_like(k, start), np.zeros_like(k), np.zeros_like(k)
    states = [(x, v, slider)]
    for force in forces:
        for _ in range(substeps):
            v = v + step_s * (force - c * v - k * (x - slider))
            x = x + step_s * v
            slider = slide(x, slider, k, yield_force)
        states.append((x, v, slider))
    return np.array(states).transpose(2, 0, 1)


def sensitivity(values: Array, levels: int) -> dict[str, float]:
    """The RMS change of `values` (entity, ...) between adjacent levels of each parameter."""
    grid = values.reshape(levels, levels, levels, -1)
    return {name: rms(np.diff(grid, axis=axis)) for axis, name in enumerate(PARAMETERS)}


def rms(values: Array) -> float:
    """Root mean square."""
    return float(np.sqrt(np.mean(values**2)))
