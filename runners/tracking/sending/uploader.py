"""Large files leave a spool through a process of their own, while other records overtake them.

A thread would not do: a worker must have none, and a store's library has no place in a script
that forks its data loaders.
"""

import json
import math
import os
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from ....db.engine.database import Database
from ....db.engine.location import VARIABLE, Location, locate
from ....db.files import blobs, uploads
from ....db.files.blobs import Content, Uploaded
from ....db.write.changes import Changes
from . import spool_files

_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.5, 60.0
_CLEAN_UP_SECONDS = 2.0


class Uploader:
    """Stores one spool's large files in order, and says which records must wait for them."""

    def __init__(self, location: Location, *, starts: bool = True) -> None:
        """Without `starts` it stores nothing, and only holds records back."""
        self.trouble: str | None = None
        """Why the latest upload failed, until the next begins."""
        self._location, self._done = location, dict[Path, str]()
        self._running: tuple[Path, subprocess.Popen[bytes]] | None = None
        self._retry_at, self._pause = 0.0 if starts else math.inf, _FIRST_RETRY_SECONDS
        self._waiting: dict[str, Path] = {}
        self._replaceable: dict[str, Path] = {}

    @property
    def is_awaited(self) -> bool:
        """Whether any record has been held back since `start_over`."""
        return bool(self._waiting)

    def start_over(self) -> None:
        """Call it before each pass through the spool."""
        self._waiting, self._replaceable = {}, {}
        if self._running and self._running[1].poll() is not None:
            file, process = self._running
            self._running = None
            try:
                said = json.loads(process.communicate()[0].splitlines()[-1])
            except (IndexError, ValueError):
                said = {"error": f"Storing a large file ended with status {process.returncode}."}
            if "error" in said:
                self._failed(said["error"])
            else:
                self._done[file], self._pause = said["sha256"], _FIRST_RETRY_SECONDS

    def hold_back(self, changes: Changes) -> Changes:
        """Take out, and give, the files that are not yet stored and whatever must follow them.

        That is any later file of the same name, and the ending: a run that has succeeded with an
        earlier checkpoint in place of its last would be evaluated with the wrong weights.
        """

        def stored(name: str, content: Content) -> Content:
            if isinstance(content, Path) and content in self._done:
                return Uploaded(self._done[content], content)
            if isinstance(content, Path) and blobs.size_of(content) > blobs.LARGE_BYTES:
                self._waiting.setdefault(name, content)
                self._start(content)
            return content

        before = replace(changes)
        changes.move_contents(stored)
        if not self._waiting:
            return Changes()
        before.move_contents(lambda name, content: content if name in self._waiting else None)
        changes.move_contents(lambda name, content: None if name in self._waiting else content)
        changes.end = None
        self._drop_replaced(before)
        return Changes(
            artifacts=before.artifacts, step_files=before.step_files, end=before.end, at=before.at
        )

    def wait(self) -> None:
        """Return when the upload that is under way, if any, has ended."""
        if self._running:
            self._running[1].wait()

    def close(self) -> None:
        """End the upload that is under way. `db gc` frees what it has no time to."""
        if self._running:
            (_, process), self._running = self._running, None
            with process:
                process.send_signal(signal.SIGINT)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_CLEAN_UP_SECONDS)
                process.kill()

    def _drop_replaced(self, held: Changes) -> None:
        """A script that saves faster than the store takes it must not fill its disk."""
        for name, content in held.artifacts.items():
            if earlier := self._replaceable.pop(name, None):
                spool_files.mark_replaced(earlier)
            # The first in line stays, or none might ever be stored.
            if isinstance(content, Path) and content != self._waiting[name]:
                self._replaceable[name] = content

    def _start(self, file: Path) -> None:
        if self._running or time.monotonic() < self._retry_at:
            return
        try:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, file, str(os.getpid())],
                env=os.environ | {VARIABLE: self._location.with_password()},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            self._failed(f"Cannot start the process that stores a large file: {error.strerror}.")
        else:
            self._running, self.trouble = (file, process), None

    def _failed(self, reason: str) -> None:
        self.trouble, self._retry_at = reason, time.monotonic() + self._pause
        self._pause = min(2 * self._pause, _LONGEST_RETRY_SECONDS)


def _upload(file: Path, parent: int) -> dict[str, str]:
    """It ends with its parent, which may well want it to go on after a scheduler's warning."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)

    def check_parent() -> None:
        if os.getppid() != parent:
            sys.exit(1)

    with closing(Database(locate())) as database:
        try:
            return {"sha256": uploads.store(database, file, check_parent)}
        except Exception as error:  # its parent says it, and tries again
            return {"error": database.location.scrub(str(error)).partition("\n")[0]}


if __name__ == "__main__":
    print(json.dumps(_upload(Path(sys.argv[1]), int(sys.argv[2]))))
