"""The state as columns side by side, and errors in each of its quantities."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..episodes.episode_set import EpisodeSet
from ..numerics.arrays import Array
from ..numerics.meanings import Meanings


class Quantities:
    """`values` is (row, column) with every quantity in its order. Only `scored` ones count."""

    def __init__(self, episodes: EpisodeSet, scored: Sequence[str]) -> None:
        self.scored = list(scored)
        blocks = {name: each.reshape(len(each), -1) for name, each in episodes.state.items()}
        empty = np.empty((episodes.lengths.sum(), 0))
        self.values = np.concatenate([empty, *blocks.values()], axis=1)
        owners = np.array([name for name, each in blocks.items() for _ in each.T], dtype=str)
        self.columns = {name: np.flatnonzero(owners == name) for name in blocks}
        self.meanings = Meanings(
            one for name in blocks for one in episodes.meanings[f"state/{name}"].each
        )
        self._as_given = {
            name: at[0] if episodes.state[name].ndim == 1 else at
            for name, at in self.columns.items()
        }

    @property
    def scored_columns(self) -> Array:
        """The columns of the quantities that are scored."""
        return np.concatenate([self.columns[name] for name in self.scored])

    def errors(self, predicted: Array, true: Array) -> Array:
        """Predicted less true, each column as its kind asks: angles go the short way round."""
        return self.meanings.difference(predicted, true)

    def squared(self, predicted: Array, true: Array) -> dict[str, Array]:
        """Each scored quantity's squared error, summed over its columns."""
        with np.errstate(over="ignore"):  # a rollout that blows up is a finding
            return self.summed(self.errors(predicted, true) ** 2)

    @np.errstate(all="ignore")
    def summed(self, values: Array) -> dict[str, Array]:
        """Values (..., column), summed over the columns of each scored quantity."""
        return {name: values[..., self.columns[name]].sum(axis=-1) for name in self.scored}

    def spreads(self, rows: Array) -> dict[str, float]:
        """The standard deviation of each scored quantity that moves over some rows."""
        values = self.values[rows]
        return {
            name: float(np.sqrt(squares.mean()))
            for name, squares in self.squared(values, self.meanings.mean(values)).items()
            if np.ptp(values[:, self.columns[name]], axis=0).any()
        }

    def named(self, states: Array) -> "State":
        """States (row, column) as the user's functions get them."""
        view = np.array(states).view(State)
        view.places = self._as_given
        return view


class State(np.ndarray[Any, Any]):
    """The quantities side by side, which can also be had by name, as `state["angle"]`."""

    places: dict[str, Any]

    def __getitem__(self, index: Any) -> Any:
        plain = np.asarray(self)
        return plain[..., self.places[index]] if isinstance(index, str) else plain[index]
