"""Train a torch world model, and test its object permanence.  Run: python tracker.py"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

import worldlab


class Tracker(nn.Module):
    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.memory, self.head = nn.GRU(3, width, batch_first=True), nn.Linear(width, 2)

    def track(self, data: Mapping[str, Tensor]) -> Tensor:
        seen = torch.cat([data["observations"], data["visible"][..., None]], dim=-1)
        return self.head(self.memory(seen)[0])

    def fit(self, train: Mapping[str, Tensor], dev: Mapping[str, Tensor]) -> int:
        optimiser = torch.optim.Adam(self.parameters(), 0.01)
        for _ in range(300):
            optimiser.zero_grad()
            (self.track(train) - train["state"][..., :2]).square().mean().backward()
            optimiser.step()
        return 300


if __name__ == "__main__":
    results = worldlab.evaluate(
        "permanence", model=Tracker(), train=True, preset="quick", seeds=[0]
    )
    print(
        results.query("metric == 'hidden_error' and axis == condition == ''")[["method", "value"]]
    )
