"""Summaries over seeds, or over tasks, laid out in rows and columns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

from ...basics.dotted_keys import spell_apart
from ...basics.errors import InputError, unknown
from ..evaluations import baselines_once
from ..seed_settings import merge_repeats
from ..summary import Sample, Spread, Statistic, Summary, samples, summarise
from ..tasks import aggregates, references
from ..variants import MEASURE, OF_RESULTS, Variant, caveats, directed, telling_apart
from . import notes
from .grid import GROUND, STATISTIC, Grid, Head, Label, Layout, Place, contenders
from .style import Style

_STATISTICS = {"mean": "Mean", "median": "Median", "iqm": "IQM", "optimality-gap": "Optimality gap"}


def tabulate(variants: Sequence[Variant], layout: Layout, *, ranked: bool = True) -> Grid:
    """Each cell holds one method of one config, unless `layout.pool` or `over` says otherwise."""
    _check(variants, layout)
    if not any(each.results for each in variants):
        raise InputError(" ".join(["No results match.", *caveats(variants)]))
    variants = directed(variants, layout.better)
    if layout.normalise is not None:
        variants = references.normalised(variants, layout.normalise, layout.over)
    _check_metrics(variants, layout)
    merged = merge_repeats(variants, layout.pool, [*layout.rows, *layout.columns, *layout.over])
    variants, pool = merged.variants, [key for key in layout.pool if key not in merged.keys]
    apart = [*layout.columns, *(() if ranked else layout.rows)]
    found = samples(variants if pool or layout.over else baselines_once(variants, apart))
    tests = {sample["experiment"] for sample in found if sample.variant.is_evaluation}
    if ranked and len(tests) > 1 and "experiment" not in (*layout.rows, *layout.columns, *pool):
        layout = replace(layout, columns=["experiment", *layout.columns])
    row_keys, column_keys = _keys(found, layout)

    members: dict[Place, list[Sample]] = {}
    heads = (_heads(found, keys, layout.style) for keys in (row_keys, column_keys))
    for sample, row, column in zip(found, *heads, strict=True):
        members.setdefault((row, column), []).append(sample)
    summariser = _Summariser(variants, found, [*row_keys, *column_keys], layout, pooling=bool(pool))
    several = len(layout.statistics) > 1
    grid = Grid(row_keys, column_keys + ([STATISTIC] if several else []), {}, layout)
    for (row, column), own in sorted(members.items(), key=lambda item: item[0]):
        for index, cell in enumerate(summariser.cells(own)):
            name = cell.statistic
            shown = layout.style.names.get(name, _STATISTICS[name])
            last = (Label((0, 0, index), name, name, shown),) if several else ()
            grid.cells[row, column + last] = cell

    undirected = _mark_best(grid) if ranked and not merged.unmerged else []
    grid.notes.extend(notes.written(grid, variants, pool, undirected, merged.notes))
    return grid


class _Summariser:
    """Makes cells of samples, knowing which other runs and tasks it should have had."""

    def __init__(
        self,
        variants: Sequence[Variant],
        found: Sequence[Sample],
        keys: Sequence[str],
        layout: Layout,
        *,
        pooling: bool,
    ) -> None:
        self._layout, self._pooling = layout, pooling
        self._shared = [key for key in [*keys, *layout.over, "experiment"] if key not in OF_RESULTS]
        self._unfinished = [each for each in variants if not each.seeds("counted")]
        self._tasks = aggregates.task_names(variants, layout.over) if layout.over else {}
        self._measured: dict[tuple[Any, ...], set[Variant]] = {}
        for sample in found:
            self._measured.setdefault(_measure(sample), set()).add(sample.variant)
        # A key that only sorts the tasks into groups, as a suite does, gives a cell its own tasks.
        self._of_tasks = [
            key
            for key in (*layout.rows, *layout.columns)
            if key not in OF_RESULTS and _follows(key, self._tasks)
        ]

    def cells(self, own: Sequence[Sample]) -> list[Summary]:
        statistics, spread = self._layout.statistics, self._layout.shown_spread
        if not self._layout.over:
            return [summarise(self._with_unfinished(own), name, spread) for name in statistics]
        by_task: dict[str, list[Sample]] = {}
        for sample in own:
            by_task.setdefault(self._tasks[sample.variant], []).append(sample)
        tasks = {task: summarise(self._with_unfinished(by_task[task])) for task in by_task}
        asked = [*self._measured[_measure(own[0])], *self._unfinished]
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


def _check(variants: Sequence[Variant], layout: Layout) -> None:
    """Raise InputError for a layout that makes no sense."""
    known = dict.fromkeys([*OF_RESULTS, "seed", *(key for each in variants for key in each.keys)])
    named = [*layout.rows, *layout.columns, *layout.pool, *layout.over]
    if not layout.statistics:
        raise InputError("Name at least one statistic.")
    for kind, value, options in (
        *(("statistic", each, get_args(Statistic)) for each in layout.statistics),
        ("spread", layout.shown_spread, get_args(Spread)),
        *(("key", key, known) for key in named if variants),
    ):
        if value not in options:
            raise InputError(unknown(kind, value, options))
    for key in named:
        if named.count(key) > 1 or key == "seed":
            raise InputError(f"{key!r} cannot be used there: name a key once, and never the seed.")
        if key in OF_RESULTS and key in layout.pool:
            raise InputError(f"Only configs can be pooled, and {key!r} is not a setting.")
        if key in OF_RESULTS and key in layout.over:
            raise InputError(f"A task is a setting, a dataset or a study, and {key!r} is none.")
    spread, others = layout.shown_spread, [name for name in layout.statistics if name != "mean"]
    if layout.over and spread not in ("bootstrap", "none"):
        raise InputError(f"The spread {spread} is over seeds; over tasks, use bootstrap or none.")
    if others and spread in ("ci", "se"):
        raise InputError(f"The spread {spread} is of a mean; with {others[0]}, use bootstrap.")
    if spread == "bootstrap" and layout.style.spread_as == "plus-minus":
        raise InputError("A bootstrap interval is not symmetric, so it cannot be written with ±.")


def _check_metrics(variants: Sequence[Variant], layout: Layout) -> None:
    rows = [row for each in variants for row in each.results]
    known = sorted({row[key] for row in rows for key in ("metric", "quantity")})
    for name in layout.style.metrics:
        if name not in known:
            raise InputError(unknown("metric", name, known))
    for row in rows if "optimality-gap" in layout.statistics else ():
        if row["better"] == "lower":
            raise InputError(
                f"The optimality gap is the shortfall below 1, but for {row['metric']} lower is "
                "better. Use --normalise, with the better score as high."
            )


def _keys(found: Sequence[Sample], layout: Layout) -> tuple[list[str], list[str]]:
    """The keys of the rows and of the columns: those that were named, then all else that varies."""
    named = [*layout.rows, *layout.columns]
    placed = [key for key in named if key not in OF_RESULTS]
    if layout.over:
        rows = aggregates.rival_keys(found, placed, layout.over, layout.pool)
    else:
        present = list(dict.fromkeys(sample.variant for sample in found))
        rows = telling_apart(present, placed, layout.pool)[len(placed) :]
    if "method" not in named and (not rows or any(s["method"] or s.oracle for s in found)):
        rows.insert(0, "method")
    shown = {"metric", *(key for key in MEASURE if len({sample[key] for sample in found}) > 1)}
    if any(sample["axis"] for sample in found) and "axis" not in named:
        shown |= {"axis", "level"}
    columns = [key for key in MEASURE if key in shown and key not in named]
    if any(sample.ground for sample in found):
        columns.append(GROUND)
    return [*layout.rows, *rows], [*layout.columns, *columns]


def _heads(found: Sequence[Sample], keys: Sequence[str], style: Style) -> list[Head]:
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


def _mark_best(grid: Grid) -> list[str]:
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
        for marked in (grid.best, grid.second) if grid.layout.style.second_best else (grid.best,):
            marked.update(place for place in ranked if shown[place] == shown[ranked[0]])
            ranked = [place for place in ranked if place not in marked]
    return undirected
