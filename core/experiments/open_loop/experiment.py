"""The declaration of `open-loop`."""

from functools import partial

from pydantic import Field

from ...contract.claims import Claim, Evidence, Finding
from ...contract.experiment import Experiment, Headline, deferred
from ...contract.plots import Plot
from ...contract.records import Metric
from ..on_episodes import config as shared
from ..on_episodes.config import BASELINES, ROLLOUTS, WindowsConfig, claim


class OpenLoopConfig(WindowsConfig):
    """The model gets the context and every action, and nothing else that follows the context."""

    horizon: int = Field(default=16, ge=1, le=1000)
    """Steps that it predicts."""
    sensitivity_mark: float = 1.1
    """A model uses its actions when another window's raise its error by more than this factor."""

    @property
    def window(self) -> int:
        return self.context + self.horizon

    @property
    def needs_state(self) -> bool:
        return self.model is None


_NO_CHANGE = "no-change's squared error on the same windows"

METRICS = (
    Metric(
        "nmse", "Squared error of a quantity; with no condition, their mean", "lower", _NO_CHANGE
    ),
    Metric(
        "action_sensitivity",
        "The error under another window's actions",
        "higher",
        "the error under its own actions",
    ),
    Metric(
        "observation_nmse",
        "Squared error of the predicted observations; 'moving' is over the pixels that change",
        "lower",
        "the last observation's squared error on the same values",
    ),
    Metric("coverage_90", "True values inside the predicted 90% interval", "", "values"),
    shared.TEST_EPISODES,
)


def _at_the_end(run: Evidence, method: str, metric: str) -> float:
    return run.value(method, metric, axis="horizon", level=run.config["horizon"])


def _beats(method: str, baseline: str, run: Evidence) -> Finding:
    own, theirs = (_at_the_end(run, each, "nmse") for each in (method, baseline))
    return Finding(own < theirs, {"NMSE": own, baseline: theirs})


def _uses_actions(method: str, run: Evidence) -> Finding:
    sensitivity = _at_the_end(run, method, "action_sensitivity")
    return Finding(sensitivity > run.config["sensitivity_mark"], {"sensitivity": sensitivity})


def _claims(config: OpenLoopConfig) -> list[Claim]:
    claims = []
    for method in config.models:
        for baseline in BASELINES:
            statement = f"{method} beats {baseline} at horizon {config.horizon}"
            claims.append(claim(statement, partial(_beats, method, baseline)))
        claims.append(claim(f"{method} uses its actions", partial(_uses_actions, method)))
    return claims


def _headlines(config: OpenLoopConfig) -> list[Headline]:
    horizons = sorted({1, max(config.horizon // 2, 1), config.horizon})
    methods = [*BASELINES[1:], *config.models, *(f"{m}/floor" for m in config.models)]
    at = partial(Headline, axis="horizon")
    return [
        *(at(method, "nmse", level=horizon) for horizon in horizons for method in methods),
        *(
            at(method, metric, level=config.horizon)
            for metric in ("action_sensitivity", "observation_nmse", "coverage_90")
            for method in config.models
        ),
    ]


def _plots(config: OpenLoopConfig) -> list[Plot]:
    along = partial(Plot, kind="sweep", axis="horizon")
    return [
        along(
            "Error by horizon",
            metric="nmse",
            log=True,
            about="Under 1, a method does better than saying that nothing changes. A floor is a "
            "model's readout on the true future, which no prediction through it can be expected "
            "to beat.",
        ),
        Plot(
            "Each episode",
            "units",
            "nmse",
            "horizon",
            config.horizon,
            log=True,
            about=f"At horizon {config.horizon}. Each episode's error is divided by no-change's "
            "over all test windows.",
        ),
        Plot(
            "Predicted and true",
            "rollouts",
            artifact=ROLLOUTS,
            about="Test windows at even intervals, which were not chosen for their error.",
        ),
        along(
            "Does it use its actions?",
            metric="action_sensitivity",
            log=True,
            reference=(1, "ignores them"),
        ),
        along("Error in the observations", metric="observation_nmse", reference=(1, "no change")),
        along("Coverage", metric="coverage_90", reference=(0.9, "calibrated")),
    ]


EXPERIMENT = Experiment(
    name="open-loop",
    question="How fast does a model's error grow as it runs on its own predictions?",
    config=OpenLoopConfig,
    run=deferred(f"{__package__}.pipeline"),
    rehearse=deferred(f"{__package__}.pipeline"),
    metrics=METRICS,
    presets=shared.PRESETS,
    claims=_claims,
    data=shared.data_source,
    prepare=shared.prepare,
    remarks=shared.remarks,
    headlines=_headlines,
    plots=_plots,
    on_card=lambda config, model: (
        Headline(model, "nmse", axis="horizon", level=config.horizon),
        Headline(BASELINES[2], "nmse", axis="horizon", level=config.horizon),
    ),
)
