import numpy as np
from pendulum import Pendulum

import worldlab


class IgnoresTorque(Pendulum):
    def predict(self, data: dict[str, np.ndarray]) -> np.ndarray:
        return super().predict({**data, "actions": 0 * data["actions"]})


def energy(state: np.ndarray) -> np.ndarray:
    cosine, _, speed = np.asarray(state).T
    return speed**2 / 2 + 15 * cosine


if __name__ == "__main__":
    worldlab.evaluate(
        "all",
        {"sound": Pendulum(), "faulty": IgnoresTorque()},
        env="Pendulum-v1",
        config={"invariant": energy},
        preset="quick",
        study="pendulums",
    )
