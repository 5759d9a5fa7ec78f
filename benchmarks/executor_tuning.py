"""The same grid for both executors, scored on fit and dev error. The test split is never read.

python benchmarks/executor_tuning.py
"""

import itertools

import torch
from threadpoolctl import threadpool_limits

from worldlab.core.contract.config import validate
from worldlab.core.contract.experiment import Context
from worldlab.core.experiments.action_order import executors
from worldlab.core.experiments.action_order.config import OrderConfig
from worldlab.core.experiments.action_order.pipeline import add_channels
from worldlab.core.experiments.action_order.population import Population
from worldlab.core.experiments.action_order.scoring import baseline, errors
from worldlab.core.numerics.training import Trainer, load_weights

GRID = list(itertools.product(("silu", "tanh", "relu"), (7e-4, 2e-3, 6e-3, 2e-2)))


def main() -> None:
    torch.set_num_threads(1)
    threadpool_limits(1)
    world = Population(OrderConfig())
    print("executor       activation  rate    dev NMSE  fit NMSE  last fit NMSE  chosen update")
    for method, (activation, rate) in itertools.product(("shared-step", "whole-program"), GRID):
        settings = {"activation": activation, "learning_rate": rate}
        config, context = validate(OrderConfig, {method.replace("-", "_"): settings}), Context(0)
        add_channels(world, context.channels)
        data = context.channels.grant(
            method, reads=executors.INPUTS, supervision=executors.SUPERVISION[method]
        )
        del data["test"]
        steps = executors.train(method, config, data, Trainer(context, config.updates))
        try:
            while True:
                next(steps)
        except StopIteration as end:
            executor, trained = end.value

        found = []
        for split, weights in (
            ("dev", trained.weights),
            ("fit", trained.weights),
            ("fit", trained.last),
        ):
            load_weights(executor.network, weights)
            predicted = executor.predict(data[split]["coordinate"], config.programs[split])
            found.append(errors(world, split, predicted).mean() / baseline(world, split))
        dev, fit, last = found
        print(
            f"{method:<15}{activation:<12}{rate:<8g}{dev:<10.5f}{fit:<10.5f}{last:<15.5f}{trained.chosen_step}",
            flush=True,
        )


if __name__ == "__main__":
    main()
