"""Results aggregated over seeds, laid out in rows and columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from ..basics.dotted_keys import spell
from ..basics.errors import InputError, unknown
from ..basics.formats import rounded
from . import fairness, stats
from .variants import MEASURE, OF_RESULTS, Group, Row, check_keys, shortfall, varying

Spread: TypeAlias = Literal["ci", "sd", "se", "bootstrap", "none"]
Statistic: TypeAlias = Literal["mean", "iqm"]
Key: TypeAlias = tuple[Any, ...]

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


@dataclass
class Cell:
    """`value` is NaN if any seed's is not finite. `n` counts seeds with a result."""

    value: float
    spread: float | None
    interval: stats.Interval | None
    n: int
    failed: int
    missing: int
    nonfinite: int
    oracle: bool
    synthetic: bool
    members: list[tuple[Group, Row]]
    best: bool = False


@dataclass(frozen=True)
class Grid:
    """Cells by (row, column), with the notes that must go wherever they do."""

    row_keys: list[str]
    column_keys: list[str]
    rows: list[Key]
    columns: list[Key]
    cells: dict[tuple[Key, Key], Cell]
    notes: list[str]
    digits: int


def tabulate(groups: Sequence[Group], layout: Layout) -> Grid:
    """Each cell holds one method of one config, unless `layout.pool` says otherwise."""
    spread = _checked_spread(layout)
    pairs = [(group, row) for group in groups for row in group.results]
    told_apart = varying(groups)
    lacking = list(filter(None, (shortfall(group, told_apart) for group in groups)))
    if not pairs:
        raise InputError(" ".join(["No results match.", *lacking]))
    row_keys, column_keys = _keys(groups, pairs, layout)

    members: dict[tuple[Key, Key], list[tuple[Group, Row]]] = {}
    for group, row in pairs:
        at, across = (
            tuple(_label(group.value(key, row)) for key in keys) for keys in (row_keys, column_keys)
        )
        members.setdefault((at, across), []).append((group, row))
    rows, columns = (sorted({place[side] for place in members}, key=_order) for side in (0, 1))
    places = [(at, across) for at in rows for across in columns if (at, across) in members]
    cells = {
        place: _cell(
            members[place],
            _pooled_with(members[place], groups, [*row_keys, *column_keys]),
            layout.statistic,
            spread,
        )
        for place in places
    }

    grid = Grid(row_keys, column_keys, rows, columns, cells, [], layout.digits)
    ranked = _mark_best(grid)
    centre = "Mean" if layout.statistic == "mean" else "Interquartile mean"
    grid.notes.append(f"{centre}{_SPREADS[spread]} over n seeds." + " The best is marked." * ranked)
    if any("last_step" in row for _, row in pairs):
        grid.notes.append(
            "last() is a curve's value at its highest step; min() and max() are its extremes, "
            "passing over NaN."
        )
    if layout.pool:
        grid.notes.append(f"Each seed's value is first averaged over {', '.join(layout.pool)}.")
    if generated := sorted(
        {group.keys["dataset"] or "unnamed" for group, _ in pairs if group.synthetic}
    ):
        grid.notes.append(f"Synthetic data: {', '.join(generated)}.")
    grid.notes.extend([*lacking, *_unfair(grid)])
    return grid


def _checked_spread(layout: Layout) -> str:
    for kind, value, options in (
        ("statistic", layout.statistic, get_args(Statistic)),
        ("spread", layout.spread or "ci", _SPREADS),
    ):
        if value not in options:
            raise InputError(unknown(kind, value, options))
    if layout.statistic == "iqm" and layout.spread in ("ci", "se"):
        raise InputError(f"The spread {layout.spread} is of a mean; with iqm, use bootstrap.")
    return layout.spread or ("ci" if layout.statistic == "mean" else "bootstrap")


def _keys(
    groups: Sequence[Group], pairs: fairness.Side, layout: Layout
) -> tuple[list[str], list[str]]:
    named = [*layout.rows, *layout.columns, *layout.pool]
    check_keys(groups, named)
    for key in named:
        if named.count(key) > 1 or key == "seed":
            raise InputError(f"{key!r} cannot be used there: name a key once, and never the seed.")
        if key in OF_RESULTS and key in layout.pool:
            raise InputError(f"Only configs can be pooled, and {key!r} is not a setting.")

    def varies(key: str) -> bool:
        return len({row[key] for _, row in pairs}) > 1

    present = list(dict.fromkeys(group for group, _ in pairs))
    placed = [key for key in (*layout.rows, *layout.columns) if key not in OF_RESULTS]
    extra = varying(present, placed, layout.pool)[len(placed) :]
    shown = {"metric": True, "axis": any(row["axis"] for _, row in pairs)}
    columns = [key for key in MEASURE if key not in named and (varies(key) or shown.get(key))]
    if "axis" in columns and "level" not in [*named, *columns]:
        columns.append("level")
    methods = "method" not in named and (any(row["method"] for _, row in pairs) or not extra)
    return [*layout.rows, *["method"] * methods, *extra], [
        *layout.columns,
        *columns,
    ]


def _label(value: Any) -> Any:
    return spell(value) if isinstance(value, list | dict | bool) else value


def _order(key: Key) -> list[tuple[int, Any]]:
    """Blanks, then numbers by size, then text."""
    return [(0, 0) if v in (None, "") else (2, v) if isinstance(v, str) else (1, v) for v in key]


