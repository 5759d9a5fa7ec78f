"""Train, dev and test entities, stratified by group."""

import numpy as np

from .arrays import Array


def stratified_split(
    groups: Array, test: int, dev: int, rng: np.random.Generator
) -> dict[str, Array]:
    """Sorted positions in `groups` for each split.

    Test takes from each group its proportional share, rounded up or down at random so that
    every entity is as likely to be tested as any other. Dev does the same among the rest.
    """
    _, group = np.unique(groups, return_inverse=True)
    remaining = rng.permutation(len(groups))
    remaining = remaining[
        np.argsort(rng.permutation(group.max() + 1)[group[remaining]], kind="stable")
    ]
    split = {}
    for name, size in (("test", test), ("dev", dev)):
        # Evenly spaced picks along a line on which each group stands together.
        picks = (rng.integers(len(remaining)) + np.arange(size) * len(remaining)) // size
        split[name] = np.sort(remaining[picks])
        remaining = np.delete(remaining, picks)
    return {"train": np.sort(remaining), "dev": split["dev"], "test": split["test"]}
