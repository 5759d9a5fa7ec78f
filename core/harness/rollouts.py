"""Predicted rollouts beside the true ones, kept for the plot of kind 'rollouts'."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..basics.values import group_by
from ..contract.plots import SAMPLES
from ..contract.records import Artifact, Result
from ..episodes.frames import fitted
from ..numerics.arrays import Array, Bundle
from .asking.forecast import Forecast
from .asking.sampling import MeanOfDraws
from .config import ROLLOUTS
from .harness import Harness
from .quantities import Quantities

_MOST_VALUES = 50_000
_LEAST_EXAMPLES = 4
_MOST_EXTREMES = 40
_MOST_COLUMNS = 8
_MOST_SAMPLES = 8
MOST_STEPS_OF_FRAMES = 64
LONGEST_SIDE = 128


class KeptRollouts:
    """Of the middle one of each episode's windows in `rows` (window, step).

    Where that would be too many numbers, it is of episodes at even intervals, and of those that
    stand at either end of a measure.
    """

    def __init__(
        self, harness: Harness, rows: Array, context: int, steps: Array | None = None
    ) -> None:
        """`steps` say where in its episode each window begins, if its rows do not."""
        self._harness, self._context, self._rows = harness, context, rows
        self._steps = harness.step_of[rows[:, 0]] if steps is None else steps
        self._units = harness.units(rows[:, 0])
        _, self._episode, self._sizes = np.unique(
            self._units, return_inverse=True, return_counts=True
        )
        middles = self._sizes.cumsum() - (self._sizes + 1) // 2
        self._middles = np.argsort(self._episode, kind="stable")[middles]
        most = most_examples(harness.quantities, rows.shape[1])
        self._evenly = self._middles[:: -(-len(self._middles) // most)]
        self._chosen = self._middles
        self._remarks: list[str] = []
        self._arrays: dict[str, Array] = {}
        self._frames: dict[str, list[Array]] = {}

    def single_out(self, errors: Array) -> Array:
        """Put first, and give, the windows of the best, the median and the worst episode.

        `errors` has one for each window. Call it before anything is added.
        """
        order = self._middles[np.argsort(np.bincount(self._episode, errors) / self._sizes)]
        ranks = {order[0]: "best", order[len(order) // 2]: "median", order[-1]: "worst"}
        self._chosen = np.array([*ranks, *(each for each in self._chosen if each not in ranks)])
        self._remarks = [f", the {rank} episode" for rank in ranks.values()]
        return self._chosen[: len(ranks)]

    def add_forecast(self, method: str, forecast: Forecast) -> None:
        """Keep the chosen windows. Angles are unwound, to stay beside the true ones."""
        quantities, rows = self._harness.quantities, self._rows[self._chosen]
        true = quantities.meanings.unwound(quantities.values[rows])
        past = np.diff(rows, prepend=-1) == 0  # a gap's row past its episode's end
        self._keep("true", np.where(past[..., None], np.nan, true))
        for name, states in self._parts(method, forecast).items():
            beside = quantities.meanings.near(states, true[:, self._context :])
            self._keep(
                name, np.where(past[..., None], np.nan, _after(self._context, beside, np.nan))
            )

    def add_differences(self, method: str, differences: Forecast) -> None:
        """Instead of states, keep differences, which begin at 0."""
        for name, values in self._parts(method, differences).items():
            self._keep(name, _after(1, values, 0))

    def add_frames(self, method: str, batch: slice, predicted: MeanOfDraws) -> None:
        """Keep a batch of the windows that were singled out, after their context."""
        sensors, films = self._harness.sensors, {method: predicted.mean()}
        films |= {f"{method}, one sample": predicted.first} if predicted.random else {}
        for place, window in enumerate(self._chosen[: len(self._remarks)][batch]):
            for name in sensors.cameras:
                steps = self._rows[window, : self._context + MOST_STEPS_OF_FRAMES]
                true = np.stack(
                    [fitted(sensors.read(name, row[None])[0], LONGEST_SIDE) for row in steps]
                )
                self._frames.setdefault(key(name, "true"), []).append(true)
                for film, values in films.items():
                    own = fitted(values[name][place, :MOST_STEPS_OF_FRAMES], LONGEST_SIDE)
                    joined = np.concatenate([true[: self._context], own])
                    self._frames.setdefault(key(name, film), []).append(joined)

    def artifact(self) -> Artifact:
        """All that was kept."""
        return Artifact(ROLLOUTS, self.bundle().to_bytes())

    def bundle(self) -> Bundle:
        """The same, as arrays. Call it once every method has been scored."""
        extreme = np.isin(self._units[self._chosen], _extremes(self._harness.unit_results))
        kept = extreme | np.isin(self._chosen, self._evenly)
        kept[: len(self._remarks)] = True
        examples = [f"{self._units[e]}, from step {self._steps[e]}" for e in self._chosen[kept]]
        for place, remark in enumerate(self._remarks):
            examples[place] += remark
        arrays = {name: each[kept] for name, each in self._arrays.items()}
        arrays |= {name: np.stack(each) for name, each in self._frames.items()}
        return Bundle(arrays, {"examples": examples})

    def _parts(self, method: str, forecast: Forecast) -> dict[str, Array]:
        parts = {method: forecast.state[self._chosen]}
        if forecast.samples is not None:
            parts[method + SAMPLES] = forecast.samples[:_MOST_SAMPLES, self._chosen]
        return parts

    def _keep(self, method: str, curves: Array) -> None:
        self._arrays |= by_panel(self._harness.quantities, method, curves)


def most_examples(quantities: Quantities, steps: int) -> int:
    """How many examples of so many steps a method may keep."""
    columns = min(max(len(quantities.meanings), 1), _MOST_COLUMNS)
    return max(_MOST_VALUES // (steps * columns), _LEAST_EXAMPLES)


def by_panel(quantities: Quantities, method: str, curves: Array) -> dict[str, Array]:
    """States as they are stored. Samples come first in `curves`, and examples first in those."""
    panels = {
        name if len(quantities.columns[name]) == 1 else f"{name}[{place}]": column
        for name in quantities.scored
        for place, column in enumerate(quantities.columns[name])
    }
    return {
        key(panel, method): np.moveaxis(curves[..., column], -2, 0)
        for panel, column in list(panels.items())[:_MOST_COLUMNS]
    }


def under_conditions(kept: Mapping[Any, KeptRollouts]) -> Artifact:
    """The rollouts of the same methods under several conditions, which end the examples' names."""
    bundles = {condition: each.bundle() for condition, each in kept.items()}
    examples = [
        ", ".join(filter(None, [name, condition]))
        for condition, each in bundles.items()
        for name in each.labels["examples"]
    ]
    parts = [each.arrays for each in bundles.values()]
    arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return Artifact(ROLLOUTS, Bundle(arrays, {"examples": examples}).to_bytes())


def _extremes(results: Sequence[Result]) -> list[str]:
    """The episodes with each measure's greatest and least value, where its axis ends.

    The method that was scored first, which is the user's, comes first. NaN is the greatest.
    """
    found: dict[str, None] = {}
    for along in group_by(results, lambda each: each.key[:5]).values():
        last = [each for each in along if each.level == along[-1].level]
        order = np.argsort([each.value for each in last], kind="stable")
        found |= dict.fromkeys(str(last[at].unit) for at in (order[-1], order[0]))
    return list(found)[:_MOST_EXTREMES]


def _after(steps: int, values: Array, filler: float) -> Array:
    """Values (..., step, column), after so many steps of a filler."""
    before = np.full((*values.shape[:-2], steps, values.shape[-1]), filler)
    return np.concatenate([before, values], axis=-2)


def key(panel: str, method: str) -> str:
    """The name of a method's array in a panel."""
    return f"{panel.replace('/', '.')}/{method}"
