"""The same episodes, written in each layout as its own library writes it.

`write(layout, folder, observations, actions)` gives the path for `worldlab data add`, which should
give the same episodes back with no setting, as far as the layout can say what they are.
"""

import io
import json
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import ipc, parquet

FPS = 20
_STAMP = "20250101T000000"


def write(layout, folder, observations, actions, frames=None, **options):
    """`observations` has an array (step, width) for each episode, and `frames` one of uint8.

    `actions[e][t]` leads from step t, and there is one fewer than there are steps. They are
    (step, width), or whole numbers (step,). Each writer puts them where its library would.
    """
    Path(folder).mkdir(parents=True, exist_ok=True)
    frames = [None] * len(observations) if frames is None else frames
    episodes = [
        (np.asarray(o), np.asarray(a)[: len(o) - 1], f)
        for o, a, f in zip(observations, actions, frames, strict=True)
    ]
    return LAYOUTS[layout](Path(folder), episodes, **options)


def _with_last(actions, value=0):
    return np.concatenate([actions, np.full_like(actions[:1], value)])


def _with_first(actions, value=0):
    return np.concatenate([np.full_like(actions[:1], value), actions])


def _rows(episodes):
    """Dicts of arrays, one after another."""
    return {key: np.concatenate([each[key] for each in episodes]) for key in episodes[0]}


def _present(**streams):
    return {name: each for name, each in streams.items() if each is not None}


def _last_of(steps):
    return np.arange(steps) == steps - 1


def _h5py():
    return pytest.importorskip("h5py", reason="h5py is not installed")


def _lists(values, kind=None):
    values = values.reshape(len(values), -1)
    return pa.FixedSizeListArray.from_arrays(pa.array(values.ravel(), kind), values.shape[1])


def encoded(frame, form="PNG", **options):
    """The bytes of an image file."""
    Image.fromarray(frame).save(file := io.BytesIO(), form, **options)
    return file.getvalue()


def tables(folder, episodes, keys=""):
    """A dataset.toml and a CSV file for each episode. `keys` are more lines of TOML."""
    for index, (seen, actions, _) in enumerate(episodes):
        columns = _with_last(actions).reshape(len(seen), -1)
        names = [f"x{i}" for i in range(seen.shape[1])], [f"u{i}" for i in range(columns.shape[1])]
        rows = [names[0] + names[1], *map(list.__add__, seen.tolist(), columns.tolist())]
        (folder / f"{index}.csv").write_text("".join(",".join(map(str, r)) + "\n" for r in rows))
    (folder / "dataset.toml").write_text(
        'name = "tables"\nkind = "episodes"\npath = "{episode}.csv"\n'
        f"observations = {json.dumps(names[0])}\nactions = {json.dumps(names[1])}\n{keys}"
    )
    return folder / "dataset.toml"


def npz(folder, episodes):
    """Our own: padded arrays (episode, step, ...), and `lengths`."""
    lengths = [len(seen) for seen, _, _ in episodes]
    seen, actions, frames = (
        None
        if each[0] is None
        else np.stack([np.resize(e, (max(lengths), *e.shape[1:])) for e in each])
        for each in zip(*[(o, _with_last(a), f) for o, a, f in episodes], strict=True)
    )
    streams = {"observations": seen} if frames is None else {"observations": frames, "state": seen}
    np.savez_compressed(folder / "padded.npz", actions=actions, lengths=lengths, **streams)
    return folder / "padded.npz"


