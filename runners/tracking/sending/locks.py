"""File locks that tell whether the process which made a spool still lives."""

import fcntl
import os
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass
class _Held:
    token: str
    descriptor: int | None
    users: int = 0


# One lock stands for all of this process's spools in a folder, however many there are.
_HELD: dict[Path, _Held] = {}
_turn = threading.Lock()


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


def file_of(home: Path, token: str) -> Path:
    """The file that the process with this token holds locked."""
    return home / f"{token}.lock"


def take(home: Path) -> str:
    """Count one more spool of this process in `home`, and give the process's token."""
    with _turn:
        held = _HELD.setdefault(home, _Held(uuid.uuid4().hex[:12], None))
        held.users += 1
        return held.token


def hold(home: Path) -> None:
    """Make sure that this process's lock is on disk. Raises OSError if it cannot be."""
    with _turn:
        if (held := _HELD[home]).descriptor is None:
            held.descriptor = lock(file_of(home, held.token), create=True)


def give_up(home: Path) -> None:
    """Count one fewer. With the last, the lock goes."""
    with _turn:
        _HELD[home].users -= 1
        if not _HELD[home].users and (held := _HELD.pop(home)).descriptor is not None:
            with suppress(OSError):
                file_of(home, held.token).unlink()
            os.close(held.descriptor)


def is_ours(home: Path, token: str) -> bool:
    """Whether a token is this process's. Some shared disks would grant us our own lock."""
    return (held := _HELD.get(home)) is not None and held.token == token


def _in_child() -> None:
    global _turn
    _turn = threading.Lock()
    while _HELD:
        if (descriptor := _HELD.popitem()[1].descriptor) is not None:
            os.close(descriptor)


os.register_at_fork(after_in_child=_in_child)
