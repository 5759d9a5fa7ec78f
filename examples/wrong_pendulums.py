"""Pendulum's equations with one thing wrong. How well does each predict, and how well plan?"""

from dataclasses import dataclass

import numpy as np

import worldlab


@dataclass
class Pendulum:
    gravity: float = 15
    torque: float = 3
    friction: float = 0

    def predict(self, data: dict[str, np.ndarray]) -> np.ndarray:
        context = data["observations"].shape[1]
        cosine, sine, speed = data["observations"][:, -1].T
        angle, steps = np.arctan2(sine, cosine), []
        for action in data["actions"][:, context - 1 :, 0].T:
            push = self.gravity * np.sin(angle) + self.torque * action - self.friction * speed
            speed = np.clip(speed + 0.05 * push, -8, 8)
            angle = angle + 0.05 * speed
            steps.append(np.stack([np.cos(angle), np.sin(angle), speed], axis=1))
        return np.stack(steps, axis=1)


def upright(state: np.ndarray, torque: np.ndarray) -> np.ndarray:
    cosine, sine, speed = np.asarray(state).T
    return -(np.arctan2(sine, cosine) ** 2 + 0.1 * speed**2 + 0.001 * torque[:, 0] ** 2)


MODELS = {
    "true": Pendulum(),
    "weak gravity": Pendulum(gravity=14),
    "friction": Pendulum(friction=1),
    "doubled torque": Pendulum(torque=6),
    "ignored torque": Pendulum(torque=0),
    "reversed torque": Pendulum(torque=-3),
}

if __name__ == "__main__":
    for test, config in (("open-loop", {}), ("planning", {}), ("planning", {"reward": upright})):
        config |= {"learned": {"updates": 0}}
        worldlab.evaluate(
            test,
            MODELS,
            env="Pendulum-v1",
            config=config,
            seeds=range(3),
            study="wrong",
            version="1",
        )
