"""The files that a config hands to the user's code, such as `model.args.path = "w.npy"`."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from ..basics.dotted_keys import flatten
from ..basics.errors import InputError
from ..basics.hashing import digest

# A folder may also hold a whole dataset, or the run's own output, so only these count in it.
_OF_A_MODEL = re.compile(
    r".*\.(safetensors|np[yz]|pth?|ckpt|bin|pkl|h5|onnx|msgpack|keras)|.*config\.(json|ya?ml)", re.I
)
_WRITTEN_TO = re.compile(r"(out|output|log)_?(dir|file|folder|path)?", re.I)


def file_digest(name: str) -> str | None:
    """The hash of a file, or of the weights in a folder. None if `name` is neither."""
    path = Path(os.path.expanduser(name))
    try:
        if os.path.isfile(path):
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        inside = chain(path.glob("*"), path.glob("*/*")) if name and os.path.isdir(path) else ()
        weights = sorted(each for each in inside if _OF_A_MODEL.fullmatch(each.name))
    except OSError as error:
        raise InputError(f"Cannot read {name}, which the config names: {error.strerror}.") from None
    found = [[ascii(each.relative_to(path).parts), file_digest(str(each))] for each in weights]
    return digest(found) if found else None


def named_files(args: Mapping[str, Any], hashed: Callable[[str], str | None]) -> dict[str, str]:
    """The hash of each file that some keyword arguments name, by its path as it is written."""
    return {name: found for name in _texts(args) if (found := hashed(name))}


def check_unchanged(files: Mapping[str, str]) -> None:
    """Refuse to store one file's score under another's hash."""
    for name, queued in files.items():
        if file_digest(name) != queued:
            raise InputError(
                f"{name} is missing here, or differs from what the run was queued with; "
                "submit it again."
            )


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        read = [v for k, v in flatten(value).items() if not _WRITTEN_TO.fullmatch(k.split(".")[-1])]
        yield from _texts(read)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
