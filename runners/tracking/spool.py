"""What a script has said and the database has not yet taken: a folder of files for each session.

A session locks its folder for as long as it lives, so anyone who can take the lock may deliver it.
"""

import fcntl
import json
import os
import shutil
import socket
import struct
import time
import warnings
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from ...core.basics.errors import InputError
from ...core.basics.hashing import digest
from ...db.engine.location import Location
from ...db.write.tracked import Changes

VARIABLE = "WORLDLAB_SPOOL"
FORMAT = 1

_BYTES_AT_ONCE = 2_000_000


def home(location: Location) -> Path:
    """The folder of the sessions that write to one database."""
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    root = os.environ.get(VARIABLE) or Path(state, "worldlab", "spool")
    return Path(os.path.abspath(root), digest(str(location))[:16])


def lock(file: Path, *, create: bool = False) -> int | None:
    """A descriptor that holds the file's lock; None if another does, or the file is gone."""
    try:
        descriptor = os.open(file, os.O_RDWR | (os.O_CREAT if create else 0), 0o600)
    except FileNotFoundError:
        return None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


class Spool:
    """One session's folder, named TIME_RUN_SESSION_HOST."""

    def __init__(self, folder: Path, descriptor: int | None) -> None:
        self.folder, self._descriptor = folder, descriptor
        _, self.run_id, self.session, _ = folder.name.split("_", 3)

    @classmethod
    def create(cls, location: Location, run_id: str, session: str) -> Self:
        """Make a run's spool folder, and lock it."""
        folder = home(location) / f"{time.time_ns():020}_{run_id}_{session}_{socket.gethostname()}"
        try:
            folder.mkdir(0o700, parents=True)
            # Under another name at first, or someone could take it for a dead session's.
            descriptor = lock(folder / "new", create=True)
            os.rename(folder / "new", folder / "lock")
        except OSError as error:
            raise _unwritable(folder, error) from None
        return cls(folder, descriptor)

    @classmethod
    def abandoned(cls, location: Location, *, any_host: bool) -> Iterator[Self]:
        """Those whose scripts have ended, oldest first, each locked until the next is asked for."""
        for folder in _listed(home(location), "_"):
            # Some shared disks honour a lock only on the machine that took it.
            ours = any_host or folder.name.endswith(f"_{socket.gethostname()}")
            if ours and (descriptor := lock(folder / "lock")) is not None:
                spool = cls(folder, descriptor)
                try:
                    yield spool
                finally:
                    spool.release()

    def write(self, changes: Changes, *, durable: bool = False) -> None:
        """Add a file, whole or not at all."""
        record = vars(changes) | {
            "format": FORMAT,
            "points": [
                [*key, _pack("q", at), _pack("d", at.values())]
                for key, at in changes.points.items()
            ],
            "artifacts": {name: file.name for name, file in changes.artifacts.items()},
        }
        file = self._new(".part")
        try:
            with file.open("w", encoding="ascii") as opened:
                opened.write(json.dumps(record))
                if durable:
                    opened.flush()
                    os.fsync(opened.fileno())
            os.rename(file, file.with_suffix(".json"))
        except OSError as error:
            file.unlink(missing_ok=True)
            raise _unwritable(self.folder, error) from None

    def keep(self, source: Path | bytes) -> Path:
        """A copy of an artifact, so that the script is free to change the original."""
        file = self._new(".artifact")
        try:
            file.write_bytes(source) if isinstance(source, bytes) else shutil.copyfile(source, file)
        except OSError as error:
            file.unlink(missing_ok=True)
            raise _unwritable(self.folder, error) from None
        return file

    def batches(self) -> Iterator[Changes]:
        """All that waits, in order and a few megabytes at a time.

        A batch's files go when the next is asked for, so ask only after it has been committed.
        """
        changes, used, size = Changes(), [], 0
        waiting = _listed(self.folder, ".json")
        for file in waiting:
            data = file.read_bytes()
            one = self._parse(file, data)
            changes.absorb(one)
            used.append((file, one.artifacts))
            size += len(data)
            if size > _BYTES_AT_ONCE or file is waiting[-1]:
                yield changes
                for done, artifacts in used:
                    for each in (done, *artifacts.values()):
                        each.unlink(missing_ok=True)
                changes, used, size = Changes(), [], 0

    def release(self) -> None:
        """Give up this process's share of the lock."""
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def remove(self) -> None:
        """Delete the folder, once all of it has been delivered."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.release()

    def _new(self, suffix: str) -> Path:
        # This clock is the same in forked children, which write here too, and never runs back.
        return self.folder / f"{time.monotonic_ns():020}-{os.getpid()}{suffix}"

    def _parse(self, file: Path, data: bytes) -> Changes:
        try:
            record = json.loads(data)
        except ValueError:
            kept = self.folder.with_name(f"damaged-{self.run_id}-{file.name}")
            warnings.warn(f"Part of run {self.run_id[:8]} is unreadable; see {kept}.", stacklevel=1)
            with suppress(OSError):
                file.rename(kept)
            return Changes()
        if record.pop("format") > FORMAT:
            raise InputError(f"{file} is from a newer worldlab; upgrade the program.")
        record["points"] = {
            (method, name): dict(zip(_unpack("q", steps), _unpack("d", values), strict=True))
            for method, name, steps, values in record["points"]
        }
        record["artifacts"] = {name: self.folder / f for name, f in record["artifacts"].items()}
        return Changes(**record)


def _listed(folder: Path, part: str) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder)) if part in name]
    except (FileNotFoundError, NotADirectoryError):
        return []


def _pack(kind: str, numbers: Collection[float]) -> str:
    """Several times as quick as writing them out."""
    return struct.pack(f"<{len(numbers)}{kind}", *numbers).hex()


def _unpack(kind: str, text: str) -> tuple[Any, ...]:
    return struct.unpack(f"<{len(text) // 16}{kind}", bytes.fromhex(text))


def _unwritable(folder: Path, error: OSError) -> InputError:
    return InputError(
        f"Cannot write to the spool {folder}: {error.strerror}. {VARIABLE} can name another folder."
    )
