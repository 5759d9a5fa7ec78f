"""The difference between two futures: as it was, and as each method predicts it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ...basics.errors import UnsupportedError, listing
from ...contract.records import Record, Result, Unmeasured
from ...numerics.arrays import Array
from ..asking.forecast import Forecast
from ..asking.forecaster import Forecaster
from ..baselines import fitting as lineup
from ..config import BASELINES, DATA
from ..harness import Windows
from ..means import mean_of
from ..rollouts import KeptRollouts
from .config import ReplayConfig, too_small
from .trials import Trials

# A quantity's true difference is taken for rounding when it is under so many standard deviations.
_ROUNDING = 1e-5

Steps = Iterable[int | None]
"""Steps of the horizon, from 0. None stands for those that are judged, together."""
Scoring = Callable[[str, Forecast], Iterator[Result]]
"""Gives the results of a method, from its predicted differences."""


class Effects:
    """A difference is the second future less the first: (trial, horizon, column).

    `judged` are the steps of the horizon on which claims rest.
    """

    def __init__(self, config: ReplayConfig, trials: Trials, judged: slice) -> None:
        self._config, self._trials, self._judged = config, trials, judged
        harness = self._harness = trials.harness
        self._quantities, self._futures = harness.quantities, trials.rows[..., config.context :]
        train = np.flatnonzero(harness.in_split("train"))
        self._spreads = self._quantities.spreads(train)
        self._without = self._quantities.without(train, "")
        if not self._spreads:
            raise UnsupportedError(
                "No quantity moves in the training episodes, so none can be scored."
            )
        self._true = self._apart(self._quantities.values[self._futures])
        self._sizes = self._pooled(self._true**2)
        self._units = harness.units(trials.rows[0, :, 0])
        self._population = f"trials from {harness.source}, in which neither future ends early"
        self._rollouts = KeptRollouts(
            harness, trials.rows[0], config.context, np.array(trials.steps)
        )
        self._rollouts.add_differences("true", Forecast(self._true, self._quantities.angular))

    def records(self, metric: str, score: Scoring) -> Iterator[Record]:
        """Fit and score the user's model and the baselines. `metric` is their main one."""
        harness, config = self._harness, self._config
        for subject in lineup.own(harness, config, ["predict"]):
            yield from self._take(Forecaster(harness, subject, config.samples), score)
            yield from subject.weights()
        for forecaster in (yield from lineup.ours(harness, config, metric, moving=False)):
            yield from self._take(forecaster, score)
        yield from harness.summary()
        yield from self._truth(metric)
        yield self._rollouts.artifact()

    def slope(
        self, method: str, metric: str, predicted: Forecast, steps: Steps
    ) -> Iterator[Result]:
        """The regression, through zero, of the predicted difference on the true one."""
        with np.errstate(all="ignore"):
            products = self._pooled(predicted.state * self._true)
        for step in steps:
            yield from self._ratios(method, metric, products, step)

    def nmse(self, method: str, metric: str, predicted: Forecast, steps: Steps) -> Iterator[Result]:
        """The squared error ÷ that of predicting no difference."""
        squares = self._pooled(predicted.squared_error(self._true))
        for step in steps:
            for result in self._ratios(method, metric, squares, step):
                yield result if result.unit else replace(result, value=np.maximum(result.value, 0))

    def _take(self, forecaster: Forecaster, score: Scoring) -> Iterator[Result]:
        # Both futures are predicted from one and the same context, and with the same noise.
        seen = self._trials.rows[0, :, : self._config.context]
        both = [forecaster.forecast(Windows(seen, rows[:, :-1])) for rows in self._trials.rows]
        apart, angular = self._apart([each.futures for each in both]), self._quantities.angular
        sampled = forecaster.noise.random
        predicted = Forecast.of_samples(apart, angular) if sampled else Forecast(apart[0], angular)
        if forecaster.name != BASELINES[0]:
            self._rollouts.add_differences(forecaster.name, predicted)
        yield from score(forecaster.name, predicted)
        yield from forecaster.about_noise()
        for floor, found in forecaster.floors(self._futures):
            yield from score(floor, Forecast(self._apart(found.state), angular))

    def _truth(self, metric: str) -> Iterator[Record]:
        """The size of the true difference, and what it is too small for."""
        trials, sizes = len(self._units), {}
        for step in [None, *range(self._true.shape[1])]:
            for name, each in self._sizes.items():
                sizes[name, step] = float(np.sqrt(self._at(each, step).mean()))
                place = self._place(DATA, "true_effect", name, step)
                yield Result(value=sizes[name, step], n=trials, **place)
        ended, population = self._trials.ended, f"trials from {self._harness.source}"
        yield Result(
            method=DATA, metric="trials_ended", value=ended, n=trials + ended, population=population
        )
        if sizes["", None] <= (least := self._config.least_effect):
            reason = too_small(sizes["", None], least).capitalize()
            yield Unmeasured("", "any claim", f"{reason}; choose actions that differ more.")
        if still := [name for name in self._spreads if not self._differs(name, None)]:
            reason = f"The two futures do not differ in {listing(still)}."
            yield Unmeasured("", f"{metric} of some quantities", reason)

    def _ratios(
        self, method: str, metric: str, sums: dict[str, Array], step: int | None
    ) -> Iterator[Result]:
        # Episodes are kept only at the end, to bound the rows stored.
        by_unit = step in (None, self._true.shape[1] - 1)
        for name in (name for name in sums if self._differs(name, step)):
            own, size = self._at(sums[name], step), self._at(self._sizes[name], step).mean()
            place = self._place(method, metric, name, step)
            with np.errstate(all="ignore"):
                overall, *each = mean_of(own / size, self._units if by_unit else None, **place)
                overall = replace(overall, value=own.mean() / size)
            yield from (overall, *each)

    def _apart(self, states: Array | list[Array]) -> Array:
        with np.errstate(all="ignore"):  # a rollout that blows up is a finding
            return self._quantities.errors(states[1], states[0])

    def _pooled(self, products: Array) -> dict[str, Array]:
        """(trial, horizon) for each quantity, and under '' their mean in units of their spreads."""
        with np.errstate(all="ignore"):
            found = {
                q: e for q, e in self._quantities.summed(products).items() if q in self._spreads
            }
            scaled = [found[name] / spread**2 for name, spread in self._spreads.items()]
            return found | {"": np.mean(scaled, axis=0)}

    def _at(self, values: Array, step: int | None) -> Array:
        return values[:, self._judged].mean(axis=1) if step is None else values[:, step]

    def _differs(self, name: str, step: int | None) -> bool:
        size = np.sqrt(self._at(self._sizes[name], step).mean())
        return bool(size > _ROUNDING * self._spreads.get(name, 1))

    def _place(self, method: str, metric: str, name: str, step: int | None) -> dict[str, Any]:
        about = {"method": method, "metric": metric, "condition": name}
        level = {} if step is None else {"axis": "horizon", "level": step + 1}
        return about | level | {"population": self._population + ("" if name else self._without)}
