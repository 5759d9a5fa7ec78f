"""An exception in the user's own code, as one sentence."""

import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import ExperimentError, InputError, ModelRaisedError

_NOT_THEIRS = (
    sysconfig.get_path("stdlib"),
    sysconfig.get_path("purelib"),
    str(Path(__file__).parents[1]),
    "<",
)


@contextmanager
def blamed(doing: str) -> Iterator[None]:
    """Turn an exception in the user's code into a sentence that names its line."""
    try:
        yield
    except (ExperimentError, InputError):
        raise
    except (Exception, SystemExit) as error:
        frames = [
            f
            for f in traceback.extract_tb(error.__traceback__)
            if not f.filename.startswith(_NOT_THEIRS)
        ]
        where = f" at {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
        reason = " ".join(str(error).split())[:400].rstrip(".")
        raise ModelRaisedError(
            f"{doing} raised {type(error).__name__}{where}: {reason}."
        ) from error
