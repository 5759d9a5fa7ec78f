"""Tie a model on the Hugging Face Hub to one commit, so that new weights make a new run."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from ..basics.errors import InputError
from ..basics.extras import require
from .config import HUB_ADAPTER, Model

_COMMIT = re.compile(r"[0-9a-f]{40}")


def pinned(model: Model, find_commit: Callable[[str, str], str]) -> Model:
    """The same model with a commit as its `revision`, if it is on the Hub."""
    name, revision = model.args.get("model"), str(model.args.get("revision") or "main")
    on_the_hub = model.object == HUB_ADAPTER and isinstance(name, str) and not os.path.isdir(name)
    if not on_the_hub or _COMMIT.fullmatch(revision):
        return model
    args = model.args | {"revision": find_commit(str(name), revision)}
    return model.model_copy(update={"args": args})


def commit_of(name: str, revision: str) -> str:
    """The commit that a branch or tag is at; where the Hub is out of reach, that in the cache."""
    require("transformers", "A Hugging Face model")
    from huggingface_hub import hf_hub_download

    try:
        # The cache keeps each file as snapshots/COMMIT/NAME.
        return Path(str(hf_hub_download(name, "config.json", revision=revision))).parent.name
    except (OSError, ValueError):
        raise InputError(
            f"Cannot find {revision!r} of {name} on the Hugging Face Hub or in its cache; check "
            "the name, or give a commit's full hash as model.args.revision."
        ) from None
