"""A GRU that gives a Gaussian over the state at each step. It follows `WorldModel`."""

import torch
from torch import Tensor, nn

from ...models.protocols import Data
from ...worlds.point_mass.physics import INPUTS, STEP_S

_LEAST_STD = 1e-3
# Inputs and outputs are scaled by this about the middle of the square, to be of order one.
_GAIN = 3.0


class Recurrent(nn.Module):
    """Reads noisy positions, or is told its first state outright, and then runs on actions."""

    reads = (*INPUTS, "start")
    supervision = ("true_state",)
    trained_with_resets = False

    train_units: int
    train_updates: int

    def __init__(self, memory: int) -> None:
        super().__init__()
        self.reader = nn.GRU(8, memory, batch_first=True)
        self.head = nn.Sequential(nn.Linear(memory, memory), nn.SiLU(), nn.Linear(memory, 8))

    def inputs(self, observations: Tensor, visible: Tensor, actions: Tensor) -> Tensor:
        """Position, velocity by difference, whether each is known, and the action that led here."""
        seen = visible[..., None].to(observations.dtype)
        both = seen * _delayed(seen)
        velocity = (observations - _delayed(observations)) / STEP_S * both
        known = [_GAIN * (observations - 0.5) * seen, _GAIN * velocity, seen, both]
        return torch.cat([*known, _GAIN * _delayed(actions)], dim=-1)

    def told(self, start: Tensor, actions: Tensor) -> Tensor:
        """The inputs of a rollout: the whole state at step 0, and only actions after."""
        blind = self.unseen(actions)
        first = torch.cat(
            [
                _GAIN * (start[:, :2] - 0.5),
                _GAIN * start[:, 2:],
                torch.ones_like(start[:, :2]),
                0 * start[:, :2],
            ],
            1,
        )
        return torch.cat([first[:, None], blind], dim=1)

    def unseen(self, actions: Tensor) -> Tensor:
        """The inputs of the steps that follow these actions, with nothing in view."""
        return nn.functional.pad(_GAIN * actions, (6, 0))

    def forward(self, inputs: Tensor, memory: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The mean and standard deviation of (x, y, vx, vy) at each step."""
        mean, spread = self.head(self.reader(inputs, memory)[0]).chunk(2, dim=-1)
        return mean / _GAIN + mean.new_tensor([0.5, 0.5, 0, 0]), _LEAST_STD + spread.exp() / _GAIN

    def encode(self, data: Data) -> Tensor:
        return self.reader(self.inputs(*(data[name] for name in INPUTS)))[0]

    def imagine(self, data: Data) -> Tensor:
        return self(self.unseen(data["actions"]), data["states"][None])[0][..., :2]

    def track(self, data: Data) -> tuple[Tensor, Tensor]:
        mean, std = self(self.inputs(*(data[name] for name in INPUTS)))
        return mean[..., :2], std[..., :2]

    def rollout(self, data: Data) -> Tensor:
        return self(self.told(data["start"], data["actions"]))[0][:, 1:]


def _delayed(sequence: Tensor) -> Tensor:
    return nn.functional.pad(sequence[:, :-1], (0, 0, 1, 0))
