"""One training loop: Adam on a cosine schedule, the checkpoint chosen on dev, and resumable."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from ..contract.experiment import Context
from ..contract.records import CurvePoint, Fitting
from ..numerics.arrays import Array, Bundle, section, sections

MAX_GRADIENT_NORM = 1.0
FINAL_RATE = 0.01
SAVE_SECONDS = 10.0


@contextmanager
def one_thread() -> Iterator[None]:
    """torch on a single thread, and afterwards on as many as before."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class Learner(Protocol):
    """Something that takes clipped Adam steps on a network."""

    network: nn.Module

    def update(self, batch: Any, rate: float) -> float:
        """Take one step, and return the loss before it."""

    def moments(self) -> dict[str, Array]:
        """A copy of the optimiser's state."""

    def restore(self, moments: Mapping[str, Array]) -> None:
        """The inverse of `moments`."""


class Autograd:
    """The plain learner, for any device. `loss` takes a batch's arrays as tensors."""

    def __init__(
        self, network: nn.Module, loss: Callable[..., Tensor], weight_decay: float = 0.0
    ) -> None:
        self.network, self._loss = network, loss
        self._parameters = list(network.parameters())
        kind = torch.optim.AdamW if weight_decay else torch.optim.Adam
        self._optimiser = kind(self._parameters, weight_decay=weight_decay)

    def update(self, batch: Iterable[Array], rate: float) -> float:
        self._optimiser.param_groups[0]["lr"] = rate
        self._optimiser.zero_grad()
        device = self._parameters[0].device
        loss = self._loss(*(torch.as_tensor(array, device=device) for array in batch))
        loss.backward()
        nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM)
        self._optimiser.step()
        return loss.item()

    def moments(self) -> dict[str, Array]:
        state = self._optimiser.state_dict()["state"]
        return {
            f"{i}.{key}": _array(value) for i, each in state.items() for key, value in each.items()
        }

    def restore(self, moments: Mapping[str, Array]) -> None:
        state: dict[int, dict[str, Tensor]] = {}
        for name, value in moments.items():
            index, key = name.split(".")
            state.setdefault(int(index), {})[key] = torch.tensor(value)
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": state})


@dataclass(frozen=True)
class Schedule:
    """The rate falls along a cosine to 1% of `rate`; dev error is measured `checks` times."""

    updates: int
    rate: float
    checks: int = 100

    def rate_at(self, step: int) -> float:
        """The learning rate of update `step`, counted from 0."""
        remaining = (1 + math.cos(math.pi * step / self.updates)) / 2
        return self.rate * (FINAL_RATE + (1 - FINAL_RATE) * remaining)


@dataclass(frozen=True)
class Trained:
    """The weights with the least dev error, and the last. After a divergence both are NaN."""

    weights: dict[str, Array]
    last: dict[str, Array]
    chosen_step: int
    updates: int


class Trainer:
    """Trains a run's networks in turn. An attempt that resumes ends on the same numbers."""

    def __init__(self, context: Context, total_updates: int) -> None:
        self._context, self._total, self._done = context, total_updates, 0
        self.device = context.device
        # Another kind of device has another learner, whose state would not fit.
        self._labels = {"device": context.device.partition(":")[0]}
        saved = context.saved
        self._arrays = dict(saved.arrays) if saved and saved.labels == self._labels else {}
        self._saved_at = time.monotonic()

    @contextmanager
    def seeded(self, purpose: str) -> Iterator[None]:
        """torch's generator on a stream of its own, as for building a network."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(int(self._context.rng(purpose).integers(2**63)))
            yield

    def fit(
        self,
        method: str,
        learner: Learner,
        draw: Callable[[np.random.Generator, int], Iterable[Any]],
        dev_error: Callable[[], float],
        schedule: Schedule,
        part: str = "",
    ) -> Fitting[Trained]:
        """Yield learning curves, and leave the network at its chosen checkpoint.

        `draw(rng, count)` gives that many batches. `part` tells one method's networks apart.
        """
        name, suffix, network = f"{method} {part}".strip(), part and f"_{part}", learner.network
        step, chosen, least, best = 0, 0, math.inf, weights_of(network)
        if saved := section(self._arrays, name):
            load_weights(network, section(saved, "last"))
            learner.restore(section(saved, "adam"))
            step, chosen, least = int(saved["step"]), int(saved["chosen"]), float(saved["least"])
            best = section(saved, "best")

        stretch = math.ceil(schedule.updates / schedule.checks)
        while step < schedule.updates and not math.isnan(least):
            count = min(stretch, schedule.updates - step)
            # Each stretch draws from its own stream, so no generator's state needs saving.
            with self.seeded(f"{name} noise {step}"), np.errstate(all="ignore"):
                network.train()
                batches = draw(self._context.rng(f"{name} batches {step}"), count)
                losses = [
                    learner.update(batch, schedule.rate_at(at))
                    for at, batch in enumerate(batches, step)
                ]
                network.eval()
                step, loss, error = step + count, sum(losses) / count, dev_error()
            yield CurvePoint(method, f"loss{suffix}", step, loss)
            yield CurvePoint(method, f"dev_error{suffix}", step, error)
            last = weights_of(network)
            if not math.isfinite(loss):
                # An earlier checkpoint would pass a run that diverged for one that did not.
                print(f"{name} diverged by update {step:,}; its results are NaN.")
                best = last = {key: np.full_like(array, np.nan) for key, array in last.items()}
                load_weights(network, last)
                chosen, least = step, math.nan
            elif error < least or least == math.inf:
                best, chosen, least = last, step, error if error < least else math.inf
            position = {
                "step": np.array(step),
                "chosen": np.array(chosen),
                "least": np.array(least),
            }
            self._keep(
                name, position | sections({"last": last, "best": best, "adam": learner.moments()})
            )
            self._context.progress((self._done + step) / self._total, f"training {name}")

        self._done += schedule.updates
        last = weights_of(network)
        load_weights(network.eval(), best)
        return Trained(best, last, chosen, step)

    def _keep(self, name: str, state: Mapping[str, Array]) -> None:
        self._arrays |= sections({name: state})
        if time.monotonic() - self._saved_at >= SAVE_SECONDS:
            self._context.save(Bundle(dict(self._arrays), self._labels))
            self._saved_at = time.monotonic()


def weights_of(network: nn.Module) -> dict[str, Array]:
    """A copy of a network's weights."""
    return {name: _array(value) for name, value in network.state_dict().items()}


def load_weights(network: nn.Module, weights: Mapping[str, Array]) -> None:
    """Copy weights into a network, in place."""
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})


def size_of(network: nn.Module) -> int:
    """How many numbers training fits."""
    return sum(parameter.numel() for parameter in network.parameters())


def tensor_for(network: nn.Module, array: Array) -> Tensor:
    """An array in the network's precision, on its device."""
    like = next(network.parameters())
    return torch.tensor(array, dtype=like.dtype, device=like.device)


def _array(tensor: Tensor) -> Array:
    return np.array(tensor.detach().cpu().numpy(), order="C")
