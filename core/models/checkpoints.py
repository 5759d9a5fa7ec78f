"""A user's weights file as safetensors, so that the database holds no pickle."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..basics.errors import InputError
from ..basics.values import MAX_ARTIFACT_BYTES
from ..numerics.arrays import Bundle

_WRAPPERS = ("state_dict", "model_state_dict", "model")


def read_checkpoint(path: Path) -> bytes:
    """The weights in a file. A torch file is opened in the mode that runs no code."""
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"Expected a checkpoint ending in {', '.join(_READERS)}, but got {path}.")
    try:
        if path.stat().st_size > MAX_ARTIFACT_BYTES:
            raise InputError(
                f"{path} is over 1 GiB; have the model load it, by a path in model.args."
            )
        return reader(path)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read the checkpoint {path}: {error.strerror or error}.") from None
    except Exception as error:  # each format's library has errors of its own
        raise InputError(
            f"Expected {path} to hold named weights, such as a state_dict(), "
            f"but reading it as that gave {type(error).__name__}."
        ) from None


def torch_bytes(weights: Mapping[str, Any]) -> bytes:
    """A state dict as safetensors. Tied weights are stored once for each of their names."""
    import safetensors.torch

    return safetensors.torch.save(
        {name: t.detach().cpu().contiguous().clone() for name, t in weights.items()}
    )


def _safetensors(path: Path) -> bytes:
    import safetensors

    data = path.read_bytes()
    safetensors.deserialize(data)
    return data


def _npz(path: Path) -> bytes:
    with np.load(path, allow_pickle=False) as arrays:
        return Bundle(dict(arrays)).to_bytes()


def _torch(path: Path) -> bytes:
    import torch

    from ..numerics.training import one_thread

    # Copying on several threads would start a pool, and the caller may be about to fork.
    with one_thread():
        loaded = torch.load(path, map_location="cpu", weights_only=True)
        return torch_bytes(
            next((loaded[k] for k in _WRAPPERS if isinstance(loaded.get(k), Mapping)), loaded)
        )


_READERS = {".safetensors": _safetensors, ".npz": _npz, ".pt": _torch, ".pth": _torch}
