"""Twelve small models of Pendulum that differ in size and training. Which test predicts planning?

python dozen_models.py [SEEDS]

Every setting here was fixed before any model was scored.
"""

import itertools
import sys
from collections.abc import Mapping

import gymnasium
import numpy as np
import torch
from torch import Tensor, nn

import worldlab

Data = Mapping[str, Tensor]

STUDY, ENV = "dozen", "Pendulum-v1"
WIDTHS, UPDATES = (8, 24, 72), (30, 120, 480, 1920)
EPISODES, STEPS = 40, 100


class Model(nn.Module):
    """It adds to the observation a change, which it computes from its encoding and the torque."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("scale", torch.tensor([1.0, 1.0, 4.0]))
        self.encoder = nn.Sequential(nn.Linear(3, width), nn.SiLU())
        self.change = nn.Sequential(nn.Linear(width + 1, width), nn.SiLU(), nn.Linear(width, 3))

    def encode(self, data: Data) -> Tensor:
        return self.encoder(data["observations"] / self.scale)

    def step(self, seen: Tensor, torque: Tensor) -> Tensor:
        inputs = torch.cat([self.encode({"observations": seen}), torque], dim=-1)
        return seen + 0.2 * self.scale * self.change(inputs)

    def predict(self, data: Data) -> Tensor:
        steps = [data["observations"][:, -1:]]
        for torque in data["actions"][:, data["observations"].shape[1] - 1 :].split(1, dim=1):
            steps.append(self.step(steps[-1], torque))
        return torch.cat(steps[1:], dim=1)


def energy(state: np.ndarray) -> np.ndarray:
    cosine, _, speed = np.asarray(state).T
    return speed**2 / 2 + 15 * cosine


def transitions() -> list[Tensor]:
    """Observations, random torques, and what followed. No test resets with so small a seed."""
    env, rows = gymnasium.make(ENV), []
    env.action_space.seed(0)
    for episode in range(EPISODES):
        seen, _ = env.reset(seed=episode)
        for _ in range(STEPS):
            after, *_ = env.step(torque := env.action_space.sample())
            rows.append((seen, torque, seen := after))
    return [torch.tensor(np.array(each)) for each in zip(*rows, strict=True)]


def train(data: list[Tensor], width: int, updates: int, seed: int) -> None:
    config = {"width": width, "updates": updates}
    with worldlab.track(STUDY, config, seed=seed, synthetic=True) as run:
        torch.manual_seed(seed)
        model = Model(width)
        optimiser = torch.optim.Adam(model.parameters(), 0.01)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, updates)
        for rows in torch.randint(len(data[0]), (updates, 128)):
            seen, torque, after = (each[rows] for each in data)
            optimiser.zero_grad()
            ((model.step(seen, torque) - after) / model.scale).square().mean().backward()
            optimiser.step()
            schedule.step()
        run.budget(train_units=EPISODES, updates=updates)
        settings = {"invariant": energy, "learned": {"updates": 0}}
        run.evaluate("all", model, env=ENV, config=settings, preset="quick")


if __name__ == "__main__":
    data, seeds = transitions(), range(int(sys.argv[1]) if sys.argv[1:] else 3)
    for width, updates, seed in itertools.product(WIDTHS, UPDATES, seeds):
        train(data, width, updates, seed)
