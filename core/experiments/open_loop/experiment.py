"""The declaration of `open-loop`."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from ...contract.experiment import Experiment, Headline, deferred
from ...contract.plots import Plot
from ...contract.records import Metric
from ...harness import config as shared
from ...harness.asking.sampling import REPEATABLE
from ...harness.config import BASELINES, ROLLOUTS, WindowsConfig
from ...harness.held_out import on_each_test_split
from ...settings.user_code import UserCode
from .claims import claims


class OpenLoopConfig(WindowsConfig):
    """The model gets the context and every action, and nothing else that follows the context."""

    horizon: int = Field(default=16, ge=1, le=1000)
    """Steps that it predicts."""
    sensitivity_mark: float = 1.1
    """A model ignores its actions when another window's hardly move its predictions, and raise
    its error by less than this factor."""
    spread_mark: float = Field(default=1.5, gt=1)
    """A model knows its own error when its spread is within this factor of it."""
    metrics: dict[str, UserCode] = Field(default_factory=dict)
    """Your own, as `metrics.NAME = "module:function"`. Each gets the predicted and the true values
    (row, horizon, ...) of what the model predicts, and returns (row, horizon)."""

    @classmethod
    def as_written(cls, value: Any, folder: Path) -> Any:
        if isinstance(value, Mapping) and isinstance(own := value.get("metrics"), Mapping):
            value = {**value, "metrics": {k: UserCode.as_written(own[k], folder) for k in own}}
        return super().as_written(value, folder)

    @model_validator(mode="after")
    def _metrics_fit(self) -> Self:
        if self.metrics and not self.model:
            raise ValueError("Your own metrics are of what a model predicts, so they need a model.")
        for name in self.metrics.keys() & {metric.name for metric in METRICS}:
            raise ValueError(f"open-loop has a metric {name!r} already; give yours another name.")
        return self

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
    Metric("rmse", "The root of a quantity's mean squared error, in its own units", "lower"),
    Metric(
        "crps",
        "Continuous ranked probability score; for a point prediction, its absolute error",
        "lower",
        "no-change's absolute error on the same windows",
    ),
    Metric("nmse_other_actions", "nmse under another window's actions", "", _NO_CHANGE),
    Metric("action_effect", "Squared change in the prediction under those actions", "", _NO_CHANGE),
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
    Metric("psnr", "Peak signal-to-noise ratio of each frame in dB, up to 100", "higher"),
    Metric("ssim", "Structural similarity of each frame", "higher"),
    Metric("coverage_90", "True values inside the predicted 90% interval", "", "values"),
    Metric("predicted_nmse", "The variance that the model predicts", "", _NO_CHANGE),
    Metric("spread_ratio", "The predicted spread, of which 1 is right", "", "the actual error"),
    REPEATABLE,
    shared.TEST_EPISODES,
)


_OF_MODELS = (
    *("crps", "action_sensitivity", "observation_nmse", "psnr", "ssim"),
    *("coverage_90", "spread_ratio"),
)


def _headlines(config: OpenLoopConfig) -> list[Headline]:
    horizons = sorted({1, max(config.horizon // 2, 1), config.horizon})
    methods = [*BASELINES[1:], *config.models, *(f"{m}/floor" for m in config.models)]
    at = partial(Headline, axis="horizon")
    return [
        *(at(method, "nmse", level=horizon) for horizon in horizons for method in methods),
        *(
            at(method, metric, level=config.horizon)
            for metric in (*_OF_MODELS, *config.metrics)
            for method in config.models
        ),
    ]


def _plots(config: OpenLoopConfig) -> list[Plot]:
    along = partial(Plot, kind="sweep", axis="horizon")
    return [
        along(
            "Error by horizon",
            metric="rmse",
            log=True,
            about="In each quantity's own units. No-change says that nothing moves.",
        ),
        along(
            "Error against no-change's",
            metric="nmse",
            log=True,
            about="Under 1, a method does better than saying that nothing changes. That grows "
            "worse too, so this can fall while the error rises. A floor is a model's readout on "
            "the true future, which no prediction through it can be expected to beat.",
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
            about="The middle window of a test episode. Faint lines are a model's samples.",
        ),
        along(
            "Does it use its actions?",
            metric="action_sensitivity",
            log=True,
            reference=(1, "ignores them"),
        ),
        along("Error in the observations", metric="observation_nmse", reference=(1, "no change")),
        along("Peak signal-to-noise ratio", metric="psnr"),
        along("Structural similarity", metric="ssim"),
        along("CRPS", metric="crps", log=True, about="It rewards a spread that is right."),
        along("Coverage", metric="coverage_90", reference=(0.9, "calibrated")),
        along("Spread against error", metric="spread_ratio", reference=(1, "calibrated")),
        *(along(name, metric=name) for name in config.metrics),
    ]


EXPERIMENT = Experiment(
    name="open-loop",
    question="How fast does a model's error grow as it runs on its own predictions?",
    config=OpenLoopConfig,
    run=on_each_test_split(f"{__package__}.pipeline"),
    rehearse=deferred(f"{__package__}.pipeline"),
    metrics=METRICS,
    presets=shared.PRESETS,
    claims=lambda config: claims(config.models, config.horizon),
    protocol=shared.PROTOCOL,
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
