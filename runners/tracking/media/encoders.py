"""Pixels and samples as files that every browser shows. Pillow and FFmpeg let go of the GIL."""

import io
from collections.abc import Iterable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from . import arrays
from .arrays import Pixels

_BROWSERS_SHOW = ("PNG", "JPEG", "GIF", "WEBP")
_BROWSERS_PLAY = {"mp4": ("h264", "vp9", "av1"), "webm": ("vp8", "vp9", "av1")}
_SOUND_TYPES = {"WAV": "audio/wav", "FLAC": "audio/flac", "OGG": "audio/ogg", "MP3": "audio/mpeg"}
# Nearly lossless, and on one thread, so that the training keeps the other cores.
_H264 = {"crf": "18", "preset": "veryfast", "threads": "1"}


class Encoded(NamedTuple):
    """A file's content, and its type as a browser names it."""

    content: bytes
    media_type: str


def png(pixels: Pixels) -> Encoded:
    """One image of (height, width, channel)."""
    from PIL import Image

    file = io.BytesIO()
    picture = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    picture.save(file, "PNG", compress_level=3)
    return Encoded(file.getvalue(), "image/png")


def image_file(content: bytes) -> Encoded:
    """An image file as it is, or as a PNG if browsers do not show its format."""
    from PIL import Image

    with Image.open(io.BytesIO(content)) as picture:
        if picture.format in _BROWSERS_SHOW:
            return Encoded(content, Image.MIME[picture.format])
        values = arrays.picture(picture)
        return png(arrays.to_bytes(values, arrays.scale_of(values)))


def mp4(frames: Iterable[Pixels], fps: float) -> Encoded:
    """H.264 needs an even height and width, so an odd one gets its last row or column again."""
    import av

    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        rate = Fraction(fps).limit_denominator(1001)
        stream: Any = container.add_stream("libx264", rate, options=_H264)
        for index, pixels in enumerate(frames):
            rgb = pixels[..., :3] if pixels.shape[-1] >= 3 else pixels.repeat(3, axis=-1)
            even = np.pad(rgb, [(0, rgb.shape[0] % 2), (0, rgb.shape[1] % 2), (0, 0)], "edge")
            if not index:
                stream.height, stream.width, stream.pix_fmt = *even.shape[:2], "yuv420p"
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(even), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Encoded(file.getvalue(), "video/mp4")


def video_file(content: bytes) -> Encoded:
    """A video file as it is, or as an MP4 without sound if browsers do not play it."""
    import av

    if content.startswith(b"GIF8"):
        return Encoded(content, "image/gif")
    with av.open(io.BytesIO(content), "r") as container:
        stream = container.streams.video[0]
        codec = stream.codec_context
        for form, codecs in _BROWSERS_PLAY.items():
            plays = codec.codec.canonical_name in codecs and codec.pix_fmt == "yuv420p"
            if plays and form in container.format.name:
                return Encoded(content, f"video/{form}")
        frames: Any = (frame.to_ndarray(format="rgb24") for frame in container.decode(stream))
        return mp4(frames, float(stream.average_rate or 25))


def wav(samples: np.ndarray, sample_rate: int) -> Encoded:
    """Sound of (time, channel). Floats that pass ±1 are made quieter, so that they fit."""
    import soundfile

    if samples.dtype != np.int16:
        samples = np.nan_to_num(samples.astype(np.float64), posinf=0, neginf=0)
        samples /= max(1.0, np.abs(samples).max())
    file = io.BytesIO()
    soundfile.write(file, samples, sample_rate, "PCM_16", format="WAV")
    return Encoded(file.getvalue(), "audio/wav")


def sound_file(content: bytes) -> Encoded:
    """A sound file as it is, or as a WAV if browsers do not play its format."""
    import soundfile

    if media_type := _SOUND_TYPES.get(soundfile.info(io.BytesIO(content)).format):
        return Encoded(content, media_type)
    return wav(*soundfile.read(io.BytesIO(content), always_2d=True))
