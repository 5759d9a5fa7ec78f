"""From each task's summary over seeds to one summary over the tasks."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...basics.dotted_keys import spell_apart
from ...basics.errors import InputError, listing
from ...numerics.arrays import Array
from .. import stats
from ..requests.shared import Statistic
from ..requests.table import Spread
from ..summary import Sample, Summary
from ..variants import OF_RESULTS, Variant, differing
from . import estimators
from .estimators import Runs


def task_names(variants: Sequence[Variant], over: Sequence[str]) -> dict[Variant, str]:
    """The task that each variant ran on: its values of the keys in `over`."""
    parts = [spell_apart([each.keys.get(key) for each in variants]) for key in over]
    named = zip(variants, zip(*parts, strict=True), strict=True)
    return {each: " · ".join(text or "null" for text in texts) for each, texts in named}


def rival_keys(
    found: Sequence[Sample], placed: Sequence[str], over: Sequence[str], pool: Sequence[str]
) -> list[str]:
    """The fewest further settings that tell apart the configs of one method on one task.

    A setting that only changes with the task, such as an episode's length, is not among them.
    """

    def kinds(*keys: str) -> int:
        return len({repr([sample[key] for key in keys]) for sample in found})

    fixed, keys = [*OF_RESULTS, *over, *placed], list[str]()
    others = differing(list(dict.fromkeys(sample.variant for sample in found)))
    others = [key for key in others if key not in (*fixed, *pool)]
    while others:
        best = max(others, key=lambda key: (kinds(*fixed, *keys, key), -kinds(key)))
        if kinds(*fixed, *keys, best) == kinds(*fixed, *keys):
            break
        keys.append(best)
    twins: dict[str, dict[str, Sample]] = {}
    for sample in found:
        alike = twins.setdefault(repr([sample[key] for key in (*fixed, *keys, *pool)]), {})
        alike[sample["config"]] = sample
        if len(alike) > 1:
            task = ", ".join(f"{key}={sample[key]}" for key in over)
            raise InputError(
                f"On {task}, the configs {listing(alike)} have the same settings, but other code "
                f'or data. Archive one, or leave it out with --where "config != {min(alike)}".'
            )
    return keys


def aggregate(
    tasks: Mapping[str, Summary],
    expected: Sequence[str],
    statistics: Sequence[Statistic],
    spread: Spread,
) -> list[Summary]:
    """A summary for each statistic. Unless all `expected` tasks have runs, none has a value."""
    present = {name: each for name, each in sorted(tasks.items()) if each.n}
    blank = Summary(
        math.nan,
        None,
        None,
        n=sum(each.n for each in present.values()),
        failed=sum(each.failed for each in tasks.values()),
        missing=sum(each.missing for each in tasks.values()),
        unfinished=sum(each.unfinished for each in tasks.values()),
        nonfinite=sum(each.nonfinite for each in tasks.values()),
        samples=[sample for each in tasks.values() for sample in each.samples],
        rows=[row for each in tasks.values() for row in each.rows],
        tasks=present,
        absent=[name for name in expected if name not in present],
    )
    if blank.absent or blank.nonfinite:
        return [replace(blank, statistic=name) for name in statistics]
    runs = runs_of(present)
    estimate = partial(estimators.several, statistics, runs)
    intervals = intervals_of(estimate, runs) if spread == "bootstrap" else [None] * len(statistics)
    found = zip(statistics, estimate(runs.weights).tolist(), intervals, strict=True)
    return [replace(blank, statistic=s, value=value, interval=ends) for s, value, ends in found]


def runs_of(tasks: Mapping[str, Summary]) -> Runs:
    """The value of each seed on each task."""
    return Runs([list(each.by_seed.values()) for each in tasks.values()])


def intervals_of(estimate: Callable[..., Array], *sides: Runs) -> list[stats.Interval | None]:
    """The stratified bootstrap interval of each estimate, unless the resamples all agree."""
    every = np.array(estimators.bootstrap(estimate, sides, np.random.default_rng(0)))
    pairs = every.reshape(2, -1).T
    return [(float(ends[0]), float(ends[1])) if stats.varies(ends) else None for ends in pairs]
