"""The torch executor and compiler."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from ..arrays import Array
from ..experiment import Context
from ..linear import Chart
from .config import SensorConfig
from .models import Fitted

_BATCH = 256
_LEARNING_RATE = 3e-3
_WEIGHT_DECAY = 0.1
_DROPOUT = 0.3
_CHECKS = 60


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


def fit_executor(
    config: SensorConfig, context: Context, chart: Chart, queries: Array, train: Array, dev: Array
) -> Fitted:
    """Train on (entity, query) pairs of standardised responses."""
    _seed(context, "executor")
    network = QueryExecutor(config.rank, _tensor(queries, "cpu"), train.shape[2], config.width)
    coordinates, responses = (_tensor(a, context.device) for a in (chart.project(train), train))

    def loss() -> Tensor:
        entity, query = (torch.randint(size, (_BATCH,)) for size in train.shape[:2])
        predicted = network.respond(coordinates[entity], network.queries[query])
        return nn.functional.mse_loss(predicted, responses[entity, query])

    def dev_error(execute: Callable[[Array], Array]) -> float:
        return float(np.mean((execute(chart.project(dev)) - dev) ** 2) / np.mean(dev**2))

    return _train(network, loss, dev_error, config.updates, context.device)


def fit_set_encoder(
    config: SensorConfig,
    context: Context,
    channel: str,
    queries: Array,
    train: Array,
    targets: Array,
    spread: Array,
    dev_error: Callable[[Callable[[Array], Array]], float],
) -> Fitted:
    """Train on coordinates, each weighted by how much of the response it carries."""
    _seed(context, channel)
    network = SetEncoder(train.shape[2], _tensor(queries, "cpu"), config.rank, config.width)
    inputs, wanted, weight = (
        _tensor(array, context.device)
        for array in (train, targets, spread / np.linalg.norm(spread))
    )

    def loss() -> Tensor:
        batch = torch.randperm(len(inputs))[:_BATCH]
        error = (network(inputs[batch]) - wanted[batch]) * weight
        return error.square().sum(dim=1).mean()

    return _train(network, loss, dev_error, config.updates, context.device)


def _seed(context: Context, purpose: str) -> None:
    torch.manual_seed(int(context.rng(purpose).integers(2**63)))


def _tensor(array: Array, device: str) -> Tensor:
    return torch.as_tensor(array, dtype=torch.float32, device=device)


def _train(
    network: nn.Module,
    loss: Callable[[], Tensor],
    dev_error: Callable[[Callable[[Array], Array]], float],
    updates: int,
    device: str,
) -> Fitted:
    """AdamW on a cosine schedule, ending on the checkpoint with the least dev error."""

    @torch.no_grad()
    def apply(inputs: Array) -> Array:
        return network.eval()(_tensor(inputs, device)).double().cpu().numpy()

    network.to(device)
    optimiser = torch.optim.AdamW(
        network.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, updates)
    curve, least, best, best_step = [], math.inf, network.state_dict(), updates
    for step in range(1, updates + 1):
        network.train()
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
        schedule.step()
        if step % max(updates // _CHECKS, 1) == 0 or step == updates:
            error = dev_error(apply)
            curve.append((step, error))
            if error < least:
                least, best_step = error, step
                best = {name: value.clone() for name, value in network.state_dict().items()}
    network.load_state_dict(best)
    weights = {name: value.cpu().numpy() for name, value in best.items()}
    return Fitted(apply, weights, updates, curve, {"step": best_step})