def lerobot(folder, episodes, names=None, more=None):
    """LeRobot v3.0, with pictures in its table. `more` has other features, each with its cells."""
    rows = _rows([{"observation.state": o, "action": _with_last(a)} for o, a, _ in episodes])
    features, table = {}, {}
    for key, values in rows.items():
        shape = [values[0].size]
        features[key] = {
            "dtype": str(values.dtype),
            "shape": shape,
            "names": (names or {}).get(key),
        }
        table[key] = values.ravel() if shape == [1] else _lists(values)
    if episodes[0][2] is not None:
        frames = np.concatenate([f for _, _, f in episodes])
        cells = [{"bytes": encoded(each), "path": None} for each in frames]
        more = {
            "observation.images.top": ({"dtype": "image", "shape": frames.shape[1:]}, cells)
        } | (more or {})
    for key, (feature, cells) in (more or {}).items():
        features[key] = feature
        table |= _present(**{key: cells})
    lengths = [len(seen) for seen, _, _ in episodes]
    table["timestamp"] = np.concatenate([np.arange(n) / FPS for n in lengths]).astype(np.float32)
    table["episode_index"] = np.repeat(np.arange(len(lengths)), lengths)
    index = {"episode_index": range(len(lengths)), "length": lengths}
    for key in ("data", *(f"videos/{k}" for k in features if features[k]["dtype"] == "video")):
        index |= {f"{key}/{part}_index": [0] * len(lengths) for part in ("chunk", "file")}
        if key != "data":
            index[f"{key}/from_timestamp"] = (np.cumsum(lengths) - lengths) / FPS
    root, file = folder / "lerobot", "chunk-{chunk_index:03d}/file-{file_index:03d}"
    for part, columns in (("data", table), ("meta/episodes", index)):
        (root / part / "chunk-000").mkdir(parents=True)
        parquet.write_table(pa.table(columns), root / part / "chunk-000/file-000.parquet")
    info = {"codebase_version": "v3.0", "fps": FPS, "splits": {"train": f"0:{len(lengths)}"}}
    info |= {"data_path": f"data/{file}.parquet", "video_path": f"videos/{{video_key}}/{file}.mp4"}
    (root / "meta/info.json").write_text(json.dumps(info | {"features": features}))
    return root


def space_of(values):
    """Minari's description of the space of some steps. Whole numbers of int64 are choices."""
    if isinstance(values, dict):
        return {"type": "Dict", "subspaces": {key: space_of(each) for key, each in values.items()}}
    if values.dtype.kind == "U":
        return {"type": "Text", "max_length": 99, "min_length": 1, "charset": "abc"}
    if values.dtype == np.int8:
        return {"type": "MultiBinary", "n": values.shape[1]}
    if values.dtype != np.int64:
        return {"type": "Box", "dtype": str(values.dtype), "shape": values.shape[1:]}
    if values.ndim == 1:
        return {"type": "Discrete", "dtype": "int64", "start": 0, "n": int(values.max()) + 1}
    return {"type": "MultiDiscrete", "dtype": "int64", "nvec": (values.max(axis=0) + 1).tolist()}


def minari(folder, episodes, form="hdf5", observed=None, acted=None):
    """`observed` and `acted` may turn an episode's array into a dict of them, for a Dict space."""

    def into_hdf5(group, streams):
        for key, each in streams.items():
            if isinstance(each, dict):
                into_hdf5(group.create_group(key), each)
            else:
                group[key] = each.tolist() if each.dtype.kind == "U" else each

    def as_arrow(each, pad=lambda values: values):
        if isinstance(each, dict):
            return pa.StructArray.from_arrays([as_arrow(e, pad) for e in each.values()], list(each))
        return pa.array(pad(each)) if each.ndim == 1 else _lists(pad(each))

    (data := folder / "minari-v0/data").mkdir(parents=True)
    for index, (seen, actions, frames) in enumerate(episodes):
        rewards = np.zeros(len(actions))
        seen = observed(seen) if observed else seen
        seen = seen if frames is None else {"top": frames, "joints": seen}
        actions = acted(actions) if acted else actions
        if form == "hdf5":
            with _h5py().File(data / "main_data.hdf5", "a") as file:
                streams = {"observations": seen, "actions": actions, "rewards": rewards}
                into_hdf5(file.create_group(f"episode_{index}"), streams)
        else:
            table = pa.table(
                {"observations": as_arrow(seen), "actions": as_arrow(actions, _with_last)}
            )
            (data / str(index)).mkdir()
            with ipc.new_file(data / f"{index}/part-0.arrow", table.schema) as writer:
                writer.write_table(table)
    spaces = {"observation_space": space_of(seen), "action_space": space_of(actions)}
    about = {key: json.dumps(each) for key, each in spaces.items()} | {"data_format": form}
    (data / "metadata.json").write_text(json.dumps(about))
    return data.parent


