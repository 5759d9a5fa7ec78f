"""Summaries over seeds, laid out in rows and columns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, get_args

from ..basics.dotted_keys import spell_apart
from ..basics.errors import InputError, listing, unknown
from . import fairness, labels
from .seed_settings import merge_repeats
from .summary import Sample, Spread, Statistic, Summary, samples, summarise
from .variants import MEASURE, OF_RESULTS, Row, Variant, caveats, directed, names, telling_apart

# The column key that parts seeds with different denominators, populations or oracles.
GROUND = "(ground)"

_SPREADS = {
    "ci": " [95% t interval]",
    "bootstrap": " [95% percentile bootstrap interval]",
    "sd": " ± sample standard deviation",
    "se": " ± standard error",
    "none": "",
}


@dataclass(frozen=True)
class Layout:
    """Whatever varies and is in neither `rows`, `columns` nor `pool` is added to one of the two."""

    rows: Sequence[str] = ()
    columns: Sequence[str] = ()
    pool: Sequence[str] = ()
    statistic: Statistic = "mean"
    spread: Spread | None = None
    digits: int = 3
    better: str | Mapping[str, str] | None = None


@dataclass(frozen=True, order=True)
class Label:
    """A key's value at the head of a row or column. Blanks sort first, then numbers, then text."""

    order: tuple[int, float]
    text: str
    value: Any = field(compare=False)


Head: TypeAlias = tuple[Label, ...]
Place: TypeAlias = tuple[Head, Head]


@dataclass(frozen=True)
class Grid:
    """Cells by (row, column), with the notes that must go wherever they do."""

    row_keys: list[str]
    column_keys: list[str]
    cells: dict[Place, Summary]
    digits: int
    best: set[Place] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    def at(self, place: Place) -> dict[str, Label]:
        """A cell's label for each key."""
        return dict(zip([*self.row_keys, *self.column_keys], place[0] + place[1], strict=True))


def tabulate(variants: Sequence[Variant], layout: Layout) -> Grid:
    """Each cell holds one method of one config, unless `layout.pool` says otherwise."""
    spread = _check(variants, layout)
    if not any(each.results for each in variants):
        raise InputError(" ".join(["No results match.", *caveats(variants)]))
    placed = [*layout.rows, *layout.columns]
    merged = merge_repeats(directed(variants, layout.better), layout.pool, placed)
    variants, pool = merged.variants, [key for key in layout.pool if key not in merged.keys]
    found = samples(variants)
    row_keys, column_keys = _keys(found, layout)

    members: dict[Place, list[Sample]] = {}
    heads = zip(_heads(found, row_keys), _heads(found, column_keys), strict=True)
    for sample, place in zip(found, heads, strict=True):
        members.setdefault(place, []).append(sample)
    grid = Grid(row_keys, column_keys, {}, layout.digits)
    shared = [key for key in [*row_keys, *column_keys, "experiment"] if key not in OF_RESULTS]
    unfinished = [each for each in variants if pool and not each.seeds("counted")]
    for place, pooled in sorted(members.items(), key=lambda item: item[0]):
        for each in unfinished:
            if all(repr(each.keys.get(key)) == repr(pooled[0][key]) for key in shared):
                pooled.append(Sample(each, [], set(each.seeds())))
        grid.cells[place] = summarise(pooled, layout.statistic, spread)

    undirected = [] if merged.unmerged else _mark_best(grid)
    centre = "Mean" if layout.statistic == "mean" else "Interquartile mean"
    marked = " The best is marked." if grid.best else ""
    notes = [f"{centre}{_SPREADS[spread]} over n seeds.{marked}"]
    notes += labels.origins([sample.rows[0] for sample in found])
    if undirected:
        notes.append(f"No best is marked for {listing(undirected)}; --better gives the direction.")
    notes += [*_pooling_notes(grid, pool), *merged.notes, *_left_out(variants), *caveats(variants)]
    grid.notes.extend(dict.fromkeys([*notes, *_fairness_notes(grid)]))
    return grid


def _check(variants: Sequence[Variant], layout: Layout) -> Spread:
    """Raise InputError for a layout that makes no sense, and give the spread to show."""
    known = dict.fromkeys([*OF_RESULTS, "seed", *(key for each in variants for key in each.keys)])
    named = [*layout.rows, *layout.columns, *layout.pool]
    for kind, value, options in (
        ("statistic", layout.statistic, get_args(Statistic)),
        ("spread", layout.spread or "ci", _SPREADS),
        *(("key", key, known) for key in named if variants),
    ):
        if value not in options:
            raise InputError(unknown(kind, value, options))
    for key in named:
        if named.count(key) > 1 or key == "seed":
            raise InputError(f"{key!r} cannot be used there: name a key once, and never the seed.")
        if key in OF_RESULTS and key in layout.pool:
            raise InputError(f"Only configs can be pooled, and {key!r} is not a setting.")
    if layout.statistic == "iqm" and layout.spread in ("ci", "se"):
        raise InputError(f"The spread {layout.spread} is of a mean; with iqm, use bootstrap.")
    return layout.spread or ("ci" if layout.statistic == "mean" else "bootstrap")


def _keys(found: Sequence[Sample], layout: Layout) -> tuple[list[str], list[str]]:
    """The keys of the rows and of the columns: those that were named, then all else that varies."""
    named = [*layout.rows, *layout.columns]
    placed = [key for key in named if key not in OF_RESULTS]
    present = list(dict.fromkeys(sample.variant for sample in found))
    rows = telling_apart(present, placed, layout.pool)[len(placed) :]
    if "method" not in named and (not rows or any(sample["method"] for sample in found)):
        rows.insert(0, "method")
    shown = {"metric", *(key for key in MEASURE if len({sample[key] for sample in found}) > 1)}
    if any(sample["axis"] for sample in found) and "axis" not in named:
        shown |= {"axis", "level"}
    columns = [key for key in MEASURE if key in shown and key not in named]
    if any(sample.ground for sample in found):
        columns.append(GROUND)
    return [*layout.rows, *rows], [*layout.columns, *columns]


