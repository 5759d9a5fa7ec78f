"""From a recording to the power in logarithmically spaced bands."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator
from scipy import fft

from ..basics.errors import InputError
from ..numerics.arrays import Array
from ..settings.config import Config

# Raise it whenever the same files and settings would give other features.
VERSION = 1
FLOOR_DB = -160.0
MAX_GAP_SECONDS = 0.05

_OVERSAMPLING = 3
_LEAST_CYCLES = 2


class Bands(Config):
    """How recordings become features. These settings are part of the dataset's fingerprint."""

    model_config = ConfigDict(validate_default=True)

    bands: int = Field(default=32, ge=1, le=512)
    """How many bands each channel has."""
    low_hz: float = Field(default=20, gt=0)
    """The lower edge of the first band."""
    high_hz: float | None = Field(default=None, gt=0)
    """The upper edge of the last. Unset: 0.4 of the first recording's rate, to two digits."""
    window_seconds: float | None = Field(default=None, gt=0)
    """How much of the middle of each recording is used. Unset: all of it."""
    skip_seconds: float = Field(default=0, ge=0)
    """The window begins no earlier than this."""

    @model_validator(mode="after")
    def _edges_rise(self) -> Self:
        if self.high_hz is not None and self.high_hz <= self.low_hz:
            raise ValueError(f"high_hz ({self.high_hz:g}) must be over low_hz ({self.low_hz:g}).")
        return self

    @property
    def edges(self) -> Array:
        """In Hz; one more than there are bands."""
        assert self.high_hz
        return np.geomspace(self.low_hz, self.high_hz, self.bands + 1)

    @property
    def centres(self) -> Array:
        """The centre of each band, in Hz."""
        return np.sqrt(self.edges[:-1] * self.edges[1:])

    def window(self, seconds: float) -> tuple[float, float]:
        """Its start and end in a recording so long. It moves later, then shrinks, if it must."""
        length = self.window_seconds or seconds
        start = max((seconds - length) / 2, self.skip_seconds)
        end = min(start + length, seconds)
        if end - start < (
            needed := max(_LEAST_CYCLES / self.low_hz, (self.window_seconds or 0) / 3)
        ):
            raise InputError(
                f"it lasts {seconds:.3g} s, and {self.skip_seconds + needed:.3g} s are needed"
            )
        return start, end


def feature_names(channels: Sequence[str], bands: Bands) -> list[str]:
    """Such as 'x 25.717 Hz', in the order of a flattened (channel, band)."""
    prefixes = [f"{channel} " for channel in channels] if len(channels) > 1 else [""]
    return [f"{prefix}{centre:.5g} Hz" for prefix in prefixes for centre in bands.centres]


def described(sensors: Mapping[str, Bands]) -> dict[str, Any]:
    """What a dataset's fingerprint takes from the way that its features were made."""
    return {
        "version": VERSION,
        "bands": {name: each.model_dump() for name, each in sensors.items()},
    }


def of_even(samples: Array, rate: float, bands: Bands) -> Array:
    """Decibels (channel, band) of samples (channel, time). A sine of amplitude 1 is −3.01 dB."""
    _check_rate(rate, bands)
    return _decibels(_powers(samples, rate, bands))


def of_timed(times: Array, samples: Array, bands: Bands) -> Array:
    """The same for the window of a whole recording whose timestamps may be uneven or repeat."""
    times = times - times[0]
    start, end = bands.window(times[-1])
    # One sample beyond each end, with all that share its timestamp.
    first = np.searchsorted(times, times[np.searchsorted(times, start, "right") - 1])
    last = np.searchsorted(times, times[min(np.searchsorted(times, end), len(times) - 1)], "right")
    times, samples = times[first:last], samples[:, first:last]
    begins = np.flatnonzero(np.diff(times, prepend=-1))
    if len(begins) < len(times):
        samples = np.add.reduceat(samples, begins, axis=1) / np.diff(begins, append=len(times))
        times = times[begins]
    steps = np.diff(times)
    rate = len(steps) / (times[-1] - times[0])
    if steps.max() > max(MAX_GAP_SECONDS, 5 * np.median(steps)):
        raise InputError(f"it has a gap of {steps.max():.3g} s at {times[steps.argmax()]:.3f} s")
    if np.ptp(steps) < 0.01 / rate:
        return of_even(samples, rate, bands)

    # Onto a far finer grid, where the transform itself is the anti-alias filter: whatever lies
    # above the last band stays there.
    _check_rate(rate, bands)
    size = fft.next_fast_len(math.ceil(_OVERSAMPLING * rate * (end - start)), real=True)
    grid = np.linspace(start, end, size, endpoint=False)
    even = np.stack([np.interp(grid, times, channel) for channel in samples])
    return _decibels(_powers(even, size / (end - start), bands) / _gain(steps, bands.centres) ** 2)


def _gain(steps: Array, hertz: Array) -> Array:
    """What straight lines between samples leave of a tone: sinc² of each step, by its length."""
    ordered = np.sort(steps)
    # Steps are pooled with their like, but for the longest, which are the gaps.
    cuts = np.union1d(
        np.arange(0, len(steps), max(len(steps) // 64, 1)), np.arange(len(steps))[-32:]
    )
    spans = np.add.reduceat(ordered, cuts)
    typical = spans / np.diff(cuts, append=len(steps))
    return (np.sinc(hertz[:, None] * typical) ** 2 * spans).sum(axis=1) / spans.sum()


def _powers(samples: Array, rate: float, bands: Bands) -> Array:
    """A Hann periodogram, summed over each band; a bin on an edge is shared out."""
    size = samples.shape[1]
    taper = _hann(size)
    centred = samples - (samples * taper).sum(axis=1, keepdims=True) / taper.sum()
    padded = fft.next_fast_len(size, real=True)
    edges = bands.edges * padded / rate + 0.5
    spectrum = fft.rfft(centred * taper, padded)[:, : int(edges[-1]) + 1]
    power = (spectrum.real**2 + spectrum.imag**2) * (2 / (padded * size * 3 / 8))
    whole = np.minimum(edges.astype(int), power.shape[1] - 1)
    below = np.cumsum(power, axis=1)[:, whole] - power[:, whole] * (whole + 1 - edges)
    return np.diff(below, axis=1)


@lru_cache(maxsize=8)
def _hann(size: int) -> Array:
    return np.sin(np.pi * np.arange(size) / size) ** 2


def _decibels(powers: Array) -> Array:
    return 10 * np.log10(np.maximum(powers, 10 ** (FLOOR_DB / 10)))


def _check_rate(rate: float, bands: Bands) -> None:
    if bands.edges[-1] > rate / 2:
        raise InputError(
            f"at {rate:,.0f} samples a second it cannot show {bands.edges[-1]:,.0f} Hz"
        )
