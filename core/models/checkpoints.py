"""A user's weights file as safetensors, so that the database holds no pickle."""

import io
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..basics.errors import InputError
from ..basics.values import MAX_IN_MEMORY_BYTES
from ..numerics.arrays import Bundle

_WRAPPERS = ("state_dict", "model_state_dict", "model")


def read_checkpoint(path: Path) -> bytes:
    """The weights in a file."""
    _reader(str(path))
    try:
        if path.stat().st_size > MAX_IN_MEMORY_BYTES:
            raise InputError(
                f"{path} is over 1 GiB; have the model load it, by a path in model.args."
            )
        return as_safetensors(str(path), path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read the checkpoint {path}: {error.strerror or error}.") from None


def weights_in(name: str, checkpoint: bytes) -> dict[str, Any]:
    """The tensors of a checkpoint by their names. The ending of `name` gives its format."""
    import safetensors.torch

    return safetensors.torch.load(as_safetensors(name, checkpoint))


def as_safetensors(name: str, data: bytes) -> bytes:
    """The weights in a file's content. A torch file is opened in the mode that runs no code."""
    reader = _reader(name)
    try:
        return reader(data)
    except Exception as error:  # each format's library has errors of its own
        raise InputError(
            f"Expected {name} to hold named weights, such as a state_dict(), "
            f"but reading it as that gave {type(error).__name__}."
        ) from None


def torch_bytes(weights: Mapping[str, Any]) -> bytes:
    """A state dict as safetensors. Tied weights are stored once for each of their names."""
    import safetensors.torch

    return safetensors.torch.save(
        {name: t.detach().cpu().contiguous().clone() for name, t in weights.items()}
    )


def _reader(name: str) -> Callable[[bytes], bytes]:
    if (reader := _READERS.get(Path(name).suffix.lower())) is None:
        raise InputError(f"Expected a checkpoint ending in {', '.join(_READERS)}, but got {name}.")
    return reader


def _safetensors(data: bytes) -> bytes:
    import safetensors

    safetensors.deserialize(data)
    return data


def _npz(data: bytes) -> bytes:
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        return Bundle(dict(arrays)).to_bytes()


class _PassedOver:
    """Stands for any object beside the weights, such as a Lightning module's hyperparameters."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def _torch(data: bytes) -> bytes:
    import torch

    from .training import one_thread

    names = []
    if zipfile.is_zipfile(io.BytesIO(data)):
        names = torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(data))
    stand_ins: list[Any] = [
        (dict if name.endswith("Dict") else _PassedOver, name) for name in names
    ]
    # Copying on several threads would start a pool, and the caller may be about to fork.
    with one_thread(), torch.serialization.safe_globals(stand_ins):
        loaded = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
        return torch_bytes(
            next((loaded[k] for k in _WRAPPERS if isinstance(loaded.get(k), Mapping)), loaded)
        )


_READERS = {".safetensors": _safetensors, ".npz": _npz} | dict.fromkeys(
    [".pt", ".pth", ".ckpt"], _torch
)
