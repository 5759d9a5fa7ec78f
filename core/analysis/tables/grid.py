"""The cells that a request came to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ...basics.errors import listing
from .. import fairness, labels
from ..requests.shared import Naming
from ..requests.table import TableRequest
from ..summary import Summary
from ..variants import MEASURE, OF_RESULTS
from .style import estimate

# The column key that parts seeds with different denominators, populations or oracles.
GROUND = "(ground)"
# The column key of a table with several statistics.
STATISTIC = "(stat)"
# The keys whose values speak for themselves, as a setting's do not.
BARE = (*OF_RESULTS, GROUND, STATISTIC)


@dataclass(frozen=True, order=True)
class Label:
    """A key's value at the head of a row or column, as `text` and under its display name.

    Those that the style puts in order sort first, then blanks, numbers and text.
    """

    order: tuple[int, int, float]
    text: str
    value: Any = field(compare=False)
    shown: str = field(compare=False)


Head: TypeAlias = tuple[Label, ...]
Place: TypeAlias = tuple[Head, Head]
Cells: TypeAlias = Mapping[Place, Summary]


@dataclass(frozen=True)
class Grid:
    """Cells by (row, column), with the notes that must go wherever they do."""

    row_keys: list[str]
    column_keys: list[str]
    cells: dict[Place, Summary]
    request: TableRequest
    best: set[Place] = field(default_factory=set)
    second: set[Place] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    verdicts: dict[Place, str] = field(default_factory=dict)
    """In a report card, the sign that stands before a model's result."""

    def at(self, place: Place) -> dict[str, Label]:
        """A cell's label for each key."""
        return dict(zip([*self.row_keys, *self.column_keys], place[0] + place[1], strict=True))

    def estimate(self, place: Place) -> tuple[str, str]:
        """A cell's value and its spread, as they are printed."""
        return estimate(self.request, self.cells[place])

    def choices(self) -> str:
        """Every cell by its stored labels, for an error that asks for just one."""
        heads = ({key: label.text for key, label in self.at(at).items()} for at in self.cells)
        return listing(f"[{heading(texts)}]" for texts in heads)

    def heads(self, side: int) -> dict[Head, dict[str, str]]:
        """What each key shows at the head of every row (side 0) or column (side 1), in order."""
        keys, found = (self.row_keys, self.column_keys)[side], {}
        for head in sorted({place[side] for place in self.cells}):
            found[head] = {key: label.shown for key, label in zip(keys, head, strict=True)}
        for place, cell in self.cells.items():
            if "method" in keys and cell.oracle:
                name = self.at(place)["method"].shown
                found[place[side]]["method"] = labels.method({"method": name, "oracle": True})
        return found

    def rivals(self, *, same_data: bool) -> list[dict[Place, Summary]]:
        """Cells that measure the same thing, wherever the layout has put them.

        With `same_data`, they are also on the same data and tasks.
        """
        found: dict[object, dict[Place, Summary]] = {}
        for place, cell in self.cells.items():
            measure = (cell.statistic, *(cell.rows[0][key] for key in MEASURE))
            tasks = frozenset(frozenset(each.variant.task.items()) for each in cell.samples)
            ground = same_data and (data_of(cell), frozenset(cell.tasks) or tasks)
            found.setdefault((measure, ground), {})[place] = cell
        return list(found.values())


def data_of(cell: Summary) -> frozenset[tuple[Any, ...]]:
    """Each denominator, population and dataset behind a cell."""
    return frozenset(tuple(row[key] for key in fairness.OF_DATA) for row in cell.rows)


def contenders(cells: Cells) -> dict[Place, Summary]:
    """The cells that are no oracle's, nor possibly seen in training, if there are several."""
    found = {p: cell for p, cell in cells.items() if not (cell.oracle or cell.possibly_seen)}
    return found if len(found) > 1 else {}


def heading(texts: Mapping[str, str], style: Naming = Naming()) -> str:  # noqa: B008
    """Labels as one line, such as 'nmse test lr=0.1'. Only a setting is given with its key."""
    parts = (t if key in BARE else f"{style.name(key)}={t}" for key, t in texts.items() if t)
    return " ".join(parts)
