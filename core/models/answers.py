"""What a model returned, as an array of the shape that was asked for."""

from collections.abc import Sequence
from types import EllipsisType
from typing import Any

import numpy as np

from ..basics.errors import ExperimentError
from ..numerics.arrays import Array

Shape = Sequence[int | EllipsisType | None]
"""None allows any size. A last `...` allows any further axes, which are flattened into one."""


def checked(called: str, answer: Any, shape: Shape) -> Array:
    """The answer as floats. `called` names the method in the error, if it does not fit."""
    wanted = ", ".join(str(size) if isinstance(size, int) else "any" for size in shape)
    if hasattr(answer, "detach"):  # a tensor; a test's declaration must not import torch
        answer = answer.detach().cpu().double().numpy()
    if not isinstance(answer, np.ndarray) or answer.dtype.kind not in "fiub":
        got = (
            f"an array of {answer.dtype}"
            if isinstance(answer, np.ndarray)
            else type(answer).__name__
        )
        raise ExperimentError(
            f"Expected {called} to return numbers of shape ({wanted}), but got {got}."
        )
    given = answer.shape
    if shape[-1] is ... and answer.size and answer.ndim >= len(shape):
        answer = answer.reshape(*given[: len(shape) - 1], -1)
    fits = answer.ndim == len(shape) and all(
        size in (None, ..., n) for size, n in zip(shape, answer.shape, strict=True)
    )
    if not fits or not answer.size:
        raise ExperimentError(f"Expected {called} to return shape ({wanted}), but got {given}.")
    return answer.astype(float)


def with_spread(called: str, answer: Any, shape: Shape) -> tuple[Array, Array | None]:
    """The same for an answer that may be a (mean, std) pair."""
    if not (isinstance(answer, tuple) and len(answer) == 2):
        return checked(called, answer, shape), None
    mean, std = (checked(called, part, shape) for part in answer)
    if (std <= 0).any():
        raise ExperimentError(
            f"Expected {called} to return a positive std, but got {np.nanmin(std):.3g}."
        )
    return mean, std
