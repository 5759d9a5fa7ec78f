"""Fit the Cluster Haptic study to a partial copy, by leaving out and never by filling in."""

from fractions import Fraction

import numpy as np

from ...datasets import grid
from ...datasets.dataset import Dataset
from ...numerics.arrays import Array

PAPER_ENTITIES = 19
PAPER_SHARE = Fraction(PAPER_ENTITIES, len(grid.GROUPS))

_LEAST_ENTITIES = 7


def is_cluster(dataset: Dataset) -> bool:
    """Whether it came from raw Cluster Haptic files."""
    return bool(dataset.settings.get("reader") == grid.NAME)


def panels(wanted: list[list[int]], recorded: Array) -> list[list[int]]:
    """The panels without conditions that under half of the surfaces have.

    `recorded` is (entity, condition). If that empties a panel, both are drawn from what there is.
    """
    shares = recorded.sum(axis=0)
    common = np.flatnonzero(shares > shares.max() / 2).tolist()
    a, b = ([index for index in panel if index in common] for panel in wanted)
    if a and b and len(a) + len(b) < len(common):
        return [a, b]
    step = max(len(common) // 6, 3)
    return [common[::step], common[1::step]] if len(common) >= 3 else wanted


def bridge(recorded: Array) -> Array:
    """Which columns of (entity, query) to keep, so that many entities have every one.

    Queries go one by one, the one that holds back most entities first. The best stage is that with
    the most entities² × queries, since entities are what the statistics count.
    """
    kept = np.ones(recorded.shape[1], dtype=bool)
    best, choice = (0, 0), kept.copy()
    while kept.any():
        gaps = ~recorded & kept
        lacking = gaps.sum(axis=1)
        whole = int((lacking == 0).sum())
        if (merit := (min(whole, _LEAST_ENTITIES), whole**2 * int(kept.sum()))) > best:
            best, choice = merit, kept.copy()
        if not gaps.any():
            break
        kept[(gaps / np.maximum(lacking, 1)[:, None] ** 2).sum(axis=0).argmax()] = False
    return choice
