"""The torch executor and compiler."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from ...contract.experiment import Context
from ...contract.records import Fitting
from ...models.training import Autograd, Schedule, Trainer, tensor_for
from ...numerics.arrays import Array
from ...numerics.linear import PrincipalComponents
from .config import PanelsConfig

_BATCH = 256
_LEARNING_RATE = 3e-3
_WEIGHT_DECAY = 0.1
_DROPOUT = 0.3
_CHECKS = 60

Map: TypeAlias = Callable[[Array], Array]


@dataclass(frozen=True)
class FittedMap:
    """An executor or a compiler: its weights, and what was chosen on dev."""

    apply: Map
    weights: Mapping[str, Array]
    updates: int = 0
    chosen: Mapping[str, float] = field(default_factory=dict)
    scaling: Mapping[str, Array] = field(default_factory=dict)
    """How it standardises its inputs. This is stored with its weights, but not counted."""

    @property
    def parameters(self) -> int:
        """How many numbers were fitted."""
        return sum(array.size for array in self.weights.values())


class QueryExecutor(nn.Module):
    """(coordinate, query) → the response to that query."""

    queries: Tensor

    def __init__(self, rank: int, queries: Tensor, features: int, width: int) -> None:
        super().__init__()
        self.register_buffer("queries", queries, persistent=False)
        self.embed = nn.Linear(rank + queries.shape[1], width)
        self.gate = nn.Linear(queries.shape[1], width)
        self.head = nn.Sequential(nn.Linear(width, width), nn.SiLU(), nn.Linear(width, features))

    def respond(self, coordinates: Tensor, queries: Tensor) -> Tensor:
        """One response for each row of both."""
        hidden = nn.functional.silu(self.embed(torch.cat([coordinates, queries], dim=-1)))
        return self.head(hidden * (1 + self.gate(queries)))

    def forward(self, coordinates: Tensor) -> Tensor:
        """(entity, rank) → (entity, query, feature)."""
        each = coordinates[:, None].expand(-1, len(self.queries), -1)
        return self.respond(each, self.queries.expand(len(coordinates), -1, -1))


class SetEncoder(nn.Module):
    """Encodes each (response, condition) of a panel alike, and averages them into a coordinate."""

    queries: Tensor

    def __init__(self, features: int, queries: Tensor, rank: int, width: int) -> None:
        super().__init__()
        self.register_buffer("queries", queries, persistent=False)
        self.dropout = nn.Dropout(_DROPOUT)
        self.embed = nn.Linear(features, width)
        self.condition = nn.Linear(queries.shape[1], 2 * width)
        self.head = nn.Linear(width, rank)

    def forward(self, responses: Tensor) -> Tensor:
        """(entity, condition, feature) → (entity, rank)."""
        gain, shift = self.condition(self.queries).chunk(2, dim=-1)
        hidden = nn.functional.silu(self.embed(self.dropout(responses)) * (1 + gain) + shift)
        return self.head(hidden.mean(dim=1))


class Networks:
    """Trains a run's networks in turn: the executor and so many compilers, where they are such."""

    def __init__(self, config: PanelsConfig, context: Context, compilers: int) -> None:
        networks = 1 if config.executor == "neural" else 0
        networks += compilers if config.compiler == "set-encoder" else 0
        self._config, self._trainer = config, Trainer(context, config.updates * networks)

    def executor(
        self, chart: PrincipalComponents, queries: Array, train: Array, dev: Array
    ) -> Fitting[FittedMap]:
        """Train on (entity, query) pairs of standardised responses."""
        config, asked = self._config, torch.tensor(queries).float()
        with self._trainer.seeded("executor"):
            network = QueryExecutor(config.rank, asked, train.shape[2], config.width)
        network.to(self._trainer.device)
        coordinates, responses = (tensor_for(network, a) for a in (chart.project(train), train))

        def loss(entity: Tensor, query: Tensor) -> Tensor:
            predicted = network.respond(coordinates[entity], network.queries[query])
            return nn.functional.mse_loss(predicted, responses[entity, query])

        def draw(rng: np.random.Generator, count: int) -> Array:
            return rng.integers(np.array(train.shape[:2])[:, None], size=(count, 2, _BATCH))

        def dev_error(execute: Map) -> float:
            return float(np.mean((execute(chart.project(dev)) - dev) ** 2) / np.mean(dev**2))

        return self._train(("executor", ""), network, loss, draw, dev_error)

    def set_encoder(
        self,
        name: tuple[str, str],
        queries: Array,
        train: Array,
        targets: Array,
        spread: Array,
        dev_error: Callable[[Map], float],
    ) -> Fitting[FittedMap]:
        """Train on coordinates, each weighted by how much of the response it carries."""
        config, asked = self._config, torch.tensor(queries).float()
        with self._trainer.seeded(" ".join(name)):
            network = SetEncoder(train.shape[2], asked, config.rank, config.width)
        network.to(self._trainer.device)
        inputs, wanted = tensor_for(network, train), tensor_for(network, targets)
        weight = tensor_for(network, spread / np.linalg.norm(spread))

        def loss(batch: Tensor) -> Tensor:
            return ((network(inputs[batch]) - wanted[batch]) * weight).square().sum(dim=1).mean()

        def draw(rng: np.random.Generator, count: int) -> list[tuple[Array]]:
            return [(rng.permutation(len(train))[:_BATCH],) for _ in range(count)]

        return self._train(name, network, loss, draw, dev_error)

    def _train(
        self,
        name: tuple[str, str],
        network: nn.Module,
        loss: Callable[..., Tensor],
        draw: Callable[[np.random.Generator, int], Iterable[Any]],
        dev_error: Callable[[Map], float],
    ) -> Fitting[FittedMap]:
        @torch.no_grad()
        def apply(inputs: Array) -> Array:
            return network(tensor_for(network, inputs)).double().cpu().numpy()

        learner = Autograd(network, loss, _WEIGHT_DECAY)
        schedule = Schedule(self._config.updates, _LEARNING_RATE, _CHECKS)
        trained = yield from self._trainer.fit(
            name[0], learner, draw, lambda: dev_error(apply), schedule, name[1]
        )
        return FittedMap(apply, trained.weights, trained.updates, {"step": trained.chosen_step})
