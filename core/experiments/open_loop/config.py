"""The settings of `open-loop`, and the metrics whose names a user's own cannot take."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from ...contract.records import Metric
from ...harness.asking.sampling import REPEATABLE
from ...harness.config import TEST_EPISODES, RolloutConfig
from ...settings.user_code import UserCode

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
)


class OpenLoopConfig(RolloutConfig):
    """Each claim has its mark, and a user may add metrics."""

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
        for name in self.metrics.keys() & {metric.name for metric in (*METRICS, TEST_EPISODES)}:
            raise ValueError(f"open-loop has a metric {name!r} already; give yours another name.")
        return self

    @property
    def needs_state(self) -> bool:
        return self.model is None
