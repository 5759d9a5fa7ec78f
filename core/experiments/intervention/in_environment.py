"""The declaration of `intervention` in a Gymnasium environment."""

from functools import partial

from pydantic import Field

from ...contract.claims import Evidence, Finding
from ...contract.experiment import Experiment, Headline, deferred
from ...contract.intervals import ratio
from ...contract.plots import Plot
from ...contract.records import Metric
from ...harness import config as shared
from ...harness.config import BASELINES, DATA, ROLLOUTS
from ...harness.replay.config import OF_TRIALS, PRESETS, ReplayConfig, claim
from ...numerics.paired import both

QUESTION = "Does a model predict the effect of an action, or only its correlate?"


class ReplayInterventionConfig(ReplayConfig):
    """One future has the recorded actions. In the other, the first of them is changed."""

    horizon: int = Field(default=8, ge=1, le=1000)
    """Steps for which the effect is followed."""
    shift: float = Field(default=0.25, gt=0, le=0.5)
    """How far each number of the action is moved, up or down, as a fraction of its range.
    An action that is not continuous is swapped for another."""
    slope_mark: float = 0.1
    """A model predicts interventions when, at the last step, its slope is within this of 1 and
    its error is under `error_mark`."""

    @property
    def window(self) -> int:
        return self.context + self.horizon


METRICS = (
    Metric(
        "effect_slope",
        "The predicted effect regressed on the true one, so that 1 is right; with no condition, "
        "over all quantities in standard deviations",
    ),
    Metric(
        "effect_nmse",
        "Squared error of the predicted effect",
        "lower",
        "the squared error of predicting no effect",
    ),
    *OF_TRIALS,
)


def _predicts(method: str, run: Evidence) -> Finding:
    """No-change's error in an episode is the size of the true effect there."""
    last, mark = run.config["horizon"], run.config["slope_mark"]
    places = {"slope": _at(method, "effect_slope", last), "NMSE": _at(method, "effect_nmse", last)}
    size = _at(BASELINES[0], "effect_nmse", last)
    found = {name: ratio(run, place, size) for name, place in places.items()}
    small = found["NMSE"].under(run.config["error_mark"])
    figures = {name: run.value(**vars(place)) for name, place in places.items()}
    return Finding(both(found["slope"].between(1 - mark, 1 + mark), small), figures, found)


def _at(method: str, metric: str, level: int) -> Headline:
    return Headline(method, metric, axis="horizon", level=level)


def _headlines(config: ReplayInterventionConfig) -> list[Headline]:
    return [
        *(
            _at(method, metric, level)
            for metric in ("effect_slope", "effect_nmse")
            for level in sorted({1, config.horizon})
            for method in config.methods
        ),
        Headline(DATA, "true_effect"),
        Headline(DATA, "trials_ended"),
    ]


def _plots(config: ReplayInterventionConfig) -> list[Plot]:
    along = partial(Plot, kind="sweep", axis="horizon")
    return [
        along(
            "The size of the predicted effect",
            metric="effect_slope",
            reference=(1, "as it is"),
            about="At 0 a model ignores the action, and at 2 it doubles its effect.",
        ),
        along("Its error", metric="effect_nmse", log=True, about="Predicting no effect scores 1."),
        Plot("Each episode", "units", "effect_nmse", "horizon", config.horizon, log=True),
        Plot(
            "Predicted and true effects",
            "rollouts",
            artifact=ROLLOUTS,
            about="The future with the changed action, less that with the recorded one.",
        ),
        along("The true effect", metric="true_effect"),
    ]


EXPERIMENT = Experiment(
    name="intervention",
    question=QUESTION,
    config=ReplayInterventionConfig,
    run=deferred(f"{__package__}.replay_pipeline"),
    rehearse=deferred(f"{__package__}.replay_pipeline"),
    metrics=METRICS,
    presets=PRESETS,
    claims=lambda config: [claim(m, "predicts interventions", _predicts) for m in config.models],
    protocol=shared.PROTOCOL,
    data=shared.data_source,
    headlines=_headlines,
    plots=_plots,
    on_card=lambda config, model: (
        _at(model, "effect_nmse", config.horizon),
        _at(BASELINES[2], "effect_nmse", config.horizon),
    ),
)
