"""What `constraints` measures of each method's rollouts, in each regime."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from ...contract.records import Record, Result, Unmeasured
from ...harness.asking.forecast import Forecast
from ...harness.asking.forecaster import Forecaster
from ...harness.config import DATA
from ...harness.episode_splits import Windows
from ...harness.harness import FUTURE, Harness
from ...harness.means import mean_of
from ...harness.scorer import Scorer
from ...numerics.arrays import Array
from ...worlds.point_mass import physics
from ...worlds.point_mass.baselines import LinearMap
from ...worlds.shifts import scored_in
from .config import ConstraintsConfig
from .laws import Laws

TRUE_INTEGRATOR, LINEAR_FREE, LINEAR_DAMPED = "true-integrator", "linear-free", "linear-damped"
REGIME, READS_REGIME = "regime", "reads_regime"


class Holding(Scorer[ConstraintsConfig]):
    """A mean of lawful futures need not be lawful, so each sample is held to the laws.

    A regime is the condition of its results. Only the point mass has any but ''.
    """

    taken = (TRUE_INTEGRATOR,)

    def __init__(self, harness: Harness) -> None:
        super().__init__(harness)
        config, self._laws = self.config, Laws(harness, self.config)
        first, *others = config.regimes or ("",)
        self._windows = {first: self.windows} | {each: harness.to_predict(each) for each in others}
        self._noisy: dict[str, Windows] = {
            each: harness.to_predict(f"noisy {each}") for each in config.regimes
        }
        if config.world:
            told = np.tile(list(config.physics(first).values()), (len(harness.episodes.ids), 1))
            for split, arguments in {"test": config.physics(first), **config.replays}.items():
                told[harness.splits[split]] = list(self._as_played(arguments).values())
            harness.tell(REGIME, told)

    def _as_played(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The damping and restitution among a regime's arguments, unless a shift has its own."""
        shift = scored_in(self.config.shifts, self.harness.context.split) or {}
        return {key: {**arguments, **dict(shift)}[key] for key in ("damping", "restitution")}

    def rivals(self) -> Mapping[str, Any]:
        maps = {LINEAR_FREE: LinearMap(), LINEAR_DAMPED: LinearMap(self.config.damping)}
        return {**super().rivals(), **(maps if self.config.world else {})}

    def score(self, method: Forecaster) -> Iterator[Result]:
        yield from self._in_each_regime(method.name, method.forecast, self.harness.start_of)
        for regime, windows in self._windows.items():
            for floor, found in method.floors(windows.future):
                yield from self._measures(floor, regime, windows, found, self._true_start(windows))
        if REGIME in self.harness.context.channels.budgets[method.name].reads:
            yield Result(
                method=method.name, metric=READS_REGIME, value=1, n=1, population="the model"
            )

    def summary(self) -> Iterator[Record]:
        """The tolerance that was used, and on the point mass the simulator's own errors."""
        harness, config, quantities = self.harness, self.config, self.harness.quantities
        yield self.rollouts.artifact()
        if config.has_invariant:
            about: dict[str, Any] = {"metric": "tolerance", "population": "training steps"}
            yield Result(method=DATA, value=self._laws.tolerance, n=1, **about)
        else:
            reason = "Give a function of the state, such as its energy, as invariant."
            yield Unmeasured("", "invariant_residual", reason)
        if not config.world or harness.context.model_only:
            return
        harness.context.channels.grant(TRUE_INTEGRATOR, reads=[FUTURE])
        harness.context.channels.spend(TRUE_INTEGRATOR, train_units=0)
        yield from self._in_each_regime(
            TRUE_INTEGRATOR,
            lambda windows: Forecast(quantities.values[windows.future], quantities.meanings),
            self._true_start,
        )
        for regime, windows in self._windows.items():
            measure = self._measurer(TRUE_INTEGRATOR, regime, windows, by_unit=False)
            start = self._true_start(windows)[:, 0]
            played = self._as_played(config.physics(regime))
            for step_s, apart in physics.drift(start, config.horizon, **played):
                yield from measure(apart, "integration_drift", axis="step_s", level=step_s)

    def _in_each_regime(
        self, method: str, predict: Callable[[Windows], Forecast], start: Callable[[Windows], Array]
    ) -> Iterator[Result]:
        """`start` is the state that the method could tell at the end of each context."""
        for regime, windows in self._windows.items():
            forecast = predict(windows)
            if windows is self.windows:
                self.rollouts.add_forecast(method, forecast)
            yield from self._measures(method, regime, windows, forecast, start(windows))
            if noisy := self._noisy.get(regime):
                yield from self._errors(
                    method, regime, noisy, predict(noisy), start(noisy), "noisy_start_"
                )

    @np.errstate(all="ignore")  # a rollout that blows up is a finding
    def _measures(
        self, method: str, regime: str, windows: Windows, forecast: Forecast, start: Array
    ) -> list[Result]:
        config, laws, futures = self.config, self._laws, forecast.futures
        measure = self._measurer(method, regime, windows)
        found = self._errors(method, regime, windows, forecast, start)
        for name, bounds in config.bounds.items():
            excess = laws.excess(futures, name, *bounds)
            found += measure(excess.mean(axis=0), "bound_excess", name)
            found += measure(_violates(excess, 0).mean(axis=0), "bound_violation_rate", name)
        if config.world:
            beyond = laws.excess(futures, "position", *physics.WALLS)
            found += measure(beyond.mean(axis=0), "wall_penetration")[:1]
        if config.has_invariant:
            signed = self._residuals(windows, futures, start)
            violations = _violates(signed, laws.tolerance)
            found += measure(violations.mean(axis=0), "violation_rate")
            found += self._drifts(method, regime, windows, futures)
            if config.relative:
                found += measure(signed.mean(axis=0), "signed_energy_residual")
                found += measure(laws.ratio(futures, start).mean(axis=0), "energy_ratio")[:1]
        if config.projection:
            moved, kinds = laws.projected(futures, start), forecast.meanings
            sampled = forecast.samples is not None
            held = Forecast.of_samples(moved, kinds) if sampled else Forecast(moved[0], kinds)
            found += self._errors(method, regime, windows, held, start, "projected_")
        return found

    @np.errstate(all="ignore")
    def _errors(
        self,
        method: str,
        regime: str,
        windows: Windows,
        forecast: Forecast,
        start: Array,
        prefix: str = "",
    ) -> list[Result]:
        """The path's error beside the law's, under names with a prefix."""
        config, true = self.config, self.harness.quantities.values[windows.future]
        measure = self._measurer(method, regime, windows, by_unit=not prefix)
        found = list[Result]()
        for name, distance in self.harness.distances(forecast.state, true).items():
            more = self.harness.without(name)
            found += measure(distance.mean(axis=1), f"{prefix}trajectory_error", name, more)
        if config.has_invariant:
            sizes = np.abs(self._residuals(windows, forecast.futures, start)).mean(axis=0)
            found += measure(sizes, prefix + config.residual)
        return found

    def _residuals(self, windows: Windows, futures: Array, start: Array) -> Array:
        """Predicted less recorded, at the last step: (sample, window)."""
        laws, true = self._laws, self.harness.quantities.values[windows.future]
        if self.config.relative:
            return laws.ratio(futures, start) - laws.ratio(true, self._true_start(windows))
        # Both changes are from the context's last state, whose invariant therefore cancels.
        return laws.invariant(futures[..., -1, :]) - laws.invariant(true[:, -1])

    def _drifts(self, method: str, regime: str, windows: Windows, futures: Array) -> list[Result]:
        """The invariant's residual at each step."""
        true = self._laws.recorded(self.harness.quantities.values[windows.future])
        signed, measure = (
            self._laws.invariant(futures) - true,
            self._measurer(method, regime, windows),
        )
        last = measure(signed.mean(axis=0)[:, -1], "signed_invariant_residual")
        found = [] if self.config.relative else last
        along = self._measurer(method, regime, windows, by_unit=False)
        for metric, values in (("signed_invariant", signed), ("invariant", np.abs(signed))):
            for step, each in enumerate(values.mean(axis=0).T, 1):
                found += along(each, f"{metric}_residual", axis="horizon", level=step)
        return found

    def _measurer(
        self, method: str, regime: str, windows: Windows, by_unit: bool = True
    ) -> Callable[..., list[Result]]:
        """From a value for each window to results. `more` ends their population."""
        units = self.harness.units(windows.rows[:, 0]) if by_unit else None
        mean = partial(mean_of, method=method)

        def measure(
            values: Array, metric: str, quantity: str = "", more: str = "", **place: Any
        ) -> list[Result]:
            place["population"] = f"rollouts from windows of {self.harness.source}{more}"
            place["condition"] = condition(regime, quantity)
            return list(mean(values, units, metric=metric, **place))

        return measure

    def _true_start(self, windows: Windows) -> Array:
        return self.harness.quantities.values[windows.rows[:, -1:]]


def condition(regime: str, quantity: str) -> str:
    """The condition of a result about one quantity in one regime. Either may be ''."""
    return ", ".join(filter(None, [regime, quantity]))


def _violates(residual: Array, tolerance: float) -> Array:
    """NaN counts as a violation."""
    return ~(np.abs(residual) <= tolerance)
