"""Train the recurrent model, and hand it to the runs that build on it."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ...contract.budget import Inputs
from ...contract.experiment import Context
from ...contract.records import Artifact, Record, Result
from ...harness.means import LEARNED
from ...models.training import Autograd, Schedule, Trainer, load_weights, size_of, tensor_for
from ...models.under_test import ModelUnderTest
from ...numerics.arrays import Array, Bundle
from ...worlds.point_mass.physics import INPUTS
from .experiment import WorldModelConfig
from .network import Recurrent

_WEIGHTS = "learned.safetensors"
_CHECKS = 20
_DEV_TRAJECTORIES = 300


def run(config: WorldModelConfig, context: Context) -> Iterator[Record]:
    """Fit the state's density on elastic trajectories, half of them driven."""
    splits = {}
    for name, count in (("train", config.trajectories), ("dev", _DEV_TRAJECTORIES)):
        halves = [
            config.world.sample(size, context.rng(f"own {name} {driven}"), driven=driven)
            for size, driven in ((count // 2, True), (count - count // 2, False))
        ]
        splits[name] = {key: np.concatenate([half[key] for half in halves]) for key in halves[0]}
    context.channels.add_splits(splits, privileged=["true_state"])
    data = context.channels.grant(LEARNED, reads=INPUTS, supervision=["true_state"])

    trainer = Trainer(context, config.updates)
    with trainer.seeded(LEARNED):
        network = Recurrent(config.memory).to(context.device)
    train, dev = (_examples(network, data[name], context.rng(name)) for name in ("train", "dev"))

    def surprise(inputs: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        mean, std = network(inputs)
        return ((states - mean) / std).square() / 2 + std.log() + math.log(2 * math.pi) / 2, std

    def loss(rows: Tensor) -> Tensor:
        each, std = surprise(train[0][rows], train[1][rows])
        # Weighted by the spread (β-NLL), or the easy visible steps take all of the gradient.
        return (each * std.detach()).mean() * 10

    def draw(rng: np.random.Generator, count: int) -> Array:
        return rng.integers(config.trajectories, size=(count, 1, config.batch))

    @torch.no_grad()
    def dev_error() -> float:
        return surprise(*dev)[0].mean().item()

    schedule = Schedule(config.updates, config.learning_rate, _CHECKS)
    trained = yield from trainer.fit(LEARNED, Autograd(network, loss), draw, dev_error, schedule)
    context.channels.spend(
        LEARNED,
        train_units=config.trajectories,
        updates=trained.updates,
        parameters=size_of(network),
    )
    yield Result(
        method=LEARNED,
        metric="nll",
        split="dev",
        value=trained.dev_error,
        n=_DEV_TRAJECTORIES,
        population="dev trajectories",
    )
    labels = {"memory": config.memory, "units": config.trajectories, "updates": trained.updates}
    yield Artifact(_WEIGHTS, Bundle(trained.weights, labels).to_bytes())


def learned(context: Context) -> Iterator[ModelUnderTest]:
    """The model of the run that this one builds on, if there is one."""
    if context.upstream:
        stored = Bundle.from_bytes(context.upstream.artifacts[_WEIGHTS])
        network = Recurrent(stored.labels["memory"])
        load_weights(network, stored.arrays)
        network.train_units, network.train_updates = (
            stored.labels["units"],
            stored.labels["updates"],
        )
        yield ModelUnderTest(LEARNED, network, context)


def _examples(network: Recurrent, data: Inputs, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """A third are watched throughout, a third go dark at some step, a third are rollouts."""
    count, steps = data["visible"].shape
    kind = rng.integers(3, size=count)
    dark = np.where(kind == 1, rng.integers(2, steps, count), steps)
    visible = data["visible"] & (np.arange(steps) < dark[:, None])
    states, actions = tensor_for(network, data["true_state"]), tensor_for(network, data["actions"])
    watched = network.inputs(
        tensor_for(network, data["observations"]), tensor_for(network, visible), actions
    )
    told = torch.tensor(kind == 2, device=states.device)[:, None, None]
    return torch.where(told, network.told(states[:, 0], actions[:, :-1]), watched), states
