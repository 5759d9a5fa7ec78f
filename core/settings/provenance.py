"""Who ran it, where, and with what code."""

import getpass
import os
import platform
import resource
import socket
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

# Among the versions of a run of someone's own experiment: the digest of its source.
EXPERIMENT_CODE = "experiment code"
# The artifacts that hold a script's uncommitted changes, and the files that a command runs in.
PATCH, SNAPSHOT = "uncommitted.patch", "submitted code/"

_LIBRARIES = ("worldlab", "numpy", "scipy", "torch")
_GIT_TIMEOUT_SECONDS = 5


@dataclass(frozen=True)
class Provenance:
    """Where and with what an attempt ran. The commit is that of the folder the worker runs in."""

    host: str
    device: str
    threads: int
    git_commit: str | None
    git_dirty: bool | None
    versions: dict[str, str]


def owner() -> str:
    """WORLDLAB_OWNER, else the login name."""
    try:
        return os.environ.get("WORLDLAB_OWNER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid-{os.getuid()}"


@cache
def versions() -> dict[str, str]:
    """Python and the libraries that the numbers depend on."""
    found = {"python": platform.python_version(), "platform": platform.platform()}
    return found | {name: metadata.version(name) for name in _LIBRARIES}


def observe(device: str, threads: int, experiment_code: str | None = None) -> Provenance:
    """The provenance of a run that starts now."""
    code = {EXPERIMENT_CODE: experiment_code} if experiment_code else {}
    return Provenance(socket.gethostname(), device, threads, *commit(), versions() | code)


def commit(script: Path | None = None) -> tuple[str | None, bool | None]:
    """The commit of a script's repository, or else the current folder's, and whether it is dirty.

    It is dirty if a tracked file has changed, or the script itself has never been added.
    """
    folder = script.parent if script else Path()
    head = _git(folder, "rev-parse", "HEAD")
    changes = _git(folder, "status", "--porcelain", "--untracked-files=no") if head else None
    if script and changes == "" and not _is_added(script):
        return head, True
    return head, None if changes is None else bool(changes)


def patch(script: Path | None = None) -> bytes:
    """What `git apply` needs to take that commit to the files as they are, the script included."""
    folder = script.parent if script else Path()
    if (root := _git(folder, "rev-parse", "--show-toplevel")) is None:
        return b""
    # Whatever the user's own settings for diffs.
    diff = ["diff", "--binary", "--no-color", "--no-ext-diff", "--no-textconv"]
    diff += ["--src-prefix=a/", "--dst-prefix=b/"]
    changes = git(Path(root), *diff, "HEAD", "--") or b""
    if script and script.is_relative_to(root) and not _is_added(script):
        new = ("--no-index", "--", os.devnull, str(script.relative_to(root)))
        changes += git(Path(root), *diff, *new, status=1) or b""
    return changes


def cores() -> int:
    """How many cores this process may use."""
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def peak_memory_mb() -> float:
    """The most that this process has held, in MiB."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def git(folder: Path, *arguments: str, status: int = 0) -> bytes | None:
    """What git prints in a folder; None if it is missing, slow, or exits with another status."""
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *arguments],
            cwd=folder,
            capture_output=True,
            timeout=_GIT_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout if done.returncode == status else None


def _git(folder: Path, *arguments: str) -> str | None:
    printed = git(folder, *arguments)
    return None if printed is None else os.fsdecode(printed).strip()


def _is_added(script: Path) -> bool:
    return bool(_git(script.parent, "ls-files", "--", f":(literal){script.name}"))
