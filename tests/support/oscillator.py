"""A driven linear oscillator as episodes, and models of it whose scores are known."""

import numpy as np

import worldlab

TURN = 0.3
A = np.array([[np.cos(TURN), np.sin(TURN)], [-np.sin(TURN), np.cos(TURN)]])
B = np.array([0.0, 0.2])


def rolled(start, actions, gain=1.0):
    """The states (row, step, 2) after each of the actions (row, step, 1)."""
    states = [start]
    for action in actions.swapaxes(0, 1):
        states.append(gain * states[-1] @ A.T + action * B)
    return np.stack(states[1:], axis=1)


def arrays(episodes=20, steps=40):
    rng = np.random.default_rng(0)
    start, actions = rng.normal(size=(episodes, 2)), rng.normal(size=(episodes, steps - 1, 1))
    return np.concatenate([start[:, None], rolled(start, actions)], axis=1), actions


def episodes(observe=lambda states: states, count=20, steps=40, **others):
    states, actions = arrays(count, steps)
    state = {"x": states[..., 0], "v": states[..., 1]}
    given = {"actions": actions, "state": state, "step_s": TURN, "name": "oscillator"} | others
    return worldlab.Episodes(observe(states), **given, synthetic=True)


def drawn(states):
    """Frames of 12 × 12, in which a spot stands at (x, v)."""
    axis = np.linspace(-4, 4, 12)
    across, down = (np.exp(-((axis - states[..., i, None]) ** 2) / 2) for i in (0, 1))
    return (255 * down[..., None, None] * across[..., None, :, None]).astype(np.uint8)


def energy(state):
    return (state["x"] ** 2 + state["v"] ** 2) / 2


def future_actions(data):
    return data["actions"][:, data["observations"].shape[1] - 1 :]


class Exact:
    trained_on = "elsewhere"

    def predict(self, data):
        return rolled(data["observations"][:, -1], future_actions(data))


class Copies:
    trained_on = "elsewhere"

    def predict(self, data):
        return data["observations"][:, -1:].repeat(future_actions(data).shape[1], axis=1)


class Rotated(Exact):
    """Exact, in five dimensions whose axes are not the state's."""

    predicts = "latent"
    basis = np.linalg.qr(np.random.default_rng(1).normal(size=(5, 2)))[0].T

    def encode(self, data):
        return data["observations"] @ self.basis

    def predict(self, data):
        return super().predict(data) @ self.basis
