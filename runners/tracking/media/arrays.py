"""Arrays and tensors as pixels or samples, whichever way their axes lie."""

from typing import Any

import numpy as np

from ....core.basics.errors import InputError
from ....core.basics.values import shown

Pixels = np.ndarray[Any, np.dtype[np.uint8]]
Scale = tuple[float, float]
"""The values of black and of white."""

_CHANNELS = (1, 3, 4)
# A model's predictions stray outside their scale, and are simply clipped: any pixel by a tenth
# of the scale, and one in a hundred by half of it.
_STRAY, _FEW, _FEW_STRAY = 0.1, 0.01, 0.5
# Floats that would all be darker than this, out of 255, are something else, such as metres.
_DARK = 32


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


def usual_scale(values: np.ndarray) -> Scale:
    """Floats run to 1, and integers to 255."""
    return (0, 255) if values.dtype.kind in "iu" else (0, 1)


def scale_of(values: np.ndarray) -> Scale:
    """The first of 0 to 1, −1 to 1 and 0 to 255 that holds the values, or else their own ends."""
    if values.dtype.kind == "b" or values.dtype == np.uint8:
        return usual_scale(values)
    least, most = float(values.min()), float(values.max())
    if not np.isfinite([least, most]).all():
        finite = values[np.isfinite(values)]
        return scale_of(finite) if finite.size else usual_scale(values)
    scales: list[Scale] = [(0, 1), (-1, 1)] if values.dtype.kind == "f" else []
    for black, white in [*scales, (0, 255)] if most >= _DARK or not scales else scales:
        near, far = (share * (white - black) for share in (_STRAY, _FEW_STRAY))
        beyond = max(black - least, most - white)
        if beyond <= near or (
            beyond <= far and ((values < black - near) | (values > white + near)).mean() <= _FEW
        ):
            return black, white
    return (least, most) if least < most else (min(least, 0), max(most, 0))


def to_bytes(values: np.ndarray, scale: Scale) -> Pixels:
    """Values from black to white as 0 to 255. NaN is black."""
    if values.dtype == np.uint8 and scale == (0, 255):
        return values
    black, white = scale
    shifted = values.astype(np.promote_types(values.dtype, np.float32)) - black
    scaled = np.nan_to_num(shifted * (255 / (white - black)), copy=False)
    return np.rint(scaled.clip(0, 255)).astype(np.uint8)


def _array(data: Any) -> np.ndarray:
    if hasattr(data, "detach"):
        data = data.detach().cpu()
        return (data.float() if "bfloat" in str(data.dtype) else data).numpy()
    if isinstance(data, list | tuple) and data and not np.isscalar(data[0]):
        return np.stack([_array(each) for each in data])
    # Pillow would clip floats and 16 bits to bytes.
    if hasattr(data, "getbands") and data.mode.split(";")[0] not in ("L", "RGB", "RGBA", "F", "I"):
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
