"""An attempt's large files: its checkpoint on the way in, and its artifacts on the way out.

The attempt's own process moves them, so that its worker goes on keeping every lease.
"""

import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from ...core.basics.errors import InputError
from ...db.engine.database import Database, UnavailableError
from ...db.engine.location import Location
from ...db.files import blobs, uploads
from ...db.files.blobs import Uploaded
from .workspace import FOLDER_VARIABLE, work_folder

T = TypeVar("T")

_LONGEST_RETRY_SECONDS = 10.0


@dataclass(frozen=True)
class Transferring:
    """Whether the attempt is moving files, which is no part of its time limit."""

    now: bool


@dataclass(frozen=True)
class Transfers:
    """Its folder is made when it is needed. Whoever began the attempt closes it."""

    location: Location
    stores: bool = True
    """Without it, artifacts are only hashed."""
    folder: Path = field(default_factory=lambda: work_folder() / f"files-{uuid.uuid4().hex[:12]}")

    def fetch(self, database: Database, sha256: str) -> Path:
        """A stored file, as one on this disk."""
        with self._writing(sha256) as file, file.open("wb") as opened:
            opened.writelines(blobs.chunks(database, sha256))
        return file

    def keep(self, artifact: Path) -> Path:
        """A copy of a file, so that the experiment may change the original."""
        with self._writing(uuid.uuid4().hex) as file:
            return Path(shutil.copyfile(artifact, file))

    def upload(
        self, artifacts: Mapping[str, Path | bytes], send: Callable[[object], None]
    ) -> dict[str, Uploaded]:
        """Store them, by name, unless all are small enough to be stored with the run's results."""
        if sum(map(blobs.size_of, artifacts.values())) <= blobs.LARGE_BYTES:
            return {}

        def store(database: Database) -> None:
            for name in artifacts.keys() - done.keys():
                sha256 = uploads.store(database, artifacts[name])
                if uploads.is_held(database, sha256):
                    done[name] = Uploaded(sha256)
                database.give_way()

        if not self.stores:
            return {name: Uploaded(blobs.sha256_of(each)) for name, each in artifacts.items()}
        done: dict[str, Uploaded] = {}
        self.patiently(store, send)
        return done

    def patiently(self, act: Callable[[Database], T], send: Callable[[object], None]) -> T:
        """Do a transfer again until it works, so that an outage fails no run."""
        send(Transferring(True))
        pause = 0.0
        while True:
            try:
                with closing(Database(self.location)) as database:
                    done = act(database)
            except UnavailableError as error:
                if not pause:
                    print(f"{error} Waiting for it.", file=sys.stderr)
                time.sleep(pause := min(2 * pause or 0.25, _LONGEST_RETRY_SECONDS))
            else:
                send(Transferring(False))
                return done

    def close(self) -> None:
        """Delete the copies."""
        shutil.rmtree(self.folder, ignore_errors=True)

    @contextmanager
    def _writing(self, name: str) -> Iterator[Path]:
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            yield self.folder / name
        except OSError as error:
            raise InputError(
                f"Cannot copy a file to {self.folder.parent}: {error.strerror}. "
                f"{FOLDER_VARIABLE} can name another folder."
            ) from None


@dataclass(frozen=True)
class Files(Mapping[str, bytes]):
    """Other runs' artifacts by name. A large one is read only when it is asked for."""

    transfers: Transfers
    send: Callable[[object], None]
    contents: Mapping[str, bytes | Uploaded]

    def __getitem__(self, name: str) -> bytes:
        if isinstance(content := self.contents[name], bytes):
            return content
        return self.transfers.patiently(partial(blobs.get, sha256=content.sha256), self.send)

    def __iter__(self) -> Iterator[str]:
        return iter(self.contents)

    def __len__(self) -> int:
        return len(self.contents)
