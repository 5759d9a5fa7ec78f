"""The errors of predicted observations, summed batch by batch so that no frames are kept."""

from collections.abc import Iterator

import numpy as np

from ...harness.asking.sampling import MeanOfDraws
from ...harness.sensors import Sensors
from ...numerics.arrays import Array

# A pixel moves when some channel changes by more than this, of 255. Compression changes it by less.
MOVING_LEVELS = 16
MOST_PSNR = 100
# SSIM takes about a millisecond for a frame of 64 × 64, and there may be a million frames.
MOST_PICTURED = 200

_SSIM_SIDE = 11


class ObservationErrors:
    """`rows` is (window, step), from the last step of the context on."""

    def __init__(self, sensors: Sensors, rows: Array, visible: Array) -> None:
        self._sensors, self._rows, self._visible = sensors, rows, visible
        # By condition and sensor: the model's squared error and no-change's, (2, horizon, column).
        self._sums: dict[str, dict[str, Array]] = {}
        self._pictured = np.arange(len(rows)) % -(-len(rows) // MOST_PICTURED) == 0
        self._pictures: dict[tuple[str, str], list[Array]] = {}
        self.of_frames = np.zeros(len(rows))
        """Each window's mean squared error in its frames."""

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, batch: slice, predicted: MeanOfDraws) -> None:
        """Count one batch of windows."""
        rows = self._rows[batch]
        for name, values in predicted.mean().items():
            true, excess = self._sensors.read(name, rows), predicted.excess(name)
            if name in self._sensors.vectors:
                meanings, shown = self._sensors.meanings[name], self._visible[rows[:, 1:], None]
                own, still = (meanings.difference(e, true[:, 1:]) for e in (values, true[:, :1]))
                self._count("", name, np.sum([own**2 - excess, still**2], axis=1, where=shown))
                continue
            change = true[:, :1].astype(float) - true[:, 1:]
            moving = (np.abs(change) > MOVING_LEVELS).any(axis=-1, keepdims=True)
            squares = [(values - true[:, 1:]) ** 2 - excess, change**2]
            self.of_frames[batch] += squares[0].mean(axis=(1, 2, 3, 4))
            for condition, where in (("", True), ("moving", moving)):
                sums = [each.sum(axis=(0, 2, 3, 4), where=where) for each in squares]
                self._count(condition, name, np.array(sums)[..., None])
            if (some := self._pictured[batch]).any():
                for metric, each in _picture_metrics(values[some], true[some, 1:]).items():
                    self._pictures.setdefault((metric, name), []).append(each)

    def ratios(self) -> Iterator[tuple[str, int, float]]:
        """Condition, horizon and NMSE: the mean over the sensors and columns that change."""
        together = self._sums.get("", {})
        alone = {name: {name: each} for name, each in together.items() if len(together) > 1}
        for condition, by_sensor in (alone | self._sums).items():
            for step in range(self._rows.shape[1] - 1):
                sums = [each[:, step, each[1, step] > 0] for each in by_sensor.values()]
                if means := [np.mean(own / still) for own, still in sums if len(own)]:
                    yield condition, step + 1, float(np.maximum(np.mean(means), 0))

    def pictures(self) -> Iterator[tuple[str, str, Array]]:
        """Metric, condition and values (window, horizon). Several cameras are each a condition."""
        for (metric, camera), parts in self._pictures.items():
            yield metric, camera if len(self._sensors.cameras) > 1 else "", np.concatenate(parts)

    def _count(self, condition: str, sensor: str, sums: Array) -> None:
        known = self._sums.setdefault(condition, {})
        known[sensor] = known.get(sensor, 0) + sums


def _picture_metrics(predicted: Array, true: Array) -> dict[str, Array]:
    """Of each frame (window, horizon, height, width, channel), which goes from 0 to 255."""
    import torch
    from torchmetrics.functional import image  # only now, since they take seconds to import

    own, real = (
        torch.tensor(each.clip(0, 255) / 255).flatten(0, 1).permute(0, 3, 1, 2).float()
        for each in (predicted, true)
    )
    each_frame = image.peak_signal_noise_ratio(own, real, 1.0, reduction="none", dim=(1, 2, 3))
    found = {"psnr": each_frame.clamp(max=MOST_PSNR)}
    if min(real.shape[-2:]) >= _SSIM_SIDE:
        # With the whole map, the border can be left out, where the library reflects the picture.
        _, whole = image.structural_similarity_index_measure(
            own, real, data_range=1.0, return_full_image=True
        )
        inner = slice(_SSIM_SIDE // 2, -(_SSIM_SIDE // 2))
        found["ssim"] = whole[..., inner, inner].mean(dim=(1, 2, 3))
    return {name: each.numpy().reshape(true.shape[:2]) for name, each in found.items()}
