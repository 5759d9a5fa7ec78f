"""The difference between two futures: as it was, and as each method predicts it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np

from ...basics.errors import UnsupportedError, listing
from ...contract.experiment import Context
from ...contract.records import Record, Result, Unmeasured
from ...numerics.arrays import Array
from ..asking.forecast import Forecast
from ..asking.forecaster import Forecaster
from ..config import BASELINES, DATA, LEARNED
from ..episode_splits import Windows
from ..means import mean_of
from ..rollouts import KeptRollouts
from ..scorer import Scorer
from .config import PairsConfig, too_small
from .trials import Programs, Trials, replayed

# A quantity's true difference is taken for rounding when it is under so many standard deviations.
_ROUNDING = 1e-5

Steps = Iterable[int | None]
"""Steps of the horizon, from 0. None stands for those that are judged, together."""
C = TypeVar("C", bound=PairsConfig)


class Effects(Scorer[C]):
    """A difference is the second future less the first: (trial, horizon, column)."""

    baselines = (BASELINES[0], BASELINES[2], LEARNED)
    metric: str
    """The main one."""

    @classmethod
    def programs(cls, config: C, context: Context) -> Programs:
        """How the actions of the two futures are chosen."""
        raise NotImplementedError

    @property
    def judged(self) -> slice:
        """The steps of the horizon on which claims rest."""
        raise NotImplementedError

    def of_differences(self, method: str, predicted: Forecast) -> Iterator[Result]:
        """The results of a method, from the differences that it predicts."""
        raise NotImplementedError

    @classmethod
    def set_up(cls, config: C, context: Context) -> Self | None:
        trials = replayed(config, context, cls.programs(config, context))
        return cls(trials) if trials else None

    def __init__(self, trials: Trials) -> None:
        super().__init__(harness := trials.harness)
        config, self._trials = self.config, trials
        self._quantities, self._futures = harness.quantities, trials.rows[..., config.context :]
        self._spreads = harness.spreads
        if not self._spreads:
            raise UnsupportedError(
                "No quantity moves in the training episodes, so none can be scored."
            )
        self._first, second = self._quantities.values[self._futures]
        self._true = self._apart([self._first, second])
        self._meanings = self._quantities.meanings.of_differences
        self._sizes = self._pooled(self._true**2)
        self.units = harness.units(trials.rows[0, :, 0])
        self._population = f"trials from {harness.source}, in which neither future ends early"
        self.rollouts = KeptRollouts(
            harness, trials.rows[0], config.context, np.array(trials.steps)
        )
        self.rollouts.add_differences("true", Forecast(self._true, self._meanings))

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

    def score(self, method: Forecaster) -> Iterator[Result]:
        # Both futures are predicted from one and the same context, and with the same noise.
        seen = self._trials.rows[0, :, : self.config.context]
        both = [method.forecast(Windows(seen, rows[:, :-1])) for rows in self._trials.rows]
        apart, meanings = self._apart([each.futures for each in both]), self._meanings
        sampled = method.noise.random
        predicted = (
            Forecast.of_samples(apart, meanings) if sampled else Forecast(apart[0], meanings)
        )
        if method.name != BASELINES[0]:
            self.rollouts.add_differences(method.name, predicted)
        yield from self.of_differences(method.name, predicted)
        yield from method.about_noise()
        for floor, found in method.floors(self._futures):
            yield from self.of_differences(floor, Forecast(self._apart(found.state), meanings))

    def summary(self) -> Iterator[Record]:
        """The size of the true difference, and what it is too small for."""
        yield self.rollouts.artifact()
        trials, sizes = len(self.units), {}
        for step in [None, *range(self._true.shape[1])]:
            for name, each in self._sizes.items():
                sizes[name, step] = float(np.sqrt(self._at(each, step).mean()))
                place = self._place(DATA, "true_effect", name, step)
                yield Result(value=sizes[name, step], n=trials, **place)
        ended, population = self._trials.ended, f"trials from {self.harness.source}"
        yield Result(
            method=DATA, metric="trials_ended", value=ended, n=trials + ended, population=population
        )
        if sizes["", None] <= (least := self.config.least_effect):
            reason = too_small(sizes["", None], least).capitalize()
            yield Unmeasured("", "any claim", f"{reason}; choose actions that differ more.")
        if still := [name for name in self._spreads if not self._differs(name, None)]:
            reason = f"The two futures do not differ in {listing(still)}."
            yield Unmeasured("", f"{self.metric} of some quantities", reason)

    def _ratios(
        self, method: str, metric: str, sums: dict[str, Array], step: int | None
    ) -> Iterator[Result]:
        # Episodes are kept only at the end, to bound the rows stored.
        by_unit = step in (None, self._true.shape[1] - 1)
        for name in (name for name in sums if self._differs(name, step)):
            own, size = self._at(sums[name], step), self._at(self._sizes[name], step).mean()
            place = self._place(method, metric, name, step)
            with np.errstate(all="ignore"):
                overall, *each = mean_of(own / size, self.units if by_unit else None, **place)
                overall = replace(overall, value=own.mean() / size)
            yield from (overall, *each)

    def _apart(self, states: Array | list[Array]) -> Array:
        """A difference of quaternions has a sign, which is to be that of the true one."""
        meanings = self._quantities.meanings
        return meanings.difference(states[1], meanings.near(states[0], self._first))

    def _pooled(self, products: Array) -> dict[str, Array]:
        """(trial, horizon) for each quantity, and under '' their mean in units of their spreads."""
        with np.errstate(all="ignore"):
            found = {
                q: e for q, e in self._quantities.summed(products).items() if q in self._spreads
            }
            scaled = [found[name] / spread**2 for name, spread in self._spreads.items()]
            return found | {"": np.mean(scaled, axis=0)}

    def _at(self, values: Array, step: int | None) -> Array:
        return values[:, self.judged].mean(axis=1) if step is None else values[:, step]

    def _differs(self, name: str, step: int | None) -> bool:
        size = np.sqrt(self._at(self._sizes[name], step).mean())
        return bool(size > _ROUNDING * self._spreads.get(name, 1))

    def _place(self, method: str, metric: str, name: str, step: int | None) -> dict[str, Any]:
        about = {"method": method, "metric": metric, "condition": name}
        level = {} if step is None else {"axis": "horizon", "level": step + 1}
        return about | level | {"population": self._population + self.harness.without(name)}
