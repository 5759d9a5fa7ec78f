"""The handcrafted predictors. Each is written as a user's model would be."""

import numpy as np

from ...models.protocols import Data
from ...numerics.arrays import Array
from .physics import INPUTS, STEP_S, advance


class LastSeen:
    """Where it last was; the middle of the square if it has not been seen."""

    reads = ("observations", "visible")
    train_units = train_updates = 0
    extrapolates = False

    def track(self, data: Data) -> Array:
        observations, visible = data["observations"], data["visible"][..., None]
        position, step = np.full_like(observations[:, 0], 0.5), np.zeros_like(observations[:, 0])
        path = []
        for t in range(visible.shape[1]):
            if self.extrapolates and t:
                step = np.where(
                    visible[:, t] & visible[:, t - 1], observations[:, t] - position, step
                )
            position = np.where(visible[:, t], observations[:, t], position + step)
            path.append(position)
        return np.stack(path, axis=1)


class ConstantVelocity(LastSeen):
    """Straight on from its last two sightings."""

    extrapolates = True


class Kalman:
    """A linear filter on each axis that knows the actions; with `walls`, it bounces too.

    `fit` chooses the unexplained acceleration by the likelihood of the visible frames.
    """

    reads = INPUTS
    train_updates = 0

    def __init__(self, noise: float, *, walls: bool) -> None:
        self.variance, self.walls, self.disturbance = max(noise, 1e-6) ** 2, walls, 0.1

    def fit(self, train: Data, dev: Data) -> None:
        def surprise(disturbance: float) -> float:
            self.disturbance = disturbance
            mean, std = self.track(train)
            variance = std**2 + self.variance
            return ((train["observations"] - mean) ** 2 / variance + np.log(variance))[
                train["visible"]
            ].mean()

        self.disturbance = min(np.logspace(-2.5, 1, 15), key=surprise)

    def track(self, data: Data) -> tuple[Array, Array]:
        """At each step, the prediction from the frames before it."""
        observations, visible = data["observations"], data["visible"]
        state = np.tile([0.5, 0.5, 0.0, 0.0], (len(visible), 1))
        # Covariances (row, axis, 2, 2) of position and velocity, starting as wide as the square.
        covariance = np.tile(np.eye(2) / 12, (len(visible), 2, 1, 1))
        motion, kick = (
            np.array([[1, STEP_S], [0, 1]]),
            self.disturbance * np.array([STEP_S**2, STEP_S]),
        )
        means, variances = [], []
        for t in range(visible.shape[1]):
            means.append(state[:, :2])
            variances.append(covariance[..., 0, 0])
            gain = (
                covariance[..., 0]
                / (covariance[..., :1, 0] + self.variance)
                * visible[:, t, None, None]
            )
            correction = gain * (observations[:, t] - state[:, :2])[..., None]
            state = state + correction.swapaxes(1, 2).reshape(-1, 4)
            covariance = covariance - gain[..., None] * covariance[..., None, 0, :]

            velocity = state[:, 2:] + data["actions"][:, t] * STEP_S
            free = np.concatenate([state[:, :2] + velocity * STEP_S, velocity], axis=1)
            # A bounce turns both position and velocity, which leaves their covariance as it is.
            state = advance(state, data["actions"][:, t]) if self.walls else free
            covariance = motion @ covariance @ motion.T + np.outer(kick, kick)
        return np.stack(means, axis=1), np.sqrt(np.stack(variances, axis=1))


class TrueState:
    """The oracle: it reads the true positions that it is asked to predict."""

    reads = ("true_state",)
    train_units = train_updates = 0

    def track(self, data: Data) -> Array:
        return data["true_state"][..., :2]
