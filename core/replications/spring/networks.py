"""The executors as plain torch modules, with the losses that `fast_training.py` must match."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ...numerics.arrays import Array
from ...worlds.elastoplastic import ACTIONS
from .config import Activation, OdeSettings, ProgramSettings, StepSettings
from .population import padded

STATE = 3
SUBSTEPS = 2


def perceptron(inputs: int, width: int, outputs: int, activation: Activation) -> nn.Sequential:
    """A perceptron with two hidden layers."""
    bend = {"relu": nn.ReLU, "tanh": nn.Tanh, "silu": nn.SiLU}[activation]
    return nn.Sequential(
        nn.Linear(inputs, width), bend(), nn.Linear(width, width), bend(), nn.Linear(width, outputs)
    )


class Stepping(nn.Module):
    """The same update of the state at every step."""

    layers: nn.Sequential

    def advance(self, state: Tensor, drive: Tensor) -> Tensor:
        """The state (row, 3) one step on, under (coordinate, force) (row, rank + 1)."""
        raise NotImplementedError

    def forward(self, state: Tensor, drive: Tensor) -> Tensor:
        """From `state` (row, 3) under (coordinate, force) (step, row, rank + 1): (step, row, 3)."""
        states = []
        for now in drive:
            state = self.advance(state, now)
            states.append(state)
        return torch.stack(states)

    def loss(
        self,
        before: Tensor,
        after: Tensor,
        start: Tensor,
        drive: Tensor,
        wanted: Tensor,
        weight: Tensor,
    ) -> Tensor:
        """The mean squared error of single transitions, if any, plus that of rollouts, weighted."""
        loss = (weight * (self(start, drive) - wanted).square()).sum()
        if len(before):
            reached = self.advance(before[:, :STATE], before[:, STATE:])
            loss = loss + nn.functional.mse_loss(reached, after)
        return loss


class SharedStep(Stepping):
    """A residual update: state += f(state, coordinate, force)."""

    def __init__(self, settings: StepSettings, rank: int) -> None:
        super().__init__()
        self.layers = perceptron(STATE + rank + 1, settings.width, STATE, settings.activation)

    def advance(self, state: Tensor, drive: Tensor) -> Tensor:
        return state + self.layers(torch.cat([state, drive], dim=1))


class SharedOde(Stepping):
    """Midpoint steps along the field f(state, coordinate) + L·(state, coordinate, force)."""

    def __init__(self, settings: OdeSettings, rank: int, step_s: float) -> None:
        super().__init__()
        self.layers = perceptron(STATE + rank, settings.width, STATE, settings.activation)
        self.linear = nn.Linear(STATE + rank + 1, STATE, bias=False)
        self.substep_s = step_s / SUBSTEPS

    def advance(self, state: Tensor, drive: Tensor) -> Tensor:
        for _ in range(SUBSTEPS):
            middle = state + self.substep_s / 2 * self._field(state, drive)
            state = state + self.substep_s * self._field(middle, drive)
        return state

    def _field(self, state: Tensor, drive: Tensor) -> Tensor:
        inputs = torch.cat([state, drive], dim=1)
        return self.layers(inputs[:, :-1]) + self.linear(inputs)


class WholeProgram(nn.Module):
    """A GRU reads the program; its last state and the coordinate give the whole response."""

    def __init__(self, settings: ProgramSettings, rank: int, outputs: int) -> None:
        super().__init__()
        self.reader = nn.GRU(len(ACTIONS), settings.memory, batch_first=True)
        self.layers = perceptron(
            settings.memory + rank, settings.width, outputs, settings.activation
        )

    def forward(self, words: Tensor, coordinates: Tensor) -> Tensor:
        """`words` (row, action, 3) are one-hot, and padded with zeros."""
        last = words.sum(dim=(1, 2)).long() - 1
        memory = self.reader(words)[0][torch.arange(len(words)), last]
        return self.layers(torch.cat([memory, coordinates], dim=1))

    def loss(self, words: Tensor, which: Tensor, coordinates: Tensor, wanted: Tensor) -> Tensor:
        """Mean squared error; row i is under the program `words[which[i]]`."""
        return nn.functional.mse_loss(self(words[which], coordinates), wanted)


def spell_out(programs: Sequence[str]) -> Array:
    """Programs as `WholeProgram` reads them."""
    letters = np.eye(len(ACTIONS), dtype=np.float32)
    return padded([letters[[ACTIONS.index(action) for action in program]] for program in programs])
