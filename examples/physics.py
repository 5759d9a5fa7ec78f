"""A NumPy model for all four diagnostics. It knows the physics, and learns an action's effect.

worldlab run constraints --set model=physics:Physics --set model.train=true
"""

from collections.abc import Mapping

import numpy as np

Data = Mapping[str, np.ndarray]

STEP = 0.1


def step(
    state: np.ndarray,
    action: np.ndarray,
    damping: np.ndarray | float = 1,
    bounce: np.ndarray | float = 1,
) -> np.ndarray:
    velocity = (state[..., 2:] + action * STEP) * damping
    position = state[..., :2] + velocity * STEP
    inside = 1 - abs(1 - abs(position))
    turned = np.where((position < 0) | (position > 1), -bounce * velocity, velocity)
    return np.concatenate([inside, turned], axis=-1)


class Physics:
    supervision = ("randomised",)  # the logged actions are confounded
    slope = 0.0

    def encode(self, data: Data) -> np.ndarray:
        """Predict each state, and correct it by what is seen."""
        state, states = np.tile([0.5, 0.5, 0, 0], (len(data["visible"]), 1)), []
        streak = np.zeros((len(state), 1))
        for t, visible in enumerate(data["visible"].T[..., None]):
            streak = np.minimum(streak + 1, 5) * visible
            miss = (data["observations"][:, t] - state[:, :2]) * visible
            # The gains of a straight line fitted to the last `streak` frames.
            span = np.maximum(streak * (streak + 1), 1)
            state = state + np.hstack(
                [miss * (4 * streak - 2) / span, miss * (streak > 1) * 6 / span / STEP]
            )
            states.append(state)
            state = step(state, data["actions"][:, t])
        return np.stack(states, axis=1)

    def track(self, data: Data) -> np.ndarray:
        return self.encode(data)[..., :2]

    def rollout(self, data: Data) -> np.ndarray:
        states = [data["start"]]
        for action in data["actions"].swapaxes(0, 1):
            states.append(step(states[-1], action, *data["regime"].T[..., None]))
        return np.stack(states[1:], axis=1)

    def fit(self, train: Data, dev: Data) -> None:
        if "randomised" in train:
            _, action, change = train["randomised"].T
            self.slope = np.polyfit(action, change, 1)[0]

    def respond(self, data: Data) -> np.ndarray:
        return self.slope * data["action"]
