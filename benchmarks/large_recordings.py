"""`data add` on generated pixel datasets, beside hashing their files; then windows read at random.

python -m benchmarks.large_recordings [EPISODES]

An episode is 1,000 frames of 64 × 64, which is 12 MB of pixels.
"""

import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np

import worldlab
from benchmarks.raw_import import watched
from tests.support import layouts
from tests.support.programs import WORLDLAB

STEPS, WINDOWS = 1000, 200
HASH = """
import hashlib, pathlib, sys
for file in pathlib.Path(sys.argv[1]).rglob("*.*"):
    file.is_file() and hashlib.file_digest(file.open("rb"), "sha256")
"""


def ogbench(folder: Path, seen: list, actions: list, frames: list) -> Path:
    """One compressed array of every frame, written without holding it."""
    path = layouts.write("ogbench", folder, [each[:, :1] for each in seen], actions)
    numbers = {key: each for key, each in np.load(path).items() if key != "observations"}
    np.savez(path, **numbers)
    shape = (len(frames) * STEPS, *frames[0].shape[1:])
    with (
        zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("observations.npy", "w", force_zip64=True) as member,
    ):
        header = {"descr": "|u1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(member, header)
        for each in frames:
            member.write(each.tobytes())
    return path


def main(episodes: int = 250) -> None:
    rng = np.random.default_rng(0)
    blocks = rng.integers(256, size=(STEPS, 16, 16, 3), dtype=np.uint8)
    frames = [blocks.repeat(4, axis=1).repeat(4, axis=2)] * episodes
    seen, actions = (list(rng.normal(size=(episodes, STEPS, width))) for width in (8, 2))
    for layout in ("ogbench", "dreamer-v2", "robomimic", "lance"):
        with tempfile.TemporaryDirectory() as folder:
            files, db = Path(folder, "files"), f"{folder}/lab.db"
            if layout == "ogbench":
                path = ogbench(files, seen, actions, frames)
            else:
                fewer = episodes // 5
                distinct = [frames[0] + index for index in range(fewer)]
                path = layouts.write(layout, files, seen[:fewer], actions[:fewer], distinct)
            hashing, _ = watched(sys.executable, "-c", HASH, files)
            adding, memory = watched(*WORLDLAB, "data", "add", path, "--name=big", f"--db={db}")
            data = worldlab.open(db).episodes("big")
            windows, start = data.windows(16), time.perf_counter()
            windows[len(windows) - 1]
            first, start = time.perf_counter() - start, time.perf_counter()
            for index in rng.integers(len(windows), size=WINDOWS):
                windows[index]
            each = (time.perf_counter() - start) / WINDOWS
            print(
                f"{layout}: {data.lengths.sum() * frames[0][0].size / 1e9:.1f} GB of pixels in "
                f"{sum(file.size for file in data.files) / 1e9:.2f} GB; hashing {hashing:.1f} s, "
                f"adding {adding:.1f} s in {memory:.0f} MB; the last window {first:.2f} s, "
                f"then any in {1000 * each:.0f} ms",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
