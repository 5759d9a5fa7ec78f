"""The sentences that go with a table: what its numbers are, and what would make them mislead."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ...basics.errors import listing
from ...basics.text import count
from .. import labels
from ..labels import Aside
from ..requests.table import TableRequest
from ..summary import Summary
from ..tasks import references
from ..variants import Variant, caveats, differing, names
from . import fairness_notes
from .grid import STATISTIC, Grid, Place, data_of, heading

_OVER_SEEDS = {
    "mean": "mean",
    "median": "median",
    "iqm": "interquartile mean",
    "optimality-gap": "optimality gap",
}
_OVER_TASKS = _OVER_SEEDS | {name: f"{name} of the tasks' means" for name in ("mean", "median")}
SPREADS = {
    "ci": "95% t interval",
    "bootstrap": "95% percentile bootstrap interval",
    "sd": "sample standard deviation",
    "se": "standard error",
}
_SIGNS = "†‡§¶"


def written(
    grid: Grid,
    variants: Sequence[Variant],
    pool: Sequence[str],
    undirected: Sequence[str],
    on_seeds: Sequence[str],
) -> list[str]:
    """Every note of a table, once. The first says what its numbers are."""
    notes = [*opening(grid), *origins(grid), *_on_curves(grid)]
    if undirected:
        advice = f"No best is marked for {listing(undirected)}; --better gives the direction."
        notes.append(Aside(advice))
    notes += [*_on_pooling(grid, pool), *on_tasks(grid), *map(Aside, on_seeds)]
    renamed = [_renamed(each, grid.request) for each in variants]
    notes += [*_left_out(renamed), *caveats(renamed), *fairness_notes.written(grid)]
    return list(dict.fromkeys(notes))


def with_counts_in_notes(grid: Grid) -> Grid:
    """The same table, with n moved out of its cells unless it was asked to be there."""
    moved = replace(grid, request=replace(grid.request, counts=grid.request.counts or "notes"))
    return replace(moved, notes=[*opening(moved), *grid.notes[len(opening(grid)) :]])


def origins(grid: Grid) -> list[str]:
    """On results that come from curves, units or generated data."""
    name, rows = grid.request.name, (r for cell in grid.cells.values() for r in cell.rows)
    return labels.origins([row | {"dataset": name(row["dataset"], "dataset")} for row in rows])


def centre(request: TableRequest) -> str:
    """The statistic in words, to begin a sentence with."""
    *first, last = ((_OVER_TASKS if request.over else _OVER_SEEDS)[s] for s in request.stat)
    words = f"{', '.join(first)} and {last}" if first else last
    return words[0].upper() + words[1:]


def spread_name(request: TableRequest) -> str:
    """The spread in words; empty if none is shown."""
    name = SPREADS.get(request.shown_spread, "")
    return name.replace("percentile", "stratified") if request.over else name


def signs(grid: Grid) -> dict[str, str]:
    """If n has left the cells, the sign for each text of counts. The usual one has none."""
    if not grid.request.counts_in_notes:
        return {}
    usual = _usual(grid)
    texts = dict.fromkeys(map(labels.counts, grid.cells.values()))
    marks = (sign * times for times in itertools.count(1) for sign in _SIGNS)
    return {text: "" if usual and text == labels.counts(usual) else next(marks) for text in texts}


def how_to_leave_out(tasks: Sequence[str], over: Sequence[str]) -> str:
    """Advice for a table or comparison that lacks some tasks."""
    if len(over) > 1 or len(tasks) > 5:
        return "To go on without them, leave them out with --where."
    quoted = ", ".join(f'"{task}"' if set(task) & set(",()[]") else task for task in tasks)
    return f"To go on without them, add --where '{over[0]} not in ({quoted})'."


def on_tasks(grid: Grid) -> list[str]:
    """How scores were scaled, and whatever is uneven about the tasks."""
    request, notes = grid.request, list[str]()
    if request.normalise is not None:
        notes.append("Scores are normalised for each task.")
        source = references.source(request.normalise)
        notes.append(Aside(f"A score is (value − low) ÷ (high − low), with both from {source}."))
    elif request.over:
        notes.append(Aside("Values are as stored; if tasks differ in scale, use --normalise."))
    if not request.over:
        return notes
    for place, cell in grid.cells.items():
        if cell.absent:
            lacking = listing(request.name(task, request.over[0]) for task in cell.absent)
            notes.append(f"{_named(grid, place)} has no value, for want of a result on {lacking}.")
    if absent := sorted({task for cell in grid.cells.values() for task in cell.absent}):
        notes.append(Aside(how_to_leave_out(absent, request.over)))
    for rivals in grid.rivals(same_data=False):
        if len({frozenset([*cell.tasks, *cell.absent]) for cell in rivals.values()}) > 1:
            notes.append("Not every cell is over the same tasks.")
    sizes = [{task.n for task in cell.tasks.values()} for cell in grid.cells.values()]
    if uneven := set[int]().union(*(each for each in sizes if len(each) > 1)):
        notes.append(f"Tasks have {min(uneven)} to {max(uneven)} seeds, and each counts equally.")
    if any(1 in each for each in sizes) and any(cell.interval for cell in grid.cells.values()):
        notes.append("A task with one seed adds nothing to an interval, which is then too narrow.")
    varying = {
        request.name(key)
        for cell in grid.cells.values()
        for key in differing([sample.variant for sample in cell.samples])
        if key not in (*request.over, *request.pool, "dataset")
    }
    if varying:
        notes.append(f"These change with the task: {listing(sorted(varying))}.")
    return notes


def _renamed(variant: Variant, request: TableRequest) -> Variant:
    """A variant with display names for its settings."""
    keys = {k: request.name(v, k) if isinstance(v, str) else v for k, v in variant.keys.items()}
    return replace(variant, keys=keys)


def _usual(grid: Grid) -> Summary | None:
    """A cell with the counts that most have, among those where nothing went wrong."""
    whole = {
        place: labels.counts(cell)
        for place, cell in grid.cells.items()
        if not (cell.failed or cell.missing or cell.nonfinite or cell.absent or cell.uneven_ends)
    }
    tally = Counter(whole.values())
    return grid.cells[max(whole, key=lambda place: tally[whole[place]])] if whole else None


def opening(grid: Grid) -> list[str]:
    return [_description(grid), *(f"{sign} {text}." for text, sign in signs(grid).items() if sign)]


def _description(grid: Grid) -> str:
    request = grid.request
    interval = request.shown_spread in ("ci", "bootstrap")
    if not (spread := spread_name(request)):
        pattern = ""
    elif request.spread_as == "plus-minus" or not (interval or request.spread_as):
        pattern = " ± {}"
    else:
        pattern = " [{}]" if interval else " ({})"
    if request.counts_in_notes and (usual := _usual(grid)):
        runs = f"{count(usual.n, 'run')} on {count(len(usual.tasks), 'task')}"
        among = runs if request.over else count(usual.n, "seed")
    else:
        among = "n runs" if request.over else "n seeds"
    marked = " The best is marked." if grid.best else ""
    if grid.second:
        marked = " The best is marked, and the second best underlined."
    return f"{centre(request)}{pattern.format(spread)} over {among}.{marked}"


def _named(grid: Grid, place: Place) -> str:
    texts = {key: label.shown for key, label in grid.at(place).items() if key != STATISTIC}
    return heading(texts, grid.request)


def _on_curves(grid: Grid) -> list[str]:
    """On seeds whose curves end at different steps, and on steps that had several values."""
    notes, cells = list[str](), grid.cells.values()
    if uneven := [cell for cell in cells if cell.uneven_ends]:
        step, name = min(
            (r["last_step"], r["quantity"]) for r in uneven[0].rows if "last_step" in r
        )
        reading = f"at({name}, {step})"
        notes.append(Aside(f"Some seeds end at different steps; {reading} reads all at one step."))
    rows = (row for cell in cells for row in cell.rows if row.get("first_repeat") is not None)
    if repeated := sorted({grid.request.name(row["quantity"], "metric") for row in rows}):
        which = listing(repeated)
        notes.append(f"Where several values of {which} were logged at one step, the last is used.")
        notes.append(Aside("lab.curves(..., repeats=True) and v_abandoned_points have the others."))
    return notes


def _left_out(variants: Sequence[Variant]) -> list[str]:
    """A sentence naming the studies and configs that succeeded and yet have no cell."""
    shown = {each.keys["study"] for each in variants if each.results}
    # A training run and its evaluations are of one model, which has a row if any of them has.
    trained = {
        r["evaluates"] or r["run_id"] for each in variants if each.results for r in each.runs
    }
    absent = [
        f"[{name}]" if each.keys["study"] in shown else f"the study {each.keys['study']}"
        for each, name in names(variants).items()
        if each.seeds("counted") and not each.results
        if not any((run["evaluates"] or run["run_id"]) in trained for run in each.runs)
    ]
    if not absent:
        return []
    return [Aside(f"Left out, with no such result: {listing(dict.fromkeys(absent))}.")]


def _on_pooling(grid: Grid, pool: Sequence[str]) -> list[str]:
    if not pool:
        return []
    keys = ", ".join(map(grid.request.name, pool))
    notes = [f"Each seed's value is first averaged over {keys}."]
    if not grid.request.over:
        plainly = (
            "So a cell sums up n averages, one for each seed, and not the single runs. For a "
            f"benchmark's aggregate over tasks, such as its IQM, use --over {','.join(pool)}."
        )
        notes.append(Aside(plainly))
    for rivals in grid.rivals(same_data=False):
        levels = {
            frozenset(repr([sample[key] for key in pool]) for sample in cell.samples)
            for cell in rivals.values()
        }
        if len(levels) > 1:
            notes.append(f"Not every cell averages over the same values of {keys}.")
    if any(not cell.n for cell in grid.cells.values()):
        notes.append("A cell has no mean where no seed succeeded in every config that it pools.")
    pooled = [each for cell in grid.cells.values() for each in cell.tasks.values() or [cell]]
    if any(len(data_of(each)) > 1 for each in pooled):
        notes.append("Some cells pool different denominators, populations or data.")
    return notes
