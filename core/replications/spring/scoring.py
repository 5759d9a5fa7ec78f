"""Errors of predicted responses, as both experiments store them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...contract.records import Metric, Result
from ...numerics.arrays import Array
from .population import POPULATIONS, Population

DENOMINATOR = "error of the train entities' mean response, pooled over the split's programs"

METRICS = (
    Metric("nmse", "Squared error of the response, normalised", "lower", DENOMINATOR),
    Metric("mse", "Squared error of the response's x and v", "lower"),
)


def errors(world: Population, split: str, predicted: Array) -> Array:
    """Mean squared error (entity, program) of responses (..., entity, program, step, 2)."""
    with np.errstate(all="ignore"):
        squared = ((predicted - world.measured(split)) ** 2).mean(axis=(-2, -1))
        return squared.reshape(-1, *squared.shape[-2:]).mean(axis=0)


def baseline(world: Population, split: str) -> float:
    """The denominator of `nmse`: one number for each split."""
    return float(errors(world, split, world.typical(split)).mean())


def overall(
    world: Population, split: str, method: str, metric: str, value: float, condition: str = ""
) -> Result:
    """A result about all of a split's entities. The simulator's own are on the split 'all'."""
    return Result(
        method=method,
        metric=metric,
        value=value,
        split=split,
        condition=condition,
        n=len(world.entities if split == "all" else world.split[split]),
        population=POPULATIONS[split],
    )


def score(world: Population, split: str, method: str, predicted: Array) -> Iterator[Result]:
    """`mse` and `nmse`, overall and for each entity; on test, for each order as well."""
    found, names = errors(world, split, predicted), world.names(split)
    conditions = {"": found}
    if split == "test":
        conditions |= {program: found[:, [i]] for i, program in enumerate(world.programs[split])}
    for metric, divisor in (("mse", 1.0), ("nmse", baseline(world, split))):
        for condition, values in conditions.items():
            result = overall(world, split, method, metric, values.mean() / divisor, condition)
            yield result
            for name, value in zip(names, values.mean(axis=1) / divisor, strict=True):
                yield replace(result, unit=name, value=value, n=1)
