"""The `model` setting that every experiment has."""

import re
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from ..basics.text import portable_path
from ..settings.config import merge
from ..settings.user_code import UserCode

CHECKPOINT = "checkpoint.safetensors"
HUB_ADAPTER = "worldlab:HuggingFaceEncoder"

_ON_THE_HUB = re.compile(r"hf:(.*/([^/]+))/?")


class Model(UserCode):
    """Your own model. `model = "package.module:object"` is short for `model.object`.

    `model = "hf:facebook/dinov2-small"` is short for the adapter of that Hugging Face encoder.
    """

    name: str | None = None
    """The method's name in results. Unset: the object's."""
    args: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments, where the object is a class or a function that builds the model."""
    checkpoint: str | None = None
    """Weights for its `load_state_dict`: a .safetensors, .npz, .pt, .pth or .ckpt file. With
    `of`, it is the name of each run's artifact."""
    step: int | None = Field(default=None, ge=0)
    """With `of`, the step at which that artifact was saved. Unset: the last saved."""
    trained_on: Literal["elsewhere"] | None = None
    """Says that it has never seen the dataset, which then needs no splits of its own."""
    train: bool = False
    """Whether to call its `fit` on the experiment's training split."""

    @property
    def method(self) -> str:
        """The method name under which the model's results are stored."""
        return self.name or self.object.replace(":", ".").rpartition(".")[2]

    @property
    def is_fresh(self) -> bool:
        """Whether the run trains it from nothing."""
        return self.train and not self.checkpoint

    @classmethod
    def as_written(cls, value: Any, folder: Path) -> Any:
        value = super().as_written(value, folder)
        if isinstance(value, dict) and (hub := _ON_THE_HUB.fullmatch(str(value.get("object")))):
            adapter = {"name": hub[2], "args": {"model": hub[1]}}
            value = merge(adapter, value | {"object": HUB_ADAPTER})
        if isinstance(value, dict) and isinstance(value.get("checkpoint"), str):
            return value | {"checkpoint": str(folder / portable_path(value["checkpoint"]))}
        return value


def own_methods(model: Model | None) -> list[str]:
    """The name of the user's model, if the config has one, to splice into a list of methods."""
    return [model.method] if model else []
