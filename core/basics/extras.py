"""Libraries that only some users need, and so are installed as extras."""

import importlib
from typing import Any

from .errors import InputError

_EXTRAS = {
    "h5py": "episodes",
    "hdf5plugin": "episodes",
    "tensorboard": "tensorboard",
    "lance": "lance",
    "lightning": "lightning",
    "mlflow": "mlflow",
    "submitit": "slurm",
    "transformers": "huggingface",
}


def require(module: str, purpose: str) -> Any:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
        raise InputError(
            f"{purpose} needs {module}; install it with pip install 'worldlab[{_EXTRAS[module]}]'."
        ) from None
