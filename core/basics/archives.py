"""A folder as one file: a tar without times or owners, so the same files give the same bytes."""

import shutil
import tarfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import IO

from .errors import InputError

# An artifact whose name ends in this is a folder.
FOLDER = "/"

_BUFFER_BYTES = 1 << 16


def pack(out: IO[bytes], files: Mapping[str, Path], links: Mapping[str, str] | None = None) -> None:
    """Write files, and symbolic links with their targets, each under its path in the folder."""
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for name, file in sorted(files.items()):
            member, status = tarfile.TarInfo(name), file.stat()
            member.size, member.mode = status.st_size, 0o755 if status.st_mode & 0o100 else 0o644
            with file.open("rb") as opened:
                archive.addfile(member, opened)
        for name, target in sorted((links or {}).items()):
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, target
            archive.addfile(member)


def unpack(packed: IO[bytes], folder: Path) -> list[Path]:
    """Write out what `pack` wrote, and list it. Nothing that exists is replaced.

    tarfile's filters will not do: `data` refuses a link to a dataset outside the folder, and
    Debian 12's Python has none.
    """
    written = []
    with tarfile.open(fileobj=packed, mode="r|", bufsize=_BUFFER_BYTES) as archive:
        for member in archive:
            place = inside(folder, member.name)
            place.parent.mkdir(parents=True, exist_ok=True)
            if member.issym():
                place.symlink_to(member.linkname)
            elif member.isfile() and (content := archive.extractfile(member)):
                with place.open("xb") as file:
                    shutil.copyfileobj(content, file)
                if member.mode & 0o100:
                    place.chmod(place.stat().st_mode | 0o111)
            written.append(place)
    return written


def read_member(packed: IO[bytes], name: str) -> bytes | None:
    """One file of a packed folder, if it has it."""
    with tarfile.open(fileobj=packed, mode="r|", bufsize=_BUFFER_BYTES) as archive:
        found = next((each for each in archive if each.name == name and each.isfile()), None)
        content = archive.extractfile(found) if found else None
        return content.read() if content else None


def inside(folder: Path, name: str) -> Path:
    """The place of a stored name in a folder. A name that would lead out of it is refused."""
    parts = [part for part in PurePosixPath(name).parts if part.strip("/")]
    place = folder.joinpath(*parts)
    if not parts or ".." in parts or not place.parent.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"The stored name {name!r} would lead out of {folder}.")
    return place