def _stable_worldmodel_rows(episodes):
    """Its `World.collect` also keeps a picture of the goal at every step."""
    return _rows(
        [
            _present(
                state=seen,
                action=_with_last(actions, np.nan if actions.dtype.kind == "f" else 0),
                pixels=frames,
                goal=None if frames is None else frames[[-1] * len(frames)],
                terminated=np.zeros(len(seen), bool),
                truncated=_last_of(len(seen)),
            )
            for seen, actions, frames in episodes
        ]
    )


def stable_worldmodel(folder, episodes):
    lengths = np.array([len(seen) for seen, _, _ in episodes], np.int32)
    with _h5py().File(folder / "collected.h5", "w") as file:
        file.update(_stable_worldmodel_rows(episodes))
        file.update(ep_len=lengths, ep_offset=np.cumsum(lengths) - lengths)
    return folder / "collected.h5"


def lance(folder, episodes, **options):
    """stable-worldmodel's: every number becomes float32, and every frame a JPEG file."""
    library = pytest.importorskip("lance", reason="lance is not installed")
    lengths = [len(seen) for seen, _, _ in episodes]
    table = {
        "episode_idx": np.repeat(np.arange(len(lengths), dtype=np.int32), lengths),
        "step_idx": np.concatenate([np.arange(n, dtype=np.int32) for n in lengths]),
    }
    for key, values in _stable_worldmodel_rows(episodes).items():
        pictures = values.ndim == 4 and [encoded(each, "JPEG", quality=95) for each in values]
        table[key] = pictures or _lists(values.astype(np.float32))
    library.write_dataset(pa.table(table), str(folder / "collected.lance"), **options)
    return folder / "collected.lance"


def _dreamer_steps(seen, action, frames):
    steps = len(seen)
    flags = {"is_first": np.arange(steps) == 0, "is_last": _last_of(steps)}
    flags |= {"is_terminal": np.zeros(steps, bool), "reward": np.zeros(steps, np.float32)}
    return _present(position=seen, image=frames, action=action, **flags)


def dreamer_v2(folder, episodes, torch=False):
    """A file for each episode, whose first action is zero. dreamerv3-torch's are much the same."""
    (folder := folder / ("train_eps" if torch else "train_episodes")).mkdir()
    for index, (seen, actions, frames) in enumerate(episodes):
        steps = _dreamer_steps(seen, _with_first(actions), frames)
        if torch:
            steps |= {"discount": np.ones(len(seen)), "logprob": -np.arange(len(seen), dtype=float)}
        np.savez_compressed(folder / f"{_STAMP}-{index:032x}-{len(actions) + torch}.npz", **steps)
    return folder


def dreamer_v3(folder, episodes, chunk=7, workers=1, early=False):
    """Chunks of each worker's steps, where an episode's last action is zero.

    In the `early` release a chunk is saved at its full size, and again once it has grown.
    """
    (folder := folder / "replay").mkdir()
    for worker in range(workers):
        own = episodes[worker::workers]
        rows = _rows([_dreamer_steps(o, _with_last(a), f) for o, a, f in own])
        steps = len(rows["reward"])
        if early:
            rows |= {"reset": rows["is_last"], "id": np.zeros((steps, 16), np.uint8)}
        else:
            rows |= {"stepid": np.zeros((steps, 20), np.uint8), "dyn/deter": np.ones((steps, 8))}
        for number, (start, end) in enumerate(pairwise([*range(0, steps, chunk), steps])):
            ids = [f"{worker + 1}{each:021}" for each in (number, number + 1)]
            copies = [(ids[1], end - start)]
            if early:
                copies = [("0" * 22, 1), ("0" * 22 if end - start < chunk else ids[1], end - start)]
            for successor, length in copies:
                part = {key: each[start : start + length] for key, each in rows.items()}
                if early:
                    part = {k: np.resize(v, (chunk, *v.shape[1:])) for k, v in part.items()}
                name = f"{_STAMP}F{number:03}{worker:03}-{ids[0]}-{successor}-{length}.npz"
                np.savez_compressed(folder / name, **part)
    return folder


