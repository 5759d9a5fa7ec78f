import numpy as np

import worldlab


class Straight:
    """It goes straight on from its last two observations, in any world."""

    trained_on = "elsewhere"

    def encode(self, data: dict[str, np.ndarray]) -> np.ndarray:
        seen = data["observations"]
        both = data["visible"] & np.roll(data["visible"], 1, axis=1)
        moves = np.diff(seen, axis=1, prepend=seen[:, :1]) * both[..., None]
        return np.concatenate([seen, moves], axis=-1)

    def predict(self, data: dict[str, np.ndarray]) -> np.ndarray:
        horizon = data["actions"].shape[1] + 1 - data["observations"].shape[1]
        place, move = np.split(self.encode(data)[:, -1:], 2, axis=-1)
        return place + move * np.arange(1, horizon + 1)[:, None]


if __name__ == "__main__":
    print(worldlab.check_model(Straight()))
    worldlab.evaluate("all", Straight(), preset="quick", seeds=[0])
