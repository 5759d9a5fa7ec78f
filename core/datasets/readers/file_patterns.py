"""One sensor's table, made from raw recordings whose file names hold the keys."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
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


class FilePattern:
    """A path with keys in braces. It begins in the folder `source`, which is at `root`."""

    def __init__(self, folder: Path, written: str) -> None:
        self._written, path = written, portable_path(written)
        self.root = root = re.split(r"[{*]", path)[0].rpartition("/")[0]
        if not (folder / root).is_dir():
            raise InputError(f"The folder {folder / root} of the pattern {path!r} does not exist.")
        self.source, self._pattern = Source(folder / root), path[len(root) :].lstrip("/")
        self.suffix = Path(self._pattern).suffix.lower()

    @cached_property
    def names(self) -> list[str]:
        """The files that have its suffix, whether or not they match."""
        return [name for name in self.source.names() if name.lower().endswith(self.suffix)]

    def matches(
        self, keys: Sequence[str], optional: str | None, whole_number: str | None = None
    ) -> dict[str, dict[str, str]]:
        """The key cells in each name that matches. One that could be split two ways is refused."""
        pattern, columns = self._pattern, {key.strip().casefold(): key for key in keys}
        used: list[str] = []
        expression, end = "", 0  # NUL marks each place that may be greedy or lazy
        for part in _PART.finditer(pattern):
            expression, end = expression + re.escape(pattern[end : part.start()]), part.end()
            name, _, kind = (part[1] or "").partition(":")
            key = columns.get(name.strip().casefold())
            if part[2]:
                expression += "[^/]*\0"
            elif key is None or kind not in ("", "number"):
                raise InputError(f"The pattern {pattern!r}: {unknown('key', part[1], keys)}")
            elif key in used:
                expression += f"(?P=k{used.index(key)})"
            else:
                form = "[0-9]+\0" if key == whole_number else _NUMBER if kind else "[^/]+\0"
                expression += f"(?P<k{len(used)}>{form})"
                used.append(key)
        if absent := [key for key in keys if key not in used and key != optional]:
            raise InputError(f"The pattern {pattern!r} needs {{{absent[0]}}}.")
        if len(_PART.findall(pattern)) > _MOST_PARTS:
            raise InputError(f"The pattern {pattern!r} has more than {_MOST_PARTS} keys and stars.")
        expression += re.escape(pattern[end:])
        greedy, lazy = (re.compile(expression.replace("\0", mark), re.I) for mark in ("", "?"))

        found = {}
        for name in self.names:
            if (one := greedy.fullmatch(name)) and (other := lazy.fullmatch(name)):
                if one.groups() != other.groups():
                    raise InputError(
                        f"{self.source.path / name} could be {listing(one.groups())} or "
                        f"{listing(other.groups())}; write {{KEY:number}} for a key that is a "
                        "number."
                    )
                # macOS has written the accents of file names as characters of their own.
                cells = (unicodedata.normalize("NFC", cell) for cell in one.groups())
                found[name] = dict(zip(used, cells, strict=True))
        if not found:
            others = listing(self.names[:3]) or "none"
            raise InputError(f"No file matches {self._written!r}; there are {others}.")
        return found


def read_recordings(
    folder: Path, file: DatasetFile, sensor_name: str, extractor: Extractor
) -> tuple[FileTable, Bands, dict[str, str], list[str]]:
    """The table, its settings in full, why some files were masked, and notes for the user."""
    sensor = file.sensors[sensor_name]
    pattern = FilePattern(folder, sensor.path)
    if pattern.suffix not in (*SOUND, *ROWS):
        raise InputError(
            f"The pattern {sensor.path!r} must end in one of {listing([*SOUND, *ROWS])}."
        )
    source, keys = pattern.source, pattern.matches(file.keys, file.group, file.repeat)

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
    masked = {f"{pattern.root}/{name}".lstrip("/"): why for name, why in failed.items()}
    notes = _band_notes(sensor_name, settings.bands, [measured[name].share for name in good])
    if others := [name for name in pattern.names if name not in keys]:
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
