"""A NumPy model that knows the point mass's physics, and learns the effect of an action.

worldlab run constraints --set model=physics:Physics
"""

from collections.abc import Mapping

import numpy as np

Data = Mapping[str, np.ndarray]
STEP = 0.1


class Physics:
    predicts = "state"
    reads = ("observations", "visible", "actions", "regime")
    gain = 1.0

    def step(self, state: np.ndarray, action: np.ndarray, data: Data) -> np.ndarray:
        damping, bounce = data["regime"].T[..., None] if "regime" in data else (1, 1)
        velocity = (state[:, 2:] + self.gain * action * STEP) * damping
        position = state[:, :2] + velocity * STEP
        turned = np.where((position < 0) | (position > 1), -bounce * velocity, velocity)
        return np.hstack([1 - abs(1 - abs(position)), turned])

    def encode(self, data: Data) -> np.ndarray:
        """Predict each state, and correct it by what is seen."""
        state, states = np.tile([0.5, 0.5, 0, 0], (len(data["visible"]), 1)), []
        streak = np.zeros((len(state), 1))
        for t, visible in enumerate(data["visible"].T[..., None]):
            state = self.step(state, data["actions"][:, t - 1], data) if t else state
            streak = np.minimum(streak + 1, 5) * visible
            miss = (data["observations"][:, t] - state[:, :2]) * visible
            # The gains of a straight line fitted to the last `streak` frames.
            span = np.maximum(streak * (streak + 1), 1)
            state = state + np.hstack(
                [miss * (4 * streak - 2) / span, miss * (streak > 1) * 6 / span / STEP]
            )
            states.append(state)
        return np.stack(states, axis=1)

    def track(self, data: Data) -> np.ndarray:
        return self.encode(data)

    def predict(self, data: Data) -> np.ndarray:
        states = [self.encode(data)[:, -1]]
        for action in data["actions"][:, data["visible"].shape[1] - 1 :].swapaxes(0, 1):
            states.append(self.step(states[-1], action, data))
        return np.stack(states[1:], axis=1)

    def fit(self, train: Data, dev: Data) -> None:
        """The median, since a bounce is no effect of the action."""
        actions = train["actions"]
        if (pushed := actions != 0).any():
            changes = np.diff(train["state"][..., 2:], axis=1)
            self.gain = np.median(changes[pushed] / actions[pushed]) / STEP
