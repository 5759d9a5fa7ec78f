"""A user's weights file as safetensors, so that the database holds no pickle.

Tensors are mapped from the file, and not read into memory, wherever its format allows.
"""

import hashlib
import os
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..basics.errors import InputError

_WRAPPERS = ("state_dict", "model_state_dict", "model")


class Checkpoint:
    """The weights in a user's file: as the safetensors `file`, which lasts as long as this does."""

    def __init__(self, path: Path) -> None:
        reader = _reader(str(path))
        try:
            path.open("rb").close()
            self.file = path if reader is _safetensors else self._convert(path)
            with self.file.open("rb") as opened:
                self.sha256 = hashlib.file_digest(opened, "sha256").hexdigest()
        except OSError as error:
            reason = error.strerror or error
            raise InputError(f"Cannot read the checkpoint {path}: {reason}.") from None
        with _reading(str(path)):
            _check_safetensors(self.file)

    def _convert(self, path: Path) -> Path:
        import safetensors.torch

        from .training import one_thread

        folder = tempfile.mkdtemp(prefix="worldlab-")
        weakref.finalize(self, _remove, folder, os.getpid())
        # Copying on several threads would start a pool, and the caller may be about to fork.
        with one_thread():
            weights = _apart(weights_in(str(path), path))
        file = Path(folder, "weights.safetensors")
        # The file's hash is part of its runs' identity, and arrays are stored as a Bundle.
        labels = {"labels": "{}"} if _reader(str(path)) is _npz else None
        try:
            safetensors.torch.save_file(weights, file, labels)
        except Exception as error:  # the library has errors of its own
            raise InputError(
                f"Cannot write the weights of {path} to {Path(folder).parent} ({error}). "
                "TMPDIR can name another folder."
            ) from None
        return file


def weights_in(name: str, checkpoint: Path) -> dict[str, Any]:
    """The tensors of a checkpoint by their names. The ending of `name` gives its format.

    A torch file is opened in the mode that runs no code.
    """
    reader = _reader(name)
    with _reading(name):
        return {key: tensor.detach() for key, tensor in reader(checkpoint).items()}


def torch_bytes(weights: Mapping[str, Any]) -> bytes:
    """A state dict as safetensors."""
    import safetensors.torch

    return safetensors.torch.save(_apart(weights))


def _apart(weights: Mapping[str, Any]) -> dict[str, Any]:
    """Tied weights are stored once for each of their names. Only those are copied."""
    found, seen = {}, set()
    for name, tensor in weights.items():
        tensor = tensor.detach().cpu().contiguous()
        storage = tensor.untyped_storage()
        is_shared = storage.data_ptr() in seen or storage.nbytes() != tensor.nbytes
        seen.add(storage.data_ptr())
        found[name] = tensor.clone() if is_shared else tensor
    return found


def _remove(folder: str, pid: int) -> None:
    if os.getpid() == pid:  # and not in a forked child
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each format's library has errors of its own
        raise InputError(
            f"Expected {name} to hold named weights, such as a state_dict(), "
            f"but reading it as that gave {type(error).__name__}."
        ) from None


def _reader(name: str) -> Callable[[Path], Mapping[str, Any]]:
    if (reader := _READERS.get(Path(name).suffix.lower())) is None:
        raise InputError(f"Expected a checkpoint ending in {', '.join(_READERS)}, but got {name}.")
    return reader


def _check_safetensors(file: Path) -> None:
    import safetensors

    safetensors.safe_open(file, "numpy")


def _safetensors(file: Path) -> Mapping[str, Any]:
    import safetensors.torch

    return safetensors.torch.load_file(file)


def _npz(file: Path) -> Mapping[str, Any]:
    import torch

    with np.load(file, allow_pickle=False) as arrays:
        return {k: torch.from_numpy(np.asarray(a, a.dtype.name)) for k, a in arrays.items()}


class _PassedOver:
    """Stands for any object beside the weights, such as a Lightning module's hyperparameters."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def _torch(file: Path) -> Mapping[str, Any]:
    import torch

    zipped = zipfile.is_zipfile(file)  # as files have been since torch 1.6
    names = torch.serialization.get_unsafe_globals_in_checkpoint(file) if zipped else []
    stand_ins: list[Any] = [
        (dict if name.endswith("Dict") else _PassedOver, name) for name in names
    ]
    with torch.serialization.safe_globals(stand_ins):
        loaded = torch.load(file, map_location="cpu", weights_only=True, mmap=zipped)
    return next((loaded[k] for k in _WRAPPERS if isinstance(loaded.get(k), Mapping)), loaded)


_READERS = {".safetensors": _safetensors, ".npz": _npz} | dict.fromkeys(
    [".pt", ".pth", ".ckpt"], _torch
)
