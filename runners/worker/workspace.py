"""One attempt's copy of the submitted files, its spool and its environment."""

import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection

from ...core.basics import archives
from ...core.basics.errors import InputError
from ...core.studies import commands
from ...core.studies.plan import Command
from ...db.engine import location
from ...db.engine.location import Location
from ...db.files import downloads
from ...db.queue.lifecycle import Attempt
from ...db.write import commanded
from ..tracking.queued import QueuedRun
from ..tracking.sending import spool
from ..tracking.sending.uploader import Uploader

FOLDER_VARIABLE = "WORLDLAB_WORK"
SUBMITTED_VARIABLE = "WORLDLAB_SUBMITTED_FROM"


def work_folder() -> Path:
    """Where attempts keep their files on this machine."""
    return Path(os.environ.get(FOLDER_VARIABLE) or spool.state_folder() / "work").resolve()


class Workspace:
    """Made on creation. Afterwards only the files that the command has written are kept."""

    def __init__(
        self, connection: Connection, database: Location, attempt: Attempt, requires: Command
    ) -> None:
        self.requires, config = requires, commanded.queued_config(connection, attempt.id)
        self.arguments = commands.arguments(requires.command, config, attempt.seed)
        within = work_folder()
        try:
            within.mkdir(0o700, parents=True, exist_ok=True)
            prefix = f"{attempt.run_id[:8]}-{attempt.number}-"
            self._top = Path(tempfile.mkdtemp(prefix=prefix, dir=within))
            self.root, name = self._top / "code", f"code{archives.FOLDER}"
            copied = downloads.write(connection, name, requires.snapshot, self._top)
            self._copied = {file: file.lstat().st_mtime_ns for file in copied}
            self.folder = Path(os.path.normpath(self.root / requires.folder))
            self.folder.mkdir(parents=True, exist_ok=True)
            self.spool = spool.Spool(self._top / spool.folder_name(attempt.run_id, "queued"))
            self.spool.folder.mkdir()
            self.uploader = Uploader(database)
        except OSError as error:
            raise InputError(
                f"Cannot copy the command's files to {within}: {error.strerror}. "
                f"{FOLDER_VARIABLE} can name another folder."
            ) from None
        own = QueuedRun(str(self.spool.folder), attempt.seed, config).environment()
        own |= {location.VARIABLE: database.with_password(), "PWD": str(self.folder)}
        self._environment = dict(os.environ) | own | {SUBMITTED_VARIABLE: requires.submitted_from}

    def environment(self, device: str, threads: int) -> dict[str, str]:
        """The worker's own, with its Python first on PATH and the copy first among imports."""
        found = self._environment | {"OMP_NUM_THREADS": str(threads), "PYTHONUNBUFFERED": "1"}
        imports = [str(self.root / each) for each in self.requires.import_paths]
        for name, first in (("PATH", [os.path.dirname(sys.executable)]), ("PYTHONPATH", imports)):
            found[name] = os.pathsep.join(filter(None, [*first, found.get(name)]))
        if index := device.partition(":")[2]:
            visible = found.get("CUDA_VISIBLE_DEVICES")
            found["CUDA_VISIBLE_DEVICES"] = visible.split(",")[int(index)] if visible else index
        return found

    def remove_copy(self) -> bool:
        """Remove the files that are still as they were copied. True if any others remain."""
        for file, written in self._copied.items():
            with suppress(OSError):
                if file.lstat().st_mtime_ns == written:
                    file.unlink()
        for folder, _, _ in os.walk(self.root, topdown=False):
            if os.path.basename(folder) == "__pycache__":
                shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):
                os.rmdir(folder)
        return self.root.exists()

    def remove_spool(self) -> None:
        """Call it once nothing more will be stored of this attempt."""
        self.uploader.close()
        self.spool.remove()
        with suppress(OSError):
            self._top.rmdir()
