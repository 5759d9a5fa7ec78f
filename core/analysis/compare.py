"""Two runs, configs or methods, pair by pair, with all that makes them differ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from ..basics.dotted_keys import spell
from ..basics.errors import InputError, listing
from ..basics.text import count
from . import fairness, stats
from .variants import MEASURE, OF_CONFIGS, OF_RESULTS, Group, Row, describe, shortfall, varying

Pairing: TypeAlias = Literal["seed", "unit"]
Members: TypeAlias = list[tuple[Group, Row]]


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
    difference: float
    low: float | None = None
    high: float | None = None
    p: float | None = None
    p_holm: float | None = None
    p_better: float | None = None


@dataclass(frozen=True)
class Comparison:
    """`unfair` is empty only if the two sides had the same information, effort and data."""

    by: Pairing
    settings: list[tuple[str, str, str]]
    unfair: list[str]
    notes: list[str]
    differences: list[Difference]


def compare(
    names: tuple[str, str], first: Sequence[Group], second: Sequence[Group], by: Pairing
) -> Comparison:
    """Two methods are compared in each config that has both; otherwise a side is one config."""
    sides = [[group for group in side if group.results] for side in (first, second)]
    for name, side in zip(names, sides, strict=True):
        if not side:
            raise InputError(
                f"{name} has no results" + (" for single units." if by == "unit" else ".")
            )
    methods = [{row["method"] for group in side for row in group.results} for side in sides]
    across_methods = methods[0] != methods[1] and all(len(each) == 1 for each in methods)
    matched = _match(names, sides[0], sides[1], across_methods)
    told_apart = varying([a for a, _ in matched])

    rows, unfair, notes, unpaired = [], [], [], 0
    independent = False
    for a, b in matched:
        ours, theirs = (_by_measure(group, across_methods) for group in (a, b))
        shared, label = [key for key in ours if key in theirs], describe(a, told_apart)
        seeds = [{row["seed"] for row in group.results} for group in (a, b)]
        apart = by == "seed" and not seeds[0] & seeds[1]
        independent |= apart
        for key in shared:
            values = (
                [np.array([row["value"] for _, row in side[key]]) for side in (ours, theirs)]
                if apart
                else list(np.array(list(pairs(ours[key], theirs[key], by).values())).T)
            )
            if values and len(values[0]):
                better = ours[key][0][1]["better"]
                rows.append(_difference(label, key, *values, better=better, paired=not apart))
            units = [{row.get("unit") for _, row in side[key]} for side in (ours, theirs)]
            unpaired = max(unpaired, len(units[0] ^ units[1]))
            both = dict(zip(names, (ours[key], theirs[key]), strict=True))
            unfair += fairness.unchecked(both)
            notes += fairness.declared(both)
            if across_methods:
                unfair += [
                    f"{label}: {each}" if label else each
                    for each in fairness.oracles(both) + fairness.differences(both)
                ]
            else:
                unfair += fairness.differences(both, fairness.GROUNDS)
                unfair += [
                    f"{key[0]}: {each}" if key[0] else each
                    for each in fairness.differences(both, fairness.BUDGETS)
                ]
                notes += fairness.oracles(both)
        if seeds[0] != seeds[1] and seeds[0] & seeds[1]:
            notes.append(
                f"Left out, for want of a partner: seeds {listing(sorted(seeds[0] ^ seeds[1]))}."
            )
        notes += filter(None, (shortfall(group, varying([a, b]) or told_apart) for group in (a, b)))
        notes += [
            f"Synthetic data: {group.keys['dataset'] or 'unnamed'}."
            for group in (a, b)
            if group.synthetic
        ]
    if unpaired:
        notes.append(f"Left out, for want of a partner: up to {count(unpaired, 'unit')}.")
    if not rows:
        raise InputError(f"{names[0]} and {names[1]} share no measure with a {by} in common.")

    tested = [index for index, row in enumerate(rows) if row.p is not None]
    for index, adjusted in zip(
        tested, stats.holm(np.array([rows[i].p for i in tested])), strict=True
    ):
        rows[index] = replace(rows[index], p_holm=float(adjusted))
    averaged = ", each averaged over its seeds" if by == "unit" else ""
    method = (
        f"Paired by {by}{averaged}: 95% t interval, sign-flip permutation test, "
        f"and Holm's correction over {count(len(tested), 'test')}."
    )
    if independent:
        method = (
            "With no seed in common the runs are not paired: Welch's 95% interval and test, with "
            f"Holm's correction over {count(len(tested), 'test')}; n is the smaller side's."
        )
    return Comparison(
        by,
        _settings(*matched[0]),
        list(dict.fromkeys(unfair)),
        [method, *dict.fromkeys(notes)],
        rows,
    )


def _match(
    names: tuple[str, str], first: list[Group], second: list[Group], across_methods: bool
) -> list[tuple[Group, Group]]:
    shared = [(a, b) for a in first for b in second if a.keys == b.keys]
    if across_methods and shared:
        return shared
    for name, side in zip(names, (first, second), strict=True):
        if len(side) > 1:
            choices = listing(f"[{describe(group, varying(side))}]" for group in side)
            raise InputError(f"{name} covers {len(side)} configs; narrow it to one of {choices}.")
    return [(first[0], second[0])]


def _settings(a: Group, b: Group) -> list[tuple[str, str, str]]:
    keys = [*OF_CONFIGS, *sorted({*a.keys, *b.keys} - set(OF_CONFIGS))]
    values = [(key, *(spell(g.keys[key]) if key in g.keys else "" for g in (a, b))) for key in keys]
    return [(key, ours, theirs) for key, ours, theirs in values if ours != theirs]


def _by_measure(group: Group, across_methods: bool) -> dict[tuple[Any, ...], Members]:
    found: dict[tuple[Any, ...], Members] = {}
    for row in group.results:
        key = ("" if across_methods else row["method"], *(row[name] for name in MEASURE))
        found.setdefault(key, []).append((group, row))
    return found


def pairs(ours: Members, theirs: Members, by: Pairing) -> dict[Any, np.ndarray]:
    """Both values, by seed or by unit. A unit is one pair however many seeds measured it."""
    a, b = (
        {(row.get("unit"), row["seed"]): row["value"] for _, row in side} for side in (ours, theirs)
    )
    if by == "unit" and not {seed for _, seed in a} & {seed for _, seed in b}:
        # Two runs of different seeds: only the unit can pair them.
        if any(len({seed for _, seed in side}) > 1 for side in (a, b)):
            return {}
        a, b = ({(unit, 0): value for (unit, _), value in side.items()} for side in (a, b))
    grouped: dict[Any, list[tuple[float, float]]] = {}
    for key in sorted(a.keys() & b.keys()):
        grouped.setdefault(key[0] if by == "unit" else key[1], []).append((a[key], b[key]))
    with np.errstate(all="ignore"):
        return {key: np.mean(each, axis=0) for key, each in grouped.items()}


def _difference(
    label: str, key: tuple[Any, ...], *values: np.ndarray, better: str, paired: bool
) -> Difference:
    a, b = values
    fields: dict[str, Any] = dict(zip(OF_RESULTS, key, strict=True)) | {"n": min(len(a), len(b))}
    with np.errstate(all="ignore"):
        found = Difference(
            label, **fields, a=float(a.mean()), b=float(b.mean()), difference=math.nan
        )
    if not np.isfinite(np.concatenate(values)).all():
        return found
    if paired:
        interval, p = stats.t_interval(a - b), stats.permutation_p(a - b, np.random.default_rng(0))
    else:
        interval, p = stats.welch(a, b) or (None, None)
    low, high = interval or (None, None)
    sign = {"lower": -1, "higher": 1}.get(better)
    return replace(
        found,
        difference=float((a - b).mean()) if paired else found.a - found.b,
        low=low,
        high=high,
        p=p,
        p_better=stats.probability_of_improvement(sign * a, sign * b)
        if sign and found.n > 1
        else None,
    )
