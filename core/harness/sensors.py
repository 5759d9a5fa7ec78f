"""A dataset's sensors as arrays by row: whole for a user's model, and reduced for ours."""

import copy
from collections.abc import Mapping, Sequence
from functools import cache, partial

import numpy as np

from ..episodes.columns import place_of
from ..episodes.episode_set import EpisodeSet
from ..episodes.frames import Frames, shrunk
from ..numerics.arrays import Array
from ..numerics.linear import PrincipalComponents
from ..worlds.traits import Traits
from .quantities import Quantities

REDUCED_SIDE = 16
MOST_VALUES_IN_A_BATCH = 16_000_000

_COMPONENTS = 32
_ROWS_FOR_COMPONENTS = 1000


class Sensors:
    """`train` are the rows on which anything is fitted."""

    def __init__(
        self,
        episodes: EpisodeSet,
        names: Sequence[str],
        quantities: Quantities,
        train: Array,
        traits: Traits,
    ) -> None:
        self.names, self._train, self._read_state = list(names), train, traits.read_state
        self._others = partial(Sensors, episodes, quantities=quantities, train=train, traits=traits)
        self.cameras = {n: Frames(episodes.cameras[n]) for n in names if n in episodes.cameras}
        self.vectors = {n: episodes.vectors[n] for n in names if n in episodes.vectors}
        self._thumbnails: dict[str, dict[int, Array]] = {name: {} for name in self.cameras}
        self._components = cache(self._fit_components)
        self._places = [
            place_of(self.vectors, each[:, None], episodes.visible) for each in quantities.values.T
        ]
        self.show_the_state = bool(self._places) and None not in self._places
        """Whether the state is columns of these sensors, and so can be taken from them."""
        self.tell_the_state = self.show_the_state or bool(traits.read_state)
        """Whether they do, or else the world has its own way from them to the state."""
        self.meanings = {name: episodes.meanings[f"vectors/{name}"] for name in self.vectors}
        self._features = cache(lambda name: self.meanings[name].features(self.vectors[name][train]))

    def only(self, names: Sequence[str]) -> "Sensors":
        """Some of them, which know nothing of the rest. No frame is decoded again for them."""
        some = self._others(names)
        some._thumbnails = {name: self._thumbnails[name] for name in some.cameras}
        return some

    def of(self, episodes: EpisodeSet) -> "Sensors":
        """The same sensors in other episodes, reduced as these are."""
        other = copy.copy(self)
        other.cameras = {name: Frames(episodes.cameras[name]) for name in self.cameras}
        other.vectors = {name: episodes.vectors[name] for name in self.vectors}
        other._thumbnails = {name: {} for name in self.cameras}
        return other

    def shape(self, name: str) -> tuple[int, ...]:
        """The shape of one step of a sensor."""
        return self.cameras[name].shape if name in self.cameras else self.vectors[name].shape[1:]

    def rows_in_a_batch(self, steps: int) -> int:
        """How many rows of so many steps may be held at once."""
        values = steps * sum(int(np.prod(each.shape)) for each in self.cameras.values())
        return min(max(MOST_VALUES_IN_A_BATCH // values, 1), 64) if values else 256

    def read(self, name: str, rows: Array) -> Array:
        """A sensor at some rows. Each frame's thumbnail is kept, to save decoding it again."""
        if name in self.vectors:
            return self.vectors[name][rows]
        frames, known = self.cameras[name][rows], self._thumbnails[name]
        for place, row in np.ndenumerate(rows):
            if row not in known:
                known[row] = _thumbnail(frames[place])
        return frames

    def reduced(self, rows: Array, names: Sequence[str]) -> Array:
        """Sensors side by side (row, feature), with frames as thumbnails. Nothing is fitted."""
        parts = [
            self._vector(name, self.vectors[name][rows])
            if name in self.vectors
            else self._thumbnails_at(name, rows)
            for name in names
        ]
        return np.concatenate(parts, axis=-1, dtype=float)

    def reduce(self, predicted: Mapping[str, Array]) -> Array:
        """The same of observations that a model predicted, with frames from 0 to 255."""
        parts = [
            self._vector(name, each) if name in self.vectors else _thumbnail(each)
            for name, each in predicted.items()
        ]
        return np.concatenate(parts, axis=-1, dtype=float)

    def brief(self, name: str, rows: Array) -> Array:
        """A sensor as our baselines get it: of a frame, the leading components of its thumbnail."""
        if name in self.vectors:
            return self.vectors[name][rows]
        centre, components = self._components(name)
        every, places = np.unique(rows, return_inverse=True)
        centred = self._thumbnails_at(name, every) - centre
        # One scale for all, or the faintest components would count as much as the strongest.
        return (centred @ components.basis.T / components.spread[0])[places.reshape(rows.shape)]

    def features(self, arrays: Mapping[str, Array]) -> Array:
        """Brief sensors side by side, as the magnitudes that a baseline is fitted on."""
        parts = [
            self._features(n)(arrays[n]) if n in self.vectors else arrays[n] for n in self.names
        ]
        return np.concatenate(parts, axis=-1, dtype=float)

    def state_in(self, arrays: Mapping[str, Array]) -> Array:
        """The state at some steps of the sensors, which must `tell_the_state`."""
        if self._read_state:
            return self._read_state(arrays[self.names[0]])
        columns = [arrays[place[0]][..., place[1]] for place in self._places if place]
        return np.stack(columns, axis=-1, dtype=float)

    def _vector(self, name: str, values: Array) -> Array:
        return self.meanings[name].embedded(values)

    def _thumbnails_at(self, name: str, rows: Array) -> Array:
        known, size = self._thumbnails[name], self.rows_in_a_batch(1)
        lacking = np.array([row for row in np.unique(rows) if row not in known])
        for start in range(0, len(lacking), size):
            self.read(name, lacking[start : start + size])
        return np.stack([known[row] for row in rows.ravel()]).reshape(*rows.shape, -1)

    def _fit_components(self, name: str) -> tuple[Array, PrincipalComponents]:
        rows = self._train[:: max(len(self._train) // _ROWS_FOR_COMPONENTS, 1)]
        thumbnails = self._thumbnails_at(name, rows).astype(float)
        centre = thumbnails.mean(axis=0)
        rank = min(_COMPONENTS, np.linalg.matrix_rank(thumbnails - centre, tol=1e-4))
        if not rank:  # a camera that never changes
            return centre, PrincipalComponents(np.zeros((1, len(centre))), np.ones(1))
        return centre, PrincipalComponents.fit(thumbnails - centre, rank)


def _thumbnail(frames: Array) -> Array:
    small = shrunk(frames, REDUCED_SIDE, REDUCED_SIDE)
    return small.reshape(*small.shape[:-3], -1) / np.float32(255)
