"""The format of a spool's files: each is one `Changes`, as JSON."""

import json
import struct
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ....core.basics.errors import InputError
from ....db.files.blobs import Uploaded
from ....db.write.changes import Changes, Content, StepFile
from . import first_format

FORMAT = 3

_REPLACED = ".replaced"


def encode(changes: Changes) -> str:
    """The text of a file. Each content must be a file beside it, or already stored."""
    record = vars(changes) | {
        "format": FORMAT,
        "points": [
            [*key, _pack("q", at), _pack("d", at.values()), _pack_times(changes.times.get(key), at)]
            for key, at in changes.points.items()
        ],
        "artifacts": {name: _name(file) for name, file in changes.artifacts.items()},
        "step_files": [vars(f) | {"content": _name(f.content)} for f in changes.step_files],
        "output": list(changes.output.items()),
        "usage": list(changes.usage.items()),
    }
    del record["times"]
    return json.dumps(record, default=repr)


def decode(file: Path, data: bytes) -> Changes:
    """The inverse of `encode`. Raises ValueError for a file that is not whole."""
    try:
        record = json.loads(data)
        if (version := record.pop("format")) > FORMAT:
            raise InputError(f"{file} is from a newer worldlab; upgrade the program.")
        if version == 1:
            record = first_format.converted(file, record)
        curves, record["points"], record["times"] = record["points"], {}, {}
        for method, name, packed_steps, *columns in curves:
            steps = _unpack("q", packed_steps)
            for part, column in zip(("points", "times"), filter(None, columns), strict=False):
                record[part][method, name] = dict(zip(steps, _unpack("d", column), strict=True))
        record["artifacts"] = {name: _content(file, f) for name, f in record["artifacts"].items()}
        record["step_files"] = [
            StepFile(**each | {"content": _content(file, each["content"])})
            for each in record["step_files"]
        ]
        record |= {part: dict(record[part]) for part in ("output", "usage")}
        changes = Changes(**record)
        Changes().absorb(changes)
    except (AttributeError, KeyError, TypeError, RecursionError, struct.error) as error:
        raise ValueError(error) from None
    return changes


def artifact_suffix(size_bytes: int) -> str:
    """An artifact's file is named for its size, so that one which was cut shows."""
    return f".{size_bytes}.artifact"


def is_whole(artifact: Path) -> bool:
    """Whether an artifact's file is as it was written."""
    try:
        return artifact.name.endswith(artifact_suffix(artifact.stat().st_size))
    except OSError:
        return False


def mark_replaced(artifact: Path) -> None:
    """Delete an artifact's file before it is stored, since a later one has taken its name."""
    with suppress(OSError):
        artifact.with_suffix(_REPLACED).touch()
        artifact.unlink()


def is_replaced(artifact: Path) -> bool:
    """Whether it is gone for that reason."""
    return artifact.with_suffix(_REPLACED).exists()


def _name(content: Content) -> str | dict[str, str]:
    assert not isinstance(content, bytes)
    return content.name if isinstance(content, Path) else {"sha256": content.sha256}


def _content(file: Path, name: str | dict[str, str]) -> Content:
    return file.with_name(name) if isinstance(name, str) else Uploaded(name["sha256"])


def _pack_times(times: Mapping[int, float] | None, steps: Collection[int]) -> str:
    """A script gives a time with every point, and so the two are in the same order."""
    return _pack("d", times.values()) if times and len(times) == len(steps) else ""


def _pack(kind: str, numbers: Collection[float]) -> str:
    """Several times as quick as writing them out."""
    return struct.pack(f"<{len(numbers)}{kind}", *numbers).hex()


def _unpack(kind: str, text: str) -> tuple[Any, ...]:
    return struct.unpack(f"<{len(text) // 16}{kind}", bytes.fromhex(text))
