"""What evaluating adds to a model's own time, and what each further model adds to the baselines'.

python -m benchmarks.evaluation
"""

import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import chdir
from functools import partial
from itertools import count

import numpy as np
import torch
from torch import Tensor, nn

import worldlab

EPISODES, STEPS, REPEATS = 100, 100, 5
# Of `open-loop` as it comes.
WINDOW, CONTEXT, BATCH, SAMPLES = 18, 2, 256, 20


class Wide(nn.Module):
    def __init__(self, width: int, noise: float = 0) -> None:
        super().__init__()
        hidden = [nn.Linear(4, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()]
        self.change, self.noise = nn.Sequential(*hidden, nn.Linear(width, 3)), noise

    def predict(self, data: Mapping[str, Tensor]) -> Tensor:
        states = [data["observations"][:, -1]]
        for action in data["actions"][:, CONTEXT - 1 :].unbind(1):
            state = states[-1] + self.change(torch.cat([states[-1], action], dim=1))
            states.append(state + self.noise * torch.randn_like(state) if self.noise else state)
        return torch.stack(states[1:], dim=1)


class WideLatent(Wide):
    predicts = "latent"

    def encode(self, data: Mapping[str, Tensor]) -> Tensor:
        return data["observations"]


class Trivial:
    def __init__(self, shift: float) -> None:
        self.shift = shift

    def predict(self, data: Mapping[str, np.ndarray]) -> np.ndarray:
        return data["observations"][:, -1:].repeat(WINDOW - CONTEXT, axis=1) + self.shift


def walks() -> worldlab.Episodes:
    rng = np.random.default_rng(0)
    actions = rng.normal(size=(EPISODES, STEPS, 1))
    observations = (actions + rng.normal(size=(EPISODES, STEPS, 3))).cumsum(axis=1)
    splits = {"dev": range(60, 80), "test": range(80, 100)}
    return worldlab.Episodes(observations, actions, name="walks", splits=splits, synthetic=True)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def beside_a_bare_loop(model: Wide) -> str:
    data, steps = walks(), count()
    every = {name: torch.tensor(a) for name, a in data.split("dev").windows(WINDOW)[:].items()}
    parts = (every["observations"][:, :CONTEXT].split(BATCH), every["actions"].split(BATCH))

    @torch.no_grad()
    def bare() -> None:
        for observations, actions in zip(*parts, strict=True):
            for _ in range(SAMPLES if model.noise else 1):
                model.predict({"observations": observations, "actions": actions})

    with worldlab.track("train") as run:

        def evaluate() -> None:
            run.evaluate("open-loop", model, data=data, step=next(steps))

        evaluate()
        pairs = [(seconds(evaluate), seconds(bare)) for _ in range(REPEATS)]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    return f"{ours:.2f} s against {theirs:.2f} s: {ours / theirs:.2f} (target 1.5)"


def ten_beside_one(preset: str) -> str:
    data, databases = walks(), (f"{preset}-{number}.db" for number in count())

    def evaluate(models: int) -> None:
        named = {f"model{number}": Trivial(number) for number in range(models)}
        worldlab.evaluate("open-loop", named, data=data, preset=preset, db=next(databases))

    evaluate(1)  # which imports everything
    pairs = [[seconds(partial(evaluate, models)) for models in (10, 1)] for _ in range(3)]
    ten, one = map(statistics.median, zip(*pairs, strict=True))
    return f"{ten:.2f} s against {one:.2f} s: {ten / one:.2f} (target 2)"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        print("run.evaluate(step=), deterministic:", beside_a_bare_loop(Wide(2048)))
        print("run.evaluate(step=), sampling:", beside_a_bare_loop(Wide(384, noise=0.1)))
        print("run.evaluate(step=), latent:", beside_a_bare_loop(WideLatent(2048)))
        for preset in ("paper", "quick"):
            print(f"Ten trivial models and one, {preset}:", ten_beside_one(preset))
