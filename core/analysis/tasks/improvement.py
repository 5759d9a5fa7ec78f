"""Two methods over many tasks: the difference of their aggregates, and how often one wins."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ...basics.dotted_keys import spell
from ...basics.errors import InputError, listing
from ...numerics.arrays import Array
from .. import fairness, labels
from ..compare import Comparison, Difference
from ..requests.table import TableRequest
from ..summary import Summary
from ..tables import notes as table_notes
from ..tables.grid import Grid
from ..tables.tabulate import tabulate
from ..variants import MEASURE, Variant, caveats, differing
from . import estimators
from .aggregates import intervals_of, runs_of


@dataclass(frozen=True)
class Improvement(Difference):
    """`a` and `b` are aggregates over `n_tasks`, and `n` is the smaller side's number of runs."""

    n_tasks: int = 0
    p_better_low: float | None = None
    p_better_high: float | None = None


def compare_over(sides: Mapping[str, Sequence[Variant]], request: TableRequest) -> Comparison:
    """Each side is one config on each task. Both must have every task that either has."""
    for name, variants in sides.items():
        if not any(each.results for each in variants):
            raise InputError(f"{name} has no results.")
    grids = {name: tabulate(each, replace(request, spread="none")) for name, each in sides.items()}
    methods = [{cell.rows[0]["method"] for cell in grid.cells.values()} for grid in grids.values()]
    across_methods = methods[0] != methods[1] and all(len(each) == 1 for each in methods)
    keys = MEASURE if across_methods else ("method", *MEASURE)
    first, second = (_by_measure(name, grid, keys) for name, grid in grids.items())
    if not (pairs := [(first[key], second[key]) for key in first if key in second]):
        raise InputError(f"{' and '.join(sides)} share no measure.")

    rows, checks = list[Difference](), []
    notes = [
        f"{table_notes.centre(request)}, with 95% stratified bootstrap intervals. P(A better) is "
        "the chance that a run of A beats a run of B on a task picked at random."
    ]
    for a, b in pairs:
        cells = dict(zip(sides, (a, b), strict=True))
        _check_same_tasks(cells, request.over)
        directions = {each.rows[0]["better"] for each in (a, b)} - {""}
        if len(directions) > 1:
            raise InputError("The two sides record opposite directions; give one with --better.")
        if not directions:
            name = a.rows[0]["quantity"]
            notes.append(f"No direction is recorded for {name}, so higher is taken as better.")
            notes.append(labels.Aside("--better gives the direction."))
        method = "" if across_methods else a.rows[0]["method"]
        rows.append(_improvement(method, a, b, lower_wins=directions == {"lower"}))
        checks.append(fairness.also_on_each_task(_fairness, cells))

    used = [cell for pair in pairs for cell in pair]
    notes += [note for grid in grids.values() for note in table_notes.on_tasks(grid)]
    notes += [note for variants in sides.values() for note in caveats(variants)]
    notes += labels.origins([row for cell in used for row in cell.rows])
    names = [
        labels.method({"method": name, "oracle": across_methods and cell.oracle})
        for name, cell in zip(sides, pairs[0], strict=True)
    ]
    settings = _settings(*pairs[0])
    return Comparison(
        names, "task", settings, fairness.combined(checks), [*dict.fromkeys(notes)], rows, sides
    )


def _fairness(sides: Mapping[str, Summary]) -> fairness.Fairness:
    return fairness.check({name: cell.rows for name, cell in sides.items()})


def _by_measure(name: str, grid: Grid, keys: Sequence[str]) -> dict[tuple[Any, ...], Summary]:
    found = {tuple(cell.rows[0][key] for key in keys): cell for cell in grid.cells.values()}
    if len(found) < len(grid.cells):
        raise InputError(
            f"{name} covers several configs on a task; narrow it to one of {grid.choices()}."
        )
    return found


def _check_same_tasks(sides: Mapping[str, Summary], over: Sequence[str]) -> None:
    every = {task for cell in sides.values() for task in (*cell.tasks, *cell.absent)}
    for name, cell in sides.items():
        if lacking := sorted(every - set(cell.tasks)):
            raise InputError(
                f"{name} has no {labels.measure(cell.rows[0])} on {listing(lacking)}. "
                + table_notes.how_to_leave_out(lacking, over)
            )


def _improvement(method: str, a: Summary, b: Summary, *, lower_wins: bool) -> Improvement:
    row = Improvement(
        config="",
        method=method,
        **{key: a.rows[0][key] for key in MEASURE},
        n=min(a.n, b.n),
        a=a.value,
        b=b.value,
        oracle=a.oracle or b.oracle,
        n_tasks=len(a.tasks),
    )
    if not math.isfinite(a.value - b.value):
        return row
    first, second = runs_of(a.tasks), runs_of(b.tasks)
    estimate = estimators.ESTIMATORS[a.statistic]
    above = partial(estimators.probability_of_improvement, first, second)

    def difference(ours: Array, theirs: Array) -> Array:
        return estimate(first, ours) - estimate(second, theirs)

    def chance(ours: Array, theirs: Array) -> Array:
        return (1 - above(ours, theirs) if lower_wins else above(ours, theirs)).clip(0, 1)

    low, high = intervals_of(difference, first, second)[0] or (None, None)
    least, most = intervals_of(chance, first, second)[0] or (None, None)
    return replace(
        row,
        difference=a.value - b.value,
        low=low,
        high=high,
        p_better=float(chance(first.weights, second.weights)),
        p_better_low=least,
        p_better_high=most,
    )


def _settings(a: Summary, b: Summary) -> dict[str, tuple[str, str]]:
    """Both sides' values of each key on which they differ on some task."""
    found: dict[str, tuple[list[str], list[str]]] = {}
    for task in a.tasks:
        ours, theirs = (cell.tasks[task].samples[0].variant for cell in (a, b))
        for key in differing([ours, theirs]):
            for texts, variant in zip(found.setdefault(key, ([], [])), (ours, theirs), strict=True):
                texts.append(spell(variant.keys.get(key)))
    return {
        key: (listing(dict.fromkeys(ours)), listing(dict.fromkeys(theirs)))
        for key, (ours, theirs) in found.items()
    }
