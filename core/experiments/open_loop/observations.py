"""The error of predicted observations, summed batch by batch so that no frames are kept."""

from collections.abc import Iterator, Mapping

import numpy as np

from ...numerics.angles import difference
from ...numerics.arrays import Array
from ..on_episodes.sensors import Sensors

# A pixel moves when some channel changes by more than this, of 255. Compression changes it by less.
MOVING_LEVELS = 16


class ObservationErrors:
    """`rows` is (window, step), from the last step of the context on."""

    def __init__(self, sensors: Sensors, rows: Array, visible: Array) -> None:
        self._sensors, self._rows, self._visible = sensors, rows, visible
        # By condition and sensor: the model's squared error and no-change's, (2, horizon, column).
        self._sums: dict[str, dict[str, Array]] = {}

    def add(self, batch: slice, predicted: Mapping[str, Array]) -> None:
        """Count one batch of windows."""
        rows = self._rows[batch]
        for name, values in predicted.items():
            true = self._sensors.read(name, rows)
            shown = self._visible[rows[:, 1:]]
            with np.errstate(over="ignore", invalid="ignore"):
                if name in self._sensors.vectors:
                    angular = self._sensors.angular[name]
                    apart = [difference(e, true[:, 1:], angular) for e in (values, true[:, :1])]
                    self._count("", name, np.square(apart).sum(axis=1, where=shown[..., None]))
                    continue
                change = true[:, :1].astype(float) - true[:, 1:]
                moving = (np.abs(change) > MOVING_LEVELS).any(axis=-1, keepdims=True)
                squares = [(values - true[:, 1:]) ** 2, change**2]
                for condition, where in (("", True), ("moving", moving)):
                    sums = [each.sum(axis=(0, 2, 3, 4), where=where) for each in squares]
                    self._count(condition, name, np.array(sums)[..., None])

    def ratios(self) -> Iterator[tuple[str, int, float]]:
        """Condition, horizon and NMSE: the mean over the sensors and columns that change."""
        for condition, by_sensor in self._sums.items():
            for step in range(self._rows.shape[1] - 1):
                sums = [each[:, step, each[1, step] > 0] for each in by_sensor.values()]
                if means := [np.mean(own / still) for own, still in sums if len(own)]:
                    yield condition, step + 1, float(np.mean(means))

    def _count(self, condition: str, sensor: str, sums: Array) -> None:
        known = self._sums.setdefault(condition, {})
        known[sensor] = known.get(sensor, 0) + sums
