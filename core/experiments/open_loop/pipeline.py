"""One run of `open-loop`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...basics.errors import listing
from ...contract.experiment import Context
from ...contract.records import Record, Result, Unmeasured
from ...numerics.arrays import Array
from ..diagnostics import mean_of, within_90
from ..on_episodes.baselines import lineup
from ..on_episodes.config import BASELINES
from ..on_episodes.forecasts import Forecast, Forecaster
from ..on_episodes.material import Material, Shown
from ..on_episodes.rollouts import Rollouts
from .experiment import OpenLoopConfig
from .observations import ObservationErrors


def run(config: OpenLoopConfig, context: Context) -> Iterator[Record]:
    """Roll out the user's model and the baselines on the same test windows."""
    material = Material(config, context)
    test = WindowScorer(config, material)
    for subject in lineup.own(material, config, ["predict"]):
        yield from test.take(Forecaster(material, subject))
        yield from subject.weights()
    for forecaster in (yield from lineup.ours(material, config, "nmse")):
        yield from test.take(forecaster)
    yield from test.unmeasured()
    yield from material.summary()
    yield test.rollouts.artifact()


class WindowScorer:
    """The test windows, and no-change's error on them, by which every method's is divided."""

    def __init__(self, config: OpenLoopConfig, material: Material) -> None:
        self._material, self._context = material, config.context
        rows = self._rows = material.windows("test", config.window, config.context, config.windows)
        self._shown = Shown(rows[:, : config.context], rows[:, :-1])
        self._swapped = self._with_other_actions()
        self._units, self._population = (
            material.units(rows[:, 0]),
            f"windows of test {material.source}",
        )
        state = material.quantities.values[rows[:, config.context - 1 :]]
        self._true = state[:, 1:]
        still = material.quantities.squared(state[:, :1], self._true)
        self._still = {name: e.mean(axis=0) for name, e in still.items() if e.any(axis=0).all()}
        self._unmoved = [name for name in still if name not in self._still]
        self.rollouts = Rollouts(material, rows, config.context)

    def take(self, forecaster: Forecaster) -> Iterator[Record]:
        """Every measure that a predictor allows."""
        name, material = forecaster.name, self._material
        errors = ObservationErrors(
            material.sensors, self._rows[:, self._context - 1 :], material.visible
        )

        def watch(batch: slice, predicted: Mapping[str, Array]) -> None:
            errors.add(batch, predicted)
            self.rollouts.add_frames(name, batch, predicted)

        forecast = forecaster.forecast(self._shown, watch)
        for condition, horizon, value in errors.ratios():
            yield Result(
                value=value,
                n=len(self._rows),
                **self._at(name, "observation_nmse", condition, horizon),
            )
        if not self._still:
            return
        yield from self._nmse(name, forecast.state)
        self.rollouts.add_forecast(name, forecast.state)
        if forecaster.readout:
            yield from self._nmse(*forecaster.floor(self._rows[:, self._context :]))
        if self._swapped and name not in BASELINES[:2]:
            yield from self._sensitivity(name, forecast, forecaster.forecast(self._swapped))
        if forecast.std is not None:
            yield from self._coverage(name, forecast.state, forecast.std)
        elif not forecaster.is_ours:
            reason = "It needs a (mean, std) pair, of the state or of observations that hold it."
            yield Unmeasured(name, "coverage_90", reason)

    def unmeasured(self) -> Iterator[Unmeasured]:
        """What the data cannot support, for any method."""
        if not self._material.quantities.scored:
            yield Unmeasured("", "nmse", "The dataset has no state that moves; give it one.")
        if self._unmoved:
            reason = f"No test window sees a change in {listing(self._unmoved)}."
            yield Unmeasured("", "nmse of some quantities", reason)
        if not self._swapped:
            reason = "It needs actions that differ between the test windows."
            yield Unmeasured("", "action_sensitivity", reason)

    def _with_other_actions(self) -> Shown | None:
        """Each window keeps its context, and from there on has the actions of another."""
        actions, rows = self._material.episodes.actions, self._shown.action_rows
        order = self._material.context.rng("other actions").permutation(len(rows))
        swapped = rows.copy()
        swapped[order, self._context - 1 :] = rows[np.roll(order, 1), self._context - 1 :]
        if actions is None or np.array_equal(actions[swapped], actions[rows]):
            return None
        return replace(self._shown, action_rows=swapped)

    def _errors(self, predicted: Array) -> Iterator[tuple[str, Array, Array]]:
        """For each quantity and for their mean: NMSE (horizon,), and each window's share of it."""
        squared = self._material.quantities.squared(predicted, self._true)
        with np.errstate(over="ignore"):
            whole = {q: squared[q].mean(axis=0) / still for q, still in self._still.items()}
            shares = {q: squared[q] / still for q, still in self._still.items()}
            found = [(q, whole[q], shares[q]) for q in whole]
            found.append(("", sum(whole.values()) / len(whole), sum(shares.values()) / len(whole)))
        yield from found

    def _nmse(self, method: str, predicted: Array) -> Iterator[Result]:
        for condition, whole, shares in self._errors(predicted):
            for horizon, value in enumerate(whole, 1):
                # A quantity's episodes are kept at the last step alone, to bound the rows stored.
                units = self._units if not condition or horizon == len(whole) else None
                place = self._at(method, "nmse", condition, horizon)
                overall, *each = mean_of(shares[:, horizon - 1], units, **place)
                yield from (replace(overall, value=value), *each)

    def _sensitivity(self, method: str, own: Forecast, other: Forecast) -> Iterator[Result]:
        pairs = zip(self._errors(own.state), self._errors(other.state), strict=True)
        for (condition, usual, _), (_, swapped, _) in pairs:
            with np.errstate(all="ignore"):  # an exact model's is infinite, unless both are 0
                ratios = np.where((swapped == 0) & (usual == 0), 1, swapped / usual)
            for horizon, value in enumerate(ratios, 1):
                place = self._at(method, "action_sensitivity", condition, horizon)
                yield Result(value=value, n=len(self._rows), **place)

    def _coverage(self, method: str, mean: Array, std: Array) -> Iterator[Result]:
        quantities = self._material.quantities
        inside = within_90(quantities.errors(mean, self._true) / std)
        found = {name: inside[..., quantities.columns[name]].mean(axis=-1) for name in self._still}
        for condition, values in (found | {"": np.mean(list(found.values()), axis=0)}).items():
            for horizon, each in enumerate(values.T, 1):
                yield from mean_of(each, **self._at(method, "coverage_90", condition, horizon))

    def _at(self, method: str, metric: str, condition: str, horizon: int) -> dict[str, Any]:
        # A mean that lacks some quantities must not be averaged with another seed's that has them.
        partly = self._unmoved and not condition and metric != "observation_nmse"
        population = self._population + (f", without {listing(self._unmoved)}" if partly else "")
        about = {"method": method, "metric": metric, "condition": condition}
        return about | {"axis": "horizon", "level": horizon, "population": population}
