"""The Cluster Haptic Texture Dataset (Eguchi et al., arXiv 2407.16206), from any release."""

import re
import statistics
from collections import Counter
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from ...basics.errors import InputError, listing
from ...basics.text import count, storable
from ...settings.config import Config, merge, validate
from .. import spectra
from ..dataset import Dataset
from ..grid import AXES, CONDITIONS, GROUPS, MATERIALS, NAME, REPEATS
from ..spectra import Bands
from .dataset_file import TextTables
from .extraction import Extractor
from .recordings import Measured, MeasureSettings
from .sources import Source
from .table_files import Wanted, parse_table

# The machine's shock is over by 0.45 s, and the central 0.75 s is steady at every speed.
_STEADY = {"window_seconds": 0.75, "skip_seconds": 0.45}
_SOUND = Bands(low_hz=50, high_hz=16_000, **_STEADY)  # type: ignore[arg-type]

# Each sensor's folder and channels.
_SENSORS = {
    "accel": ("accel", ("x", "y", "z")),
    "audio": ("audio", ("0",)),
    "machine": ("raw_audio", ("1",)),
}
_FOLDERS = {folder: sensor for sensor, (folder, _) in _SENSORS.items()}
_PLACE = re.compile(r"(?:^|/)(accel|audio|raw_audio)/(?:(\d+)/)?([^/]+)$")
_STEM = re.compile(r"(\d+)_(\d+)_(\d+)_(\d+)_(\d+)\.(csv|parquet|wav|flac)", re.I)
_CONDITION = {levels: index for index, levels in enumerate(CONDITIONS)}
_LEAST_SHARE = 0.75


class Features(Config):
    """The settings of each sensor's features."""

    accel: Bands = Bands(low_hz=24, high_hz=2000, **_STEADY)  # type: ignore[arg-type]
    """Acceleration, on each of three axes."""
    audio: Bands = _SOUND
    """The noise-cancelled contact sound."""
    machine: Bands = _SOUND
    """The microphone on the machine, as a control."""


class _Key(NamedTuple):
    sensor: str
    surface: int
    condition: int
    repeat: int


def read_cluster(
    path: Path, name: str | None, changes: Mapping[str, Any], extractor: Extractor
) -> Dataset:
    """Read the release from a folder or zip. Unreadable files are masked, and reported."""
    features = validate(Features, merge(Features().model_dump(), changes), "feature setting")
    source = Source(path)
    names = source.names()
    keys, strangers = _recognise(source, names)
    how = {
        s: MeasureSettings(getattr(features, s), channels) for s, (_, channels) in _SENSORS.items()
    }
    measured, unreadable = extractor.measure(source, {n: how[k.sensor] for n, k in keys.items()})
    unreadable |= _cut_short(measured, keys)
    good = {keys[file]: each for file, each in measured.items() if file not in unreadable}
    if not good:
        reasons = listing(f"{file} ({why})" for file, why in sorted(unreadable.items()))
        raise InputError(f"{path} has no recording that can be read: {reasons}.")

    surfaces = sorted({key.surface for key in good})
    present = {s: how[s] for s in _SENSORS if any(key.sensor == s for key in good)}
    grid = (len(surfaces), len(CONDITIONS), len(REPEATS))
    labels = {s: spectra.feature_names(r.channels, r.bands) for s, r in present.items()}
    sensors = {sensor: np.full((*grid, len(labels[sensor])), np.nan) for sensor in present}
    for key, each in good.items():
        sensors[key.sensor][surfaces.index(key.surface), *key[2:]] = each.decibels.ravel()

    brief = sum(
        each.seconds
        < (bands := present[key.sensor].bands).skip_seconds + (bands.window_seconds or 0)
        for key, each in good.items()
    )
    absent = sorted(set(range(len(GROUPS))) - set(surfaces))
    notes = [f"Cluster Haptic, {_release(path, keys)}: {len(surfaces)} of {len(GROUPS)} surfaces."]
    if absent:
        notes.append(f"No recordings of surfaces {listing(absent)}.")
    for sensor in (each for each in _SENSORS if each not in present):
        notes.append(f"No recordings in {_SENSORS[sensor][0]}, so no sensor {sensor}.")
    if brief:
        notes.append(f"{count(brief, 'recording')} ended early, and gave a shorter window.")
    if strangers:
        notes.append(f"Not named as recordings, and passed over: {listing(strangers)}.")
    titles = _titles(source, names, notes)
    return Dataset(
        name=NAME if name is None else name,
        entities=list(map(str, surfaces)),
        groups=[MATERIALS[GROUPS[surface]] for surface in surfaces],
        axes=AXES,
        conditions=CONDITIONS,
        repeats=REPEATS,
        sensors=sensors,
        features=labels,
        settings={"reader": NAME} | spectra.described({s: r.bands for s, r in present.items()}),
        report={"notes": list(map(storable, notes)), "unreadable": unreadable, "titles": titles},
    )


