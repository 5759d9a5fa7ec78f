"""From the four branches' predictions to stored results."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from ...contract.experiment import Context
from ...contract.records import Artifact, Record, Result
from ...harness.panels.accuracy import Accuracy, Prediction, squared_error
from ...numerics.arrays import Array, Bundle
from . import measures
from .config import ASSIGNMENTS, OWN_PREDICTIONS, PREDICTIONS
from .measures import Agreement

Branches: TypeAlias = Mapping[tuple[str, str], Prediction]

_IN_GROUP = (
    "test entities against others of their group; "
    "dev entities too where a group has one test entity"
)


class Scorer:
    """How well the branches agree. Dev entities stand in as wrong ones within a group."""

    def __init__(self, accuracy: Accuracy, resamples: int, context: Context) -> None:
        self.accuracy, self.resamples, self.context = accuracy, resamples, context
        self.design, self.size = accuracy.design, accuracy.size
        groups = self.design.dataset.groups
        held_out = np.concatenate([accuracy.split["test"], accuracy.split["dev"]])
        self.groups = np.array(groups)[held_out] if groups else None

    def records(self, branches: Branches, shuffled: Branches, oracle: Array) -> Iterator[Record]:
        """Every result of the run, and the predictions behind them."""
        test = slice(self.size)
        matrices = self._matrices(branches)
        for condition, matrix in matrices.items():
            yield from self._agreement(branches, condition, matrix)
            yield from self._proximity(branches, condition)
        for condition, matrix in self._matrices(shuffled).items():
            control = Agreement.among(matrix[test, test])
            yield self.accuracy.result("shuffled-control", "gap", condition, control.gap)
            yield self.accuracy.result("shuffled-control", "wins", condition, control.wins)

        for (sensor, panel), prediction in branches.items():
            yield from self.accuracy.of(sensor, panel, prediction.responses)
        yield from self.accuracy.references(oracle, "cross-sensor")
        yield Artifact(PREDICTIONS, self._bundle(branches, matrices, oracle=oracle))

    def own_results(self, name: str, branches: Branches) -> Iterator[Record]:
        """The same measures of a user's compiler, with its agreement under `name`."""
        matrices = self._matrices(branches)
        for condition, matrix in matrices.items():
            for result in self._agreement(branches, condition, matrix):
                yield replace(result, method=name)
        for (sensor, panel), prediction in branches.items():
            yield from self.accuracy.of(f"{name}/{sensor}", panel, prediction.responses)
        yield Artifact(OWN_PREDICTIONS, self._bundle(branches, matrices))

    def _bundle(self, branches: Branches, matrices: Mapping[str, Array], **more: Array) -> bytes:
        """The test entities' predictions, and the distances between them."""
        test, dataset = slice(self.size), self.design.dataset
        arrays = {
            f"distances/{condition or 'pooled'}": matrix[test, test]
            for condition, matrix in matrices.items()
        }
        arrays |= {"measured": self.accuracy.measured} | more
        for (sensor, panel), prediction in branches.items():
            arrays[f"predicted/{sensor}/{panel}"] = prediction.responses[test]
        labels = {
            "entities": self.accuracy.names,
            "groups": None if self.groups is None else self.groups[test].tolist(),
            "queries": np.array(dataset.labels)[self.design.bridge].tolist(),
            "features": dataset.features[self.design.target],
            "sensors": self.design.sensors,
            "target": self.design.target,
        }
        return Bundle(arrays, labels).to_bytes()

    def _pairs(self, branches: Branches, condition: str) -> list[tuple[Prediction, Prediction]]:
        first, second = self.design.sensors
        assignments = [condition] if condition else ASSIGNMENTS
        return [(branches[first, panels[0]], branches[second, panels[1]]) for panels in assignments]

    def _matrices(self, branches: Branches) -> dict[str, Array]:
        matrices = {
            assignment: measures.distances(first.responses, second.responses)
            for assignment, (first, second) in zip(
                ASSIGNMENTS, self._pairs(branches, ""), strict=True
            )
        }
        return matrices | {"": np.mean(list(matrices.values()), axis=0)}

    def _agreement(self, branches: Branches, condition: str, held_out: Array) -> Iterator[Result]:
        """From the distances between the test and dev entities."""
        matrix = held_out[: self.size, : self.size]
        agreement = Agreement.among(matrix)
        sides = [side for pair in self._pairs(branches, condition) for side in pair]
        to_population = np.mean([squared_error(s.responses[: self.size], 0) for s in sides], axis=0)
        distances = {"same": agreement.same, "wrong": agreement.wrong, "population": to_population}
        for to, each in distances.items():
            yield from self.accuracy.per_entity("cross-sensor", f"{to}_distance", condition, each)

        rng = self.context.rng(f"gap {condition}")
        for metric, value in measures.figures(matrix, self.resamples, rng).items():
            yield self.accuracy.result("cross-sensor", metric, condition, value)
        yield from self._within_groups(condition, held_out)

    def _within_groups(self, condition: str, matrix: Array) -> Iterator[Result]:
        if self.groups is None:
            return
        tested = np.arange(len(matrix)) < self.size
        agreement = Agreement.within_groups(matrix, self.groups, tested)
        rng = self.context.rng(f"within groups {condition}")
        values = measures.within_groups(agreement, self.groups, self.resamples, rng)
        for metric, value in values.items():
            result = self.accuracy.result("cross-sensor", metric, condition, value)
            yield replace(result, n=len(agreement.subjects), population=_IN_GROUP)

    def _proximity(self, branches: Branches, condition: str) -> Iterator[Result]:
        pairs = [
            (first.coordinates[: self.size], second.coordinates[: self.size])
            for first, second in self._pairs(branches, condition)
        ]
        for metric, measure in (
            ("retrieval_accuracy", measures.retrieval_accuracy),
            ("cka", measures.linear_cka),
        ):
            value = np.mean([measure(*pair) for pair in pairs])
            yield self.accuracy.result("coordinates", metric, condition, float(value))
