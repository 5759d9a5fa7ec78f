"""`probe` with DINOv2-small on generated videos, beside a loop that only decodes and encodes them.

python -m benchmarks.video_encoding [STEPS]

There are 20 episodes of STEPS frames at 640 × 480, and then of ten times as many. Each measurement
has a process of its own, and begins once the encoder is loaded and has seen one batch.
"""

import json
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np
import pandas as pd
import torch

import worldlab
from tests.support.programs import WORLDLAB

EPISODES, FPS, BATCH = 20, 30, 17


def write_lerobot(folder: Path, steps: int) -> None:
    """A bright square that moves over a fixed texture, as LeRobot v2.1 stores it."""
    (folder / "meta").mkdir(parents=True)
    features = {"camera": {"dtype": "video"}, "observation.state": {"dtype": "float32"}}
    info = {"codebase_version": "v2.1", "fps": FPS, "chunks_size": 1000, "features": features}
    info |= {"data_path": "{episode_index}.parquet", "video_path": "{episode_index}.mp4"}
    (folder / "meta/info.json").write_text(json.dumps(info))
    index = [json.dumps({"episode_index": each, "length": steps}) for each in range(EPISODES)]
    (folder / "meta/episodes.jsonl").write_text("\n".join(index))
    rng = np.random.default_rng(0)
    texture = rng.integers(128, size=(60, 80, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
    for episode in range(EPISODES):
        times = np.arange(steps) / FPS
        places = 200 + 190 * np.sin(rng.uniform(0, 6, 2) + times[:, None] * [2, 3])
        columns = {"episode_index": episode, "timestamp": times, "observation.state": list(places)}
        pd.DataFrame(columns).to_parquet(folder / f"{episode}.parquet")
        with av.open(folder / f"{episode}.mp4", "w") as video:
            stream = video.add_stream("libx264", FPS, {"preset": "ultrafast"})
            stream.width, stream.height = 640, 480
            for top, left in places.astype(int):
                frame = texture.copy()
                frame[top : top + 80, left : left + 80] = 255
                video.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
            video.mux(stream.encode())


def bare_loop(folder: Path, encoder: torch.nn.Module) -> np.ndarray:
    """The mean token of every frame."""
    batch, encoded = [], []

    def encode() -> None:
        with torch.no_grad():
            encoded.append(encoder(torch.from_numpy(np.stack(batch))).last_hidden_state.mean(1))
        batch.clear()

    for file in sorted(folder.glob("*.mp4")):
        with av.open(file) as video:
            for frame in video.decode(video=0):
                if len(batch) == BATCH:
                    encode()
                batch.append(frame.to_ndarray(format="rgb24"))
    encode()
    return torch.cat(encoded).numpy()


def measure(folder: Path, ours: bool) -> tuple[float, float, int]:
    """Seconds, the process's peak megabytes, and the frames that were encoded."""
    evaluate, sizes = worldlab.evaluate, []
    encoder = worldlab.HuggingFaceEncoder("facebook/dinov2-small", size=(112, 154)).eval()
    with torch.no_grad():
        encoder(torch.zeros((BATCH, 480, 640, 3), dtype=torch.uint8))
    encoder.register_forward_pre_hook(lambda module, given: sizes.append(len(given[0])))
    start = time.perf_counter()
    if ours:
        evaluate("probe", encoder, data=folder.name, seeds=[0], db=folder / "lab.db")
    else:
        bare_loop(folder, encoder)
    seconds = time.perf_counter() - start
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3, sum(sizes)


def main(steps: int = 10) -> None:
    found = []
    with tempfile.TemporaryDirectory() as scratch:
        for length in (steps, 10 * steps):
            write_lerobot(folder := Path(scratch, f"videos-{length}"), length)
            add = [*WORLDLAB, "data", "add", folder, f"--db={folder}/lab.db"]
            subprocess.run(add, check=True, capture_output=True)
            with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
                bare, ours = (pool.apply(measure, [folder, each]) for each in (False, True))
            found.append(ours)
            print(
                f"{EPISODES * length:,} frames: bare loop {bare[0]:.1f} s in {bare[1]:.0f} MB; "
                f"worldlab {ours[0]:.1f} s ({ours[0] / bare[0]:.2f} ×) in {ours[1]:.0f} MB, "
                f"encoding {ours[2]:,} with those of the contract check",
                flush=True,
            )
    (short, small, _), (long, large, _) = found
    added = 9 * EPISODES * steps
    print(
        f"Ten times the frames: {long / short:.1f} × the time, and "
        f"{1e3 * (large - small) / added:.1f} kB for each added frame, whose pixels are 922 kB"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
