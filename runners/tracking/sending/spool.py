"""What a script has said and the database has not yet taken: a folder of files for each session.

A process holds a lock for as long as it has spools, so anyone who can take it may deliver them.
"""

import errno
import os
import re
import shutil
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Self

from ....core.basics.hashing import digest
from ....db.engine.location import Location
from ....db.files.blobs import LARGE_BYTES, Uploaded, size_of
from ....db.write.changes import Changes, Content
from ..sources import Source, write_to
from . import first_format, locks, spool_files
from .uploader import Uploader

VARIABLE = "WORLDLAB_SPOOL"
# In each database's folder, its address without the password.
ADDRESS_FILE = "database.txt"

_BYTES_AT_ONCE = 2_000_000
_FOLDER = re.compile(r"\d{20}_[0-9a-f-]{36}_[0-9a-f-]+_.*")
_FILE = re.compile(r"\d{20}-\d+\.json")


def root() -> Path:
    """The folder of all spools."""
    return Path(os.path.abspath(os.environ.get(VARIABLE) or state_folder() / "spool"))


def state_folder() -> Path:
    """Where worldlab keeps this user's files on this machine, unless it is told otherwise."""
    return Path(
        os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "worldlab"
    )


def home(location: Location) -> Path:
    """The folder of the sessions that write to one database."""
    return root() / _name_of(location)


@lru_cache(maxsize=16)
def _name_of(location: Location) -> str:
    return digest(str(location))[:16]


def folders(within: Path) -> list[Path]:
    """The sessions' folders in one database's, oldest first."""
    return _listed(within, _FOLDER)


def folder_name(run_id: str, session: str) -> str:
    """The name for a spool that begins now."""
    return f"{time.time_ns():020}_{run_id}_{session}_{socket.gethostname()}"


