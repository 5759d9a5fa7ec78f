"""The baselines that know this world. Each is written as a user's model would be."""

from collections.abc import Mapping

import numpy as np

from ...numerics.arrays import Array
from ...numerics.linear import Ridge
from .physics import STEP_S, advance, read_state, roll

KALMAN, WALLS_AND_ACTIONS, PHASES = "kalman", "walls-and-actions", "phases"

Data = Mapping[str, Array]


def phases(positions: Array) -> Array:
    """The handcrafted encoder: cosines and sines of the positions."""
    return np.concatenate([np.cos(2 * np.pi * positions), np.sin(2 * np.pi * positions)], axis=1)


class Kalman:
    """A linear filter on each axis that knows the actions; with `walls`, it bounces too.

    `fit` chooses the unexplained acceleration by the likelihood of the visible frames.
    """

    predicts, supervision, train_updates = "state", (), 0

    def __init__(self, noise: float, *, walls: bool) -> None:
        self.variance, self.walls, self.disturbance = max(noise, 1e-6) ** 2, walls, 0.1

    def fit(self, train: Data, dev: Data) -> None:
        def surprise(disturbance: float) -> float:
            self.disturbance = disturbance
            mean, std = (each[..., :2] for each in self.track(train))
            variance = std**2 + self.variance
            each = (train["observations"] - mean) ** 2 / variance + np.log(variance)
            return float(each[train["visible"]].mean())

        self.disturbance = min(np.logspace(-2.5, 1, 15), key=surprise)

    def predict(self, data: Data) -> tuple[Array, Array]:
        """As if the mass were hidden from the end of the context on."""
        context = data["visible"].shape[1]
        unseen = (0, data["actions"].shape[1] + 1 - context)
        mean, std = self.track(
            {
                "observations": np.pad(data["observations"], [(0, 0), unseen, (0, 0)]),
                "visible": np.pad(data["visible"], [(0, 0), unseen]),
                "actions": data["actions"],
            }
        )
        return mean[:, context:], std[:, context:]

    def track(self, data: Data) -> tuple[Array, Array]:
        """At each step, the prediction from the frames before it."""
        observations, visible, actions = data["observations"], data["visible"], data["actions"]
        states = [np.tile([0.5, 0.5, 0.0, 0.0], (len(visible), 1))]
        # Of position and velocity, and alike on both axes. It starts as wide as the square.
        covariances = [np.tile(np.eye(2) / 12, (len(visible), 1, 1))]
        motion = np.array([[1, STEP_S], [0, 1]])
        kick = self.disturbance * np.array([STEP_S**2, STEP_S])
        for t in range(visible.shape[1] - 1):
            state, covariance = states[-1], covariances[-1]
            gain = covariance[..., 0] / (covariance[:, :1, 0] + self.variance) * visible[:, t, None]
            surprise = observations[:, t] - state[:, :2]
            state = state + (gain[..., None] * surprise[:, None]).reshape(-1, 4)
            covariance = covariance - gain[..., None] * covariance[:, None, 0]
            velocity = state[:, 2:] + actions[:, t] * STEP_S
            free = np.concatenate([state[:, :2] + velocity * STEP_S, velocity], axis=1)
            # A bounce turns both position and velocity, which leaves their covariance as it is.
            states.append(advance(state, actions[:, t]) if self.walls else free)
            covariances.append(motion @ covariance @ motion.T + np.outer(kick, kick))
        variances = np.stack(covariances, axis=1).diagonal(axis1=-2, axis2=-1)
        return np.stack(states, axis=1), np.sqrt(variances).repeat(2, axis=-1)


class LinearMap:
    """One affine step, fitted by ridge regression to unforced paths from the training starts."""

    predicts, reads, train_updates = "state", ("observations", "actions"), 0

    def __init__(self, damping: float = 1) -> None:
        self._damping = damping

    def fit(self, train: Data, dev: Data) -> None:
        def pairs(states: Array) -> tuple[Array, Array]:
            paths = roll(states[:, 0], states.shape[1] - 1, self._damping)
            return paths[:, :-1].reshape(-1, 4), paths[:, 1:].reshape(-1, 4)

        before, after = pairs(dev["state"])
        self.step = Ridge.choose(
            *pairs(train["state"]), lambda fit: float(np.mean((fit(before) - after) ** 2))
        )

    def predict(self, data: Data) -> Array:
        states = [read_state(data["observations"])[:, -1]]
        for _ in range(data["actions"].shape[1] + 1 - data["observations"].shape[1]):
            states.append(self.step(states[-1]))
        return np.stack(states[1:], axis=1)
