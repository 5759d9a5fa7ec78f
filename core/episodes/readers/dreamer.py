"""Episodes from Dreamer's npz files: one for each episode, or DreamerV3's chunks of replay."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...basics.errors import InputError, listing
from ..frames import MEMBER_STRIDE, Clip, FrameFile
from ..roles import Found, Recording, Roles
from . import flat, npz
from .selection import Selection, Stored, all_observed

# In a run's folder: DreamerV2's, dreamerv3-torch's and DreamerV3's.
_TRAIN_AND_EVAL = (
    ("train_episodes", "eval_episodes"),
    ("train_eps", "eval_eps"),
    ("replay", "eval_replay"),
)
_CHUNK = re.compile(r"\d{8}T\d{6}\w*-(?P<id>\w+)-(?P<successor>\w+)-(?P<rows>\d+)")
_NOT_OBSERVED = re.compile(
    r"action|reward|discount|reset|is_(first|last|terminal)|id|stepid|logprob|physics|deter|stoch"
    r"|log_.*|(log|enc|dyn|dec)/.*"
)


def holds(arrays: Mapping[str, Stored]) -> bool:
    """Whether an npz file's arrays are Dreamer's."""
    per_step = {key for key, each in arrays.items() if each.shape[1:] in ((), (1,))}
    marked = "is_first" in per_step or ("discount" in per_step and not flat.marks(arrays))
    return "reward" in per_step and marked and "actions" not in arrays


def files_in(folder: Path) -> dict[str, list[Path]]:
    """The npz files in a folder; or, in a run's folder, those of training and of evaluation."""

    def within(name: str) -> list[Path]:
        return sorted((folder / name).glob("[!.]*.npz"))

    for train, held_out in _TRAIN_AND_EVAL:
        if within(train):
            return {"train": within(train)} | ({"eval": e} if (e := within(held_out)) else {})
    return {"train": within(".")} if within(".") else {}


def read(name: str, files: Mapping[str, Sequence[Path]], selection: Selection) -> Found:
    """`files` has those of each split."""
    recordings: dict[str, list[Recording]] = {split: [] for split in files}
    roles = None
    for split, paths in files.items():
        for chain in _chains(paths):
            arrays = _joined(chain)
            roles = roles or _roles(chain[0], arrays, selection)
            episodes = flat.cut(chain[0], arrays, roles, selection)
            for each in episodes:
                stem = "/".join([*[split] * (len(files) > 1), chain[0].stem])
                alone = len(episodes) == 1
                recordings[split].append(replace(each, id=stem if alone else f"{stem}/{each.id}"))
    assert roles
    splits = selection.own_splits({k: [each.id for each in v] for k, v in recordings.items()})
    every = [each for some in recordings.values() for each in some]
    roles = roles.model_copy(update={"splits": splits})
    return Found(name, every, roles, split_by="Dreamer's folders")


def _roles(path: Path, arrays: Mapping[str, Stored], selection: Selection) -> Roles:
    """DreamerV3 keeps an action beside the step that it leads from; the others, the step after."""
    if "action" not in arrays and not selection.given.actions:
        raise InputError(
            f"{path} has no array named action; say which of {listing(arrays)} are the action, "
            "with --set actions=NAME."
        )
    action, said = arrays.get("action"), dict[str, Any]()
    if action is not None:
        said = {"actions": ("action",), "discrete": action.dtype.kind != "f"}
    if _CHUNK.fullmatch(path.stem) or {"stepid", "reset"} & set(arrays):
        said["actions_lead"] = "from"
    elif action is not None and not action.loaded(path, "action")[:1].any():
        said["actions_lead"] = "to"
    seen = {key: each for key, each in arrays.items() if not _NOT_OBSERVED.fullmatch(key)}
    return all_observed(seen, selection, **said)


def _chains(paths: Sequence[Path]) -> list[list[Path]]:
    """Files whose rows follow on. A chunk's name says which comes next, in its own environment."""
    chunks = {path: match for path in paths if (match := _CHUNK.fullmatch(path.stem))}
    # An unfinished chunk is saved again as it grows, so the last and fullest copy counts.
    fullest = sorted(
        chunks, key=lambda path: (int(chunks[path]["rows"]), chunks[path]["successor"])
    )
    by_id = {chunks[path]["id"]: path for path in fullest}
    followers = {chunks[path]["successor"] for path in by_id.values()}
    chains = [[path] for path in paths if path not in chunks]
    for key in sorted(set(by_id) - followers, key=by_id.__getitem__):
        chains.append([by_id.pop(key)])
        while (key := chunks[chains[-1][-1]]["successor"]) in by_id:
            chains[-1].append(by_id.pop(key))
    return chains


def _joined(chain: Sequence[Path]) -> dict[str, Stored]:
    """The arrays of a chain of files, as if they were one's."""
    names = [path.name for path in chain]
    file = FrameFile.at(chain[0].parent, names) if chain[1:] else FrameFile.at(chain[0])
    parts = [npz.arrays_in(file, path) for path in chain]
    rows = []
    for path, arrays in zip(chain, parts, strict=True):
        if not holds(arrays):
            raise InputError(
                f"{path} is not one of Dreamer's files, which have reward, and is_first or "
                f"discount; it holds {listing(arrays) or 'nothing'}. For any other npz, give the "
                "file and not its folder."
            )
        if {k: v.shape[1:] for k, v in arrays.items()} != {
            k: v.shape[1:] for k, v in parts[0].items()
        }:
            raise InputError(f"{path} does not have the same arrays as {chain[0].name} before it.")
        # Until 2024 a chunk was saved at its full size, however little of it had been filled.
        chunk = _CHUNK.fullmatch(path.stem)
        rows.append(int(chunk["rows"]) if chunk else None)

    def joined(key: str) -> Any:
        pieces = [arrays[key].read()[:most] for arrays, most in zip(parts, rows, strict=True)]
        if not isinstance(pieces[0], Clip):
            return np.concatenate(pieces)
        positions = [each.positions + member * MEMBER_STRIDE for member, each in enumerate(pieces)]
        return replace(pieces[0], positions=np.concatenate(positions))

    def length(key: str) -> int:
        return sum(len(range(a[key].shape[0])[:most]) for a, most in zip(parts, rows, strict=True))

    return {
        key: Stored((length(key), *each.shape[1:]), each.dtype, partial(joined, key))
        for key, each in parts[0].items()
    }
