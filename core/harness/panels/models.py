"""The frozen chart and executor, and the compilers fitted to them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...contract.budget import Inputs
from ...contract.records import Fitting
from ...models.training import Trainer
from ...numerics.arrays import Array
from ...numerics.linear import PrincipalComponents, Ridge, Scaler
from . import networks
from .accuracy import squared_error
from .config import PanelsConfig
from .networks import Fitted


class ResponseScaler(Scaler):
    """Recordings (entity, repeat, condition, feature) → standardised means over the repeats.

    The scale is that of single recordings, so a feature that is mostly noise shrinks as repeats
    are averaged, and does not count as much as one that tells entities apart.
    """

    @classmethod
    def fit(cls, train: Array) -> Self:
        fitted = Scaler.fit(train.reshape(-1, *train.shape[2:]))
        # Centred on entities, each counted once however many of its repeats are missing.
        return cls(np.nanmean(train, axis=1).mean(axis=0), fitted.scale)

    def __call__(self, values: Array) -> Array:
        return super().__call__(np.nanmean(values, axis=1))


@dataclass(frozen=True)
class ResponseModel:
    """Responses are standardised by `scaler`, so the population's prediction is zero."""

    channel: str
    scaler: ResponseScaler
    chart: PrincipalComponents
    executor: Fitted

    def coordinates(self, split: Inputs) -> Array:
        """Each entity's projection onto the chart, from its own bridge responses."""
        return self.chart.project(self.scaler(split[self.channel]))

    def error(self, coordinates: Array, split: Inputs) -> float:
        """The executor's error from these coordinates ÷ the population's, on that split."""
        measured = self.scaler(split[self.channel])
        error = squared_error(self.executor.apply(coordinates), measured).mean()
        return float(error / np.mean(measured**2))


@dataclass(frozen=True)
class PanelCompiler:
    """One sensor's responses on one panel → a coordinate."""

    scaler: ResponseScaler
    fitted: Fitted

    def __call__(self, responses: Array) -> Array:
        return self.fitted.apply(self.scaler(responses))


def fit_response_model(
    config: PanelsConfig, trainer: Trainer, data: Mapping[str, Inputs], channel: str, queries: Array
) -> Fitting[ResponseModel]:
    """The chart and the executor, from the target sensor's bridge responses alone."""
    scaler = ResponseScaler.fit(data["train"][channel])
    train = scaler(data["train"][channel])
    chart = PrincipalComponents.fit(train, config.rank)
    executor = Fitted(chart.reconstruct, {"basis": chart.basis, "spread": chart.spread})
    if config.executor == "neural":
        dev = scaler(data["dev"][channel])
        executor = yield from networks.fit_executor(config, trainer, chart, queries, train, dev)
    return ResponseModel(channel, scaler, chart, executor)


def fit_compiler(
    config: PanelsConfig,
    trainer: Trainer,
    name: tuple[str, str],
    model: ResponseModel,
    data: Mapping[str, Inputs],
    channel: str,
    queries: Array,
) -> Fitting[PanelCompiler]:
    """Regress train coordinates on `channel`; choose by the frozen executor's error on dev."""
    scaler = ResponseScaler.fit(data["train"][channel])
    train, dev = scaler(data["train"][channel]), scaler(data["dev"][channel])
    targets = model.coordinates(data["train"])

    def dev_error(compile_: Callable[[Array], Array]) -> float:
        return model.error(compile_(dev), data["dev"])

    if config.compiler == "ridge":
        ridge = Ridge.choose(train, targets, dev_error)
        weights = {"weights": ridge.weights, "intercept": ridge.intercept}
        return PanelCompiler(scaler, Fitted(ridge, weights, chosen={"strength": ridge.strength}))

    fitted = yield from networks.fit_set_encoder(
        config, trainer, name, queries, train, targets, model.chart.spread, dev_error
    )
    return PanelCompiler(scaler, fitted)
