"""Other libraries' models, in the terms of our contract."""

import sys
from typing import Any

from .hugging_face import HuggingFaceEncoder
from .stable_worldmodel import StableWorldModel

__all__ = ["HuggingFaceEncoder", "StableWorldModel", "adapted"]


def adapted(model: Any) -> Any:
    """The model in its adapter, if it is from one of those libraries."""
    transformers = sys.modules.get("transformers")
    ours = any(hasattr(model, method) for method in ("encode", "predict", "track"))
    if transformers and isinstance(model, transformers.PreTrainedModel) and not ours:
        return HuggingFaceEncoder(model)
    if type(model).__module__.startswith("stable_worldmodel."):
        return StableWorldModel(model)
    return model
