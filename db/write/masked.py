"""Take the secrets out of what a script or another tracker has said, before it is written."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ...core.settings import masks
from ...core.settings.provenance import PATCH
from ..files.blobs import Uploaded
from .changes import Changes

# The columns of a run, and of an attempt, that may hold any text.
TEXTS = ("command", "error", "traceback", "notes", "name", "source")


def masked(changes: Changes) -> Changes:
    """The same changes without secrets. Numbers are not looked at, nor are users' own files."""
    patches = {
        name: each
        for name, each in changes.artifacts.items()
        if is_patch(name) and not isinstance(each, Uploaded)
    }
    captions = any(each.caption for each in changes.step_files)
    said = (changes.begin, changes.config, changes.tags, changes.name, changes.notes, changes.end)
    if not (any(said) or changes.output or patches or captions):
        return changes

    begin = changes.begin or {}
    masks.remember_surroundings()
    for each in (begin.get("config"), begin.get("command"), changes.config, changes.tags):
        masks.remember_in(each)
    patches = {
        name: masks.patch(each.read_bytes() if isinstance(each, Path) else each)
        for name, each in patches.items()
    }
    return replace(
        changes,
        begin=changes.begin and _beginning(changes.begin),
        config=masks.settings(changes.config),
        tags=masks.settings(changes.tags),
        name=masks.settings(changes.name),
        notes=masks.settings(changes.notes),
        artifacts=changes.artifacts | patches,
        step_files=[replace(f, caption=masks.text(f.caption)) for f in changes.step_files],
        output={position: masks.text(text) for position, text in changes.output.items()},
        end=changes.end and _texts(changes.end),
    )


def is_patch(artifact: str) -> bool:
    """Whether an artifact holds the uncommitted changes of some attempt."""
    return artifact.rpartition("/")[2] == PATCH


def _beginning(begin: dict[str, Any]) -> dict[str, Any]:
    new = _texts(begin) | {k: masks.settings(begin[k]) for k in ("config", "dataset") if k in begin}
    if "numbers" in begin:  # another tracker's settings are all text, and some are read as numbers
        hidden = {key for key, value in new["config"].items() if value != begin["config"][key]}
        new["numbers"] = {k: v for k, v in begin["numbers"].items() if k not in hidden}
    return new


def _texts(row: dict[str, Any]) -> dict[str, Any]:
    return row | {key: masks.text(row[key]) for key in TEXTS if row.get(key)}
