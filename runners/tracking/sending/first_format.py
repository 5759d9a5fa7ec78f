"""Read a spool of format 1 as one of today's. Nothing else knows of that format."""

import os
from pathlib import Path
from typing import Any

from . import locks


def is_in_use(folder: Path, session: str) -> bool:
    """Whether a script of that format still lives. Its session has no token, but its own lock."""
    if "-" in session:
        return False
    if (descriptor := locks.lock(folder / "lock", create=True)) is not None:
        os.close(descriptor)
    return descriptor is None


def converted(file: Path, record: dict[str, Any]) -> dict[str, Any]:
    """Its points have no times, its results always replace, and its artifacts have no size."""
    return record | {
        "points": [[*curve, ""] for curve in record["points"]],
        "results": [result | {"replace": True} for result in record["results"]],
        "artifacts": {key: _sized(file.with_name(f)) for key, f in record["artifacts"].items()},
        "step_files": [],
        "output": [],
        "usage": [],
        "at": file.stat().st_mtime,
    }


def _sized(copy: Path) -> str:
    """The name of a copy, once it has been named for its size. An empty one has been cut."""
    if copy.exists() and (size_bytes := copy.stat().st_size):
        copy.rename(copy.with_suffix(f".{size_bytes}.artifact"))
    return next(copy.parent.glob(f"{copy.stem}.*.artifact"), copy).name
