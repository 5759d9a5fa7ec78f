"""Train, dev and test episodes: the dataset's own, or else drawn by whole episode or group."""

from typing import TYPE_CHECKING

import numpy as np
import scipy

from ..basics.errors import InputError, UnsupportedError
from ..basics.text import count
from ..datasets.splits import SPLITS
from ..numerics.arrays import Array

if TYPE_CHECKING:
    from .episode_set import EpisodeSet


class Splitting:
    """Of the episodes that have at least `steps`. Raises InputError if they are too few.

    `by` is None where the dataset has splits of its own.
    """

    def __init__(self, episodes: "EpisodeSet", by: str | None, steps: int) -> None:
        self._episodes, self._steps = episodes, steps
        self.usable = np.flatnonzero(episodes.lengths >= steps)
        if episodes.splits and by:
            raise InputError(f"The dataset {episodes.name!r} has its own splits; unset split_by.")
        self.by = None if episodes.splits else by or ("group" if episodes.groups else "episode")
        if self.by == "group" and not episodes.groups:
            raise InputError(f"The dataset {episodes.name!r} has no groups to split by.")
        if self.by:
            self._labels = np.array(episodes.groups if self.by == "group" else episodes.ids)
            self._check_enough(self._labels)
        else:
            self._own = self._usable_of_its_own()

    def splits(self, rng: np.random.Generator, *, twins_apart: bool = False) -> dict[str, Array]:
        """The indices of each split's episodes.

        A draw is 60 / 20 / 20, and keeps episodes with the same content together.
        """
        if not self.by:
            return self._own
        labels = (self._labels if twins_apart else self._with_twins(self._labels))[self.usable]
        shuffled = rng.permutation(np.unique(labels))
        train = min(round(0.6 * len(shuffled)), len(shuffled) - 2)
        parts = np.split(shuffled, [train, max(round(0.8 * len(shuffled)), train + 1)])
        return {
            split: self.usable[np.isin(labels, part)]
            for split, part in zip(SPLITS, parts, strict=True)
        }

    def _usable_of_its_own(self) -> dict[str, Array]:
        episodes, own = self._episodes, self._episodes.splits
        assert own
        found = {s: np.intersect1d(e, self.usable) for s, e in own.positions(episodes.ids).items()}
        for split in (split for split in found if not len(found[split])):
            raise UnsupportedError(
                f"A window is {self._steps:,} steps, but no episode in the split {split} of "
                f"{episodes.name!r} has so many; shorten the context or what follows it."
            )
        return found

    def _check_enough(self, labels: Array) -> None:
        episodes, by = self._episodes, str(self.by)
        whole, every = len(set(labels[self.usable])), len(set(labels))
        if every < len(SPLITS):
            way_out = ", or set split_by=episode" if by == "group" else ""
            raise UnsupportedError(
                f"The dataset {episodes.name!r} has {count(every, by)}, and training, dev "
                f"and test need one each; add more{way_out}."
            )
        if whole < len(SPLITS):
            raise UnsupportedError(
                f"A window is {self._steps:,} steps, but in {episodes.name!r} only {whole} of "
                f"{count(every, by)} have so many (the longest has "
                f"{episodes.lengths.max():,}), and training, dev and test need one each; "
                "shorten the context or what follows it."
            )

    def _with_twins(self, labels: Array) -> Array:
        joined = kept_together(self._episodes, labels)
        if (distinct := len(set(joined[self.usable]))) < len(SPLITS):
            raise UnsupportedError(
                f"Episodes of {self._episodes.name!r} repeat one another, so that only "
                f"{count(distinct, str(self.by))} can be kept apart, and training, dev and test "
                "need one each."
            )
        return joined


def kept_together(episodes: "EpisodeSet", labels: Array) -> Array:
    """A number for each episode, shared by those that a label or the same content connects."""
    own = np.unique(labels, return_inverse=True)[1]
    _, first, alike = np.unique(episodes.contents, return_index=True, return_inverse=True)
    links = scipy.sparse.coo_array((np.ones(len(own)), (own, own[first[alike]])), [len(own)] * 2)
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1][own]
