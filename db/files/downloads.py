"""Write artifacts to a folder, a few megabytes at a time. No file that is there is replaced."""

import filecmp
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from sqlalchemy import Connection

from ...core.basics import archives
from ...core.basics.errors import InputError
from ..engine.database import Database
from . import blobs


def download(database: Database, hashes: Mapping[str, str], folder: Path) -> list[Path]:
    """Write each artifact under its name, or else none, and give the place of each."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=folder) as name:
            staged = Path(name)
            files = [f for each in hashes.items() for f in write(database, *each, staged)]
            moves = {f: archives.inside(folder, f.relative_to(staged).as_posix()) for f in files}
            for file, place in moves.items():
                if os.path.lexists(place) and not _same(file, place):
                    raise InputError(f"{place} exists, and differs; a download replaces nothing.")
            for file, place in moves.items():
                if not os.path.lexists(place):
                    place.parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(file, place)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    return [archives.inside(folder, name) for name in hashes]


def write(source: Connection | Database, name: str, sha256: str, folder: Path) -> list[Path]:
    """Write one artifact into a folder that lacks it, and list its files. Raises OSError."""
    place = archives.inside(folder, name)
    place.parent.mkdir(parents=True, exist_ok=True)
    if name.endswith(archives.FOLDER):
        with blobs.stream(source, sha256) as packed:
            return archives.unpack(packed, place)
    with place.open("xb") as file:
        file.writelines(blobs.chunks(source, sha256))
    return [place]


def _same(first: Path, second: Path) -> bool:
    if first.is_symlink():
        return second.is_symlink() and first.readlink() == second.readlink()
    return second.is_file() and filecmp.cmp(first, second, shallow=False)