class Spool:
    """One session's folder, named TIME_RUN_SESSION_HOST. SESSION starts with its lock's token."""

    def __init__(self, folder: Path, location: Location | None = None) -> None:
        self.folder, self._location, self._made = folder, location, location is None
        _, self.run_id, self.session, _ = folder.name.split("_", 3)

    @classmethod
    def create(cls, location: Location, run_id: str) -> Self:
        """A spool of this process. Its folder is made with the first thing that is written."""
        within = home(location)
        session = f"{locks.take(within)}-{uuid.uuid4().hex[:8]}"
        return cls(within / folder_name(run_id, session), location)

    @classmethod
    def abandoned(cls, location: Location, *, any_host: bool) -> Iterator[Self]:
        """Those whose scripts have ended, oldest first, each locked until the next is asked for."""
        within = home(location)
        for spool in map(cls, folders(within)):
            token = spool.session.partition("-")[0]
            # Some shared disks honour a lock only on the machine that took it.
            here = any_host or spool.folder.name.endswith(f"_{socket.gethostname()}")
            if not here or locks.is_ours(within, token):
                continue
            try:
                if first_format.is_in_use(spool.folder, spool.session):
                    continue
                descriptor = locks.lock(file := locks.file_of(within, token), create=True)
            except OSError:  # another user's
                continue
            if descriptor is not None:
                try:
                    yield spool
                finally:
                    if not any(f"_{token}" in f.name for f in folders(within)):
                        file.unlink(missing_ok=True)
                    os.close(descriptor)

    @property
    def aside(self) -> Path:
        """Where records go that cannot be delivered. Moved back, they are tried again."""
        return self.folder.parent / "set-aside" / self.folder.name

    def write(self, changes: Changes, *, durable: bool = False) -> None:
        """Add a file, whole or not at all. Raises OSError."""
        changes.move_contents(lambda _, data: self.keep(data) if isinstance(data, bytes) else data)
        self._write(changes, durable=durable)

    def keep(self, source: Source) -> Path:
        """A copy of an artifact, so that the script may change the original. Raises OSError."""
        file = self._new(".part")
        try:
            if not isinstance(source, Path):
                with file.open("wb") as opened:
                    write_to(opened, source)
            elif source.stat().st_size > shutil.disk_usage(self.folder).free:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))  # and not once it is full
            else:
                shutil.copyfile(source, file)
            return file.rename(file.with_suffix(spool_files.artifact_suffix(file.stat().st_size)))
        except BaseException:
            file.unlink(missing_ok=True)
            raise

    def batches(
        self, report: Callable[[str], None], uploader: Uploader | None = None
    ) -> Iterator[Changes]:
        """All that waits, in order and a few megabytes at a time. Damage is reported and skipped.

        A batch's files go when the next is asked for, so ask only after it has been committed.
        What the `uploader` holds back stays for a later call.
        """
        changes, used, size, content_bytes = Changes(), list[Path](), 0, 0
        cut_down: dict[Path, Changes] = {}
        if uploader:
            uploader.start_over()
        waiting = _listed(self.folder, _FILE)
        for file in waiting:
            one, length = self._read(file, report)
            copies = [each for each in one.contents() if isinstance(each, Path)]
            held = uploader.hold_back(one) if uploader else Changes()
            if held and one:
                cut_down[file] = held
            used += [] if held else [file]
            used += set(copies) - set(held.contents())
            size += length
            content_bytes += sum(map(size_of, one.contents()))
            changes.absorb(one)
            if size > _BYTES_AT_ONCE or content_bytes > LARGE_BYTES or file is waiting[-1]:
                yield changes
                for each, rest in cut_down.items():
                    self._write(rest, each, durable=True)
                for each in used:
                    each.unlink(missing_ok=True)
                changes, used, size, content_bytes, cut_down = Changes(), [], 0, 0, {}

    def set_aside(self, changes: Changes) -> None:
        """Keep records that the database has rejected. Raises OSError if there is no room."""
        self.aside.mkdir(0o700, parents=True, exist_ok=True)
        other = Spool(self.aside)

        def kept(name: str, content: Content) -> Content:
            source = content.original if isinstance(content, Uploaded) else content
            return content if source is None else other.keep(source)

        changes.move_contents(kept)
        other.write(changes)

    def release(self) -> None:
        """Leave a spool of this process to whoever comes next."""
        if self._location:
            self._location = None
            locks.give_up(self.folder.parent)

    def remove(self) -> None:
        """Delete the folder, once all of it has been delivered."""
        try:
            self.folder.rmdir()
        except OSError:
            shutil.rmtree(self.folder, ignore_errors=True)
        self.release()

    def after_fork(self) -> None:
        """A forked child may add files, but the folder and its lock are the parent's."""
        self._location, self._made = None, True

    def _write(self, changes: Changes, in_place_of: Path | None = None, *, durable: bool) -> None:
        file = self._new(".part")
        try:
            with file.open("w", encoding="ascii") as opened:
                opened.write(spool_files.encode(changes))
                if durable:
                    opened.flush()
                    os.fsync(opened.fileno())
            os.rename(file, in_place_of or file.with_suffix(".json"))
        except OSError:
            file.unlink(missing_ok=True)
            raise

    def _new(self, suffix: str) -> Path:
        if not self._made:
            within = self.folder.parent
            if not (address := within / ADDRESS_FILE).exists():
                within.mkdir(0o700, parents=True, exist_ok=True)
                address.write_text(f"{self._location}\n", "utf-8")
            locks.hold(within)  # first, or someone could take the folder for a dead session's
            self.folder.mkdir(0o700, exist_ok=True)
            self._made = True
        # This clock is the same in forked children, which write here too, and never runs back.
        return self.folder / f"{time.monotonic_ns():020}-{threading.get_native_id()}{suffix}"

    def _read(self, file: Path, report: Callable[[str], None]) -> tuple[Changes, int]:
        data = file.read_bytes()
        try:
            changes = spool_files.decode(file, data)
        except ValueError:
            report(f"Part of run {self.run_id[:8]} is unreadable; it is kept in {self.aside}.")
            self._move_aside(file)
            return Changes(), 0

        def if_whole(name: str, copy: Content) -> Content | None:
            if isinstance(copy, Path) and not spool_files.is_whole(copy):
                if spool_files.is_replaced(copy):
                    return None
                report(
                    f"The artifact {name!r} of run {self.run_id[:8]} was not stored, since its "
                    "copy in the spool is cut short or gone."
                )
                self._move_aside(copy)
                return None
            return copy

        changes.move_contents(if_whole)
        return changes, len(data)

    def _move_aside(self, file: Path) -> None:
        with suppress(OSError):
            self.aside.mkdir(0o700, parents=True, exist_ok=True)
            file.rename(self.aside / file.name)


def _listed(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder)) if pattern.fullmatch(name)]
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []
