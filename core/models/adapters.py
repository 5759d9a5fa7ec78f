"""Other libraries' models, in the terms of our contract."""

import inspect
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from ..basics.errors import InputError
from ..basics.extras import require
from .protocols import Data

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))

Size = int | Sequence[int] | None


class Pixels(nn.Module):
    """From uint8 frames (..., height, width, channel) to normalised RGB with the channels first.

    The whole frame is resized to `size`. Nothing is cropped, since a crop could hide the object.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, size: Size, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.size = (size, size) if isinstance(size, int) else size and tuple(size)
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(-1, 1, 1), persistent=False)

    def forward(self, frames: Tensor) -> Tensor:
        if frames.dtype != torch.uint8 or frames.ndim < 4:
            raise InputError(
                "This adapter takes frames, in the layout 'hwc', but got "
                f"{frames.dtype} of shape {tuple(frames.shape)}."
            )
        images = frames.flatten(0, -4).permute(0, 3, 1, 2)[:, :3].float()
        if self.size and self.size != images.shape[-2:]:
            images = nn.functional.interpolate(images, self.size, mode="bilinear", antialias=True)
        return ((images / 255 - self.mean) / self.std).unflatten(0, frames.shape[:-3])


class HuggingFaceEncoder(nn.Module):
    """A vision model of `transformers`, or its name on the Hub, as an encoder of single frames.

    `size` is (height, width). It, `mean` and `std` are by default those of the model's own image
    processor. `revision` pins the weights on the Hub.
    """

    layout = "hwc"
    trained_on: str | None = None

    def __init__(
        self,
        model: Any,
        size: Size = None,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        revision: str | None = None,
    ) -> None:
        super().__init__()
        transformers = require("transformers", "A Hugging Face model")
        if isinstance(model, str):
            self.trained_on = "elsewhere"
            model = transformers.AutoModel.from_pretrained(model, revision=revision)
        own: dict[str, Any] = {}
        if not (mean and std):
            own = _processor(model.name_or_path, revision)
        elif not size:
            with suppress(InputError):  # a model with no processor has a size in its config
                own = _processor(model.name_or_path, revision)
        # Of a model with a head, or a text tower, the part that sees.
        self.network = getattr(model.base_model, "vision_model", model.base_model)
        size = size or _side(own) or getattr(self.network.config, "image_size", None)
        if own.get("do_normalize") is False:
            own |= {"image_mean": [0.0], "image_std": [1.0]}
        self.pixels = Pixels(
            size,
            mean or own.get("image_mean", IMAGENET[0]),
            std or own.get("image_std", IMAGENET[1]),
        )
        parameters = inspect.signature(self.network.forward).parameters
        self._options = dict.fromkeys({"interpolate_pos_encoding"} & set(parameters), True)

    def load_state_dict(self, *arguments: Any, **options: Any) -> Any:
        """Weights that are loaded over those of the Hub may have been tuned on anything."""
        self.trained_on = None
        return super().load_state_dict(*arguments, **options)

    def forward(self, frames: Tensor) -> Any:
        """The network's output, which has `last_hidden_state`."""
        pixels = self.pixels(frames).to(next(self.network.parameters()).dtype)
        return self.network(pixel_values=pixels, **self._options)


class StableWorldModel(nn.Module):
    """A model with stable-worldmodel's `encode` and `rollout`, as a model of latents.

    Frames are resized to `size` and normalised, by default as that library's training does.
    Actions go in as they are stored, less `action_mean` and over `action_std`.
    """

    layout, predicts, reads = "hwc", "latent", ("observations", "actions")
    action_mean: Tensor
    action_std: Tensor

    def __init__(
        self,
        model: nn.Module,
        size: Size = None,
        mean: Sequence[float] = IMAGENET[0],
        std: Sequence[float] = IMAGENET[1],
        action_mean: float | Sequence[float] = 0.0,
        action_std: float | Sequence[float] = 1.0,
    ) -> None:
        super().__init__()
        self.network: Any = model
        self.pixels = Pixels(size, mean, std)
        self.register_buffer("action_mean", torch.tensor(action_mean), persistent=False)
        self.register_buffer("action_std", torch.tensor(action_std), persistent=False)

    def encode(self, data: Data) -> Tensor:
        """The embedding of each frame: (row, step, ...)."""
        return self.network.encode({"pixels": self.pixels(data["observations"])})["emb"]

    def predict(self, data: Data) -> Tensor:
        """The embeddings after the context. The library plans for several samples; here, one."""
        pixels, actions = self.pixels(data["observations"]), data["actions"]
        actions = (actions.reshape(*actions.shape[:2], -1) - self.action_mean) / self.action_std
        rolled = self.network.rollout({"pixels": pixels[:, None]}, actions[:, None])
        horizon = actions.shape[1] - pixels.shape[1] + 1
        return rolled["predicted_emb"][:, 0, -horizon:]


def adapted(model: Any) -> Any:
    """The model in its adapter, if it is from one of those libraries."""
    transformers = sys.modules.get("transformers")
    ours = any(hasattr(model, method) for method in ("encode", "predict", "track"))
    if transformers and isinstance(model, transformers.PreTrainedModel) and not ours:
        return HuggingFaceEncoder(model)
    if type(model).__module__.startswith("stable_worldmodel."):
        return StableWorldModel(model)
    return model


def _processor(name: str, revision: str | None) -> dict[str, Any]:
    """The settings of a model's image processor. One that was built from a config has none."""
    if not name:
        return {}
    base = require("transformers.image_processing_base", "A Hugging Face model")
    try:
        return base.ImageProcessingMixin.get_image_processor_dict(name, revision=revision)[0]
    except OSError:
        raise InputError(
            f"Cannot find how {name} normalises its images; give its mean and std to "
            "worldlab.HuggingFaceEncoder, or as model.args."
        ) from None


def _side(processor: dict[str, Any]) -> Size:
    size = processor.get("crop_size") or processor.get("size")
    if isinstance(size, dict):
        return (size["height"], size["width"]) if "height" in size else size.get("shortest_edge")
    return size
