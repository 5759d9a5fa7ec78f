"""The files that git tracks, as they are now, for a queued command to run in."""

import io
import json
import os
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from ..basics import archives
from ..basics.errors import InputError
from ..basics.hashing import digest
from ..settings import masks
from ..settings.provenance import git

MAX_SNAPSHOT_BYTES = 200_000_000


@dataclass(frozen=True)
class Snapshot:
    """Files, and links with their targets, by their paths from the repository's `root`."""

    root: Path
    files: dict[str, Path]
    links: dict[str, str]

    @classmethod
    def of(cls, folder: Path) -> Self:
        """That of the repository which a folder is in, with its submodules."""
        if not (top := git(folder, "rev-parse", "--show-toplevel")):
            raise InputError(
                f"A command runs in a copy of the files that git tracks, but {folder} is in no "
                "repository. Run `git init` and `git add` there."
            )
        root = Path(os.fsdecode(top.removesuffix(b"\n"))).resolve()
        if not (printed := git(root, "ls-files", "-z", "--recurse-submodules")):
            raise InputError(
                f"git tracks no files in {root}; `git add` those that the command needs."
            )
        every = {name: root / name for name in map(os.fsdecode, printed.split(b"\0")) if name}
        files = {name: p for name, p in every.items() if p.is_file() and not p.is_symlink()}
        sizes = {name: file.stat().st_size for name, file in files.items()}
        if sum(sizes.values()) > MAX_SNAPSHOT_BYTES:
            largest = max(sizes, key=sizes.__getitem__)
            raise InputError(
                f"The files that git tracks in {root} are over the limit of "
                f"{MAX_SNAPSHOT_BYTES // 10**6} MB; the largest is {largest}."
            )
        found = cls(root, files, {})
        for name, link in ((name, path) for name, path in every.items() if path.is_symlink()):
            # A link to what is not copied, such as a dataset, still leads to the original.
            target = Path(os.path.realpath(link))
            relative = os.path.relpath(target, link.parent)
            found.links[name] = relative if found.has(target) else str(target)
        return found

    def has(self, path: Path) -> bool:
        """Whether the copy has the file or folder at this absolute path."""
        if not path.is_relative_to(self.root):
            return False
        name = path.relative_to(self.root).as_posix()
        return name in (".", *self.files) or any(f.startswith(f"{name}/") for f in self.files)

    def packed(self) -> bytes:
        """All of it as one archive. A file with a secret is refused: masked, it would not work."""
        masks.remember_surroundings()
        try:
            for name, file in sorted(self.files.items()):
                if line := masks.line_of_secret(file.read_bytes()):
                    raise InputError(
                        f"Line {line} of {name} holds a secret, and the files that git tracks are "
                        "stored with the runs. Take it out, or `git rm --cached` the file, and "
                        "set it in the worker's environment. If it is no secret, end the line "
                        f"with the comment `{masks.ALLOWED[0]}`."
                    )
            archives.pack(out := io.BytesIO(), self.files, self.links)
        except OSError as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
        return out.getvalue()

    def digest(self, but: Path) -> str:
        """Of the content of every file but one."""
        hashes = [
            (os.fsencode(name).hex(), digest(file.read_bytes()))
            for name, file in sorted(self.files.items())
            if file != but
        ]
        return digest([hashes, ascii(sorted(self.links.items()))])

    def import_paths(self) -> list[str]:
        """Its folders that Python imports from here, by PYTHONPATH or an editable install."""
        given = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *sys.path[1:]]
        for package in metadata.distributions():
            origin = json.loads(package.read_text("direct_url.json") or "{}")
            if origin.get("dir_info", {}).get("editable"):
                given.append(unquote(urlsplit(origin["url"]).path))
        folders = dict.fromkeys(Path(each).resolve() for each in given if each)
        return [each.relative_to(self.root).as_posix() for each in folders if self.has(each)]
