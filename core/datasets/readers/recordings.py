"""One raw file, as sound or as rows of samples, to its band powers."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
import soundfile
from pyarrow import csv, parquet

from ...basics.errors import InputError, unknown
from ...basics.text import decode
from ...numerics.arrays import Array
from .. import spectra
from ..spectra import Bands
from .file_table import Wanted, number, parse_table
from .sources import MAX_FILE_BYTES

SOUND, ROWS = (".wav", ".flac"), (".csv", ".tsv", ".txt", ".parquet")

SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_UNIT = "s|ms|us|\u03bcs|ns"
_TIME_HEADING = re.compile(rf"time(?:\s*[(\[]({_UNIT})[)\]]|_({_UNIT}))")
_HEAD_CHARACTERS = 10_000


@dataclass(frozen=True)
class Recipe:
    """`channels` are columns, or numbers of sound channels; none means all."""

    bands: Bands
    channels: Sequence[str] = ()
    time: str = "time"
    time_unit: str = "s"
    rate: float | None = None
    decimal: str | None = None
    ignored: Sequence[str] = ()
    encoding: str | None = None


@dataclass(frozen=True)
class Measured:
    """`unfinished`: its text stops in the middle of a line, or simply has no last line ending."""

    channels: Sequence[str]
    decibels: Array
    seconds: float
    unfinished: bool = False
    share: float = 1.0
    """How much of the recording's power lies within the bands."""


def measure(name: str, data: bytes, recipe: Recipe) -> Measured:
    """Raises InputError with the reason alone."""
    suffix = PurePosixPath(name).suffix.lower()
    if suffix in SOUND:
        channels, samples, rate, seconds = _sound(data, recipe)
        decibels = spectra.of_even(_alive(samples), rate, recipe.bands)
        return Measured(channels, decibels, seconds, share=_share(decibels, samples))
    channels, times, samples = _rows(suffix, data, recipe)
    decibels = spectra.of_timed(times, _alive(samples), recipe.bands)
    unfinished = suffix != ".parquet" and not data.rstrip(b"\0").endswith((b"\n", b"\r"))
    seconds = float(times[-1] - times[0])
    return Measured(channels, decibels, seconds, unfinished, _share(decibels, samples))


def sample_rate(name: str, data: bytes, recipe: Recipe) -> float:
    """How many distinct samples a recording has in a second."""
    if (suffix := PurePosixPath(name).suffix.lower()) in SOUND:
        return _sound(data, recipe)[2]
    times = np.unique(_rows(suffix, data, recipe)[1])
    return float((len(times) - 1) / np.ptp(times))


def _share(decibels: Array, samples: Array) -> float:
    return float((10 ** (decibels / 10)).sum() / samples.var(axis=1).sum())


def _alive(samples: Array) -> Array:
    if not np.isfinite(samples).all() or np.abs(samples).max() > 1e100:
        raise InputError("it holds a value that is not finite, or is over 1e100")
    if not np.ptp(samples, axis=1).any():
        raise InputError("its samples never change")
    return samples


def _sound(data: bytes, recipe: Recipe) -> tuple[Sequence[str], Array, float, float]:
    """Read a sound file, decoding only the window that is wanted."""
    # libsndfile takes a WAV file that was cut short for a shorter recording.
    declared = int.from_bytes(data[4:8], "little") + 8
    if data.startswith(b"RIFF") and len(data) + 8 < declared < 2**31 - 2**16:
        raise InputError(f"it is cut short: {len(data):,} of {declared:,} bytes")
    try:
        with soundfile.SoundFile(io.BytesIO(data)) as file:
            rate, seconds = file.samplerate, file.frames / file.samplerate
            start, end = (round(moment * rate) for moment in recipe.bands.window(seconds))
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
    channels = recipe.channels or known
    return channels, samples.T[_positions(channels, known)], rate, seconds


