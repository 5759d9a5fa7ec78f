"""From a config's `model` to a fresh copy of it, with one sentence for whatever goes wrong."""

import copy
import inspect
from typing import Any

import torch

from ..basics.blame import blamed
from ..basics.errors import ExperimentError, InputError
from ..contract.experiment import Context
from .checkpoints import weights_in
from .config import CHECKPOINT, Model
from .randomness import held


def load(config: Model, context: Context) -> Any:
    """A model of the run's own, so that nothing done to it reaches the user's."""
    with blamed(f"Importing {config.object}"):
        found = config.load() if context.model is None else context.model
    arguments = config.args
    if context.training and context.model is None and _takes_config(found):
        arguments = {"config": copy.deepcopy(context.training.config)} | arguments
    if arguments or _builds(found):
        with blamed(f"Building {config.object}"):
            model = found(**arguments)
    else:
        with blamed(f"Copying {config.method}"):
            # A model in training may hold tensors of its last step's graph, which torch won't copy.
            tensors = (each for each in held(found) if isinstance(each, torch.Tensor))
            in_graph = {id(each): each.detach().clone() for each in tensors if not each.is_leaf}
            model = copy.deepcopy(found, in_graph)
    if (data := context.checkpoint) is not None:
        if not hasattr(model, "load_state_dict"):
            raise ExperimentError(
                f"Expected {config.object} to have load_state_dict, for its checkpoint."
            )
        weights = weights_in(str(config.checkpoint) if context.training else CHECKPOINT, data)
        with blamed(f"Loading {config.checkpoint} into {config.object}"):
            if isinstance(model, torch.nn.Module):
                model.load_state_dict(_unwrapped(weights, model))
            else:
                model.load_state_dict({name: each.numpy().copy() for name, each in weights.items()})
    return model


def check_unseen(config: Model, model: Any, context: Context) -> None:
    """Refuse to draw a split for a model that may have been trained on any of the dataset."""
    said = config.trained_on or getattr(model, "trained_on", None)
    trusted = not context.training and (config.is_fresh or said == "elsewhere")
    if (dataset := context.dataset) and not dataset.splits and not trusted:
        ways = [
            "give the splits that it was trained with, as splits= or [splits]",
            f"draw some with `worldlab data split {dataset.name}` and train on those",
        ]
        if not context.training:
            ways += [
                "train it in the run, with model.train=true",
                "if it never saw this data, say so with model.trained_on=elsewhere",
            ]
        raise InputError(
            f"{config.method} may have been trained on {dataset.name!r}, which has no splits to "
            f"say what is held out: {'; '.join(ways[:-1])}; or {ways[-1]}."
        )


def _takes_config(found: Any) -> bool:
    builds = inspect.isfunction(found) or inspect.isclass(found)
    return builds and "config" in inspect.signature(found).parameters


def _unwrapped(weights: dict[str, Any], model: torch.nn.Module) -> dict[str, Any]:
    """The weights of the one part that fits, where Lightning, DDP or a compiler had wrapped it."""
    names = list(model.state_dict())
    if not names or names[0] in weights:
        return weights
    prefixes = {key.removesuffix(names[0]) for key in weights if key.endswith(f".{names[0]}")}
    fitting = [each for each in prefixes if all(each + name in weights for name in names)]
    if len(fitting) != 1:
        return weights
    return {k.removeprefix(fitting[0]): v for k, v in weights.items() if k.startswith(fitting[0])}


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
