"""The fairness check of the cells that a table compares, as its notes."""

from collections.abc import Mapping, Sequence
from functools import partial

from .. import fairness
from ..labels import Aside
from ..summary import Summary
from ..variants import MEASURE, Row
from .grid import GROUND, STATISTIC, Cells, Grid, Place, contenders, heading


def written(grid: Grid) -> list[str]:
    """On oracles, on what differs, and then on what was never recorded."""
    style = grid.request
    oracles = (row for cell in grid.cells.values() for row in cell.rows if row["oracle"])
    notes = fairness.oracles(r | {"method": style.name(r["method"], "method")} for r in oracles)
    for column in dict.fromkeys(column for _, column in grid.cells):
        metrics = _sides(grid, {p: c for p, c in grid.cells.items() if p[1] == column}, ["metric"])
        found = fairness.check(metrics, {"denominator": "denominators"})
        notes += [f"One column mixes measures. {each}" for each in found.differences]
    if GROUND in grid.column_keys:
        notes.append("Seeds that differ in denominator, population or oracle are kept apart.")
    # Budgets belong to a method and not to a measure, so each is said once for the whole table.
    keys = [key for key in [*grid.row_keys, *grid.column_keys] if key not in (*MEASURE, STATISTIC)]
    if any(s.variant.is_evaluation for cell in grid.cells.values() for s in cell.samples):
        keys = [key for key in keys if key != "experiment"]  # one model stands under every test
    compared: dict[Place, Summary] = {}
    for rivals in grid.rivals(same_data=False):
        notes += _checked(grid, rivals, keys, fairness.OF_DATA).differences
        compared |= contenders(rivals)
    of_budgets = partial(_checked, grid, keys=keys, aspects=fairness.OF_BUDGETS)
    budgets = fairness.also_on_each_task(of_budgets, compared)
    everything = fairness.OF_DATA | fairness.OF_BUDGETS
    if style.for_print:
        keys = _deciding(grid, compared, keys, list(everything), recorded_only=True)
    unrecorded = fairness.check(_sides(grid, compared, keys), everything).unknown
    return [*notes, *budgets.differences, *map(Aside, [*unrecorded, *budgets.notes])]


def _checked(
    grid: Grid, cells: Cells, keys: Sequence[str], aspects: Mapping[str, str]
) -> fairness.Fairness:
    """For print, a note names the few things that a difference follows, and not every cell."""
    if not grid.request.for_print or not cells:
        return fairness.check(_sides(grid, cells, keys), aspects)
    checks = []
    for column, aspect in aspects.items():
        deciding = _deciding(grid, cells, keys, [column])
        sides = _sides(grid, cells, deciding)
        checks.append(found := fairness.check(sides, {column: aspect}))
        # Where methods are set against each other on several environments, that is the design.
        crossed = len(deciding) == 1 and deciding != ["method"] and len(cells) >= 2 * len(sides)
        if column == "data" and crossed and found.differences:
            name = grid.request.name(deciding[0])
            found.differences = [] if deciding == ["dataset"] else [f"The data differ by {name}."]
    return fairness.combined(checks)


def _deciding(
    grid: Grid,
    cells: Cells,
    keys: Sequence[str],
    columns: Sequence[str],
    *,
    recorded_only: bool = False,
) -> list[str]:
    """The fewest keys whose values settle these columns, or just whether they were recorded."""

    def fact(row: Row) -> tuple[object, ...]:
        return tuple(row.get(c) is None if recorded_only else row.get(c) for c in columns)

    facts = [(grid.at(place), frozenset(map(fact, cell.rows))) for place, cell in cells.items()]

    def settled_by(some: Sequence[str]) -> bool:
        found = {(tuple(at[key] for key in some), fact) for at, fact in facts}
        return len(found) == len({labels for labels, _ in found})

    kept = list(keys)
    for key in reversed(keys):
        if len(kept) > 1 and settled_by([each for each in kept if each != key]):
            kept.remove(key)
    return kept


def _sides(grid: Grid, cells: Cells, keys: Sequence[str]) -> dict[str, list[Row]]:
    named: dict[str, list[Row]] = {}
    for place, cell in cells.items():
        texts = {key: label.shown for key, label in grid.at(place).items() if key in keys}
        named.setdefault(heading(texts, grid.request), []).extend(cell.rows)
    return named
