"""The format of a spool's files: each is one `Changes`, as JSON."""

import json
import struct
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ....core.basics.errors import InputError
from ....db.write.changes import Changes

# Format 1 has no `at`, no size in the name of an artifact, and no `replace` in a result.
FORMAT = 2


class NewerFormatError(InputError):
    """A later release wrote the file, and can deliver it."""


def encode(changes: Changes) -> str:
    """The text of a file. Each artifact must already be a file beside it."""
    files = {name: file for name, file in changes.artifacts.items() if isinstance(file, Path)}
    record = vars(changes) | {
        "format": FORMAT,
        "points": [
            [*key, _pack("q", at), _pack("d", at.values())] for key, at in changes.points.items()
        ],
        "artifacts": {name: file.name for name, file in files.items()},
    }
    return json.dumps(record, default=repr)


def decode(file: Path, data: bytes) -> Changes:
    """The inverse of `encode`. Raises ValueError for a file that is not whole."""
    try:
        record = json.loads(data)
        if record.pop("format") > FORMAT:
            raise NewerFormatError(f"{file} is from a newer worldlab; upgrade the program.")
        record["points"] = {
            (method, name): dict(zip(_unpack("q", steps), _unpack("d", values), strict=True))
            for method, name, steps, values in record["points"]
        }
        record["artifacts"] = {name: file.with_name(f) for name, f in record["artifacts"].items()}
        if "at" not in record:
            record["at"] = file.stat().st_mtime
        changes = Changes(**record)
        Changes().absorb(changes)
    except (AttributeError, KeyError, TypeError, RecursionError, struct.error) as error:
        raise ValueError(error) from None
    return changes


def artifact_suffix(size_bytes: int) -> str:
    """An artifact's file is named for its size, so that one which was cut shows."""
    return f".{size_bytes}.artifact"


def is_whole(artifact: Path) -> bool:
    """Whether an artifact's file is as it was written. Of format 1 only emptiness shows."""
    _, *size, _ = artifact.name.split(".")
    try:
        found = artifact.stat().st_size
    except OSError:
        return False
    return str(found) == size[0] if size else found > 0


def _pack(kind: str, numbers: Collection[float]) -> str:
    """Several times as quick as writing them out."""
    return struct.pack(f"<{len(numbers)}{kind}", *numbers).hex()


def _unpack(kind: str, text: str) -> tuple[Any, ...]:
    return struct.unpack(f"<{len(text) // 16}{kind}", bytes.fromhex(text))
