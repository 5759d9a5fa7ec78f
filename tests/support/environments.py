"""Models of Gymnasium's environments whose scores are known, and environments with faults."""

import gymnasium
import numpy as np

from tests.support import oscillator
from tests.support.oscillator import future_actions


class Pendulum:
    """Gymnasium's own equations, with the torque multiplied by `gain`."""

    def __init__(self, gain=1.0, g=10.0):
        self.gain, self.g = gain, g

    def predict(self, data):
        cosine, sine, speed = data["observations"][:, -1].T.astype(float)
        angle, steps = np.arctan2(sine, cosine), []
        for torque in future_actions(data)[..., 0].T:
            pull = 1.5 * self.g * np.sin(angle) + 3 * self.gain * torque
            speed = np.clip(speed + 0.05 * pull, -8, 8)
            angle = angle + 0.05 * speed
            steps.append(np.stack([np.cos(angle), np.sin(angle), speed], axis=1))
        return np.stack(steps, axis=1)


class Simulated:
    """Any environment as its own model: `place` puts it in the state that an observation shows."""

    def __init__(self, name, place, act=lambda action: action):
        self.name, self.place, self.act = name, place, act

    def predict(self, data):
        env, futures = gymnasium.make(self.name).unwrapped, []
        for seen, actions in zip(data["observations"][:, -1], future_actions(data), strict=True):
            env.reset(seed=0)
            self.place(env, seen)
            futures.append([env.step(self.act(action))[0] for action in actions])
        return np.array(futures)


class Oscillator(gymnasium.Env):
    """The driven linear oscillator, with `noise` that its seed does not govern."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float64)

    def __init__(self, noise=0.0, gain=1.0):
        self.noise, self.gain = noise, gain

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.normal(size=2)
        return self.state, {}

    def step(self, action):
        self.state = oscillator.A @ self.state + self.gain * action * oscillator.B
        self.state += self.noise * np.random.default_rng().normal(size=2)
        return self.state, 0.0, False, False, {}

    def render(self):
        return oscillator.drawn(self.state).repeat(3, axis=-1)