def _pooled_with(
    members: fairness.Side, groups: Sequence[Group], keys: Sequence[str]
) -> list[Group]:
    """The configs that belong in a cell, with those whose every seed failed."""
    first, keys = members[0][0], [key for key in keys if key not in OF_RESULTS]
    present = list(dict.fromkeys(group for group, _ in members))
    if len(present) == 1:
        return present
    failed = (
        g
        for g in groups
        if "succeeded" not in g.seeds.values() and g.keys["experiment"] == first.keys["experiment"]
    )
    return present + [
        g for g in failed if all(g.keys.get(key) == first.keys.get(key) for key in keys)
    ]


def _cell(
    members: list[tuple[Group, Row]], groups: Sequence[Group], statistic: str, spread: str
) -> Cell:
    by_seed: dict[int, list[float]] = {}
    for _, row in members:
        by_seed.setdefault(row["seed"], []).append(row["value"])
    # A seed counts only if every pooled config has it, or seeds would average different things.
    whole = sorted(seed for seed, found in by_seed.items() if len(found) == len(groups))
    asked = {seed for group in groups for seed in group.seeds}
    failed = {s for group in groups for s, state in group.seeds.items() if state == "failed"}
    with np.errstate(all="ignore"):
        values = np.array([np.mean(by_seed[seed]) for seed in whole])
    nonfinite = int((~np.isfinite(values)).sum())
    estimator = stats.mean if statistic == "mean" else stats.interquartile_mean
    centre = float(estimator(values)) if whole and not nonfinite else math.nan

    size, interval = None, None
    if whole and stats.varies(values):
        if spread in ("sd", "se"):
            size = stats.standard_deviation(values) / (
                math.sqrt(len(values)) if spread == "se" else 1
            )
        elif spread == "ci":
            interval = stats.t_interval(values)
        elif spread == "bootstrap":
            interval = stats.bootstrap_interval(values, np.random.default_rng(0), estimator)
    return Cell(
        centre,
        size,
        interval,
        len(whole),
        len(failed),
        len(asked - failed - set(whole)),
        nonfinite,
        oracle=any(row["oracle"] for _, row in members),
        synthetic=any(group.synthetic for group, _ in members),
        members=[member for member in members if member[1]["seed"] in whole] or members,
    )


def _rivals(grid: Grid, *, same_ground: bool) -> list[dict[tuple[Key, Key], Cell]]:
    """Cells that measure the same thing, wherever the layout has put them."""
    found: dict[Key, dict[tuple[Key, Key], Cell]] = {}
    for place, cell in grid.cells.items():
        grounds = (
            frozenset(fairness.ground(*member) for member in cell.members) if same_ground else ()
        )
        found.setdefault((*(cell.members[0][1][key] for key in MEASURE), grounds), {})[place] = cell
    return list(found.values())


def _mark_best(grid: Grid) -> bool:
    """Cells that read the same at the digits shown are tied."""
    for rivals in _rivals(grid, same_ground=True):
        contenders = [cell for cell in rivals.values() if not cell.oracle]
        finite = [cell for cell in contenders if math.isfinite(cell.value)]
        better = finite[0].members[0][1]["better"] if finite else ""
        if better and len(contenders) > 1:
            top = (min if better == "lower" else max)(cell.value for cell in finite)
            for cell in finite:
                cell.best = float(rounded(cell.value, grid.digits)) == float(
                    rounded(top, grid.digits)
                )
    return any(cell.best for cell in grid.cells.values())


def _unfair(grid: Grid) -> list[str]:
    keys = [*grid.row_keys, *grid.column_keys]

    def sides(cells: dict[tuple[Key, Key], Cell], skip: Sequence[str]) -> dict[str, fairness.Side]:
        named: dict[str, list[tuple[Group, Row]]] = {}
        for (at, across), cell in cells.items():
            parts = [
                v if k in OF_RESULTS else f"{k}={spell(v)}"
                for k, v in zip(keys, at + across, strict=True)
                if k not in skip and v not in (None, "")
            ]
            named.setdefault(" ".join(map(str, parts)), []).extend(cell.members)
        return dict(named)

    notes = fairness.oracles(sides(grid.cells, ()))
    for across in grid.columns:
        column = {place: cell for place, cell in grid.cells.items() if place[1] == across}
        by_metric = sides(column, [key for key in keys if key != "metric"])
        notes += [
            f"One column mixes measures. {each}"
            for each in fairness.differences(by_metric, ["Denominators"])
        ]
    # Budgets belong to a method and not to a measure, so each is said once for the whole table.
    compared: dict[tuple[Key, Key], Cell] = {}
    for rivals in _rivals(grid, same_ground=False):
        notes += fairness.differences(sides(rivals, MEASURE), fairness.GROUNDS)
        contenders = {place: cell for place, cell in rivals.items() if not cell.oracle}
        compared |= contenders if len(contenders) > 1 else {}
    budgeted = sides(compared, MEASURE)
    notes += fairness.differences(budgeted, fairness.BUDGETS)
    notes += fairness.unchecked(budgeted) + fairness.declared(budgeted)
    for cell in grid.cells.values():
        if len({fairness.ground(*member) for member in cell.members}) > 1:
            notes.append("Some cells pool different denominators, populations or data.")
    return list(dict.fromkeys(notes))
