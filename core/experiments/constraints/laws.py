"""An invariant and bounds, as functions of states (..., column)."""

import numpy as np

from ...basics.blame import blamed
from ...basics.errors import ExperimentError
from ...harness.harness import Harness
from ...models.answers import checked
from ...numerics.arrays import Array
from ...worlds.point_mass import physics
from .config import USUAL_TOLERANCE, ConstraintsConfig

_LEAST_ENERGY = 1e-12
_MOST_NEWTON_STEPS = 60


class Laws:
    """`tolerance` is that of the invariant's residual."""

    def __init__(self, harness: Harness, config: ConstraintsConfig) -> None:
        self._harness, self._config, self._function = harness, config, physics.energy
        self._walls = {"position": physics.WALLS} if config.world else {}
        if config.invariant:
            with blamed(f"Importing {config.invariant.object}"):
                self._function = config.invariant.load(harness.context.objects)
        self.tolerance = USUAL_TOLERANCE if config.tolerance is None else config.tolerance
        if config.has_invariant and config.tolerance is None and not config.relative:
            train = self.recorded(harness.quantities.values[harness.rows("train")])
            self.tolerance *= float(np.sqrt(np.mean(train**2)))

    def invariant(self, states: Array) -> Array:
        """The user's function is called on states (row, column)."""
        flat = states.reshape(-1, states.shape[-1])
        with blamed("The invariant"):
            answer = self._function(self._harness.quantities.named(flat))
        answer = answer[:, 0] if np.shape(answer) == (len(flat), 1) else answer
        return np.asarray(checked("the invariant", answer, (len(flat),))).reshape(states.shape[:-1])

    def recorded(self, states: Array) -> Array:
        """The invariant of states that really occurred."""
        if not np.isfinite(values := self.invariant(states)).all():
            raise ExperimentError("The invariant is not finite on some recorded states.")
        if self._config.relative and (values < 0).any():
            raise ExperimentError("The invariant is negative on some states, so unset relative.")
        return values

    def ratio(self, states: Array, start: Array) -> Array:
        """The invariant at the last of the steps (..., step, column) ÷ that at the `start`."""
        first = np.maximum(self.invariant(start[:, 0]), _LEAST_ENERGY)
        return self.invariant(states[..., -1, :]) / first

    def excess(self, states: Array, name: str, low: float, high: float) -> Array:
        """How far a quantity goes outside some bounds at most, in each path (..., step, column)."""
        values = self._values(states, name, low, high)
        return np.maximum(np.maximum(low - values, values - high).max(axis=(-2, -1)), 0)

    def projected(self, states: Array, start: Array) -> Array:
        """Each state is moved to where the invariant is as at the `start`, then into its bounds.

        For a kinetic energy that rescales the velocity. It is right only for a conserved one.
        """
        states = self._at_level(states, start) if self._config.has_invariant else states.copy()
        for name, bounds in (self._walls | self._config.bounds).items():
            columns = self._harness.quantities.columns[name]
            states[..., columns] = self._values(states, name, *bounds).clip(*bounds)
        return states

    def _at_level(self, states: Array, start: Array) -> Array:
        """By Newton's steps along the gradient, with each quantity in units of its spread."""
        quantities, wanted = self._harness.quantities, self.invariant(start)
        spreads = np.zeros(states.shape[-1])
        for name, spread in self._harness.spreads.items():
            spreads[quantities.columns[name]] = spread
        spreads[quantities.meanings.choice] = 0
        for _ in range(_MOST_NEWTON_STEPS):
            error = self.invariant(states) - wanted
            slopes = [
                self.invariant(states + step) - self.invariant(states - step)
                for step in np.diag(spreads) * 1e-4
            ]
            gradient = np.stack(slopes, axis=-1) / 2e-4
            size = (gradient**2).sum(axis=-1, keepdims=True)
            move = np.where(size > 0, error[..., None] * gradient / size, 0)
            states = states - move * spreads
            if not (np.abs(move) > 1e-10).any():
                break
        return states

    def _values(self, states: Array, name: str, low: float, high: float) -> Array:
        """A quantity's columns. Of an angle, the turn that is nearest to the bounds."""
        columns = self._harness.quantities.columns[name]
        values, meanings = states[..., columns], self._harness.quantities.meanings[columns]
        nearest = meanings.near(values, np.full(len(columns), (low + high) / 2))
        return np.where(meanings.angular, nearest, values)
