"""The declaration of `action-order` in a Gymnasium environment."""

from typing import TypeAlias

from pydantic import Field

from ...contract.claims import Evidence, Finding
from ...contract.experiment import Experiment, Headline, deferred
from ...contract.intervals import ratio
from ...contract.plots import Plot
from ...contract.records import Metric
from ...harness import config as shared
from ...harness.config import BASELINES, DATA, ROLLOUTS
from ...harness.replay.config import OF_TRIALS, PRESETS, ReplayConfig, claim

QUESTION = "Do learned dynamics hold when known actions come in a new order?"
METRIC = "order_effect_nmse"

Action: TypeAlias = float | tuple[float, ...]


class ReplayOrderConfig(ReplayConfig):
    """One future has A and then B, and the other B and then A. Both end on recorded actions."""

    a: Action | None = None
    """The action A. Unset: the last choice, or three quarters of the way up each range."""
    b: Action | None = None
    """The action B. Unset: the first choice, or a quarter of the way up each range."""
    hold: int = Field(default=4, ge=1, le=400)
    """Steps for which each is held."""
    after: int = Field(default=4, ge=0, le=200)
    """Further steps. The futures are compared from the end of the second action on."""

    @property
    def window(self) -> int:
        return self.context + 2 * self.hold + self.after


METRICS = (
    Metric(
        METRIC,
        "Squared error of the predicted difference between BA and AB; with no condition, over "
        "all quantities in standard deviations",
        "lower",
        "the squared error of predicting no difference",
    ),
    *OF_TRIALS,
)


def _predicts(method: str, run: Evidence) -> Finding:
    """No-change's error in an episode is the size of the true difference there."""
    found = ratio(run, Headline(method, METRIC), Headline(BASELINES[0], METRIC))
    figures = {"NMSE": run.value(method, METRIC)}
    return Finding(found.under(run.config["error_mark"]), figures, {"NMSE": found})


PLOTS = (
    Plot(
        "Does it know that order matters?",
        "seeds",
        METRIC,
        log=True,
        about="A model for which AB and BA end alike scores 1.",
    ),
    Plot("Step by step", "sweep", METRIC, "horizon", log=True, about="Once both actions are over."),
    Plot("Each episode", "units", METRIC, log=True),
    Plot(
        "Predicted and true differences",
        "rollouts",
        artifact=ROLLOUTS,
        about="The future under BA, less that under AB.",
    ),
    Plot("The true difference", "sweep", "true_effect", "horizon"),
)

EXPERIMENT = Experiment(
    name="action-order",
    question=QUESTION,
    config=ReplayOrderConfig,
    page="action-orders",
    run=deferred(f"{__package__}.replay_pipeline"),
    rehearse=deferred(f"{__package__}.replay_pipeline"),
    metrics=METRICS,
    presets=PRESETS,
    claims=lambda config: [
        claim(m, "predicts the effect of order", _predicts) for m in config.models
    ],
    protocol=shared.PROTOCOL,
    data=shared.data_source,
    headlines=lambda config: [
        *(Headline(method, METRIC) for method in config.methods),
        Headline(DATA, "true_effect"),
        Headline(DATA, "trials_ended"),
    ],
    plots=PLOTS,
    on_card=lambda config, model: (Headline(model, METRIC), Headline(BASELINES[2], METRIC)),
)
