"""What `run.log` takes besides numbers. Each keeps a copy of its data, and is encoded later."""

import io
import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ....core.basics.errors import InputError
from ....core.basics.text import check_long, read_bytes
from ....core.basics.values import MAX_IN_MEMORY_BYTES, finite, natural, shown
from ..sources import check_size, read_stream
from . import arrays, encoders
from .arrays import Scale
from .encoders import Encoded

MAX_SIDE = 8192
MAX_BINS = 10_000

Range = Scale | None


class Media:
    """`encode` makes the file, from the `size_bytes` that are held until then."""

    kind: ClassVar[str]

    def __init__(self, encode: Callable[[], Encoded], size_bytes: int, caption: str | None) -> None:
        self.encode, self.size_bytes = encode, size_bytes
        self.caption = check_long("caption", caption or "")


class Image(Media):
    """A picture to log: an array or tensor, a Pillow image, a matplotlib figure, or a file.

    `value_range` is (black, white). Unset, it is inferred from the values, and the caption states
    it unless it is 0 to 1 for floats, or 0 to 255 for integers.
    """

    kind = "image"

    def __init__(self, data: Any, caption: str | None = None, *, value_range: Range = None) -> None:
        if figure := _figure_of(data):
            figure.savefig(data := io.BytesIO(), format="png", bbox_inches="tight")
        if (content := _file_content("image", data, _open_image)) is not None:
            super().__init__(partial(encoders.image_file, content), len(content), caption)
            return
        values = arrays.picture(data).copy()
        scale, caption = _scaled(values, value_range, caption)
        super().__init__(partial(_png, values, scale), values.nbytes, caption)


class Video(Media):
    """A video to log: an array, a tensor, a list of images, or a file. Scaled as an `Image` is."""

    kind = "video"

    def __init__(
        self, data: Any, caption: str | None = None, *, fps: float = 10, value_range: Range = None
    ) -> None:
        if not 0.01 <= (fps := finite("fps", fps)) <= 1000:
            raise InputError(f"The fps must be from 0.01 to 1,000, but got {fps:g}.")
        if (content := _file_content("video", data, _open_video)) is not None:
            super().__init__(partial(encoders.video_file, content), len(content), caption)
            return
        values = arrays.film(data).copy(order="K")
        scale, caption = _scaled(values, value_range, caption)
        if max(values.shape[1:3]) > MAX_SIDE:
            raise InputError(
                f"A video is at most {MAX_SIDE:,} pixels a side, but got {shown(data)}."
            )
        super().__init__(partial(_mp4, values, scale, fps), values.nbytes, caption)


class Audio(Media):
    """A sound to log: samples with their rate, or a file. The shorter axis is the channels."""

    kind = "audio"

    def __init__(self, data: Any, sample_rate: Any = None, caption: str | None = None) -> None:
        if (content := _file_content("sound", data, _open_sound)) is not None:
            super().__init__(partial(encoders.sound_file, content), len(content), caption)
            return
        samples = np.atleast_2d(arrays.array_of("Audio", data).squeeze())
        if samples.ndim > 2 or min(samples.shape) > 8:
            raise InputError(f"Audio is samples in up to 8 channels, but got {shown(data)}.")
        if not (rate := natural("sample rate", sample_rate, 2**20 - 1)):
            raise InputError("The sample rate cannot be 0.")
        samples = (samples.T if samples.shape[0] < samples.shape[1] else samples).copy()
        super().__init__(partial(encoders.wav, samples, rate), samples.nbytes, caption)


