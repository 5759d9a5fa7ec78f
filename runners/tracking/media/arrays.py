"""Arrays and tensors as pixels or samples, whichever way their axes lie."""

from typing import Any

import numpy as np

from ....core.basics.errors import InputError
from ....core.basics.values import shown
from .. import notices

Pixels = np.ndarray[Any, np.dtype[np.uint8]]

_CHANNELS = (1, 3, 4)
# A model's predictions stray a little outside their range, and are simply clipped.
_STRAY = 0.5


def array_of(subject: str, data: Any) -> np.ndarray:
    """Numbers from NumPy, torch on any device, Pillow, or a list of those. It may be no copy."""
    try:
        found = _array(data)
    except (TypeError, ValueError):
        found = np.empty(0)
    if found.dtype.kind not in "biuf" or not found.size:
        raise InputError(f"{subject} needs an array of numbers, but got {shown(data)}.")
    return found


def picture(data: Any) -> np.ndarray:
    """One image as (height, width, channel)."""
    found = array_of("An image", data)
    found = _channels_last(found[None], data) if found.ndim in (2, 3) else found[:0]
    if not found.size:
        raise InputError(
            "An image is (height, width), with 1, 3 or 4 channels before or after, "
            f"but got {shown(data)}. Give several images as a list of them."
        )
    return found[0]


def film(data: Any) -> np.ndarray:
    """Frames as (time, height, width, channel). A batch of films is laid out as a grid."""
    found = array_of("A video", data)
    films = list(found) if found.ndim == 5 else [found]
    films = [_channels_last(each, data) for each in films] if found.ndim in (3, 4, 5) else []
    if not (films and films[0].size):
        raise InputError(
            "A video is (time, height, width), with 1, 3 or 4 channels after the time or last, "
            f"and perhaps a batch first, but got {shown(data)}."
        )
    if len(films) == 1:
        return films[0]
    across = int(np.ceil(np.sqrt(len(films))))
    films += [np.zeros_like(films[0])] * (-len(films) % across)
    rows = [np.concatenate(films[i : i + across], axis=2) for i in range(0, len(films), across)]
    return np.concatenate(rows, axis=1)


def to_bytes(values: np.ndarray, value_range: tuple[float, float] | None) -> Pixels:
    """Values from black to white as 0 to 255. By default floats run to 1, and integers to 255."""
    if value_range is None and values.dtype == np.uint8:
        return values
    low, high = value_range or (0, 255 if values.dtype.kind in "iu" else 1)
    scaled = (values.astype(np.float32) - low) * np.float32(255 / (high - low))
    if value_range is None and not -255 * _STRAY <= scaled.min() <= scaled.max() <= 255 * (
        1 + _STRAY
    ):
        notices.post(
            f"Pixels outside {low} to {high} are clipped, and NaN is black. "
            "If these have another scale, give value_range=(black, white)."
        )
    return np.rint(np.nan_to_num(scaled, copy=False).clip(0, 255)).astype(np.uint8)


def _array(data: Any) -> np.ndarray:
    if hasattr(data, "detach"):
        data = data.detach().cpu()
        return (data.float() if "bfloat" in str(data.dtype) else data).numpy()
    if isinstance(data, list | tuple) and data and not np.isscalar(data[0]):
        return np.stack([_array(each) for each in data])
    if hasattr(data, "getbands") and data.mode not in ("L", "RGB", "RGBA"):
        data = data.convert("RGBA" if data.has_transparency_data else "RGB")
    return np.asarray(data)


def _channels_last(frames: np.ndarray, given: Any) -> np.ndarray:
    """Empty if no axis can be the channels. Where either could, torch has them first."""
    if frames.ndim == 3:
        return frames[..., None]
    first, last = frames.shape[1] in _CHANNELS, frames.shape[3] in _CHANNELS
    example = given[0] if isinstance(given, list | tuple) else given
    if first and (not last or hasattr(example, "detach")):
        return frames.transpose(0, 2, 3, 1)
    return frames if last else frames[:0]
