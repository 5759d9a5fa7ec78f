"""Write the same three episodes into a folder, with whichever of the formats' libraries are here.

`samples.tar.gz` was made by this, under lerobot 0.3.3 (v2.1) and 0.4.4 (v3.0), minari 0.5.4 and
stable-worldmodel 0.1.1.
"""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np

LENGTHS, SIDE, FPS = (6, 9, 7), 64, 10


def episode(index):
    """Frames whose red tells the step and whose green the episode, a state, and actions."""
    step = np.arange(LENGTHS[index])
    colours = np.stack([40 + 20 * step, 0 * step + 60 + 50 * index, 0 * step + 128], axis=1)
    frames = np.tile(colours.astype(np.uint8)[:, None, None], (1, SIDE, SIDE, 1))
    state = np.stack([index + step / 8, -step], axis=1).astype(np.float32)
    return frames, state, (10 * index + step[:, None]).astype(np.float32)


def with_lerobot(folder):
    from lerobot.datasets.lerobot_dataset import CODEBASE_VERSION, LeRobotDataset

    for kind in ("video", "image"):
        camera = {"dtype": kind, "shape": (SIDE, SIDE, 3), "names": ["height", "width", "channels"]}
        features = {
            "observation.images.top": camera,
            "observation.state": {"dtype": "float32", "shape": (2,), "names": ["hip", "knee"]},
            "action": {"dtype": "float32", "shape": (1,), "names": ["torque"]},
        }
        root = folder / f"lerobot-{CODEBASE_VERSION}-{kind}"
        dataset = LeRobotDataset.create("lab/sample", FPS, features, root)
        for index in range(len(LENGTHS)):
            for values in zip(*episode(index), strict=True):
                frame = dict(zip(features, values, strict=True))
                if CODEBASE_VERSION == "v2.1":
                    dataset.add_frame(frame, "move")
                else:
                    dataset.add_frame(frame | {"task": "move"})
            dataset.save_episode()
        getattr(dataset, "finalize", lambda: None)()


def with_minari(folder):
    import minari
    from gymnasium.spaces import Box, Dict
    from minari.data_collector import EpisodeBuffer

    os.environ["MINARI_DATASETS_PATH"] = str(folder)
    sensors = Dict(top=Box(0, 255, (SIDE, SIDE, 3), np.uint8), joints=Box(-99, 99, (2,)))
    buffers = []
    for index, length in enumerate(LENGTHS):
        frames, state, actions = episode(index)
        ends = dict.fromkeys(["terminations", "truncations"], [False] * (length - 1))
        seen = {"top": frames, "joints": state}
        buffers.append(
            EpisodeBuffer(
                index, observations=seen, actions=actions[:-1], rewards=[0.0] * (length - 1), **ends
            )
        )
    for form in ("hdf5", "arrow", "parquet"):
        spaces = {"observation_space": sensors, "action_space": Box(-99, 99, (1,))}
        minari.create_dataset_from_buffers(f"minari-{form}-v0", buffers, data_format=form, **spaces)


def with_stable_worldmodel(folder):
    from stable_worldmodel.data.formats.hdf5 import HDF5Writer

    with HDF5Writer(folder / "stable-worldmodel.h5") as writer:
        for index in range(len(LENGTHS)):
            frames, state, actions = episode(index)
            actions[-1] = np.nan  # as its World.collect leaves the last
            writer.write_episode({"pixels": frames, "proprio": state, "action": actions})


if __name__ == "__main__":
    for library in ("lerobot", "minari", "stable_worldmodel"):
        if find_spec(library):
            globals()[f"with_{library}"](Path(sys.argv[1]).resolve())
