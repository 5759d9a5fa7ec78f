"""How near predicted responses come to the measured ones, entity by entity."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...contract.records import Metric, Result
from ...numerics.arrays import Array
from .design import Design

OF_ACCURACY = (
    Metric(
        "nmmse",
        "Squared error against the measured response",
        "lower",
        "error of the population prediction",
    ),
    Metric("entities_left_out", "Entities that lack a recording which the run needs"),
    Metric(
        "queries_left_out", "Bridge queries that a partial copy of Cluster Haptic could not ask"
    ),
)


def squared_error(predicted: Array, measured: Array | float) -> Array:
    """The mean squared difference for each entity, over every other axis."""
    return ((predicted - measured) ** 2).reshape(len(predicted), -1).mean(axis=1)


def ratio(top: Array | float, bottom: Array | float) -> Array:
    """A quotient in which 0/0 is NaN and x/0 infinite, as they will be stored."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.divide(top, bottom))


@dataclass(frozen=True)
class Prediction:
    """Coordinates and standardised bridge responses: test entities first, then dev."""

    coordinates: Array
    responses: Array


class Accuracy:
    """Holds what no method may read: the test entities' responses in the score repeats."""

    def __init__(
        self, design: Design, split: Mapping[str, Array], measured: Array, scored: str
    ) -> None:
        """`scored` is the dataset's name for the entities that `split` has under 'test'."""
        own = design.dataset.splits
        self._population = f"{scored} entities" + (f", split by {own.chosen_by}" if own else "")
        self.design, self.split, self.measured = design, split, measured
        self.size = len(split["test"])
        self.names = [design.dataset.entities[index] for index in split["test"]]

    def result(self, method: str, metric: str, condition: str, value: float | Array) -> Result:
        """A value for all test entities."""
        return Result(
            method=method,
            metric=metric,
            condition=condition,
            value=float(value),
            n=self.size,
            population=self._population,
        )

    def per_entity(
        self, method: str, metric: str, condition: str, values: Array
    ) -> Iterator[Result]:
        """The mean of a value for each test entity, and then each."""
        overall = self.result(method, metric, condition, values.mean())
        yield overall
        for name, value in zip(self.names, values, strict=True):
            yield replace(overall, unit=name, value=value, n=1)

    def of(self, method: str, condition: str, responses: Array) -> Iterator[Result]:
        """The `nmmse` of predicted responses, of which the test entities' come first."""
        # One denominator for all entities, so that the unit results average to the result.
        baseline = squared_error(self.measured, 0).mean()
        errors = squared_error(responses[: self.size], self.measured)
        overall, *units = self.per_entity(method, "nmmse", condition, ratio(errors, baseline))
        # As a ratio of means, the population's is exactly 1.
        yield replace(overall, value=float(ratio(errors.mean(), baseline)))
        yield from units

    def references(self, oracle: Array, method: str) -> Iterator[Result]:
        """The population's and the oracle's errors, and under `method` what was left out."""
        yield from self.of("population", "", np.zeros_like(self.measured))
        yield from self.of("oracle", "", oracle)
        dataset = self.design.dataset
        unused = len(dataset.entities) - sum(map(len, self.split.values()))
        left_out = self.result(method, "entities_left_out", "", unused)
        yield replace(left_out, n=len(dataset.entities), population="all entities")
        if self.design.unasked:
            unasked = self.result(method, "queries_left_out", "", self.design.unasked)
            yield replace(unasked, n=len(dataset.conditions), population="all conditions")