def _rows(suffix: str, data: bytes, recipe: Recipe) -> tuple[Sequence[str], Array, Array]:
    columns = _parquet(data) if suffix == ".parquet" else _clean(data) or _tolerant(data, recipe)
    names = list(columns)
    time, unit = _time_column(names, recipe)
    wanted = [name.strip().casefold() for name in recipe.channels]
    others = Wanted(ignored=recipe.ignored)
    channels = wanted or sorted(name for name in names if name != time and others.takes(name))
    _positions(channels if recipe.rate else [time, *channels], names)
    if not channels or len(columns[channels[0]]) < 2:
        raise InputError("it has no samples")
    samples = np.array([columns[name] for name in channels], dtype=float)
    if recipe.rate:
        return channels, np.arange(samples.shape[1]) / recipe.rate, samples
    # Subtracted first, since a float cannot hold nanoseconds since 1970.
    times = (columns[time] - columns[time].min()) * SECONDS[unit]
    if not np.isfinite(times).all() or not times.any():
        raise InputError(f"its column {time!r} does not hold times")
    if (times[1:] < times[:-1]).any():
        order = np.argsort(times, kind="stable")
        # A clock that began again would interleave two recordings, where rows in disorder do not.
        if 0 < (times[1:] < times[:-1] - times.max() / 2).sum() < 3 < len(times) / 100:
            raise InputError(f"its time starts again at sample {np.diff(times).argmin() + 2:,}")
        times, samples = times[order], samples[:, order]
    return channels, times, samples


def _time_column(headings: Sequence[str], recipe: Recipe) -> tuple[str, str]:
    """The heading of the timestamps and their unit, which a heading such as `Time (ms)` gives."""
    time = recipe.time.strip().casefold()
    if time == "time" and time not in headings:
        time = next(filter(_TIME_HEADING.fullmatch, headings), time)
    stated = _TIME_HEADING.fullmatch(time)
    if stated and recipe.time_unit == "s":
        return time, (stated[1] or stated[2]).replace("\u03bc", "u")
    return time, recipe.time_unit


def _positions(wanted: Sequence[str], known: list[str]) -> list[int]:
    for name in wanted:
        if name not in known:
            raise InputError(unknown("channel", name, known).replace("U", "u", 1).rstrip("."))
    return [known.index(name) for name in wanted]


def _parquet(data: bytes) -> dict[str, Array]:
    try:
        file = parquet.ParquetFile(pa.BufferReader(data))
        if file.metadata.num_rows * file.metadata.num_columns > MAX_FILE_BYTES // 4:
            raise InputError("it has too many samples to hold")
        columns = _numbers(file.read(use_threads=False))
    except (pa.ArrowException, OSError):
        raise InputError("it is cut short, or is not Parquet") from None
    if columns is None:
        raise InputError("it has a gap, or a column that is not numbers")
    return columns


def _clean(data: bytes) -> dict[str, Array] | None:
    """Plain comma-separated numbers under a header, which Arrow reads quickly."""
    try:
        options = csv.ReadOptions(use_threads=False, block_size=len(data) + 1)
        columns = _numbers(csv.read_csv(pa.BufferReader(data), options))
    except (pa.ArrowException, UnicodeDecodeError):
        return None
    return columns if columns and all(name and number(name) is None for name in columns) else None


def _numbers(table: Any) -> dict[str, Array] | None:
    named = {
        name.strip().casefold(): column
        for name, column in zip(table.column_names, table.columns, strict=True)
        if not name.startswith("__index_level_")
    }
    kinds = (pa.types.is_floating, pa.types.is_integer)
    if len(set(map(str.casefold, table.column_names))) < table.num_columns or not all(
        not column.null_count and any(kind(column.type) for kind in kinds)
        for column in named.values()
    ):
        return None
    # Through DLPack, since Arrow's own conversion loads pandas.
    return {name: np.from_dlpack(column.combine_chunks()) for name, column in named.items()}


def _tolerant(data: bytes, recipe: Recipe) -> dict[str, Array]:
    """As a sensor table is read: in any of its forms, and with the place of any fault."""
    try:
        text = decode(Path("it"), data, recipe.encoding)
        cells = re.split(r'\s*[",;\t|\r\n]\s*', text[:_HEAD_CHARACTERS].casefold())
        needed = [*([] if recipe.rate else _time_column(cells, recipe)[:1]), *recipe.channels]
        table = parse_table(
            Path("it"),
            text,
            [],
            recipe.decimal,
            Wanted(needed, bool(recipe.channels), recipe.ignored),
        )
    except InputError as error:
        raise InputError(str(error).removeprefix("it, ").removeprefix("it: ").rstrip(".")) from None
    return dict(zip(map(str.casefold, table.features), table.values.T, strict=True))
