"""`data add` on generated Cluster Haptic files, beside a serial pandas and SciPy script.

python -m benchmarks.raw_import [SURFACES]

The recordings are of the real length, about 0.5 GB for each surface.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support import haptic
from tests.support.programs import WORLDLAB

PLAIN = """
import sys
from pathlib import Path
import numpy as np, pandas as pd
from scipy import signal
from scipy.io import wavfile

def bands(samples, rate, low, high):
    middle, half = len(samples) // 2, int(0.375 * rate)
    steady = samples[middle - half : middle + half]
    hertz, density = signal.periodogram(steady, rate, "hann", axis=0)
    edges = np.searchsorted(hertz, np.geomspace(low, high, 33))
    return 10 * np.log10(np.add.reduceat(density, edges)[:-1] * hertz[1] + 1e-16)

found = {}
for file in Path(sys.argv[1]).glob("*/sensor_data/accel/*/*.csv"):
    rows = pd.read_csv(file).groupby("time").mean()
    grid = np.arange(rows.index[0], rows.index[-1], 1 / 18_000)
    even = np.stack([np.interp(grid, rows.index, rows[axis]) for axis in "XYZ"], axis=1)
    found[file] = bands(signal.resample_poly(even, 1, 3), 6000, 24, 2000)
for file in Path(sys.argv[1]).glob("*/sensor_data/*audio/*/*.wav"):
    rate, sound = wavfile.read(file)
    found[file] = bands((sound if sound.ndim == 1 else sound[:, 1]) / 2**15, rate, 50, 16_000)
assert len(found) == int(sys.argv[2])
"""


def watched(*command: object) -> tuple[float, float]:
    """Seconds, and the most megabytes that it and its children held together."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [parent := psutil.Process(process.pid), *parent.children()]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.1)
    assert process.returncode == 0
    return time.perf_counter() - start, peak / 1e6


def main(surfaces: int = 4) -> None:
    with tempfile.TemporaryDirectory() as folder:
        used = ("accel", "audio", "raw_audio")
        files = haptic.generate(Path(folder, "files"), surfaces=range(surfaces), folders=used)
        for turn in range(3):
            theirs, _ = watched(sys.executable, "-c", PLAIN, files, surfaces * 480)
            ours, memory = watched(*WORLDLAB, "data", "add", files, f"--db={folder}/{turn}.db")
            print(
                f"{surfaces * 480:,} files: script {theirs:.1f} s, worldlab {ours:.1f} s "
                f"({theirs / ours:.1f} ×) in {memory:.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
