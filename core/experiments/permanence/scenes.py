"""The identity test: gaps of different episodes, taken for alike objects that hide together."""

import numpy as np
import scipy

from ...harness.harness import Harness
from ...numerics.arrays import Array
from .gaps import Gaps


class Scenes:
    """Each has one gap, and those whose true paths come nearest to it and then part the most.

    `members` are (scene, object) among the gaps. At the step `ends`, all are back in view.
    """

    def __init__(self, harness: Harness, gaps: Gaps, most: int, objects: int) -> None:
        self._harness, self._gaps = harness, gaps
        ended, members = np.flatnonzero(gaps.ended), []
        left = harness.episodes.steps_left[gaps.future[:, 0]]
        for gap in harness.at_most(ended, most, "scenes"):
            others = ended[gaps.units[ended] != gaps.units[gap]]
            ends = np.maximum(gaps.lengths[others], gaps.lengths[gap])
            apart = self._apart(gaps.true[others], gaps.true[gap])
            nearest = apart.min(
                axis=1, where=gaps.hidden[others] & gaps.hidden[gap], initial=np.inf
            )
            at_the_end = apart[np.arange(len(others)), ends]
            order = np.argsort(nearest / np.maximum(at_the_end, 1e-12), kind="stable")
            lasting = ends[order] < np.minimum(left[others[order]], left[gap])
            scene = [gap, *others[order[lasting][: objects - 1]]]
            if len(scene) == objects and gaps.lengths[scene].max() < left[scene].min():
                members.append(scene)
        self.members = np.array(members, int).reshape(-1, objects)
        self.ends = gaps.lengths[self.members].max(axis=1)

    def switches(self, predicted: Array) -> Array:
        """1 for each scene in which the best matching of predictions to the truth is wrong."""
        found = np.full(len(self.members), np.nan)
        for scene, (members, end) in enumerate(zip(self.members, self.ends, strict=True)):
            costs = self._apart(predicted[members, end, None], self._gaps.true[members, end]) ** 2
            if np.isfinite(costs).all():
                best = costs[scipy.optimize.linear_sum_assignment(costs)].sum()
                # A model that puts every object in one place has not told them apart.
                found[scene] = best < costs.trace() or not np.ptp(costs, axis=0).any()
        return found

    def _apart(self, first: Array, second: Array) -> Array:
        return self._harness.distances(*np.broadcast_arrays(first, second))[""]
