"""Two runs, configs or methods, pair by pair, with all that makes them differ."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any, Literal

import numpy as np

from ..basics.dotted_keys import spell_apart
from ..basics.errors import InputError, listing
from ..basics.text import count
from ..basics.values import group_by
from . import fairness, labels, stats
from .requests.shared import Pairing
from .seed_settings import merge_repeats
from .summary import Sample, distinct, samples
from .variants import MEASURE, OF_RESULTS, Variant, caveats, differing, directions, names


@dataclass(frozen=True)
class Difference:
    """A − B for one measure, over `n` pairs. `p_better`: the chance that a draw of A beats B's."""

    config: str
    method: str
    metric: str
    split: str
    condition: str
    axis: str
    level: float | None
    n: int
    a: float
    b: float
    difference: float = math.nan
    low: float | None = None
    high: float | None = None
    p: float | None = None
    p_holm: float | None = None
    p_better: float | None = None
    oracle: bool = False
    """Whether either side is one."""


@dataclass(frozen=True)
class Comparison:
    """`settings` has A's and B's value of each key on which their configs differ."""

    sides: list[str]
    by: Pairing | Literal["task"]
    settings: dict[str, tuple[str, str]]
    fairness: fairness.Fairness
    notes: list[str]
    differences: list[Difference]
    given: Mapping[str, Sequence[Variant]]
    """The variants that each side stood for."""
    better: dict[str, str] = field(default_factory=dict)
    """'lower' or 'higher', for each metric that says which is."""
    across_tasks: bool = False
    """Whether the two ran on different tasks, so that neither can be called better."""


def compare(
    sides: Mapping[str, Sequence[Variant]], by: Pairing = "seed", pool: Collection[str] = ()
) -> Comparison:
    """Two methods are compared in each config that has both; otherwise a side is one config."""
    merged = [merge_repeats(variants, pool) for variants in sides.values()]
    if unmerged := set(pool) - merged[0].keys - merged[1].keys:
        raise InputError(
            f"{min(unmerged)!r} does not follow the seed, so it cannot be pooled here."
        )
    notes = [note for each in merged for note in each.notes]
    first, second = ([each for each in side.variants if each.results] for side in merged)
    for name, side in zip(sides, (first, second), strict=True):
        if not side:
            raise InputError(f"{name} has no results{' for single units' if by == 'unit' else ''}.")
    methods = [{row["method"] for v in side for row in v.results} for side in (first, second)]
    across_methods = methods[0] != methods[1] and all(len(each) == 1 for each in methods)
    matched = [(a, b) for a in first for b in second if across_methods and a.keys == b.keys]
    for name, side in zip(sides, (first, second), strict=True):
        if not matched and len(side) > 1:
            choices = listing(f"[{label}]" for label in names(side).values())
            hashes = listing(each.keys["config"] for each in side)
            reason = f"{name} covers {len(side)} configs; narrow it to one of {choices}"
            raise InputError(" ".join([f"{reason}, or give its hash: {hashes}.", *notes]))
    matched = matched or [(first[0], second[0])]

    rows, checks, unpaired, oracles = [], [], False, [False, False]
    tasks = _other_tasks(*matched[0])
    config_names = names([a for a, _ in matched])
    for a, b in matched:
        seeds = [{row["seed"] for row in each.results} for each in (a, b)]
        paired = by == "unit" or bool(seeds[0] & seeds[1])
        unpaired |= not paired
        if seeds[0] != seeds[1] and seeds[0] & seeds[1]:
            lone = listing(sorted(seeds[0] ^ seeds[1]))
            notes.append(f"Left out, for want of a partner: seeds {lone}.")
        for ours, theirs in _same_measures(a, b, across_methods):
            label = ", ".join(
                filter(None, dict.fromkeys([config_names[a], ours.ground, theirs.ground]))
            )
            method = "" if across_methods else ours["method"]
            if row := _difference(label, method, ours, theirs, by if paired else None):
                rows.append(replace(row, p_better=None) if tasks else row)
                checks.append(_check(dict(zip(sides, (ours.rows, theirs.rows), strict=True)), row))
                oracles = [ours.oracle, theirs.oracle] if across_methods else oracles
                units = [{row.get("unit") for row in each.rows} for each in (ours, theirs)]
                if lone_units := len(units[0] ^ units[1]):
                    notes.append(f"Left out, for want of a partner: {count(lone_units, 'unit')}.")
    if not rows:
        raise InputError(f"{' and '.join(sides)} share no measure with a {by} in common.")

    tested = [index for index, row in enumerate(rows) if row.p is not None]
    for index, p in zip(tested, stats.holm(np.array([rows[i].p for i in tested])), strict=True):
        rows[index] = replace(rows[index], p_holm=float(p))
    used = list({(v.keys["study"], v.address): v for pair in matched for v in pair}.values())
    commits = [{row["git_commit"] for row in v.runs if row["counts"]} for v in matched[0]]
    if commits[0] != commits[1] and None not in commits[0] | commits[1]:
        ours_at, theirs_at = (listing(sorted(commit[:8] for commit in each)) for each in commits)
        notes.append(f"The two ran at different git commits: {ours_at} against {theirs_at}.")
    notes = [_method(by, unpaired, len(tested)), *notes, *caveats(used)]
    results = [row for each in used for row in each.results]
    notes += labels.origins(results)
    shown = [labels.method({"method": n, "oracle": o}) for n, o in zip(sides, oracles, strict=True)]
    keys = [*differing(matched[0]), "config"]
    values = {key: spell_apart([each.keys.get(key) for each in matched[0]]) for key in keys}
    settings = {key: (ours, theirs) for key, (ours, theirs) in values.items() if ours != theirs}
    notes = list(dict.fromkeys(notes))
    better = {metric: way for metric, way in directions(results, "metric").items() if way}
    fair = fairness.combined(checks)
    if named := [f"{key} is {a} against {b}" for key, (a, b) in tasks.items() if key != "dataset"]:
        fair.differences.insert(0, f"Tasks differ: {'; '.join(named)}.")
    return Comparison(shown, by, settings, fair, notes, rows, sides, better, bool(tasks))


