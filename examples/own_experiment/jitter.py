"""A test of your own, on episodes.  Run: pip install . && worldlab run jitter"""

from collections.abc import Iterator
from functools import partial

import numpy as np

import worldlab


class JitterConfig(worldlab.RolloutConfig):
    mark: float = 2.0
    """A model is smooth when its paths bend less than this many times as much as true ones."""


class Jitter(worldlab.Scorer[JitterConfig]):
    def bends(self, states: np.ndarray) -> np.ndarray:
        """For paths (window, step, column), how much each one's moves differ from the last."""
        moves = self.harness.quantities.errors(states[:, 1:], states[:, :-1])
        return self.harness.distances(moves[:, 1:], moves[:, :-1])[""].mean(axis=1)

    def score(self, method: worldlab.Forecaster) -> Iterator[worldlab.Result]:
        predicted = method.forecast(self.windows).state
        return self.mean(self.bends(predicted), method=method.name, metric="jitter")

    def summary(self) -> Iterator[worldlab.Result]:
        return self.mean(self.bends(self.true), method="data", metric="jitter")


def beside_the_truth(config: JitterConfig, model: str) -> tuple[worldlab.Headline, ...]:
    return worldlab.Headline(model, "jitter"), worldlab.Headline("data", "jitter")


def is_smooth(config: JitterConfig, model: str, run: worldlab.Evidence) -> worldlab.Finding:
    times = worldlab.ratio(run, *beside_the_truth(config, model))
    figures = {"jitter": run.value(model, "jitter")}
    return worldlab.Finding(times.under(config.mark), figures, {"ratio": times})


EXPERIMENT = worldlab.on_episodes(
    name="jitter",
    question="Are a model's predictions as smooth as what really happens?",
    config=JitterConfig,
    scorer=Jitter,
    metrics=[worldlab.Metric("jitter", "The size of a path's second difference")],
    claims=lambda config: [
        worldlab.Claim(f"{model} is smooth", partial(is_smooth, config, model))
        for model in config.models
    ],
    plots=[worldlab.Plot("Each episode", "units", "jitter")],
    on_card=beside_the_truth,
)
