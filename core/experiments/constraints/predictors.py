"""The handcrafted predictors. Each is written as a user's model would be."""

import numpy as np

from ...models.protocols import Data
from ...numerics.arrays import Array
from ...numerics.linear import Ridge


class TrueIntegrator:
    """The simulator's own path: its residual is zero by identity, and proves nothing."""

    reads = ("true_state",)
    train_units = train_updates = 0

    def rollout(self, data: Data) -> Array:
        return data["true_state"][:, 1:]


class NoChange:
    """Keeps its energy by never moving, which shows that the law alone is a weak test."""

    reads = ("start", "actions")
    train_units = train_updates = 0

    def rollout(self, data: Data) -> Array:
        return data["start"][:, None].repeat(data["actions"].shape[1], axis=1)


class LinearMap:
    """One affine step, fitted by ridge regression."""

    reads = ("start", "actions")
    supervision = ("true_state",)
    train_updates = 0

    def fit(self, train: Data, dev: Data) -> None:
        (before, after), (dev_before, dev_after) = (
            (data["true_state"][:, :-1].reshape(-1, 4), data["true_state"][:, 1:].reshape(-1, 4))
            for data in (train, dev)
        )
        self.step = Ridge.choose(
            before, after, lambda fit: float(np.mean((fit(dev_before) - dev_after) ** 2))
        )

    def rollout(self, data: Data) -> Array:
        states = [data["start"]]
        for _ in range(data["actions"].shape[1]):
            states.append(self.step(states[-1]))
        return np.stack(states[1:], axis=1)
