"""Train, dev and test: by whole episode, or by whole group."""

import numpy as np

from ..basics.errors import InputError, UnsupportedError
from ..basics.text import count
from ..numerics.arrays import Array
from .episode_set import EpisodeSet

SPLITS = ("train", "dev", "test")


class Splitting:
    """Of the episodes that have at least `steps`. Raises InputError if they are too few."""

    def __init__(self, episodes: EpisodeSet, by: str | None, steps: int) -> None:
        self.by = by or ("group" if episodes.groups else "episode")
        if self.by == "group" and not episodes.groups:
            raise InputError(f"The dataset {episodes.name!r} has no groups to split by.")
        self.usable = np.flatnonzero(episodes.lengths >= steps)
        labels = np.array(episodes.groups if self.by == "group" else episodes.ids)
        self._labels = labels[self.usable]
        whole, every = len(set(self._labels)), len(set(labels))
        if every < len(SPLITS):
            way_out = ", or set split_by=episode" if self.by == "group" else ""
            raise UnsupportedError(
                f"The dataset {episodes.name!r} has {count(every, self.by)}, and training, dev "
                f"and test need one each; add more{way_out}."
            )
        if whole < len(SPLITS):
            raise UnsupportedError(
                f"A window is {steps:,} steps, but in {episodes.name!r} only {whole} of "
                f"{count(every, self.by)} have so many (the longest has "
                f"{episodes.lengths.max():,}), and training, dev and test need one each; "
                "shorten the context or what follows it."
            )
        train = min(round(0.6 * whole), whole - 2)
        dev = max(round(0.8 * whole) - train, 1)
        self.sizes = (train, dev, whole - train - dev)

    def draw(self, rng: np.random.Generator) -> dict[str, Array]:
        """The indices of each split's episodes."""
        shuffled = rng.permutation(np.unique(self._labels))
        parts = np.split(shuffled, np.cumsum(self.sizes)[:-1])
        return {
            split: self.usable[np.isin(self._labels, part)]
            for split, part in zip(SPLITS, parts, strict=True)
        }
