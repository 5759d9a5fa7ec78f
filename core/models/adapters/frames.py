"""Frames as every adapter takes them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ...basics.errors import InputError

Size = int | Sequence[int] | None


def pictures(frames: Tensor, channels: int = 3) -> Tensor:
    """Frames (..., height, width, channel) in one batch, with grey as RGB and no alpha."""
    if frames.dtype != torch.uint8 or frames.ndim < 4:
        raise InputError(
            "This adapter takes frames, in the layout 'hwc', but got "
            f"{frames.dtype} of shape {tuple(frames.shape)}."
        )
    flat = frames.flatten(0, -4)
    return flat.expand(-1, -1, -1, channels) if flat.shape[-1] == 1 else flat[..., :3]
