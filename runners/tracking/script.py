"""The user's code that began a run, as the call stack shows it."""

import dis
import inspect
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from types import FrameType
from typing import Any

from ...core.basics.hashing import digest
from ...core.settings import provenance
from ...core.settings.source_digest import script_digest
from . import exits

# These call a user's function and keep its exception to themselves.
_POOLS = (
    *("threading", "multiprocessing.pool", "concurrent.futures.process"),
    "joblib.externals.loky.process_executor",
)
# Hydra's flag for a sweep, and its overrides.
_OF_A_SWEEP = re.compile(r"-m$|--multirun$|~|[^-=][^=]*=")
_LIBRARIES = (os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(__file__)))


def stack(frame: FrameType | None) -> Iterator[FrameType]:
    """A frame, and then each that called it."""
    while frame:
        yield frame
        frame = frame.f_back


def module_of(frame: FrameType) -> str:
    """The name of the module whose code a frame runs."""
    return str(frame.f_globals.get("__name__"))


def is_pool(frame: FrameType) -> bool:
    """Whether a frame runs tasks, or a thread, whose endings no one else can see."""
    return module_of(frame) in _POOLS


def outermost() -> FrameType:
    """The frame that the calling code lasts as long as: its script's, its process's or its pool's.

    No frame of a user's function is ever kept, since that would keep its variables alive.
    """
    frames = list(stack(inspect.currentframe()))[1:]  # this one would make a cycle of them all
    for frame in frames:
        place = (module_of(frame), frame.f_code.co_name)
        if is_pool(frame) or place in (
            ("__main__", "<module>"),
            ("multiprocessing.process", "_bootstrap"),
        ):
            return frame
    return frames[-1]


def returned(frame: FrameType) -> bool:
    """Whether a frame that has ended ran to its end, and was not cut short by an exception."""
    return _last_instruction(frame)[0].startswith("RETURN")


def uncaught_exit() -> SystemExit | None:
    """The latest call of `sys.exit`, unless none was seen or something caught it for good."""
    if exits.latest is None or (trace := exits.latest.__traceback__) is None:
        return None
    # This is the last frame known to have had the exception. Did it end by passing it on?
    frame = trace.tb_frame
    name, argument = _last_instruction(frame)
    again = name == "RERAISE" or (name, argument) == ("RAISE_VARARGS", 0)
    return exits.latest if again or frame.f_lasti == trace.tb_lasti else None


def commit() -> tuple[str | None, bool | None]:
    """The commit of the user's outermost file, or in a notebook that of the current folder."""
    return _asked(provenance.commit, _own_file(), os.getcwd(), int(time.monotonic()))


def patch() -> bytes:
    """The changes since that commit."""
    return _asked(provenance.patch, _own_file(), os.getcwd(), int(time.monotonic()))


def code() -> str:
    """A short hash of the user's code: their files, a notebook's cells, and `python -c`'s text."""
    main = vars(sys.modules["__main__"])
    cells = main.get("_ih", ())  # IPython's history
    after = sys.orig_argv[sys.orig_argv.index("-c") :] if "-c" in sys.orig_argv else []
    typed = [] if "__file__" in main else after[1:2]
    return digest([_files_digest(_own_file()), sorted({*cells, *typed})])[:8]


def command() -> list[str]:
    """The command line. In a Hydra sweep it is that of this one job."""
    hydra = getattr(sys.modules.get("hydra.core.hydra_config"), "HydraConfig", None)
    if not (hydra and hydra.initialized() and "num" in (about := hydra.get()).job):
        return ["python", *sys.orig_argv[1:]]
    if _is_users(getattr(sys.modules["__main__"], "__file__", None) or ""):
        program = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
        flags = [each for each in sys.argv[1:] if not _OF_A_SWEEP.match(each)]
    else:  # a launcher has started this process
        program = [os.path.relpath(_own_file() or f"{about.job.name}.py", about.runtime.cwd)]
        flags = [f"--config-name={about.job.config_name}"] if about.job.config_name else []
    return ["python", *program, *flags, *about.overrides.task]


def _own_file() -> str | None:
    files = (frame.f_code.co_filename for frame in stack(inspect.currentframe()))
    own = [file for file in dict.fromkeys(files) if _is_users(file)]
    return own[-1] if own else None


@cache
def _files_digest(own: str | None) -> str:
    """The files are read once, since a process goes on running the code that it has loaded."""
    theirs = (m for name, m in sys.modules.copy().items() if name.partition(".")[0] != "worldlab")
    loaded = (inspect.getattr_static(each, "__file__", None) for each in theirs)
    files = [own, *(f for f in loaded if isinstance(f, str) and "-packages" not in f)]
    return script_digest([Path(file).resolve() for file in files if file and _is_users(file)])


@lru_cache(maxsize=256)
def _is_users(file: str) -> bool:
    path = Path(file)
    installed = {"site-packages", "dist-packages"} & set(path.parts) or file.startswith(_LIBRARIES)
    return not installed and path.suffix == ".py" and "ipykernel" not in file and path.is_file()


@lru_cache(maxsize=2)
def _asked(ask: Callable[[Path | None], Any], file: str | None, folder: str, second: int) -> Any:
    """git is asked at most once a second, since it takes longer than the rest of a short run."""
    return ask(Path(file).resolve() if file else None)


def _last_instruction(frame: FrameType) -> tuple[str, int]:
    operation, argument = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    return dis.opname[operation], argument
