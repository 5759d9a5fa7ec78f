"""One sensor's table, made from raw recordings whose file names hold the keys."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...basics.errors import InputError, listing, unknown
from ...basics.text import portable_path
from .. import spectra
from ..spectra import Bands
from .dataset_file import DatasetFile, TextTables
from .extraction import Extractor
from .file_table import FileTable
from .recordings import ROWS, SOUND, MeasureSettings, sample_rate
from .sources import Source

_PART = re.compile(r"\{([^{}]*)\}|(\*)")
_NUMBER = r"(?:[+-]?\d+(?:\.\d+)?)"
_MOST_PARTS = 12


def is_pattern(folder: Path, path: str) -> bool:
    """Braces make one, unless a table really has that name."""
    return "{" in path and not (folder / path).is_file()


def matching(
    folder: Path,
    path: str,
    keys: Sequence[str],
    optional: Collection[str | None] = (),
    whole_numbers: Collection[str] = (),
) -> tuple[Source, dict[str, dict[str, str]]]:
    """The files that a pattern matches, each with the key cells in its name."""
    source, pattern, _ = _rooted(folder, path)
    names = [n for n in source.names() if n.lower().endswith(Path(pattern).suffix.lower())]
    if not (found := _keys(source, pattern, names, keys, optional, whole_numbers)):
        raise InputError(f"No file matches {path!r}; there are {listing(names[:3]) or 'none'}.")
    return source, found


def _rooted(folder: Path, path: str) -> tuple[Source, str, str]:
    """The folder where a pattern begins, the pattern from there on, and the way to that folder."""
    path = portable_path(path)
    root, _, _ = re.split(r"[{*]", path)[0].rpartition("/")
    if not (folder / root).is_dir():
        raise InputError(f"The folder {folder / root} of the pattern {path!r} does not exist.")
    return Source(folder / root), path[len(root) :].lstrip("/"), root


def read_recordings(
    folder: Path, file: DatasetFile, sensor_name: str, extractor: Extractor
) -> tuple[FileTable, Bands, dict[str, str], list[str]]:
    """The table, its settings in full, why some files were masked, and notes for the user."""
    sensor = file.sensors[sensor_name]
    source, pattern, root = _rooted(folder, sensor.path)
    if (suffix := Path(pattern).suffix.lower()) not in (*SOUND, *ROWS):
        raise InputError(
            f"The pattern {sensor.path!r} must end in one of {listing([*SOUND, *ROWS])}."
        )
    _, keys = matching(folder, sensor.path, file.keys, [file.group], [file.repeat])
    names = [name for name in source.names() if name.lower().endswith(suffix)]

    bands = Bands(**{key: getattr(sensor, key) for key in Bands.model_fields})
    settings = MeasureSettings(
        bands,
        tuple(map(str, sensor.channels)),
        sensor.time,
        sensor.time_unit,
        sensor.rate,
        file.ignore,
        TextTables(decimal=file.decimal, encoding=file.encoding),
    )
    settings = settings if bands.high_hz else _with_high_edge(source, list(keys), settings)
    measured, failed = extractor.measure(source, dict.fromkeys(keys, settings))
    good = sorted(measured)
    layouts = Counter(tuple(measured[name].channels) for name in good)
    for name in good:
        if (found := tuple(measured[name].channels)) != (usual := layouts.most_common(1)[0][0]):
            failed[name] = f"its channels are {listing(found)}, but most have {listing(usual)}"
    good = [name for name in good if name not in failed]
    if failed and not (sensor.skip_unreadable and good):
        reasons = "; ".join(
            f"{source.path / name}: {why}" for name, why in sorted(failed.items())[:5]
        )
        more = f", and {len(failed) - 5:,} more" if len(failed) > 5 else ""
        raise InputError(f"{reasons}{more}. To mask such files, set skip_unreadable = true.")

    headings = spectra.feature_names(measured[good[0]].channels, settings.bands)
    decibels = np.array([measured[name].decibels.ravel() for name in good])
    cells = {key: [keys[name][key] for name in good] for key in keys[good[0]]}
    table = FileTable(
        source.path, cells, dict(zip(headings, decibels.T, strict=True)), good, "file"
    )
    masked = {f"{root}/{name}".lstrip("/"): why for name, why in failed.items()}
    notes = _band_notes(sensor_name, settings.bands, [measured[name].share for name in good])
    if others := [name for name in names if name not in keys]:
        notes.append(f"Not named as {sensor_name}'s pattern: {listing(others)}.")
    return table, settings.bands, masked, notes


def _band_notes(sensor: str, bands: Bands, shares: list[float]) -> list[str]:
    """Sentences on the bands that were used, and on power that they miss."""
    notes = [f"{sensor}: {bands.bands} bands from {bands.low_hz:g} to {bands.high_hz:g} Hz."]
    if (share := float(np.median(shares))) < 0.5:
        notes.append(
            f"Warning: those bands hold only {share:.0%} of the power of a typical {sensor} "
            "recording. If the rest matters, set low_hz or high_hz."
        )
    return notes


def _keys(
    source: Source,
    pattern: str,
    names: list[str],
    keys: Sequence[str],
    optional: Collection[str | None],
    whole_numbers: Collection[str],
) -> dict[str, dict[str, str]]:
    """The key cells in each name that matches. A name that could be split two ways is refused."""
    columns = {key.strip().casefold(): key for key in keys}
    used: list[str] = []
    expression, end = "", 0  # NUL marks each place that may be greedy or lazy
    for part in _PART.finditer(pattern):
        expression, end = expression + re.escape(pattern[end : part.start()]), part.end()
        name, _, kind = (part[1] or "").partition(":")
        if part[2]:
            expression += "[^/]*\0"
        elif (key := columns.get(name.strip().casefold())) is None or kind not in ("", "number"):
            raise InputError(f"The pattern {pattern!r}: {unknown('key', part[1], keys)}")
        elif key in used:
            expression += f"(?P=k{used.index(key)})"
        else:
            form = "[0-9]+\0" if key in whole_numbers else _NUMBER if kind else "[^/]+\0"
            expression += f"(?P<k{len(used)}>{form})"
            used.append(key)
    if absent := [key for key in keys if key not in used and key not in optional]:
        raise InputError(f"The pattern {pattern!r} needs {{{absent[0]}}}.")
    if len(_PART.findall(pattern)) > _MOST_PARTS:
        raise InputError(f"The pattern {pattern!r} has more than {_MOST_PARTS} keys and stars.")
    expression += re.escape(pattern[end:])
    greedy, lazy = (re.compile(expression.replace("\0", mark), re.I) for mark in ("", "?"))

    found = {}
    for name in names:
        if (one := greedy.fullmatch(name)) and (other := lazy.fullmatch(name)):
            if one.groups() != other.groups():
                raise InputError(
                    f"{source.path / name} could be {listing(one.groups())} or "
                    f"{listing(other.groups())}; write {{KEY:number}} for a key that is a number."
                )
            # macOS has written the accents of file names as characters of their own.
            cells = (unicodedata.normalize("NFC", cell) for cell in one.groups())
            found[name] = dict(zip(used, cells, strict=True))
    return found


def _with_high_edge(source: Source, names: list[str], settings: MeasureSettings) -> MeasureSettings:
    errors = []
    for name in names:
        try:
            high = float(f"{0.4 * sample_rate(name, source.read(name), settings):.2g}")
        except InputError as error:
            errors.append(f"{source.path / name}: {error}.")
            continue
        if high <= settings.bands.low_hz:
            raise InputError(
                f"{source.path / name} has about {high / 0.4:.2g} samples a second, too few for "
                f"bands from {settings.bands.low_hz:g} Hz; set low_hz, or time_unit."
            )
        return replace(settings, bands=settings.bands.model_copy(update={"high_hz": high}))
    raise InputError(errors[0])