def _recognise(source: Source, names: list[str]) -> tuple[dict[str, _Key], list[str]]:
    """The recordings by file, and the other files in their folders."""
    files: dict[_Key, str] = {}
    strangers = []
    for name in names:
        if not (place := _PLACE.search(name.replace("\\", "/"))):
            continue
        stem = _STEM.fullmatch(place[3])
        surface, *levels, repeat = map(int, stem.groups()[:5]) if stem else (-1, -1)
        condition = _CONDITION.get(tuple(levels))  # type: ignore[arg-type]
        fits = surface < len(GROUPS) and repeat in REPEATS and int(place[2] or surface) == surface
        if condition is None or not fits:
            strangers.append(name)
            continue
        key = _Key(_FOLDERS[place[1]], surface, condition, repeat)
        if files.setdefault(key, name) != name:
            raise InputError(
                f"{source.path} has one recording twice, as {files[key]} and {name}; "
                "give the folder of one release."
            )
    if not files:
        raise InputError(
            f"{source.path} has no dataset.toml, and no Cluster Haptic recording such as "
            "sensor_data/accel/0/0_45_20_500_0.csv."
        )
    return {name: key for key, name in files.items()}, strangers


def _cut_short(measured: Mapping[str, Measured], keys: Mapping[str, _Key]) -> dict[str, str]:
    """Find the files that were cut. They still parse, but are shorter than their like."""
    by_speed: dict[tuple[str, float], list[float]] = {}
    for name, each in measured.items():
        key = keys[name]
        by_speed.setdefault((key.sensor, CONDITIONS[key.condition][1]), []).append(each.seconds)
    usual = {kind: statistics.median(seconds) for kind, seconds in by_speed.items()}
    endings = Counter(
        each.unfinished for name, each in measured.items() if name[-4:].lower() == ".csv"
    )
    found = {}
    for name, each in measured.items():
        key = keys[name]
        expected = usual[key.sensor, CONDITIONS[key.condition][1]]
        if each.unfinished and endings[True] <= endings[False]:
            found[name] = "it is cut short in the middle of a line"
        elif each.seconds < _LEAST_SHARE * expected:
            found[name] = f"it is cut short: {each.seconds:.2f} s, where others last {expected:.2f}"
    return found


def _release(path: Path, files: Mapping[str, _Key]) -> str:
    if any(name.lower().endswith((".parquet", ".flac")) for name in files):
        return "the mirror's layout"
    mini = re.search(r"_mini(/|\.zip)", f"{path.resolve().name}/{min(files)}")
    return "the mini release" if mini else "the full release's layout"


def _titles(source: Source, names: list[str], notes: list[str]) -> dict[str, str]:
    """The surfaces' names. They repeat, so they are only for showing."""
    wanted = Wanted(["texture_id", "name"], aliases={"name": re.compile(".*name.*")})
    for name in (each for each in names if PurePosixPath(each).name.lower() == "texture_list.xlsx"):
        try:
            table = parse_table(Path(name), source.read(name), wanted, TextTables())
            ids, titles = table.keys.values()
            return {key: storable(title[:80]) for key, title in zip(ids, titles, strict=True)}
        except InputError as error:
            notes.append(f"The surfaces' names were not read: {str(error).rstrip('.')}.")
    return {}