class Histogram(Media):
    """Values in equal `bins`, or `counts` between `edges`. NaN and infinity are counted apart."""

    kind = "histogram"

    def __init__(
        self,
        values: Any = None,
        caption: str | None = None,
        *,
        bins: int = 64,
        counts: Any = None,
        edges: Any = None,
    ) -> None:
        if (values is None) == (counts is None):
            raise InputError("A histogram takes either values, or counts and edges.")
        left_out = 0
        if values is not None:
            if not 1 <= (bins := natural("number of bins", bins)) <= MAX_BINS:
                raise InputError(f"A histogram has 1 to {MAX_BINS:,} bins, but got {bins:,}.")
            every = arrays.array_of("A histogram", values).ravel().astype(float)
            counts, edges = _counted(usable := every[np.isfinite(every)], bins)
            left_out = every.size - usable.size
        counts, edges = (arrays.array_of("A histogram", each).ravel() for each in (counts, edges))
        whole = np.isfinite(edges).all() and np.isfinite(counts).all()
        if not (whole and len(edges) == len(counts) + 1 and (np.diff(edges) >= 0).all()):
            raise InputError(
                "A histogram's edges must be finite, rise, and be one more than counts."
            )
        stored = {"edges": edges.tolist(), "counts": counts.tolist(), "nonfinite": left_out}
        content = json.dumps(stored).encode()
        super().__init__(partial(Encoded, content, "application/json"), len(content), caption)


def media_in(value: Any) -> list[Media] | None:
    """A logged value as media, if it is one or a list of them. A figure is an image."""
    items = list(value) if isinstance(value, list | tuple) else [value]
    if not items or not all(isinstance(v, Media) or _is_picture(v) for v in items):
        return None
    found = [each if isinstance(each, Media) else Image(each) for each in items]
    if len({each.kind for each in found}) > 1:
        raise InputError("A list of media must be all of one kind.")
    return found


def _png(values: np.ndarray, scale: Scale) -> Encoded:
    return encoders.png(arrays.to_bytes(values, scale))


def _mp4(values: np.ndarray, scale: Scale, fps: float) -> Encoded:
    return encoders.mp4((arrays.to_bytes(frame, scale) for frame in values), fps)


def _counted(values: np.ndarray, bins: int) -> tuple[np.ndarray, np.ndarray]:
    """As np.histogram, which refuses values that are too close together to part into bins."""
    low, high = (values.min(), values.max()) if values.size else (0.0, 0.0)
    if low == high:
        low, high = low - 0.5, high + 0.5
    edges = 2 * np.linspace(low / 2, high / 2, bins + 1)
    return np.histogram(values, np.maximum.accumulate(edges))


def _is_picture(value: Any) -> bool:
    return hasattr(value, "getbands") or bool(_figure_of(value))


def _figure_of(value: Any) -> Any:
    """The matplotlib figure that a value is or is part of. pyplot itself stands for its own."""
    figure = getattr(value, "figure", value)
    return next((each for each in (value, figure) if hasattr(each, "savefig")), None)


def _scaled(values: np.ndarray, given: Range, caption: str | None) -> tuple[Scale, str | None]:
    """The pixels' scale, and their caption, which states a scale that was not to be expected."""
    if given is None:
        if (scale := arrays.scale_of(values)) != arrays.usual_scale(values):
            own = check_long("caption", caption or "")
            caption = f"{own} (black {scale[0]:g}, white {scale[1]:g})".lstrip()
        return scale, caption
    ends = [finite("value_range", each) for each in np.ravel(given)]
    if len(ends) != 2 or ends[0] == ends[1]:
        raise InputError(f"value_range is (black, white), but got {given!r:.60}.")
    return (ends[0], ends[1]), caption


def _file_content(kind: str, data: Any, opener: Callable[[io.BytesIO], object]) -> bytes | None:
    """The content, if `data` is a path, bytes or a stream. It must begin as such a file does."""
    if isinstance(data, str | os.PathLike):
        subject, content = str(data), read_bytes(Path(data), MAX_IN_MEMORY_BYTES)
    elif isinstance(data, bytes) or hasattr(data, "read"):
        subject, content = "What was given", data if isinstance(data, bytes) else read_stream(data)
        check_size(subject, content)
    else:
        return None
    try:
        opener(io.BytesIO(content))
    except Exception:  # each library has errors of its own
        raise InputError(f"{subject} is not a whole {kind} file in a known format.") from None
    return content


def _open_image(file: io.BytesIO) -> None:
    from PIL import Image as Pillow

    Pillow.open(file).verify()


def _open_video(file: io.BytesIO) -> object:
    import av

    with av.open(file, "r") as container:
        return container.streams.video[0]


def _open_sound(file: io.BytesIO) -> object:
    import soundfile

    return soundfile.info(file)