def d4rl(folder, episodes, form="hdf5"):
    """A row for each transition. Every other episode ends by its time limit. It has no frames."""
    rows = _rows(
        [
            {
                "observations": seen[:-1],
                "next_observations": seen[1:],
                "actions": actions,
                "rewards": np.zeros(len(actions), np.float32),
                "terminals": _last_of(len(actions)) & (index % 2 == 0),
                "timeouts": _last_of(len(actions)) & (index % 2 == 1),
                "infos/qpos": seen[:-1, :1],
            }
            for index, (seen, actions, _) in enumerate(episodes)
        ]
    )
    if form == "npz":
        np.savez(folder / "transitions.npz", **rows)
    else:
        with _h5py().File(folder / "transitions.hdf5", "w") as file:
            file.update(rows | {"metadata/algorithm": "SAC", "metadata/policy/bias": np.ones(3)})
    return folder / f"transitions.{form}"


def ogbench(folder, episodes, held_out=0):
    """The last `held_out` episodes go into the -val file. With frames, `qpos` has the numbers."""
    rows = [
        {
            "observations": seen if frames is None else frames,
            "actions": _with_last(actions, 1),
            "terminals": _last_of(len(seen)),
            "qpos": seen,
        }
        for seen, actions, frames in episodes
    ]
    np.savez_compressed(folder / "maze-v0.npz", **_rows(rows[: len(rows) - held_out]))
    if held_out:
        np.savez_compressed(folder / "maze-v0-val.npz", **_rows(rows[-held_out:]))
    return folder / "maze-v0.npz"


def robomimic(folder, episodes, held_out=0, observed=None, libero=False):
    """The last `held_out` episodes are the mask `valid`. `observed` gives a dict of an array.

    LIBERO leaves out a demonstration's first steps, so that its first action is not zero.
    """
    with _h5py().File(folder / "demo.hdf5", "w") as file:
        data = file.create_group("data")
        data.attrs["env_args"] = json.dumps({"type": 1, "env_kwargs": {"control_freq": FPS}})
        if libero:
            data.attrs["problem_info"] = json.dumps({"problem_name": "table"})
        for index, (seen, actions, frames) in enumerate(episodes):
            demo = data.create_group(f"demo_{index}")
            demo["actions"] = (_with_first if libero else _with_last)(actions, 1)
            demo["states"] = _with_first(seen[:-1]) if libero else seen
            demo.update(rewards=np.zeros(len(seen)), dones=np.arange(len(seen)) > len(seen) - 4)
            streams = observed(seen) if observed else {"object": seen}
            for key, each in _present(**streams, agentview_image=frames).items():
                demo[f"obs/{key}"] = each
                if not libero:
                    demo[f"next_obs/{key}"] = np.roll(each, -1, axis=0)
        if held_out:
            names = np.array([f"demo_{index}" for index in range(len(episodes))], "S")
            masks = {
                "train": names[:-held_out],
                "valid": names[-held_out:],
                "20_percent": names[:1],
            }
            file.create_group("mask").update(masks)
    return folder / "demo.hdf5"


LAYOUTS = {
    "tables": tables,
    "npz": npz,
    "lerobot": lerobot,
    "minari-hdf5": minari,
    "minari-arrow": partial(minari, form="arrow"),
    "stable-worldmodel": stable_worldmodel,
    "lance": lance,
    "dreamer-v2": dreamer_v2,
    "dreamer-torch": partial(dreamer_v2, torch=True),
    "dreamer-v3": dreamer_v3,
    "dreamer-v3-early": partial(dreamer_v3, early=True),
    "d4rl-hdf5": d4rl,
    "d4rl-npz": partial(d4rl, form="npz"),
    "ogbench": ogbench,
    "robomimic": robomimic,
    "libero": partial(robomimic, libero=True),
}
WITHOUT_FRAMES = ("tables", "d4rl-hdf5", "d4rl-npz")
