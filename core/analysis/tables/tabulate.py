"""Summaries over seeds, or over tasks, laid out in rows and columns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...basics.dotted_keys import spell_apart
from ...basics.errors import InputError, unknown
from ...basics.values import group_by
from ..evaluations import baselines_once
from ..requests.shared import Naming
from ..requests.table import TableRequest
from ..seed_settings import merge_repeats
from ..summary import Sample, Summary, samples, summarise
from ..tasks import aggregates, references
from ..variants import MEASURE, OF_RESULTS, Variant, caveats, directed, telling_apart
from . import notes
from .grid import GROUND, STATISTIC, Grid, Head, Label, Place, contenders

_STATISTICS = {"mean": "Mean", "median": "Median", "iqm": "IQM", "optimality-gap": "Optimality gap"}


def tabulate(
    variants: Sequence[Variant], request: TableRequest, *, ranked: bool = True, noted: bool = True
) -> Grid:
    """Each cell holds one method of one config, unless `request.pool` or `over` says otherwise."""
    _check(variants, request)
    if not any(each.results for each in variants):
        raise InputError(" ".join(["No results match.", *caveats(variants)]))
    variants = directed(variants, request.better)
    if request.normalise is not None:
        variants = references.normalised(variants, request.normalise, request.over)
    _check_metrics(variants, request)
    merged = merge_repeats(variants, request.pool, [*request.rows, *request.columns, *request.over])
    variants, pool = merged.variants, [key for key in request.pool if key not in merged.keys]
    apart = [*request.columns, *(() if ranked else request.rows)]
    found = samples(variants if pool or request.over else baselines_once(variants, apart))
    tests = {sample["experiment"] for sample in found if sample.variant.is_evaluation}
    if ranked and len(tests) > 1 and "experiment" not in (*request.rows, *request.columns, *pool):
        request = replace(request, columns=["experiment", *request.columns])
    row_keys, column_keys = _keys(found, request)

    members: dict[Place, list[Sample]] = {}
    heads = (_heads(found, keys, request) for keys in (row_keys, column_keys))
    for sample, row, column in zip(found, *heads, strict=True):
        members.setdefault((row, column), []).append(sample)
    summariser = _Summariser(
        variants, found, [*row_keys, *column_keys], request, pooling=bool(pool)
    )
    several = len(request.stat) > 1
    grid = Grid(row_keys, column_keys + ([STATISTIC] if several else []), {}, request)
    for (row, column), own in sorted(members.items(), key=lambda item: item[0]):
        for index, cell in enumerate(summariser.cells(own)):
            name = cell.statistic
            shown = request.names.get(name, _STATISTICS[name])
            last = (Label((0, 0, index), name, name, shown),) if several else ()
            grid.cells[row, column + last] = cell

    undirected = mark_best(grid) if ranked and not merged.unmerged else []
    if noted:
        grid.notes.extend(notes.written(grid, variants, pool, undirected, merged.notes))
    return grid


class _Summariser:
    """Makes cells of samples, knowing which other runs and tasks it should have had."""

    def __init__(
        self,
        variants: Sequence[Variant],
        found: Sequence[Sample],
        keys: Sequence[str],
        request: TableRequest,
        *,
        pooling: bool,
    ) -> None:
        self._request, self._pooling = request, pooling
        self._shared = [
            key for key in [*keys, *request.over, "experiment"] if key not in OF_RESULTS
        ]
        self._unfinished = [each for each in variants if not each.seeds("counted")]
        self._tasks = aggregates.task_names(variants, request.over) if request.over else {}
        self._measured = group_by(found, _measure)
        # A key that only sorts the tasks into groups, as a suite does, gives a cell its own tasks.
        self._of_tasks = [
            key
            for key in (*request.rows, *request.columns)
            if key not in OF_RESULTS and _follows(key, self._tasks)
        ]

    def cells(self, own: Sequence[Sample]) -> list[Summary]:
        statistics, spread = self._request.stat, self._request.shown_spread
        if not self._request.over:
            return [summarise(self._with_unfinished(own), name, spread) for name in statistics]
        by_task = group_by(own, lambda sample: self._tasks[sample.variant])
        tasks = {task: summarise(self._with_unfinished(by_task[task])) for task in by_task}
        asked = [sample.variant for sample in self._measured[_measure(own[0])]] + self._unfinished
        expected = {self._tasks[each] for each in asked if _alike(each, own[0], self._of_tasks)}
        return aggregates.aggregate(tasks, sorted(expected), statistics, spread)

    def _with_unfinished(self, own: Sequence[Sample]) -> list[Sample]:
        """A pooled config with no result yet must hold back the mean, and not drop out of it."""
        lacking = [v for v in self._unfinished if self._pooling and _alike(v, own[0], self._shared)]
        return [*own, *(Sample(each, [], set(each.seeds())) for each in lacking)]


def _measure(sample: Sample) -> tuple[Any, ...]:
    return tuple(sample[key] for key in MEASURE)


def _alike(variant: Variant, sample: Sample, keys: Sequence[str]) -> bool:
    return all(repr(variant.keys.get(key)) == repr(sample[key]) for key in keys)


def _follows(key: str, tasks: Mapping[Variant, str]) -> bool:
    """Whether each task has only one value of a key."""
    pairs = {(task, repr(variant.keys.get(key))) for variant, task in tasks.items()}
    return len(pairs) == len(set(tasks.values()))


def _check(variants: Sequence[Variant], request: TableRequest) -> None:
    """Raise InputError for a layout that makes no sense."""
    known = dict.fromkeys([*OF_RESULTS, "seed", *(key for each in variants for key in each.keys)])
    named = [*request.rows, *request.columns, *request.pool, *request.over]
    for key in (key for key in named if variants and key not in known):
        raise InputError(unknown("key", key, known))
    for key in named:
        if named.count(key) > 1 or key == "seed":
            raise InputError(f"{key!r} cannot be used there: name a key once, and never the seed.")
        if key in OF_RESULTS and key in request.pool:
            raise InputError(f"Only configs can be pooled, and {key!r} is not a setting.")
        if key in OF_RESULTS and key in request.over:
            raise InputError(f"A task is a setting, a dataset or a study, and {key!r} is none.")


def _check_metrics(variants: Sequence[Variant], request: TableRequest) -> None:
    rows = [row for each in variants for row in each.results]
    known = sorted({row[key] for row in rows for key in ("metric", "quantity")})
    decimals = request.decimals if isinstance(request.decimals, Mapping) else ()
    for name in (*request.percent_of, *decimals):
        if name not in known:
            raise InputError(unknown("metric", name, known))
    for row in rows if "optimality-gap" in request.stat else ():
        if row["better"] == "lower":
            raise InputError(
                f"The optimality gap is the shortfall below 1, but for {row['metric']} lower is "
                "better. Use --normalise, with the better score as high."
            )


def _keys(found: Sequence[Sample], request: TableRequest) -> tuple[list[str], list[str]]:
    """The keys of the rows and of the columns: those that were named, then all else that varies."""
    named = [*request.rows, *request.columns]
    placed = [key for key in named if key not in OF_RESULTS]
    if request.over:
        rows = aggregates.rival_keys(found, placed, request.over, request.pool)
    else:
        present = list(dict.fromkeys(sample.variant for sample in found))
        rows = telling_apart(present, placed, request.pool)[len(placed) :]
    if "method" not in named and (not rows or any(s["method"] or s.oracle for s in found)):
        rows.insert(0, "method")
    shown = {"metric", *(key for key in MEASURE if len({sample[key] for sample in found}) > 1)}
    if any(sample["axis"] for sample in found) and "axis" not in named:
        shown |= {"axis", "level"}
    columns = [key for key in MEASURE if key in shown and key not in named]
    if any(sample.ground for sample in found):
        columns.append(GROUND)
    return [*request.rows, *rows], [*request.columns, *columns]


def _heads(found: Sequence[Sample], keys: Sequence[str], style: Naming) -> list[Head]:
    """For each sample, its label for each of these keys."""
    heads: list[Head] = [() for _ in found]
    for key in keys:
        values: list[Any] = [sample.ground if key == GROUND else sample[key] for sample in found]
        bearers: dict[str, str] = {}
        for index, (value, spelt) in enumerate(zip(values, spell_apart(values), strict=True)):
            text = spelt.removesuffix(".0") if key == "level" else spelt
            if bearers.setdefault(shown := style.name(text, key), text) != text:
                raise InputError(
                    f"{bearers[shown]!r} and {text!r} would both be shown as {shown!r}."
                )
            number = type(value) in (int, float) and value == value
            kind, size = (1, value) if number else (2 if text else 0, 0)
            heads[index] += (Label((style.place(text, key), kind, size), text, value, shown),)
    return heads


def mark_best(grid: Grid) -> list[str]:
    """Fill `grid.best` and `second`, with ties. Gives the curves that have no direction."""
    undirected = []
    for rivals in map(contenders, grid.rivals(same_data=True)):
        if not (finite := {p: cell for p, cell in rivals.items() if math.isfinite(cell.value)}):
            continue
        first = next(iter(finite.values()))
        if not first.better:
            if "last_step" in first.rows[0] and first.rows[0]["quantity"] not in undirected:
                undirected.append(first.rows[0]["quantity"])
            continue
        shown = {place: float(grid.estimate(place)[0]) for place in finite}
        ranked = sorted(finite, key=lambda p: finite[p].value, reverse=first.better == "higher")
        for marked in (grid.best, grid.second) if grid.request.second_best else (grid.best,):
            marked.update(place for place in ranked if shown[place] == shown[ranked[0]])
            ranked = [place for place in ranked if place not in marked]
    return undirected
