"""From a config's `model` to a fresh copy of it, with one sentence for whatever goes wrong."""

import copy
import inspect
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from ..basics.errors import ExperimentError, ModelRaisedError
from ..contract.experiment import Context
from ..numerics.arrays import Bundle
from .config import Model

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
    except ExperimentError:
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


def load(config: Model, context: Context) -> Any:
    """A model of the run's own, so that nothing done to it reaches the user's."""
    with blamed(f"Importing {config.object}"):
        found = config.load() if context.model is None else context.model
    if config.args or _builds(found):
        with blamed(f"Building {config.object}"):
            model = found(**config.args)
    else:
        with blamed(f"Copying {config.object}"):
            model = copy.deepcopy(found)
    if context.checkpoint is not None:
        if not hasattr(model, "load_state_dict"):
            raise ExperimentError(
                f"Expected {config.object} to have load_state_dict, for its checkpoint."
            )
        with blamed(f"Loading {config.checkpoint} into {config.object}"):
            is_torch = isinstance(model, torch.nn.Module)
            data = context.checkpoint
            model.load_state_dict(
                safetensors.torch.load(data) if is_torch else Bundle.from_bytes(data).arrays
            )
    return model


def _builds(found: Any) -> bool:
    """A class, or a function that needs no argument and so cannot itself be an encoder."""
    if not inspect.isfunction(found):
        return inspect.isclass(found)
    variadic = (inspect.Parameter.VAR_POSITIONAL,)
    parameters = inspect.signature(found).parameters.values()
    return all(
        p.kind not in variadic and (p.default is not p.empty or p.kind is p.VAR_KEYWORD)
        for p in parameters
    )
