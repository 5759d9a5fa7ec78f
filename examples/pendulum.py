import numpy as np

import worldlab


class Pendulum:  # Gymnasium's own equations
    def predict(self, data: dict[str, np.ndarray]) -> np.ndarray:
        context = data["observations"].shape[1]
        cosine, sine, speed = data["observations"][:, -1].T
        angle, steps = np.arctan2(sine, cosine), []
        for torque in data["actions"][:, context - 1 :, 0].T:
            speed = np.clip(speed + 0.05 * (15 * np.sin(angle) + 3 * torque), -8, 8)
            angle = angle + 0.05 * speed
            steps.append(np.stack([np.cos(angle), np.sin(angle), speed], axis=1))
        return np.stack(steps, axis=1)


if __name__ == "__main__":
    worldlab.evaluate("open-loop", Pendulum(), env="Pendulum-v1", preset="quick", study="mine")
