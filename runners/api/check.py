"""`worldlab.check_model`: hold a model to its contract, and run nothing."""

import os
from collections.abc import Mapping
from typing import Any

from ...core.basics.errors import InputError
from ...core.episodes.episode_set import EpisodeSet
from ...core.experiments.every_test.experiment import NAME as ALL
from ..worker import devices
from . import in_process
from .evaluate import Request


def check_model(
    model: Any,
    *,
    data: EpisodeSet | str | None = None,
    env: Any = None,
    config: Mapping[str, Any] | None = None,
    device: str = "auto",
    db: str | os.PathLike[str] | None = None,
) -> dict[str, str | None]:
    """Call each of a model's methods as every test would, on a few rows. Nothing is stored.

    Gives, for each test, None if the model can take it and otherwise the reason. Raises InputError
    if a method breaks the contract, or no test applies. The arguments are those of `evaluate`.
    """
    if isinstance(model, dict):
        raise InputError("Expected one model; check each of several by itself.")
    where = None if db is None else os.fspath(db)
    request = Request(ALL, model, data, env, None, None, config, None, None, where)
    (method,) = request.models
    planned = request.planned(method, seeds=[0])
    with in_process.as_found([model]):
        planned.rehearse(model, devices.named(device)[0], request.objects)
    card = planned.plans[0].config
    return dict.fromkeys(card["queued"]) | card["not_measured"]
