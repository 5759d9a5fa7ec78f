"""Generated raw files in the layout of each Cluster Haptic release, with its quirks.

    python -m tests.support.haptic FOLDER [full|mini|mirror] [SURFACES] [SECONDS]

Each recording is a sum of tones, so its spectrum is known. Their amplitudes follow hidden
properties of the surface, which acceleration and audio share.
"""

import itertools
import multiprocessing
import sys
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import soundfile
from pyarrow import csv, parquet

from worldlab.core.datasets.grid import CONDITIONS, GROUPS

TOPS = {
    "full": "cluster_haptic_texture_dataset",
    "mini": "cluster_haptic_texture_dataset_mini",
    "mirror": "",
}
# The centres of every other default band.
ACCEL_HZ = np.geomspace(24, 2000, 65)[1::4]
AUDIO_HZ = np.geomspace(50, 16_000, 65)[1::4]
RATE = 44_100


def uneven_times(seconds, rng):
    """About 8.64 kHz, with jitter, repeated timestamps and gaps of up to 5 ms."""
    steps = rng.uniform(0.5, 1.5, int(seconds * 8700)) / 8700
    steps[rng.random(len(steps)) < 0.02] = 0
    steps[rng.integers(len(steps), size=int(5 * seconds))] = rng.uniform(1e-3, 5e-3)
    return np.round(2e-4 + np.cumsum(steps), 6)


def amplitudes(surface, condition, sensor):
    """Of each tone, around 1."""
    hidden = np.random.default_rng([1, surface]).normal(size=3)
    hidden += np.random.default_rng([2, GROUPS[surface]]).normal(size=3)
    direction, speed, force = condition
    mixing = np.random.default_rng([3, sensor == "accel"]).normal(size=(3, 16))
    scan = (speed / 40) * (force / 750) ** 0.5 * (1 + 0.2 * np.cos(np.radians(direction)))
    return scan * np.exp(0.15 * hidden @ mixing)


def tones(times, hertz, sizes, rng):
    cycles = (np.outer(times, hertz) + rng.random(len(hertz))).astype(np.float32)
    return np.sin(2 * np.float32(np.pi) * cycles) @ np.float32(sizes)


def recording(surface, condition, repeat, seconds):
    """Tables and sounds by folder."""
    rng = np.random.default_rng([surface, *map(int, condition), repeat])
    speed = condition[1]
    seconds = seconds or 0.25 + 93 / speed
    times, clock = uneven_times(seconds, rng), np.arange(int(seconds * RATE)) / RATE
    lines = speed * np.array([3.5, 5, 7, 10])

    def shock(at):
        return 30 * np.exp(-(((at - 0.25) / 0.04) ** 2)) * np.sin(900 * at)

    def sizes(sensor):
        return amplitudes(surface, condition, sensor) * np.exp(0.1 * rng.normal(size=16))

    felt = tones(times, ACCEL_HZ, sizes("accel"), rng) + shock(times)
    hum = tones(times, lines, np.full(4, 0.5), rng)
    axes = 0.01 * (np.outer([1, 0.5, 2], felt) + hum + 0.1 * rng.normal(size=(3, len(times))))
    heard = 8e-5 * (tones(clock, AUDIO_HZ, sizes("audio"), rng) + shock(clock))  # near −72 dBFS
    machine = 3e-4 * tones(clock, lines, np.ones(4), rng) + 1e-4 * rng.normal(size=len(clock))
    slow = np.round(np.cumsum(rng.uniform(0.008, 0.012, int(100 * seconds))), 6)
    return {
        "accel": {"time": times}
        | dict(zip("XYZ", np.round(axes + np.c_[[0, 0, 1]], 5), strict=True)),
        "force": {"time": times, "force": np.full(len(times), condition[2] / 1000)},
        "position": {"time": slow, "X": speed * slow, "Y": 0 * slow},
        "audio": heard,
        "raw_audio": np.c_[heard + 0.3 * machine, machine],
    }


def _write(root, release, seconds, flat, folders, key):
    surface, condition, repeat = key
    stem = "_".join(str(int(part)) for part in (surface, *condition, repeat))
    for name, data in recording(*key, seconds).items():
        if name not in folders or (name, release) == ("raw_audio", "mini"):
            continue
        folder = root / "sensor_data" / name / ("" if flat else str(surface))
        folder.mkdir(parents=True, exist_ok=True)
        if not isinstance(data, dict):
            suffix = "flac" if release == "mirror" else "wav"
            soundfile.write(
                folder / f"{stem}.{suffix}", np.round(data * 2**15).astype("int16"), RATE
            )
        elif release == "mirror":
            nanoseconds = {"time_ns": np.round(data.pop("time") * 1e9).astype("int64")}
            parquet.write_table(pa.table(nanoseconds | data), folder / f"{stem}.parquet")
        else:
            with (folder / f"{stem}.csv").open("wb") as file:
                file.write(",".join(data).encode() + b"\n")
                csv.write_csv(pa.table(data), file, csv.WriteOptions(include_header=False))


def generate(
    folder,
    release="full",
    surfaces=range(118),
    conditions=CONDITIONS,
    seconds=None,
    flat=False,
    folders=("accel", "force", "position", "audio", "raw_audio"),
):
    """Without `seconds`, recordings last as long as the real ones. `flat` omits the id folders."""
    root = Path(folder, TOPS[release])
    keys = list(itertools.product(surfaces, conditions, (0, 1)))
    work = partial(_write, root, release, seconds, flat, folders)
    if len(keys) < 100:
        list(map(work, keys))
    else:
        with multiprocessing.get_context("fork").Pool() as pool:
            pool.map(work, keys, 16)
    book = openpyxl.Workbook()
    for row in [("Texture_id", "Texture_name"), *((n, f"Sample {n // 2}") for n in surfaces)]:
        book.active.append(row)
    book.save(root / "texture_list.xlsx")
    return Path(folder)


def zipped(folder, file):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path in sorted(Path(folder).rglob("*")):
            archive.write(path, path.relative_to(folder))
    return Path(file)


if __name__ == "__main__":
    where, release, count, seconds = (*sys.argv[1:], *("full", "118", "0")[len(sys.argv) - 2 :])
    generate(where, release, range(int(count)), seconds=float(seconds))
