"""Planning to goals on Pendulum, beside pytorch-mppi with the same network and model steps.

python -m benchmarks.planning [DEVICE]

Both are given their starts and goals. Each replays the environment to a start, plans, acts, and
plans again.
"""

import resource
import statistics
import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import gymnasium
import torch
from torch import Tensor, nn

from worldlab.core.contract.experiment import Context
from worldlab.core.experiments.planning.config import PlanningConfig
from worldlab.core.experiments.planning.scorer import Planning
from worldlab.core.models.under_test import ModelUnderTest
from worldlab.core.settings.config import validate

DEVICE = sys.argv[1] if sys.argv[1:] else "cpu"
REPEATS, TRIALS = 5, 50
SPENT: Counter[str] = Counter()


@contextmanager
def timed(part: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    if DEVICE != "cpu" and part == "model":
        torch.cuda.synchronize()
    SPENT[part] += time.perf_counter() - began


class Network(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = [nn.Linear(4, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()]
        self.layers = nn.Sequential(*hidden, nn.Linear(width, 3))

    def step(self, state: Tensor, action: Tensor) -> Tensor:
        SPENT["steps"] += len(state)
        return state + 0.1 * self.layers(torch.cat([state, action], dim=1))

    def predict(self, data: Mapping[str, Tensor]) -> Tensor:
        with timed("model"):
            states = [data["observations"][:, -1]]
            for action in data["actions"][:, data["observations"].shape[1] - 1 :].unbind(1):
                states.append(self.step(states[-1], action))
            return torch.stack(states[1:], dim=1)


class Clocked(gymnasium.Wrapper):
    def __init__(self) -> None:
        with timed("environment"):
            super().__init__(gymnasium.make("Pendulum-v1"))

    def reset(self, **options: Any) -> Any:
        with timed("environment"):
            return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        began = time.perf_counter()
        found = self.env.step(action)
        SPENT["environment"] += time.perf_counter() - began
        return found


def prepared(width: int, trials: int) -> tuple[Planning, ModelUnderTest]:
    settings = {"env": "__object__:env", "windows": trials}
    config = validate(PlanningConfig, PlanningConfig.as_written(settings, Path()))
    context = Context(0, device=DEVICE, objects={"__object__:env": Clocked})
    scorer, model = Planning.set_up(config, context), ModelUnderTest("net", Network(width), context)
    scorer.harness.grant(model, scorer.harness.inputs)
    return scorer, model


def ours(scorer: Planning, model: ModelUnderTest) -> None:
    list(scorer.take(model))


@torch.no_grad()
def theirs(scorer: Planning, model: ModelUnderTest) -> None:
    from pytorch_mppi import MPPI

    config, env, harness = scorer.config, gymnasium.make("Pendulum-v1"), scorer.harness
    goals = torch.tensor(
        harness.quantities.values[scorer.trials.rows[:, -1]], device=DEVICE
    ).float()
    goal, bound = goals[0].clone(), torch.tensor([2.0], device=DEVICE)
    spreads = torch.tensor(list(harness.spreads.values()), device=DEVICE).float()
    no_cost = torch.zeros(config.candidates, device=DEVICE)
    planner = MPPI(
        model.model.step,
        lambda state, action: no_cost,
        3,
        torch.eye(1, device=DEVICE),
        num_samples=config.candidates,
        horizon=config.horizon,
        device=DEVICE,
        terminal_state_cost=lambda states, _: (
            ((states[..., -1, :] - goal) / spreads).square().mean(-1)
        ),
        u_min=-bound,
        u_max=bound,
        u_per_command=config.horizon,
    )
    for replan in config.replan:
        for start, own in zip(scorer.trials.starts, goals, strict=True):
            goal.copy_(own)
            seen, _ = env.reset(seed=start.seed)
            for action in start.actions:
                seen, *_ = env.step(action)
            for done in range(0, config.horizon, replan):
                planner.change_horizon(config.horizon - done)
                for _ in range(config.rounds):
                    plan = planner.command(seen, shift_nominal_trajectory=False)
                for action in plan[:replan].cpu().numpy():
                    seen, *_ = env.step(action)


def measured(work: Any, *given: Any) -> Counter[str]:
    SPENT.clear()
    with timed("all"):
        work(*given)
    return Counter(SPENT)


def alone(trials: int) -> tuple[float, float]:
    """Seconds, and the process's peak in MB."""
    given = prepared(64, trials)
    seconds = statistics.median(measured(ours, *given)["all"] for _ in range(3))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    print(
        "| Width | worldlab | pytorch-mppi | Ratio | Model steps | In the model and environment |"
    )
    for width in (32, 64, 128, 256):
        given = prepared(width, TRIALS)
        rounds = [[measured(each, *given) for each in (ours, theirs)] for _ in range(REPEATS)]
        a, b = (
            sorted(each, key=lambda r: r["all"])[REPEATS // 2] for each in zip(*rounds, strict=True)
        )
        inside = (a["model"] + a["environment"]) / a["all"]
        print(
            f"| {width} | {a['all']:.2f} s | {b['all']:.2f} s | {b['all'] / a['all']:.1f} | "
            f"{a['steps']:,}; {b['steps']:,} | {inside:.0%} |"
        )
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        few, many = pool.map(alone, (TRIALS, 10 * TRIALS))
    print(f"Ten times the trials take {many[0] / few[0]:.1f} times as long.")
    print(f"The peaks are {few[1]:.0f} and {many[1]:.0f} MB.")


if __name__ == "__main__":
    main()
