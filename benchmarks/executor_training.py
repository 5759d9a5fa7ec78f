"""Each executor's training beside a plain eager PyTorch loop: interleaved rounds, one thread.

    python benchmarks/executor_training.py

Our side is the whole of a run's training, with its set-up, dev checks and checkpoints. The plain
side is only the loop: nn.Module layers, autograd, default Adam, the same batches, loss and
clipping. Nothing is compiled, so there is no compile time to count.
"""

import argparse
import statistics
import time
from collections.abc import Mapping

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from worldlab.core.contract.budget import Inputs
from worldlab.core.contract.experiment import Context
from worldlab.core.models import training
from worldlab.core.replications.spring import executors
from worldlab.core.replications.spring.config import METHODS, Method, OrderConfig
from worldlab.core.replications.spring.pipeline import add_channels
from worldlab.core.replications.spring.population import Population
from worldlab.core.worlds.elastoplastic import rms

TARGETS = {"shared-step": 2.5, "whole-program": 2.0}


def compare(
    method: Method, config: OrderConfig, data: Mapping[str, Inputs], rounds: int
) -> list[tuple[float, float]]:
    """Updates a second, (plain, ours), for each round."""
    plain = executors.build(method, config, rms(data["fit"]["responses"]))
    network, rng = plain.network, np.random.default_rng(0)
    optimiser = torch.optim.Adam(network.parameters(), 2e-3)
    curve = executors.train(method, config, data, training.Trainer(Context(0), config.updates))
    rates, reached = [], 0
    for _ in range(rounds):
        start = time.perf_counter()
        _, checked = next(curve), next(curve)  # one stretch: its loss, then its dev error
        middle, updates, reached = time.perf_counter(), checked.step - reached, checked.step
        for batch in plain.batches(data["fit"], rng, updates):
            optimiser.zero_grad()
            network.loss(*map(torch.from_numpy, batch)).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), training.MAX_GRADIENT_NORM)
            optimiser.step()
        rates.append((updates / (time.perf_counter() - middle), updates / (middle - start)))
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--rounds",
        type=int,
        default=10,
        choices=range(1, 101),
        metavar="1..100",
        help="of 300 updates",
    )
    rounds = parser.parse_args().rounds
    torch.set_num_threads(1)
    threadpool_limits(1)
    config, context = OrderConfig(), Context(0)
    add_channels(Population(config), context.channels)
    print(f"{'executor':<24}{'plain /s':>9}{'ours /s':>9}{'ratio':>7}  range       target")
    for method in METHODS:
        data = context.channels.grant(
            method, reads=executors.INPUTS, supervision=executors.SUPERVISION[method]
        )
        rates = compare(method, config, data, rounds)
        plain, ours = (statistics.harmonic_mean(side) for side in zip(*rates, strict=True))
        ratios = [fast / slow for slow, fast in rates]
        spread = f"{min(ratios):.1f} to {max(ratios):.1f}"
        measured = f"{plain:>9.0f}{ours:>9.0f}{ours / plain:>7.1f}"
        print(f"{method:<24}{measured}  {spread:<12}{TARGETS.get(method, '')}")


if __name__ == "__main__":
    main()
