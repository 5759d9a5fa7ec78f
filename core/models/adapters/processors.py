"""A Hugging Face model's own processor: finding it, and putting whole frames through it."""

from contextlib import suppress
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ...basics.errors import InputError
from ...basics.extras import require
from .frames import Size

# These need torchvision, but only resize, crop, rescale and normalise, as the library's plain
# processor does with their settings. The tests hold its output to theirs.
_PLAIN = ("DINOv3ViTImageProcessor", "VideoMAEVideoProcessor", "VJEPA2VideoProcessor")


def own_processor(name: str, revision: str | None, *, video: bool) -> Any:
    """The processor that is saved with a model, or None."""
    transformers = require("transformers", "A Hugging Face model")
    plain = transformers.ViTImageProcessorPil
    saved: dict[str, Any] = {}
    for file in ["video_preprocessor_config.json"] * video + ["preprocessor_config.json"]:
        with suppress(OSError):
            where = {"revision": revision, "image_processor_filename": file}
            saved = saved or plain.get_image_processor_dict(name, **where)[0]
    kind = saved.get("video_processor_type") or saved.get("image_processor_type", "")
    is_plain = kind.removesuffix("Fast") in _PLAIN
    if is_plain and not transformers.is_torchvision_available():
        return plain.from_dict(saved)
    try:
        if "video_processor_type" in saved:
            return transformers.AutoVideoProcessor.from_pretrained(name, revision=revision)
        # Pillow's resizing gives the same numbers on machines with and without torchvision.
        backend = "torchvision" if is_plain else "pil"
        return transformers.AutoImageProcessor.from_pretrained(
            name, revision=revision, backend=backend
        )
    except OSError:
        return None
    except (ImportError, ValueError) as error:
        reason = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"Cannot load the processor of {name}: {reason}.") from None


class Preprocessing:
    """From uint8 pictures (picture, height, width, channel) to what the network takes.

    A crop could hide the object. So unless `crop` allows it, a processor that would crop gets the
    whole picture, already resized to the size of that crop. `size` is another (height, width).
    """

    def __init__(self, processor: Any, size: Size = None, *, crop: bool = False) -> None:
        self.processor = processor
        if crop and size:
            raise InputError(
                "With crop=True the processor chooses the size; give one or the other."
            )
        if hasattr(processor, "data_config") and not crop:
            raise InputError(
                "A timm model's processor always crops its pictures. Allow that with crop=True, "
                "or give size, mean and std in its place."
            )
        crops = getattr(processor, "do_center_crop", False) or hasattr(processor, "crop_pct")
        if crops and not (crop or size):
            size = output_size(processor)
        self.size = (size, size) if isinstance(size, int) else size

    def __call__(self, pictures: Tensor) -> Tensor:
        arrays = list(pictures.cpu().numpy())
        if not self.size:
            return _processed(self.processor, arrays)
        resized = [self._resized(each, *self.size) for each in arrays]
        return _processed(self.processor, resized, do_resize=False, do_center_crop=False)

    def _resized(self, picture: Any, height: int, width: int) -> Any:
        image = Image.fromarray(picture[..., 0] if picture.shape[-1] == 1 else picture)
        return np.atleast_3d(np.array(image.resize((width, height), self.processor.resample)))


def output_size(processor: Any) -> tuple[int, ...]:
    """The (height, width) that a processor makes of a square picture."""
    return tuple(_processed(processor, [np.zeros((256, 256, 3), np.uint8)]).shape[-2:])


def _processed(processor: Any, pictures: list[Any], **options: Any) -> Tensor:
    """A video processor takes the list as one clip, whose frames it treats alike."""
    if not hasattr(processor, "data_config"):  # timm's takes no options
        options["input_data_format"] = "channels_last"
    found = processor(pictures, return_tensors="pt", **options)
    pixels = torch.as_tensor(found.get("pixel_values", found.get("pixel_values_videos")))
    if pixels.ndim < 4 or pixels.shape[:-3].numel() != len(pictures):
        raise InputError(
            f"{type(processor).__name__} cuts a picture into tiles or patches, which this adapter "
            "cannot pass on; test a function that calls the processor and the model itself."
        )
    return pixels.flatten(0, -4)
