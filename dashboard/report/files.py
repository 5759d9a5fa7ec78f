"""A folder of generated files, which its manifest marks as ours to replace."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ...core.basics.errors import InputError, writing

MANIFEST = "manifest.json"

_REPLACEABLE = ("tables", "figures", "queries")


def manifest_text(contents: Mapping[str, Any]) -> str:
    """The same contents always give the same text."""
    return (
        json.dumps({"format": 1, **contents}, indent=1, sort_keys=True, ensure_ascii=False) + "\n"
    )


def earlier_manifest(folder: Path, kind: str, name: str) -> dict[str, Any]:
    """The manifest there, if it is of this study or paper. Any other folder is left alone.

    Its `files` are only those that a later report may remove.
    """
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return {"files": []}
    try:
        before: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        names, theirs = list(before["files"]), before.get("paper") or before["study"]
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{folder} exists and is not a report; choose another with --out."
        ) from None
    if before.get(kind) != name:
        raise InputError(f"{folder} is the report of {theirs!r}; choose another with --out.")
    return before | {"files": [n for n in map(str, names) if str(Path(n).parent) in _REPLACEABLE]}


def written(folder: Path) -> Path:
    """The folder, if there is anything in it to check."""
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} holds no report; write one without --check first.")
    return folder


def holds(file: Path, text: str) -> bool:
    """Whether a file has this text. Git may change its line ends, which changes no number."""
    return file.is_file() and file.read_bytes().splitlines() == text.encode().splitlines()


def store(folder: Path, files: Mapping[str, bytes], earlier: Iterable[str]) -> None:
    """Write the files, and remove the `earlier` ones that are not among them."""
    with writing(folder):
        # The manifest goes first, so that a folder left half written is still known as a report.
        for name in [MANIFEST, *files]:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(files[name])
        for name in set(earlier) - set(files):
            (folder / name).unlink(missing_ok=True)
