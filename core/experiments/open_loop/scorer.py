"""What `open-loop` measures of each method."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...basics.errors import listing
from ...contract.records import Record, Result, Unmeasured
from ...harness.asking.forecast import LEAST_FOR_COVERAGE, Forecast
from ...harness.asking.forecaster import OBSERVATIONS, Forecaster
from ...harness.asking.sampling import MeanOfDraws
from ...harness.config import BASELINES
from ...harness.episode_splits import Windows
from ...harness.harness import STATE, Harness
from ...harness.means import mean_of
from ...harness.scorer import Scorer
from ...numerics.arrays import Array
from .config import OpenLoopConfig
from .observations import ObservationErrors
from .own_metrics import OwnMetrics

ByQuantity = Mapping[str, Array]
"""Values (window, horizon) for each quantity."""


class RollingOut(Scorer[OpenLoopConfig]):
    """Every method's error is divided by no-change's on the same windows."""

    def __init__(self, harness: Harness) -> None:
        super().__init__(harness)
        self._population = f"windows of {harness.source}"
        self._metrics: OwnMetrics | None = None
        quantities = harness.quantities
        moved = quantities.errors(harness.start_of(self.windows), self.true)
        still = quantities.summed(moved**2)
        self._unmoved = [name for name, each in still.items() if not each.any(axis=0).all()]
        self._squared, self._absolute = self._summed(moved**2), self._summed(np.abs(moved))

    def score(self, method: Forecaster) -> Iterator[Record]:
        """Every measure that a predictor allows. On the dev split it predicts only once."""
        name, harness, metrics = method.name, self.harness, self._metrics
        if self.config.model and name == self.config.model.method:
            metrics = OwnMetrics(self.config.metrics, method, self.windows.future)
            self._metrics = metrics if metrics.space == STATE else None  # for the baselines too
            yield from metrics.declared()
        rows = np.hstack([self.windows.rows[:, -1:], self.windows.future])
        errors = ObservationErrors(harness.sensors, rows, harness.visible)

        def watch(batch: slice, predicted: MeanOfDraws) -> None:
            if method.predicts == OBSERVATIONS:
                errors.add(batch, predicted)
            if metrics:
                metrics.add(batch, predicted)

        forecast = method.forecast(self.windows, watch)
        yield from self._of_observations(name, errors)
        if metrics:
            yield from self._own(name, metrics)
        squared = self._summed(forecast.squared_error(self.true))
        if self._squared:
            yield from self._errors(name, forecast, squared)
            yield from self._spread(method, forecast, squared)
        if harness.context.split == "dev":
            return
        if method.predicts == OBSERVATIONS and harness.sensors.cameras:
            last = _shares(squared, self._squared)[""][:, -1] if squared else errors.of_frames
            filmed = self.windows[self.rollouts.single_out(last)]
            method.forecast(filmed, partial(self.rollouts.add_frames, name))
        if not self._squared:
            return
        self.rollouts.add_forecast(name, forecast)
        for floor, found in method.floors(self.windows.future):
            yield from self._errors(floor, found, self._summed(found.squared_error(self.true)))
        if self._swapped and name not in BASELINES[:2]:
            other = method.forecast(self._swapped)
            yield from self._sensitivity(name, forecast, other, squared)
        yield from method.about_noise()

    def summary(self) -> Iterator[Record]:
        """The rollouts that were kept, and what the data cannot support for any method."""
        yield self.rollouts.artifact()
        if not self.harness.quantities.scored:
            yield Unmeasured("", "nmse", "The dataset has no state that moves; give it one.")
        if self._unmoved:
            reason = f"No test window sees a change in {listing(self._unmoved)}."
            yield Unmeasured("", "nmse of some quantities", reason)
        if not self._swapped:
            reason = "It needs actions that differ between the test windows."
            yield Unmeasured("", "action_sensitivity", reason)

    @cached_property
    def _swapped(self) -> Windows | None:
        """Each window keeps its context, and from there on has the actions of another."""
        actions, rows = self.harness.episodes.actions, self.windows.action_rows
        order = self.harness.rng("other actions").permutation(len(rows))
        swapped = rows.copy()
        swapped[order, self.config.context - 1 :] = rows[
            np.roll(order, 1), self.config.context - 1 :
        ]
        if actions is None or np.array_equal(actions[swapped], actions[rows]):
            return None
        return replace(self.windows, action_rows=swapped)

    def _summed(self, values: Array) -> ByQuantity:
        """Over the columns of each quantity that moves."""
        every = self.harness.quantities.summed(values)
        return {name: each for name, each in every.items() if name not in self._unmoved}

    def _of_observations(self, method: str, errors: ObservationErrors) -> Iterator[Result]:
        population: dict[str, Any] = {"population": self._population}
        for condition, horizon, value in errors.ratios():
            place = self._at(method, "observation_nmse", condition, horizon) | population
            yield Result(value=value, n=len(self.windows), **place)
        for metric, condition, values in errors.pictures():
            for horizon, each in enumerate(values.T, 1):
                yield from mean_of(
                    each, **self._at(method, metric, condition, horizon) | population
                )

    def _errors(self, method: str, forecast: Forecast, squared: ByQuantity) -> Iterator[Result]:
        yield from self._relative(method, "nmse", squared, self._squared, every_step=True)
        crps = self._summed(forecast.crps(self.true))
        yield from self._relative(method, "crps", crps, self._absolute)
        roots = {name: np.sqrt(_mean(each)) for name, each in squared.items()}
        yield from self._curves(method, "rmse", roots)

    def _spread(
        self, forecaster: Forecaster, forecast: Forecast, squared: ByQuantity
    ) -> Iterator[Record]:
        method, quantities = forecaster.name, self.harness.quantities
        if forecast.std is not None:
            with np.errstate(over="ignore"):
                variance = self._summed(forecast.std**2)
            yield from self._relative(method, "predicted_nmse", variance, self._squared)
            ratios = _quotient(*(_ratios(each, self._squared) for each in (variance, squared)))
            yield from self._curves(method, "spread_ratio", {q: e**0.5 for q, e in ratios.items()})
        if forecast.has_coverage:
            inside = self._summed(forecast.inside_90(self.true))
            shares = {
                name: each.mean(axis=0) / len(quantities.columns[name])
                for name, each in inside.items()
                if not quantities.meanings.choice[quantities.columns[name]].any()
            }
            yield from self._curves(method, "coverage_90", _with_mean(shares) if shares else {})
        elif forecaster.noise.random:
            yield Unmeasured(method, "coverage_90", f"It needs {LEAST_FOR_COVERAGE} samples.")
        elif not forecaster.is_ours:
            reason = "It needs samples, or a (mean, std) pair of the state or of what holds it."
            yield Unmeasured(method, "coverage_90", reason)

    def _sensitivity(
        self, method: str, own: Forecast, other: Forecast, squared: ByQuantity
    ) -> Iterator[Result]:
        swapped = self._summed(other.squared_error(self.true))
        yield from self._relative(method, "nmse_other_actions", swapped, self._squared)
        ratios = _quotient(*(_ratios(each, self._squared) for each in (swapped, squared)))
        yield from self._curves(method, "action_sensitivity", ratios)
        moved = self._summed(Forecast(own.state, own.meanings).squared_error(other.state))
        yield from self._curves(method, "action_effect", {"": _ratios(moved, self._squared)[""]})

    def _relative(
        self, method: str, metric: str, own: ByQuantity, still: ByQuantity, every_step: bool = False
    ) -> Iterator[Result]:
        """Each quantity's mean ÷ no-change's, and the mean of those.

        To bound the rows that are stored, episodes are kept only for that mean at the last step.
        With `every_step` they are kept for all its steps, and for each quantity's last.
        """
        yield from self._curves(method, metric, _ratios(own, still))
        for condition, shares in _shares(own, still).items():
            first = 1 if every_step and not condition else shares.shape[1]
            for horizon in range(first, shares.shape[1] + 1) if every_step or not condition else ():
                place = self._at(method, metric, condition, horizon)
                yield from list(mean_of(shares[:, horizon - 1], self.units, **place))[1:]

    def _own(self, method: str, metrics: OwnMetrics) -> Iterator[Result]:
        """The user's metrics, with each episode's value at the last step."""
        population = {"population": f"{self._population}, in the {metrics.space}"}
        for metric, values in metrics.taken().items():
            for horizon, each in enumerate(values.T, 1):
                units = self.units if horizon == values.shape[1] else None
                yield from mean_of(
                    each, units, **self._at(method, metric, "", horizon) | population
                )

    def _curves(self, method: str, metric: str, values: Mapping[str, Array]) -> Iterator[Result]:
        for condition, each in values.items():
            for horizon, value in enumerate(each, 1):
                place = self._at(method, metric, condition, horizon)
                yield Result(value=value, n=len(self.windows), **place)

    def _at(self, method: str, metric: str, condition: str, horizon: int) -> dict[str, Any]:
        # A mean that lacks some quantities must not be averaged with another seed's that has them.
        partly = self._unmoved and not condition
        population = self._population + (f", without {listing(self._unmoved)}" if partly else "")
        about = {"method": method, "metric": metric, "condition": condition}
        return about | {"axis": "horizon", "level": horizon, "population": population}


@np.errstate(all="ignore")
def _mean(values: Array) -> Array:
    """Over the windows. Only the correction for a finite number of samples can go under 0."""
    return np.maximum(values.mean(axis=0), 0)


@np.errstate(all="ignore")
def _with_mean(values: Mapping[str, Array]) -> dict[str, Array]:
    """With the mean over the quantities, under ''."""
    return {**values, "": np.mean(list(values.values()), axis=0)}


@np.errstate(all="ignore")
def _ratios(own: ByQuantity, still: ByQuantity) -> dict[str, Array]:
    """(horizon,) for each quantity and their mean."""
    return _with_mean({name: _mean(own[name]) / _mean(still[name]) for name in still})


@np.errstate(all="ignore")
def _shares(own: ByQuantity, still: ByQuantity) -> dict[str, Array]:
    """Each window's share (window, horizon) of those."""
    return _with_mean({name: own[name] / _mean(still[name]) for name in still})


@np.errstate(all="ignore")
def _quotient(above: Mapping[str, Array], below: Mapping[str, Array]) -> dict[str, Array]:
    """Over an exact model's error it is infinite, unless both are 0."""
    return {q: np.where((above[q] == 0) & (below[q] == 0), 1, above[q] / below[q]) for q in above}
