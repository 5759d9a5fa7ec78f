"""From a config's `model` to a fresh copy of it, with one sentence for whatever goes wrong."""

import copy
import inspect
from typing import Any

import safetensors.torch
import torch

from ..basics.blame import blamed
from ..basics.errors import ExperimentError
from ..contract.experiment import Context
from ..numerics.arrays import Bundle
from .config import Model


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
