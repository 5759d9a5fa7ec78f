"""An experiment of your own.  Run: pip install . && worldlab run drift --seeds 0,1,2"""

from collections.abc import Iterator

import numpy as np

import worldlab


class DriftConfig(worldlab.Config):
    walks: int = 200
    """Random walks in each split."""
    drift: float = 0.5
    """Their mean step."""


def run(config: DriftConfig, context: worldlab.Context) -> Iterator[worldlab.Result]:
    walks = {
        split: context.rng(split).normal(config.drift, 1, (config.walks, 20)).cumsum(axis=1)
        for split in ("train", "test")
    }
    context.channels.add("past", {split: each[:, :10] for split, each in walks.items()})
    context.channels.add(
        "end", {split: each[:, -1] for split, each in walks.items()}, privileged=True
    )

    stay = context.channels.grant("stay", reads=["past"])
    trend = context.channels.grant("trend", reads=["past"], supervision=["end"])
    gain = np.mean(trend["train"]["end"] - trend["train"]["past"][:, -1])
    context.channels.spend("trend", train_units=config.walks, parameters=1)

    guesses = {"stay": stay["test"]["past"][:, -1], "trend": trend["test"]["past"][:, -1] + gain}
    for method, guess in guesses.items():
        error = np.mean((guess - walks["test"][:, -1]) ** 2)
        yield worldlab.Result(
            method=method, metric="mse", value=error, n=config.walks, population="test walks"
        )


def trend_wins(run: worldlab.Evidence) -> worldlab.Finding:
    errors = {method: run.value(method, "mse") for method in ("trend", "stay")}
    return worldlab.Finding(errors["trend"] < errors["stay"], errors)


EXPERIMENT = worldlab.Experiment(
    name="drift",
    question="Does learning the drift help to predict a random walk?",
    config=DriftConfig,
    run=run,
    metrics=[worldlab.Metric("mse", "Squared error ten steps ahead", better="lower")],
    claims=[worldlab.Claim("Learning the drift helps", trend_wins)],
)
