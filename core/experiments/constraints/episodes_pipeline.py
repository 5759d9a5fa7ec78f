"""One run of `constraints` on episodes."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ...basics.blame import blamed
from ...basics.errors import ExperimentError
from ...contract.experiment import Context
from ...contract.records import Record, Result, Unmeasured
from ...harness.asking.forecast import Forecast
from ...harness.asking.forecaster import Forecaster
from ...harness.baselines import fitting as lineup
from ...harness.config import DATA
from ...harness.harness import Harness, Windows
from ...harness.means import mean_of
from ...harness.rollouts import KeptRollouts
from ...models.answers import checked
from ...numerics.angles import difference
from ...numerics.arrays import Array
from .measures import beyond, violates
from .on_episodes import EpisodeConstraintsConfig, prepare

_USUAL_TOLERANCE = 0.05


def run(config: EpisodeConstraintsConfig, context: Context) -> Iterator[Record]:
    """Hold the rollouts of the user's model and of the baselines to the user's laws."""
    harness = Harness(config, context)
    laws = Laws(prepare(config, harness.episodes), harness)
    for subject in lineup.own(harness, config, ["predict"]):
        yield from laws.take(Forecaster(harness, subject, config.samples))
        yield from subject.weights()
    for forecaster in (yield from lineup.ours(harness, config, "trajectory_error")):
        yield from laws.take(forecaster)
    yield from harness.summary()
    yield from laws.summary()
    yield laws.rollouts.artifact()


class Laws:
    """The test windows, and what the invariant did in them."""

    def __init__(self, config: EpisodeConstraintsConfig, harness: Harness) -> None:
        self._config, self._harness = config, harness
        rows = harness.windows("test", config.window, config.context, config.windows)
        self._shown, self._future = (
            Windows(rows[:, : config.context], rows[:, :-1]),
            rows[:, config.context :],
        )
        self._true, self._units = (
            harness.quantities.values[self._future],
            harness.units(rows[:, 0]),
        )
        self._population = f"rollouts from windows of {harness.source}"
        self.rollouts = KeptRollouts(harness, rows, config.context)
        if config.invariant:
            with blamed(f"Importing {config.invariant.object}"):
                self._function = config.invariant.load(harness.context.objects)
            self._recorded = self._invariant(self._true)
            train = self._invariant(harness.quantities.values[harness.rows("train")])
            if not (np.isfinite(self._recorded).all() and np.isfinite(train).all()):
                raise ExperimentError("The invariant is not finite on some recorded states.")
            usual = _USUAL_TOLERANCE * float(np.sqrt(np.mean(train**2)))
            self._tolerance = usual if config.tolerance is None else config.tolerance

    def take(self, forecaster: Forecaster) -> Iterator[Result]:
        """The measures of a predictor, and of its readout's floor if it has one."""
        forecast = forecaster.forecast(self._shown)
        self.rollouts.add_forecast(forecaster.name, forecast)
        with np.errstate(all="ignore"):  # a rollout that blows up is a finding
            results = list(self._measures(forecaster.name, forecast))
        yield from results
        for floor, found in forecaster.floors(self._future):
            yield from self._measures(floor, found)

    def summary(self) -> Iterator[Record]:
        """The tolerance that was used."""
        if self._config.invariant:
            yield Result(
                method=DATA,
                metric="tolerance",
                value=self._tolerance,
                n=1,
                population="training steps",
            )
        else:
            reason = "Give a function of the state, such as its energy, as invariant."
            yield Unmeasured("", "invariant_residual", reason)

    def _measures(self, method: str, forecast: Forecast) -> Iterator[Result]:
        """A mean of lawful futures need not be lawful, so each sample is held to the laws."""
        quantities, units = self._harness.quantities, self._units
        measure = partial(mean_of, method=method, population=self._population)
        train = self._harness.rows("train")
        for name, distance in quantities.distances(forecast.state, self._true, train).items():
            yield from measure(
                distance.mean(axis=1),
                units,
                metric="trajectory_error",
                condition=name,
                population=self._population + quantities.without(train, name),
            )
        for name, (low, high) in self._config.bounds.items():
            values = forecast.futures[..., quantities.columns[name]]
            if name in self._harness.episodes.angles:  # the turn that is nearest to the bounds
                values = (low + high) / 2 + difference(
                    values, np.array((low + high) / 2), np.array(True)
                )
            excess = beyond(values, low, high)
            for metric, each in (("excess", excess), ("violation_rate", violates(excess, 0))):
                yield from measure(
                    each.mean(axis=0), units, metric=f"bound_{metric}", condition=name
                )
        if self._config.invariant:
            # Both changes are from the context's last state, whose invariant therefore cancels.
            signed = self._invariant(forecast.futures) - self._recorded
            violations = violates(signed[..., -1], self._tolerance)
            yield from measure(violations.mean(axis=0), units, metric="violation_rate")
            for metric, values in (
                ("signed_invariant_residual", signed.mean(axis=0)),
                ("invariant_residual", abs(signed).mean(axis=0)),
            ):
                yield from measure(values[:, -1], units, metric=metric)
                for horizon, each in enumerate(values.T, 1):
                    yield from measure(each, metric=metric, axis="horizon", level=horizon)

    def _invariant(self, states: Array) -> Array:
        """The user's function, which is called on states (row, column)."""
        flat = states.reshape(-1, states.shape[-1])
        with blamed("The invariant"):
            answer = self._function(self._harness.quantities.named(flat))
        answer = answer[:, 0] if np.shape(answer) == (len(flat), 1) else answer
        return np.asarray(checked("the invariant", answer, (len(flat),))).reshape(states.shape[:-1])
