"""One raw file, as sound or as rows of samples, to its band powers."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from ...basics.errors import InputError, listing
from ...numerics.arrays import Array
from .. import spectra
from ..spectra import Bands
from .dataset_file import TextTables
from .file_table import FileTable, folded_name
from .sources import MAX_FILE_BYTES
from .table_files import Wanted, parse_table

SOUND, ROWS = (".wav", ".flac"), (".csv", ".tsv", ".txt", ".parquet")

_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_UNIT = r"(|m|u|\u03bc|n|milli|micro|nano)s(?:ec|ecs|econds?)?"
_PREFIXES = {"\u03bc": "u", "milli": "m", "micro": "u", "nano": "n"}
_IN_HEADING = rf"(?:\s*[(\[]{_UNIT}[)\]]|_{_UNIT})"
_TIME_HEADING = re.compile(f"time{_IN_HEADING}")
# In seconds since 1970 this is the year 5138, and in milliseconds 1973.
_NO_DATE = 1e11


@dataclass(frozen=True)
class MeasureSettings:
    """How a recording is measured. `channels` are columns, or sound channels; none means all."""

    bands: Bands
    channels: Sequence[str] = ()
    time: str = "time"
    time_unit: str = "s"
    rate: float | None = None
    ignored: Sequence[str] = ()
    text: TextTables = field(default_factory=TextTables)


@dataclass(frozen=True)
class Measured:
    """`unfinished`: its text stops in the middle of a line, or simply has no last line ending."""

    channels: Sequence[str]
    decibels: Array
    seconds: float
    unfinished: bool = False
    share: float = 1.0
    """How much of the recording's power lies within the bands."""


class _Rows(NamedTuple):
    channels: Sequence[str]
    times: Array
    samples: Array
    unfinished: bool


def measure(name: str, data: bytes, settings: MeasureSettings) -> Measured:
    """Raises InputError with the reason alone."""
    if name.lower().endswith(SOUND):
        channels, samples, rate, seconds = _sound(data, settings)
        decibels = spectra.of_even(_alive(samples), rate, settings.bands)
        return Measured(channels, decibels, seconds, share=_share(decibels, samples))
    channels, times, samples, unfinished = _rows(name, data, settings)
    decibels = spectra.of_timed(times, _alive(samples), settings.bands)
    seconds = float(times[-1] - times[0])
    return Measured(channels, decibels, seconds, unfinished, _share(decibels, samples))


def sample_rate(name: str, data: bytes, settings: MeasureSettings) -> float:
    """How many distinct samples a recording has in a second."""
    if name.lower().endswith(SOUND):
        return _sound(data, settings)[2]
    times = np.unique(_rows(name, data, settings).times)
    return float((len(times) - 1) / np.ptp(times))


def seconds_per_unit(table: FileTable, column: str, stamps: Array, unit: str) -> float:
    """The unit of a column of times. Its heading, or a row of units, goes before the default, s."""
    said = table.unit(column).casefold()
    stated = re.search(f"^{_UNIT}$" if said else f"{_IN_HEADING}$", said or folded_name(column))
    where = f"{table.path}, column {column!r}"
    if said and not stated:
        raise InputError(f"{where}: times must be in {listing(_SECONDS)}, but are in {said!r}.")
    if stated and unit == "s":
        prefix = "".join(stated.groups(""))
        unit = _PREFIXES.get(prefix, prefix) + "s"
    if stamps[0] * _SECONDS[unit] > _NO_DATE:
        raise InputError(f"{where}: {stamps[0]:.0f} is too late a time in {unit}; set time_unit.")
    return _SECONDS[unit]


def _share(decibels: Array, samples: Array) -> float:
    return float((10 ** (decibels / 10)).sum() / samples.var(axis=1).sum())


def _alive(samples: Array) -> Array:
    if not np.isfinite(samples).all() or np.abs(samples).max() > 1e100:
        raise InputError("it holds a value that is not finite, or is over 1e100")
    if not np.ptp(samples, axis=1).any():
        raise InputError("its samples never change")
    return samples


def _sound(data: bytes, settings: MeasureSettings) -> tuple[Sequence[str], Array, float, float]:
    """Read a sound file, decoding only the window that is wanted."""
    # libsndfile takes a WAV file that was cut short for a shorter recording.
    declared = int.from_bytes(data[4:8], "little") + 8
    if data.startswith(b"RIFF") and len(data) + 8 < declared < 2**31 - 2**16:
        raise InputError(f"it is cut short: {len(data):,} of {declared:,} bytes")
    try:
        with soundfile.SoundFile(io.BytesIO(data)) as file:
            rate, seconds = file.samplerate, file.frames / file.samplerate
            start, end = (round(moment * rate) for moment in settings.bands.window(seconds))
            if (end - start) * file.channels > MAX_FILE_BYTES // 4:
                raise InputError("its window is too long to hold; set window_seconds")
            file.seek(start)
            samples = file.read(end - start, always_2d=True)
            file.seek(file.frames - 1)
            if len(samples) < end - start or not len(file.read(1)):
                raise InputError("it is cut short")
    except soundfile.SoundFileError as error:
        reason = str(getattr(error, "error_string", error)).rstrip(".")
        raise InputError(f"it is cut short, or is not WAV or FLAC ({reason})") from None
    known = [str(index) for index in range(samples.shape[1])]
    channels = settings.channels or known
    for channel in (each for each in channels if each not in known):
        raise InputError(f"it has no channel {channel}, but only {listing(known)}")
    return channels, samples.T[list(map(int, channels))], rate, seconds


def _rows(name: str, data: bytes, settings: MeasureSettings) -> _Rows:
    time = [] if settings.rate else [folded_name(settings.time)]
    others_but = None if settings.channels else settings.ignored
    wanted = Wanted((), [*time, *settings.channels], others_but, aliases={"time": _TIME_HEADING})
    try:
        table = parse_table(Path(name), data, wanted, settings.text, quickly=True)
        headings = [heading.casefold() for heading in table.features]
        time = [headings.pop(wanted.position(each, headings) or 0) for each in time]
        channels = [each.strip().casefold() for each in settings.channels] or sorted(headings)
        samples = np.array([table.numbers(each) for each in channels], dtype=float)
        stamps = table.numbers(time[0]) if time else np.arange(len(table.rows))
        seconds = seconds_per_unit(table, time[0], stamps, settings.time_unit) if time else 1
    except InputError as error:
        reason = str(error).removeprefix(str(Path(name))).rstrip(".")
        raise InputError(f"it{reason}" if reason.startswith(" ") else reason[2:]) from None
    if not channels or len(stamps) < 2:
        raise InputError("it has no samples")
    if settings.rate:
        return _Rows(channels, stamps / settings.rate, samples, table.unfinished)
    # Subtracted first, since a float cannot hold nanoseconds since 1970.
    times = (stamps - stamps.min()) * seconds
    if not np.isfinite(times).all() or not times.any():
        raise InputError(f"its column {time[0]!r} does not hold times")
    if (times[1:] < times[:-1]).any():
        order = np.argsort(times, kind="stable")
        # A clock that began again would interleave two recordings, where rows in disorder do not.
        if 0 < (times[1:] < times[:-1] - times.max() / 2).sum() < 3 < len(times) / 100:
            raise InputError(f"its time starts again at sample {np.diff(times).argmin() + 2:,}")
        times, samples = times[order], samples[:, order]
    return _Rows(channels, times, samples, table.unfinished)