def _heads(found: Sequence[Sample], keys: Sequence[str]) -> list[Head]:
    """For each sample, its label for each of these keys."""
    heads: list[Head] = [() for _ in found]
    for key in keys:
        values: list[Any] = [sample.ground if key == GROUND else sample[key] for sample in found]
        for index, (value, text) in enumerate(zip(values, spell_apart(values), strict=True)):
            number = type(value) in (int, float) and value == value
            order = (1, value) if number else (2 if text else 0, 0)
            heads[index] += (
                Label(order, text.removesuffix(".0") if key == "level" else text, value),
            )
    return heads


def _rivals(grid: Grid, *, same_data: bool) -> list[dict[Place, Summary]]:
    """Cells that measure the same thing, wherever the layout has put them."""
    found: dict[object, dict[Place, Summary]] = {}
    for place, cell in grid.cells.items():
        measure = tuple(cell.rows[0][key] for key in MEASURE)
        found.setdefault((measure, same_data and _data(cell)), {})[place] = cell
    return list(found.values())


def _data(cell: Summary) -> frozenset[tuple[Any, ...]]:
    return frozenset(tuple(row[key] for key in fairness.OF_DATA) for row in cell.rows)


def _contenders(cells: Mapping[Place, Summary]) -> dict[Place, Summary]:
    """The cells that are no oracle's, if there are several."""
    found = {p: cell for p, cell in cells.items() if not any(row["oracle"] for row in cell.rows)}
    return found if len(found) > 1 else {}


def _mark_best(grid: Grid) -> list[str]:
    """Fill `grid.best`, where cells that read the same tie. Gives the curves with no direction."""
    undirected = []
    for rivals in map(_contenders, _rivals(grid, same_data=True)):
        if finite := {place: cell for place, cell in rivals.items() if math.isfinite(cell.value)}:
            row = next(iter(finite.values())).rows[0]
            shown = {p: float(labels.estimate(cell, grid.digits)[0]) for p, cell in finite.items()}
            if row["better"]:
                top = (min if row["better"] == "lower" else max)(
                    shown, key=lambda p: finite[p].value
                )
                grid.best.update(place for place in shown if shown[place] == shown[top])
            elif "last_step" in row and row["quantity"] not in undirected:
                undirected.append(row["quantity"])
    return undirected


def _left_out(variants: Sequence[Variant]) -> list[str]:
    """A sentence naming the studies and configs that succeeded and yet have no cell."""
    shown = {each.keys["study"] for each in variants if each.results}
    absent = [
        f"[{name}]" if each.keys["study"] in shown else f"the study {each.keys['study']}"
        for each, name in names(variants).items()
        if each.seeds("counted") and not each.results
    ]
    return [f"Left out, with no such result: {listing(dict.fromkeys(absent))}."] if absent else []


def _pooling_notes(grid: Grid, pool: Sequence[str]) -> list[str]:
    if not pool:
        return []
    notes = [f"Each seed's value is first averaged over {', '.join(pool)}."]
    for rivals in _rivals(grid, same_data=False):
        levels = {
            frozenset(repr([sample[key] for key in pool]) for sample in cell.samples)
            for cell in rivals.values()
        }
        if len(levels) > 1:
            notes.append(f"Not every cell averages over the same values of {', '.join(pool)}.")
    if any(not cell.n for cell in grid.cells.values()):
        notes.append("A cell has no mean where no seed succeeded in every config that it pools.")
    if any(len(_data(cell)) > 1 for cell in grid.cells.values()):
        notes.append("Some cells pool different denominators, populations or data.")
    return notes


def _fairness_notes(grid: Grid) -> list[str]:
    def sides(cells: Mapping[Place, Summary], keys: Sequence[str]) -> dict[str, list[Row]]:
        named: dict[str, list[Row]] = {}
        for place, cell in cells.items():
            texts = {key: label.text for key, label in grid.at(place).items() if key in keys}
            named.setdefault(heading(texts), []).extend(cell.rows)
        return named

    notes = fairness.oracles(row for cell in grid.cells.values() for row in cell.rows)
    for column in dict.fromkeys(column for _, column in grid.cells):
        metrics = sides({p: c for p, c in grid.cells.items() if p[1] == column}, ["metric"])
        found = fairness.check(metrics, {"denominator": "denominators"})
        notes += [f"One column mixes measures. {each}" for each in found.differences]
    if GROUND in grid.column_keys:
        notes.append("Seeds that differ in denominator, population or oracle are kept apart.")
    # Budgets belong to a method and not to a measure, so each is said once for the whole table.
    keys = [key for key in [*grid.row_keys, *grid.column_keys] if key not in MEASURE]
    compared: dict[Place, Summary] = {}
    for rivals in _rivals(grid, same_data=False):
        notes += fairness.check(sides(rivals, keys), fairness.OF_DATA).differences
        compared |= _contenders(rivals)
    budgets = fairness.check(sides(compared, keys), fairness.OF_BUDGETS)
    unrecorded = fairness.check(sides(compared, keys)).unknown
    return [*notes, *budgets.differences, *unrecorded, *budgets.notes]


def heading(texts: Mapping[str, str]) -> str:
    """Labels as one line, such as 'nmse test lr=0.1'. Only a setting is given with its key."""
    bare = (*OF_RESULTS, GROUND)
    return " ".join(text if key in bare else f"{key}={text}" for key, text in texts.items() if text)
