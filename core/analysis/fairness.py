"""Whether numbers may be compared: what is the same behind them, what differs, what is unknown."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from ..basics.errors import listing
from ..contract.records import POSSIBLY_SEEN
from . import labels
from .summary import Summary
from .variants import Row, is_possibly_seen

Key = TypeVar("Key")

# What is checked, by the column of a result row that holds it.
OF_DATA = {"denominator": "denominators", "population": "populations", "data": "datasets"}
_OF_PLANS = {
    "planner": "planners",
    "candidates": "candidates",
    "rounds": "rounds of planning",
    "model_calls": "model calls for a plan",
}
OF_BUDGETS = {
    "reads": "channels read at test time",
    "supervision": "channels supervised on",
    "train_units": "training units",
    "updates": "updates",
    "parameters": "parameters",
    "last_step": "last steps of the curves",
} | _OF_PLANS
# Two architectures can seldom be matched more closely than this in their numbers of parameters.
CLOSE_SIZES = 1.1

_HOW_TO_RECORD = labels.Aside(
    "A script records these with run.budget(...), track(dataset=...) and result(population=...)."
)


@dataclass
class Fairness:
    """`same` names aspects; the other lists hold sentences."""

    same: list[str] = field(default_factory=list)
    differences: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Literal["fair", "unknown", "unfair"]:
        """Fair only if nothing differs and everything was recorded."""
        if self.differences:
            return "unfair"
        return "unknown" if self.unknown else "fair"

    @property
    def heading(self) -> str:
        """The verdict in a few words."""
        words = {"fair": "Fair", "unknown": "Fairness unknown", "unfair": "Not like for like"}
        return words[self.verdict]

    @property
    def sentences(self) -> list[str]:
        """The reasons for the verdict, the gravest first."""
        return [*self.objections, *self.remarks]

    @property
    def objections(self) -> list[str]:
        """Why it is not known to be fair."""
        return [*self.differences, *self.unknown]

    @property
    def remarks(self) -> list[str]:
        """What is the same, and what else is worth knowing."""
        same = [f"The same: {', '.join(self.same)}."] if self.same else []
        return [*same, *self.notes]


def check(
    sides: Mapping[str, Sequence[Row]], aspects: Mapping[str, str] = OF_DATA | OF_BUDGETS
) -> Fairness:
    """Compare the result rows of some named sides. Two things unrecorded are not the same."""
    found, unrecorded = Fairness(), dict[tuple[str, ...], list[str]]()
    for column, aspect in aspects.items():
        values = {name: {r[column] for r in rows if column in r} for name, rows in sides.items()}
        if column == "population":
            values = {name: {value or None for value in each} for name, each in values.items()}
        if column in _OF_PLANS:  # a method that plans nothing has left nothing unrecorded
            values = {name: each - {None} for name, each in values.items()}
        if lacking := tuple(name for name, each in values.items() if None in each):
            unrecorded.setdefault(lacking, []).append(aspect)
        holders: dict[str, list[str]] = {}
        for name, each in values.items():
            if each - {None}:
                holders.setdefault(" or ".join(sorted(map(_text, each - {None}))), []).append(name)
        who = "; ".join(f"{value} ({', '.join(names)})" for value, names in holders.items())
        if len(holders) > 1 and column == "parameters" and _close(set().union(*values.values())):
            found.notes.append(f"Parameters differ a little: {who}.")
        elif len(holders) > 1:
            found.differences.append(f"{aspect.capitalize()} differ: {who}.")
        elif holders and not lacking:
            found.same.append(aspect)

    every = [row for rows in sides.values() for row in rows]
    for names, missing in unrecorded.items():
        whom = f"any of the {len(sides):,}" if len(names) == len(sides) > 3 else listing(names)
        found.unknown.append(f"Never recorded{whom and f' for {whom}'}: {', '.join(missing)}.")
    if unrecorded and any(row["experiment"] in ("tracked", "command") for row in every):
        found.unknown.append(_HOW_TO_RECORD)
    if "reads" in aspects:
        all_oracles = all(row["oracle"] for row in every)
        (found.notes if all_oracles else found.differences)[:0] = oracles(every)
        if seen := [name for name, rows in sides.items() if any(map(is_possibly_seen, rows))]:
            found.differences.append(f"Scored on data{POSSIBLY_SEEN[1:]}: {listing(seen)}.")
        if read_out := [n for n, rows in sides.items() if any(map(labels.readout, rows))]:
            found.notes.append(
                f"Scored through a readout, whose training is its own: {listing(read_out)}."
            )
        if reduced := {
            f"{name} ({row['readout_reduction']})": None
            for name, rows in sides.items()
            for row in rows
            if row.get("readout_reduction")
        }:
            found.notes.append(f"Latents were reduced for the readout: {listing(reduced)}.")
        if declared := [
            n for n, rows in sides.items() if any(r["enforced"] is False for r in rows)
        ]:
            which = "" if len(declared) == len(sides) else f" for {listing(declared)}"
            found.notes.append(
                f"Budgets are as scripts declared them, and were not enforced{which}."
            )
    return found


def also_on_each_task(
    check_cells: Callable[[Mapping[Key, Summary]], Fairness], cells: Mapping[Key, Summary]
) -> Fairness:
    """Check some cells. If they aggregate tasks, equal budgets may have gone to different ones."""
    found = check_cells(cells)
    if found.differences:
        return found
    for task in dict.fromkeys(task for cell in cells.values() for task in cell.tasks):
        on_it = check_cells({key: c.tasks[task] for key, c in cells.items() if task in c.tasks})
        if on_it.differences:
            found.differences = [f"On {task}: {sentence}" for sentence in on_it.differences]
            found.same = [aspect for aspect in found.same if aspect in on_it.same]
            break
    return found


def combined(checks: Sequence[Fairness]) -> Fairness:
    """Several checks as one. An aspect is the same only if it is in all of them."""
    lists = (
        list(dict.fromkeys(sentence for each in checks for sentence in getattr(each, name)))
        for name in ("differences", "unknown", "notes")
    )
    return Fairness([a for a in checks[0].same if all(a in each.same for each in checks)], *lists)


def oracles(rows: Iterable[Row]) -> list[str]:
    """A sentence for each oracle among these results."""
    found = {row["method"]: row["reads"] for row in rows if row["oracle"]}
    return [
        f"{method or 'One'} is an oracle: it reads {reads or 'privileged data'} at test time, "
        "and is never counted as best."
        for method, reads in found.items()
    ]


def _text(value: Any) -> str:
    return f"{value:,}" if isinstance(value, int) else value or "none"


def _close(sizes: set[Any]) -> bool:
    return bool(max(sizes - {None}) <= CLOSE_SIZES * min(sizes - {None}))
