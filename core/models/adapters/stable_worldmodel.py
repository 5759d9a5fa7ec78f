"""stable-worldmodel's LeWM, PLDM and DINO-WM, as models of latents.

That library keeps its preprocessing in its training scripts, where it cannot be imported.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ...basics.errors import InputError, listing
from ..protocols import Data
from .frames import Size, pictures

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))

Numbers = float | Sequence[float]


class _ZScore(nn.Module):
    """The library's scaler. Several steps side by side are each scaled by the same statistics."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Numbers, std: Numbers) -> None:
        super().__init__()
        both = (torch.as_tensor(each).float().flatten() for each in (mean, std))
        centre, spread = torch.broadcast_tensors(*both)
        self.register_buffer("mean", centre.clone(), persistent=False)
        self.register_buffer("std", spread.clamp(min=1e-8), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        steps = values.unflatten(-1, (-1, len(self.mean)))
        return ((steps - self.mean) / self.std).flatten(-2)


class StableWorldModel(nn.Module):
    """A model with stable-worldmodel's `encode` and `rollout`, as a model of latents.

    Frames are normalised by `mean` and `std` and resized, as in that library's training. `size` is
    their shorter side or (height, width), and by default the model's own.

    `action_mean` and `action_std` are those of single recorded actions in the training data, with a
    number for each column. Give 0 and 1 if actions were not scaled. `statistics` has the same for
    each further input of DINO-WM, which must be a sensor: `{'proprio': (mean, std)}`. `sensors`
    names the sensor that gives an input, where the names differ or there are several cameras:
    `{'pixels': 'front'}`.
    """

    layout, predicts = "hwc", "latent"

    def __init__(
        self,
        model: nn.Module,
        size: Size = None,
        mean: Sequence[float] = IMAGENET[0],
        std: Sequence[float] = IMAGENET[1],
        action_mean: Numbers | None = None,
        action_std: Numbers | None = None,
        *,
        statistics: Mapping[str, tuple[Numbers, Numbers]] | None = None,
        sensors: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__()
        self.network: Any = model
        self._name = name = type(model).__name__
        embedders = dict(getattr(model, "extra_encoders", {}))
        if hasattr(model, "get_action") or not hasattr(model, "rollout"):
            raise InputError(
                f"{name} is a policy, and has no rollout of latents under given actions as LeWM, "
                "PLDM and DINO-WM do; give it a predict or an encode of your own."
            )
        if (ahead := getattr(model, "num_pred", 1)) != 1:
            raise InputError(f"{name} predicts {ahead} steps ahead, so its rollout skips steps.")
        if action_mean is None or action_std is None:
            raise InputError(
                f"{name} was trained on z-scored actions, and does not keep their statistics. Give "
                "worldlab.StableWorldModel(model, action_mean=..., action_std=...) those of its "
                "training data, or 0 and 1 if its actions were not scaled."
            )
        self._extras = [key for key in embedders if key != "action"]
        statistics = dict(statistics or {})
        if set(statistics) != set(self._extras):
            raise InputError(
                f"Besides pixels and actions, {name} reads {listing(self._extras) or 'nothing'}. "
                "Give the mean and std of each in its training data, and of nothing else, as "
                "statistics={NAME: (mean, std)}."
            )
        statistics |= {"pixels": (mean, std), "action": (action_mean, action_std)}
        scalers = {key: _ZScore(*each) for key, each in statistics.items()}
        self.scalers: Any = nn.ModuleDict(scalers)
        self.size = size or _own_size(model)
        usual = {"pixels": "pixels" if self._extras else "observations"}
        self._sensors = usual | {key: key for key in self._extras} | dict(sensors or {})
        self.reads = (*self._sensors.values(), "actions")

        embedder = embedders.get("action", getattr(model, "action_encoder", None))
        self._width = getattr(embedder, "input_dim", getattr(embedder, "in_chans", None))
        recorded = len(scalers["action"].mean)
        if self._width and self._width % recorded:
            raise InputError(
                f"{name} takes actions of {self._width} numbers, which no frame_skip makes of "
                f"the {recorded} in action_mean and action_std."
            )
        # One mean and std for all columns do not tell how wide a recorded action is.
        one_for_all = all(isinstance(each, int | float) for each in (action_mean, action_std))
        self.frame_skip = self._width // recorded if self._width and not one_for_all else None
        self._takes_history = False

    def state_dict(self, *arguments: Any, **options: Any) -> Any:
        """The model's own, so that the library's checkpoints fit."""
        return self.network.state_dict(*arguments, **options)

    def load_state_dict(self, *arguments: Any, **options: Any) -> Any:
        """Into the model itself."""
        return self.network.load_state_dict(*arguments, **options)

    def pixels(self, frames: Tensor) -> Tensor:
        """What the network gets of uint8 frames (..., height, width, channel)."""
        images = self.scalers["pixels"](pictures(frames) / 255).permute(0, 3, 1, 2)
        size, shape = self.size, images.shape[-2:]
        if isinstance(size, int):
            size = [size * side // min(shape) for side in shape]
        images = nn.functional.interpolate(images, tuple(size), mode="bilinear", antialias=True)
        return images.unflatten(0, frames.shape[:-3])

    def encode(self, data: Data) -> Tensor:
        """The embedding of each step, without DINO-WM's of the action: (row, step, ...)."""
        options = {"emb_keys": self._extras} if hasattr(self.network, "extra_encoders") else {}
        return self.network.encode(self._inputs(data), **options)["emb"]

    def predict(self, data: Data) -> Tensor:
        """The embeddings after the context. The library plans for several samples; here, one."""
        inputs = {key: each[:, None] for key, each in self._inputs(data).items()}
        actions = self._actions(data["actions"])[:, None]
        context, steps = inputs["pixels"].shape[2], actions.shape[2] + 1
        inputs["action_history"] = actions[:, :, : context - 1]
        # Up to 0.1.1, `rollout` takes every action. Later it takes the context's apart, and so
        # returns too many steps when it is given them twice.
        if not self._takes_history:
            latents = self._rollout(inputs, actions)
            self._takes_history = latents.shape[1] != steps
        if self._takes_history:
            latents = self._rollout(inputs, actions[:, :, context - 1 :])
        if latents.shape[1] != steps:
            raise InputError(
                f"Expected {self._name}.rollout to return the context and the horizon, {steps} "
                f"steps, but got {latents.shape[1]}."
            )
        return latents[:, context:]

    def _rollout(self, inputs: dict[str, Tensor], actions: Tensor) -> Tensor:
        # DINO-WM keeps the last context that it encoded, for a planner to use again.
        vars(self.network).pop("_init_cached_info", None)
        rolled = self.network.rollout(dict(inputs), actions)
        if "predicted_pixels_emb" not in rolled:
            return rolled["predicted_emb"][:, 0]
        patches = rolled["predicted_pixels_emb"][:, 0]
        extras = (rolled[f"predicted_{key}_emb"][:, 0, :, None] for key in self._extras)
        return torch.cat([patches, *(e.expand(*patches.shape[:3], -1) for e in extras)], dim=-1)

    def _inputs(self, data: Data) -> dict[str, Tensor]:
        if self._sensors["pixels"] not in data:
            raise InputError(
                f"{self._name} takes one camera, but the test has several sensors; choose one "
                "with the setting sensors, or with StableWorldModel(sensors={'pixels': NAME})."
            )
        extras = {key: self.scalers[key](data[self._sensors[key]]) for key in self._extras}
        return {"pixels": self.pixels(data[self._sensors["pixels"]]), **extras}

    def _actions(self, actions: Tensor) -> Tensor:
        actions, scaler = actions.reshape(*actions.shape[:2], -1), self.scalers["action"]
        width = actions.shape[-1]
        if width != (self._width or width) or width % len(scaler.mean):
            raise InputError(
                f"{self._name} takes actions of {self._width or len(scaler.mean)} numbers, but got "
                f"{width}. Set frame_skip to the number of recorded actions in each of its steps, "
                "and give action_mean and action_std for one recorded action."
            )
        return scaler(actions)


def _own_size(model: nn.Module) -> int:
    """The side of the pictures that the model was built for."""
    config = next((part.config for part in model.modules() if hasattr(part, "config")), None)
    size = getattr(config, "image_size", None)
    # DINO-WM's backbone was made for another size, such as 518, but its predictor counts patches.
    if patches := getattr(getattr(model, "predictor", None), "num_patches", None):
        side = math.isqrt(patches)
        size = side * getattr(config, "patch_size", 0) if side**2 == patches > 1 else None
    if not size:
        raise InputError(
            f"Cannot tell the size of the pictures that {type(model).__name__} was trained on; "
            "give it to worldlab.StableWorldModel as size."
        )
    return size
