"""A few predicted rollouts beside the true ones, kept for the plot of kind 'rollouts'."""

from collections.abc import Mapping

import numpy as np

from ...contract.records import Artifact
from ...episodes.frames import fitted
from ...numerics.arrays import Array, Bundle
from .config import ROLLOUTS
from .material import Material

_EXAMPLES = 4
_MOST_COLUMNS = 8
_MOST_STEPS_OF_FRAMES = 64
_LONGEST_SIDE = 128


class Rollouts:
    """Of windows spread evenly through `rows` (window, step), and so not chosen for their error."""

    def __init__(
        self, material: Material, rows: Array, context: int, steps: Array | None = None
    ) -> None:
        """`steps` say where in its episode each window begins, if its rows do not."""
        self._material, self._context = material, context
        evenly = (np.arange(_EXAMPLES) + 0.5) / _EXAMPLES
        self._chosen = np.unique((evenly * len(rows)).astype(int))
        self._rows = rows[self._chosen]
        self._steps = (material.step_of[rows[:, 0]] if steps is None else steps)[self._chosen]
        self._true = material.quantities.values[self._rows]
        self._arrays: dict[str, Array] = {}
        self._frames: dict[str, list[Array]] = {}
        self.add("true", self._true)

    def add_forecast(self, method: str, predicted: Array) -> None:
        """Keep the chosen windows of a method's state (window, horizon, column)."""
        before = np.full_like(self._true[:, : self._context], np.nan)
        self.add(method, np.concatenate([before, predicted[self._chosen]], axis=1))

    def add(self, method: str, states: Array) -> None:
        """Keep states (example, step, column). Angles are unwound, to stay beside the true ones."""
        quantities = self._material.quantities
        steps = quantities.errors(self._true[:, 1:], self._true[:, :-1])
        unwound = np.concatenate([self._true[:, :1], steps], axis=1).cumsum(axis=1)
        self._keep(method, unwound + quantities.errors(states, self._true))

    def add_differences(self, method: str, differences: Array) -> None:
        """Instead of states, keep differences (window, horizon, column), which begin at 0."""
        self._keep(method, np.pad(differences[self._chosen], ((0, 0), (1, 0), (0, 0))))

    def _keep(self, method: str, curves: Array) -> None:
        quantities = self._material.quantities
        panels = {
            name if len(quantities.columns[name]) == 1 else f"{name}[{place}]": column
            for name in quantities.scored
            for place, column in enumerate(quantities.columns[name])
        }
        for panel, column in list(panels.items())[:_MOST_COLUMNS]:
            self._arrays[_key(panel, method)] = curves[..., column]

    def add_frames(self, method: str, batch: slice, predicted: Mapping[str, Array]) -> None:
        """Keep the chosen windows of one batch of predicted observations, after their context."""
        sensors = self._material.sensors
        for example in np.flatnonzero((batch.start <= self._chosen) & (self._chosen < batch.stop)):
            for name in sensors.cameras:
                steps = self._rows[example, : self._context + _MOST_STEPS_OF_FRAMES]
                true = np.stack(
                    [fitted(sensors.read(name, row[None])[0], _LONGEST_SIDE) for row in steps]
                )
                self._frames.setdefault(_key(name, "true"), []).append(true)
                own = predicted[name][self._chosen[example] - batch.start, :_MOST_STEPS_OF_FRAMES]
                joined = np.concatenate([true[: self._context], fitted(own, _LONGEST_SIDE)])
                self._frames.setdefault(_key(name, method), []).append(joined)

    def artifact(self) -> Artifact:
        """All that was kept."""
        examples = zip(self._material.units(self._rows[:, 0]), self._steps, strict=True)
        labels = {"examples": [f"{unit}, from step {step}" for unit, step in examples]}
        arrays = self._arrays | {key: np.stack(each) for key, each in self._frames.items()}
        return Artifact(ROLLOUTS, Bundle(arrays, labels).to_bytes())


def _key(panel: str, method: str) -> str:
    return f"{panel.replace('/', '.')}/{method}"
