"""The one place where values are averaged over seeds."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ..basics.values import group_by
from ..numerics.arrays import Array
from . import stats
from .requests.shared import Statistic
from .requests.table import Spread
from .variants import OF_RESULTS, Row, Variant, is_possibly_seen

# Seeds are averaged only where these agree, as in v_seed_summary.
GROUNDS = ("denominator", "population", "oracle")

_ESTIMATORS: dict[str, Callable[..., Array]] = {
    "mean": np.mean,
    "median": np.median,
    "iqm": stats.interquartile_mean,
    "optimality-gap": stats.optimality_gap,
}


@dataclass(frozen=True, eq=False)
class Sample:
    """One method's values of one measure in one variant: a row for each seed, or seed and unit.

    Where a variant's seeds differ in their `GROUNDS` it has a sample for each, and `ground` says
    which this is. `seeds` are those that were asked of its method, less another sample's.
    """

    variant: Variant
    rows: list[Row]
    seeds: set[int]
    ground: str = ""

    def __getitem__(self, key: str) -> Any:
        """A column of its results, or a key of its variant."""
        return self.rows[0][key] if key in OF_RESULTS else self.variant.keys.get(key)

    @property
    def oracle(self) -> bool:
        """Whether the method read a privileged channel."""
        return bool(self.rows[0]["oracle"])


@dataclass(frozen=True)
class Summary:
    """`n` counts the seeds with a result. If any is not finite, `value` is NaN."""

    value: float
    spread: float | None
    interval: stats.Interval | None
    n: int
    failed: int
    missing: int
    nonfinite: int
    samples: Sequence[Sample]
    rows: list[Row]
    """Those behind the value."""
    statistic: Statistic = "mean"
    by_seed: Mapping[int, float] = field(default_factory=dict)
    tasks: Mapping[str, "Summary"] = field(default_factory=dict)
    """In an aggregate over tasks, the summary of each. `n` then counts the runs on all of them."""
    absent: Sequence[str] = ()
    """The tasks that an aggregate lacks. If there are any, `value` is NaN."""
    unfinished: int = 0
    """How many of the `missing` seeds ended without a word of how."""

    @property
    def oracle(self) -> bool:
        """Whether any result behind it is an oracle's."""
        return any(row["oracle"] for row in self.rows)

    @property
    def possibly_seen(self) -> bool:
        """Whether any result behind it is on data that its model may have been trained on."""
        return any(map(is_possibly_seen, self.rows))

    @property
    def uneven_ends(self) -> tuple[int, int] | None:
        """The least and greatest last step of its curves, where one config's seeds differ in it."""
        used = set(map(id, self.rows))
        ends = (
            {row["last_step"] for row in sample.rows if "last_step" in row and id(row) in used}
            for sample in self.samples
        )
        uneven = [step for steps in ends if len(steps) > 1 for step in steps]
        return (min(uneven), max(uneven)) if uneven else None

    @property
    def better(self) -> str:
        """Whether a 'lower' or a 'higher' value is better; empty if that is unknown."""
        return "lower" if self.statistic == "optimality-gap" else self.rows[0]["better"]


def samples(variants: Sequence[Variant]) -> list[Sample]:
    """The results of these variants, parted into what may be averaged."""
    by_measure: dict[tuple[Any, ...], dict[Variant, list[Row]]] = {}
    for variant in variants:
        for row in variant.results:
            measure = tuple(row[key] for key in OF_RESULTS)
            by_measure.setdefault(measure, {}).setdefault(variant, []).append(row)
    found = []
    for by_variant in by_measure.values():
        mixed = [key for key in GROUNDS if any(_mixes(rows, key) for rows in by_variant.values())]
        for variant, rows in by_variant.items():
            without = variant.seeds_asked_of(rows[0]["method"]) - {row["seed"] for row in rows}
            for ground, own in group_by(rows, partial(_ground, keys=mixed)).items():
                found.append(Sample(variant, own, without | {row["seed"] for row in own}, ground))
    return found


def summarise(
    pooled: Sequence[Sample], statistic: Statistic = "mean", spread: Spread = "sd"
) -> Summary:
    """The centre and spread over seeds of one sample, or of several averaged within each seed.

    A seed counts only if every sample has it, or seeds would be averages of different things. Seeds
    that scored the same weights on the same windows count as one.
    """
    rows = [row for sample in pooled for row in sample.rows]
    by_seed = group_by(rows, lambda row: row["seed"])
    whole = {seed for seed, values in by_seed.items() if len(values) == len(pooled)}
    failed = {seed for sample in pooled for seed in sample.variant.seeds("failed")}
    missing = {seed for sample in pooled for seed in sample.seeds} - failed - whole
    unfinished = missing & {s for sample in pooled for s in sample.variant.seeds("unfinished")}
    whole = distinct({seed: by_seed[seed] for seed in whole})
    with np.errstate(all="ignore"):
        values = np.array([np.mean([row["value"] for row in by_seed[s]]) for s in sorted(whole)])
    nonfinite = int((~np.isfinite(values)).sum())

    value, size, interval = math.nan, None, None
    if whole and not nonfinite:
        estimator = _ESTIMATORS[statistic]
        value = float(estimator(values))
        if spread == "ci":
            interval = stats.t_interval(values)
        elif spread == "bootstrap":
            interval = stats.bootstrap_interval(values, np.random.default_rng(0), estimator)
        elif spread != "none" and len(values) > 1:
            size = stats.standard_deviation(values)
            size = size / math.sqrt(len(values)) if spread == "se" else size
    counts = (len(whole), len(failed), len(missing), nonfinite)
    used = [row for row in rows if row["seed"] in whole]
    each_seed = dict(zip(sorted(whole), values.tolist(), strict=True))
    behind = (pooled, used or rows, statistic, each_seed)
    return Summary(value, size, interval, *counts, *behind, unfinished=len(unfinished))


def distinct(by_seed: Mapping[int, Sequence[Row]]) -> set[int]:
    """These seeds, less any whose rows are of the very weights and windows of a lower seed's."""
    first: dict[object, int] = {}
    for seed in sorted(by_seed):
        hashes = tuple(row.get("results_hash") for row in by_seed[seed])
        first.setdefault(hashes if all(hashes) else seed, seed)
    return set(first.values())


def _mixes(rows: Sequence[Row], key: str) -> bool:
    """Whether two seeds disagree on `key`. Two units may."""
    units = {row.get("unit") for row in rows}
    return len({(row.get("unit"), row[key]) for row in rows}) > len(units)


def _ground(row: Row, keys: Sequence[str]) -> str:
    words = {
        "denominator": f"÷ {row['denominator']}" if row["denominator"] else "no denominator",
        "population": f"on {row['population']}" if row["population"] else "no population",
        "oracle": "as an oracle" if row["oracle"] else "not as an oracle",
    }
    return ", ".join(words[key] for key in keys)