def pairs(ours: Sample, theirs: Sample, by: Pairing) -> dict[Any, np.ndarray]:
    """Both values, by seed or by unit. A unit is one pair however many seeds measured it."""
    a, b = ({(r.get("unit"), r["seed"]): r["value"] for r in side.rows} for side in (ours, theirs))
    if by == "unit" and all(len({seed for _, seed in side}) == 1 for side in (a, b)):
        # Two single runs, whose seeds need not agree.
        a, b = ({(unit, 0): value for (unit, _), value in side.items()} for side in (a, b))
    both = {seed: [r for s in (ours, theirs) for r in s.rows if r["seed"] == seed] for _, seed in a}
    seeds = distinct(both) if by == "seed" else set(both)
    grouped: dict[Any, list[tuple[float, float]]] = {}
    for unit, seed in sorted(key for key in a.keys() & b.keys() if key[1] in seeds):
        grouped.setdefault(unit if by == "unit" else seed, []).append(
            (a[unit, seed], b[unit, seed])
        )
    with np.errstate(all="ignore"):
        return {key: np.mean(each, axis=0) for key, each in grouped.items()}


def _other_tasks(a: Variant, b: Variant) -> dict[str, tuple[str, str]]:
    """Both values of each key that names another task for one than for the other."""
    return {k: (own, b.task[k]) for k, own in a.task.items() if b.task.get(k, own) != own}


def _same_measures(a: Variant, b: Variant, across_methods: bool) -> list[tuple[Sample, Sample]]:
    place = itemgetter(*(MEASURE if across_methods else OF_RESULTS))
    ours, theirs = (group_by(samples([variant]), place) for variant in (a, b))
    return [pair for at in ours for pair in itertools.product(ours[at], theirs.get(at, ()))]


def _check(sides: dict[str, list[Any]], row: Difference) -> fairness.Fairness:
    """The fairness of one row. A difference in budgets names the method or config that it is of."""
    found = fairness.check(sides)
    of_data = fairness.check(sides, fairness.OF_DATA).differences
    if prefix := row.method or row.config:
        plain = [*of_data, *fairness.oracles(each for rows in sides.values() for each in rows)]
        found.differences = [s if s in plain else f"{prefix}: {s}" for s in found.differences]
    return found


def _difference(
    config: str, method: str, ours: Sample, theirs: Sample, by: Pairing | None
) -> Difference | None:
    """None if the two have no pair. Without `by` they are independent samples."""
    if by is None:
        a, b = (np.array([row["value"] for row in side.rows]) for side in (ours, theirs))
    elif paired := pairs(ours, theirs, by):
        a, b = np.array(list(paired.values())).T
    else:
        return None
    with np.errstate(all="ignore"):
        fields = {"n": min(len(a), len(b)), "a": float(a.mean()), "b": float(b.mean())}
    fields |= {key: ours[key] for key in MEASURE} | {"oracle": ours.oracle or theirs.oracle}
    if not np.isfinite([*a, *b]).all():
        return Difference(config, method, **fields)  # type: ignore[arg-type]
    if by is None:
        size, (interval, p) = a.mean() - b.mean(), stats.welch(a, b) or (None, None)
    else:
        size, interval = (a - b).mean(), stats.t_interval(a - b)
        p = stats.permutation_p(a - b, np.random.default_rng(0))
    fields |= dict(zip(("low", "high"), interval or (), strict=False))
    better = directions([*ours.rows, *theirs.rows], "metric")[ours["metric"]]
    if better and fields["n"] > 1:
        sign = 1 if better == "higher" else -1
        fields["p_better"] = stats.probability_of_improvement(sign * a, sign * b)
    return Difference(config, method, difference=float(size), p=p, **fields)  # type: ignore[arg-type]


def _method(by: Pairing, unpaired: bool, tests: int) -> str:
    holm = f"Holm's correction over {count(tests, 'test')}"
    if unpaired:
        welch = f": Welch's 95% interval and test, with {holm}" if tests else ""
        return f"With no seed in common the runs are not paired{welch}; n is the smaller side's."
    averaged = ", each averaged over its seeds" if by == "unit" else ""
    tested = f": 95% t interval, sign-flip permutation test, and {holm}" if tests else ""
    return f"Paired by {by}{averaged}{tested}."
