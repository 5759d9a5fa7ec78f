"""The predictions of each method's branches, and their errors against the population's."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from ...basics.errors import UnsupportedError, listing
from ...contract.records import Record, Result, Unmeasured
from ...numerics.arrays import Array
from ..asking.forecast import Forecast
from ..asking.forecaster import Forecaster
from ..harness import Harness
from ..means import mean_of
from ..scorer import Scorer
from .branch import Branch
from .config import POPULATION, BranchesConfig

C = TypeVar("C", bound=BranchesConfig)

# If the actions leave less than this share of a quantity's variance, only rounding is left.
_FORETOLD = 1e-6


@dataclass(frozen=True)
class Estimate:
    """A mean state (..., column), and what a finite number of samples adds to its squared error."""

    state: Array
    excess: Array

    @classmethod
    def of(cls, forecast: Forecast) -> Self:
        """A forecast without its samples."""
        return cls(forecast.state, np.broadcast_to(forecast.excess, forecast.state.shape))

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.state[index], self.excess[index])


class BranchScorer(Scorer[C]):
    """A run gives it `population` first. Then each method's `parts` go to `score` in turn."""

    def __init__(self, harness: Harness) -> None:
        super().__init__(harness)
        self.branches = [Branch(harness, [sensor]) for sensor in harness.sensors.names]
        self.predicted: dict[str, Estimate] = {}
        """For the test windows, by method."""
        if len(set(self.units)) < 2 and not harness.context.rehearsing:
            raise UnsupportedError(
                "It needs windows of two test episodes, to give a sensor another's context."
            )

    @property
    def parts(self) -> list[Branch]:
        """The sets of sensors with which each method is fitted and asked."""
        return self.branches

    def controls(self) -> dict[str, Branch]:
        """By name, further sensors on which `linear` is fitted, before any method is joined."""
        return {}

    def score(self, method: Forecaster) -> Iterator[Record]:
        self.predicted[method.name] = found = Estimate.of(method.forecast(self.windows))
        context = self.harness.context
        if not (context.rehearsing or (context.model_only and method.name == POPULATION)):
            yield from self.nmmse(method.name, found)

    def joined(self, name: str) -> Iterable[Record]:
        """The results of a method's branches together, once all its parts have been scored."""
        raise NotImplementedError

    def summary(self) -> Iterator[Record]:
        """The quantities that have no denominator."""
        if self._lacking:
            reason = "They are still in training, or the actions alone tell them"
            yield Unmeasured("", "nmmse of some quantities", f"{reason}: {listing(self._lacking)}.")

    @np.errstate(all="ignore")
    def squared(self, first: Estimate, second: Estimate) -> dict[str, Array]:
        """Each quantity's squared distance between two means whose samples were drawn apart."""
        quantities = self.harness.quantities
        apart = quantities.errors(first.state, second.state)
        return quantities.summed(apart**2 - first.excess - second.excess)

    def nmmse(self, method: str, found: Estimate) -> list[Result]:
        """Each quantity's squared error ÷ the population's, and under '' the mean of those."""
        errors = self._errors(found)
        lacking = f", without {listing(self._lacking)}" if self._lacking else ""
        results: list[Result] = []
        with np.errstate(all="ignore"):
            shares = {name: errors[name] / usual for name, usual in self._of_population.items()}
            for condition, each in (shares | {"": np.mean([*shares.values()], axis=0)}).items():
                population = f"windows of {self.harness.source}{'' if condition else lacking}"
                about = {"method": method, "metric": "nmmse", "condition": condition}
                results += self.by_horizon(each, self.units, population=population, **about)
        return results

    def by_horizon(self, values: Array, units: Array, **fields: Any) -> Iterator[Result]:
        """The mean of squares (row, horizon) at each step, and at the last each episode's."""
        for step, each in enumerate(values.T, 1):
            kept = units if step == self.config.horizon else None
            mean, *own = mean_of(each, kept, axis="horizon", level=step, **fields)
            # Only the correction for a finite number of samples can go under 0.
            yield from (replace(mean, value=np.maximum(mean.value, 0)), *own)

    def charge(self, method: str, parts: Sequence[str]) -> None:
        """Give a method all that its parts were handed and spent. Shared weights count once."""
        channels, model = self.harness.context.channels, self.config.model
        budgets = [channels.budgets[part] for part in parts]
        shared = model and not model.train and parts[0] == self.branches[0].named(model.method)
        changes: dict[str, Any] = {"oracle": any(each.oracle for each in budgets)}
        for key in ("reads", "supervision"):
            changes[key] = set().union(*(getattr(each, key) for each in budgets))
        for key in () if shared else ("updates", "parameters"):
            spent = [getattr(each, key) for each in budgets]
            changes[key] = None if None in spent else sum(spent)
        changes["samples"] = max(each.samples or 0 for each in budgets) or None
        channels.alike(method, parts[0], **changes)
        if read := [each for each in budgets if each.readout_supervision]:
            size = sum(each.readout_parameters or 0 for each in read)
            channels.read_out(method, "state", size, read[0].readout_reduction)

    def _errors(self, found: Estimate) -> dict[str, Array]:
        return self.squared(found, Estimate(self.true, np.zeros(())))

    @cached_property
    def _of_population(self) -> dict[str, Array]:
        """Its squared error (horizon,) in each quantity of which a sensor could tell more."""
        errors = self._errors(self.predicted[POPULATION])
        found = {
            name: errors[name].mean(axis=0)
            for name, spread in self.harness.spreads.items()
            if errors[name].mean(axis=0).min() > _FORETOLD * spread**2
        }
        if not found:
            raise UnsupportedError("The actions alone tell the state, so no sensor can add to it.")
        return found

    @property
    def _lacking(self) -> list[str]:
        return [name for name in self.harness.quantities.scored if name not in self._of_population]
