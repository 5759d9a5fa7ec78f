"""An image or video model of `transformers`, as an encoder."""

import inspect
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from ...basics.errors import InputError, listing
from ...basics.extras import require
from .frames import Size, pictures
from .processors import Preprocessing, output_size, own_processor

_VIDEO = ("timesformer", "videomae", "vivit", "vjepa2")
_INPUTS = {"pixel_values", "pixel_values_videos"}
_FRAMES_AT_ONCE = 64  # as in the largest batch of single frames


class HuggingFaceEncoder(nn.Module):
    """An image or video model of `transformers`, or its name on the Hub, as an encoder.

    Frames go through the processor that is saved with the model, or through `processor`. With
    `mean` and `std` in its place, pixels from 0 to 1 are only normalised by those. A model with no
    saved processor needs one or the other.

    Frames are resized whole, to `size` (height, width) if that is given. A video model takes only
    its own size. `crop=True` runs the processor unchanged, with its crop. A timm model needs that,
    or `size`, `mean` and `std`.

    `revision` is a commit, branch or tag on the Hub. For V-JEPA 2, `clip_frames` is the length of a
    clip, in whole tubelets, and by default the length that it was trained on.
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
        *,
        processor: Any = None,
        crop: bool = False,
        clip_frames: int | None = None,
    ) -> None:
        super().__init__()
        transformers = require("transformers", "A Hugging Face model")
        if isinstance(model, str):
            self.trained_on = "elsewhere"
            model = transformers.AutoModel.from_pretrained(model, revision=revision)
        self.network = _part_that_sees(model)
        config, name = self.network.config, model.name_or_path
        self.clip_frames = _clip_frames(config, clip_frames)
        if (mean is None) != (std is None) or (mean is not None and processor is not None):
            raise InputError("Give both mean and std, or a processor, or none of them.")
        if name and processor is None and (mean is None or not size):
            processor = own_processor(name, revision, video=bool(self.clip_frames))
        if mean is not None and std is not None:
            size = size or (output_size(processor) if processor else _own_size(config))
            processor = transformers.ViTImageProcessorPil(
                do_resize=False, image_mean=list(mean), image_std=list(std)
            )
        if processor is None:
            raise InputError(
                f"Cannot find the processor of {name or type(model).__name__}, which says what "
                "pictures it was trained on; give worldlab.HuggingFaceEncoder its processor, or "
                "its mean and std."
            )
        self._preprocess = Preprocessing(processor, size, crop=crop)
        wanted = {"interpolate_pos_encoding", "skip_predictor"} & set(_parameters(self.network))
        self._options = dict.fromkeys(wanted, True)

    def load_state_dict(self, *arguments: Any, **options: Any) -> Any:
        """Weights that are loaded over those of the Hub may have been tuned on anything."""
        self.trained_on = None
        return super().load_state_dict(*arguments, **options)

    def pixels(self, frames: Tensor) -> Tensor:
        """What the network gets of uint8 frames (..., height, width, channel)."""
        flat = pictures(frames, getattr(self.network.config, "num_channels", 3))
        weight = next(self.network.parameters())
        return self._preprocess(flat).to(weight).unflatten(0, frames.shape[:-3])

    def forward(self, frames: Tensor) -> Any:
        """The network's output, which has `last_hidden_state`.

        Of a clip (batch, frame, height, width, channel), that has the tokens of its last moment.
        """
        if not (length := self.clip_frames):
            return self._unmasked(self.pixels(frames))
        if frames.shape[1:-3] != (length,):
            raise InputError(
                f"This video model takes clips (batch, {length}, height, width, channel), but got "
                f"the shape {tuple(frames.shape)}."
            )
        config, tokens = self.network.config, []
        for clips in frames.split(max(_FRAMES_AT_ONCE // length, 1)):
            _check_size(config, pixels := self.pixels(clips))
            tokens.append(_last_moment(config, self._unmasked(pixels).last_hidden_state, length))
        return SimpleNamespace(last_hidden_state=torch.cat(tokens))

    def _unmasked(self, pixels: Tensor) -> Any:
        """A masked autoencoder hides most patches and shuffles the rest, even in `eval`."""
        config = self.network.config
        options: dict[str, Any] = dict(self._options)
        if config.model_type == "vit_mae":  # it sorts the patches by their noise
            height, width = (side // config.patch_size for side in pixels.shape[-2:])
            order = torch.arange(height * width, device=pixels.device)
            options["noise"] = order.expand(len(pixels), -1)
        parts = [config, *self.network.modules()]
        masking = [(part, part.mask_ratio) for part in parts if hasattr(part, "mask_ratio")]
        try:
            for part, _ in masking:
                part.mask_ratio = 0.0
            return self.network(pixels, **options)
        finally:  # the user may still be training this model
            for part, ratio in masking:
                part.mask_ratio = ratio


def _parameters(module: nn.Module) -> list[str]:
    return list(inspect.signature(module.forward).parameters)


def _part_that_sees(model: Any) -> Any:
    """The model without its head or text tower. DINOv3's `base_model` is only its layers."""
    for part in (getattr(model.base_model, "vision_model", None), model.base_model, model):
        if part is not None and _parameters(part)[0] in _INPUTS:
            return part
    raise InputError(
        f"Expected a model of pictures or video, but {type(model).__name__} does not begin with "
        "pixel_values; pass the part of it that does."
    )


def _clip_frames(config: Any, asked: int | None) -> int | None:
    """The frames in a video model's clip: those that it was trained on, unless others are asked."""
    kind = config.model_type
    trained = getattr(config, "frames_per_clip", None) or getattr(config, "num_frames", None)
    if kind not in _VIDEO:
        if asked or trained:
            raise InputError(f"The adapter gives clips only to {listing(_VIDEO)}, and not {kind}.")
        return None
    if asked is None or asked == trained:
        return trained
    if kind != "vjepa2":
        raise InputError(f"This {kind} model takes clips of {trained} frames, and not {asked}.")
    if asked < 1 or asked % config.tubelet_size:  # or it would drop the newest frames
        raise InputError(
            f"Expected clip_frames to be a multiple of the tubelet's {config.tubelet_size} "
            f"frames, but got {asked}."
        )
    return asked


def _check_size(config: Any, pixels: Tensor) -> None:
    """V-JEPA 2 runs at any size, but places its tokens in space and time as if at its own."""
    own, given = _own_size(config), tuple(pixels.shape[-2:])
    if given != ((own, own) if isinstance(own, int) else tuple(own)):
        raise InputError(
            f"This {config.model_type} model takes only frames of its own size, {own}, "
            f"but got {given}."
        )


def _own_size(config: Any) -> Any:
    return (
        config.crop_size if config.model_type == "vjepa2" else getattr(config, "image_size", None)
    )


def _last_moment(config: Any, tokens: Tensor, frames: int) -> Tensor:
    """Of a clip's tokens, the class token if there is one, and those that hold its last frame."""
    if config.model_type == "timesformer":  # after the class token, each patch at every time
        return tokens[:, ::frames]
    first = int(config.model_type == "vivit")
    moments = frames // (config.tubelet_size[0] if first else config.tubelet_size)
    return torch.cat([tokens[:, :first], tokens[:, first:].chunk(moments, dim=1)[-1]], dim=1)
