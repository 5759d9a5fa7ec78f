"""One result against another, with a point for each model, and how alike they rank the models."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np

from ...basics.errors import InputError, listing
from ...basics.text import count
from ...basics.values import group_by
from ...datasets.splits import TEST
from ...models.config import Model
from ...settings.config import validate
from .. import labels, stats
from ..evaluations import on_card
from ..summary import Summary
from ..variants import MEASURE, Row, Variant, names

LEAST_POINTS = 5
EXPLAINED = (
    "A point is a model, at its means over seeds. ρ is Spearman's rank correlation, with a 95% "
    "interval. It is positive where a model that is better at one is better at the other, and a "
    "score that diverged ranks last, and is drawn as a cross."
)

_CODE = "(code)"
_OF_A_MODEL = ("model.", "training.", "(weights)")
_in_any_call = partial(re.compile(r"call [0-9a-f]{12}>").sub, "")


@dataclass(frozen=True)
class Point:
    """One model's two results."""

    name: str
    x: Summary
    y: Summary


@dataclass(frozen=True)
class Correlation:
    """Its points have the same two measures, the best on y first. Those `lacking` have one."""

    points: Sequence[Point]
    lacking: Sequence[str] = ()

    def cells(self, axis: str) -> list[Summary]:
        """Each point's summary on 'x' or on 'y'."""
        return [getattr(each, axis) for each in self.points]

    def row(self, axis: str) -> Row:
        """A result that says what an axis measures."""
        return self.cells(axis)[0].rows[0]

    def title(self, axis: str, name: Callable[[str], str] = str) -> str:
        """Such as 'open-loop: nmse (horizon=16)'. `name` gives a metric's display name."""
        row = self.row(axis)
        test = "" if self.cells(axis)[0].samples[0].variant.tracked else f"{row['experiment']}: "
        split = "" if row["split"] in (TEST, "") else f" on {row['split']}"
        return test + labels.metric_at(row | {"metric": name(row["metric"])}) + split

    @property
    def data(self) -> str:
        """What the models were scored on."""
        return labels.data_of([s.variant for c in self._every_cell for s in c.samples])

    @cached_property
    def estimate(self) -> tuple[float, stats.Interval] | None:
        """ρ and its interval. None for too few points, or if all tie on an axis."""
        if len(self.points) < LEAST_POINTS:
            return None
        directed = self.row("x")["better"] and self.row("y")["better"]
        ranked = (
            _badness(self.cells(axis)) * (1 if directed else _sign(self.cells(axis)[0]))
            for axis in "xy"
        )
        return stats.rank_correlation(*ranked)

    @property
    def summary(self) -> str:
        """Such as 'ρ = 0.83 [0.41, 0.96], 12 models'."""
        models = count(len(self.points), "model")
        if self.estimate:
            value, (low, high) = self.estimate
            return f"ρ = {value:.2f} [{low:.2f}, {high:.2f}], {models}"
        if len(self.points) < LEAST_POINTS:
            return f"{models}, and ρ needs {LEAST_POINTS}"
        return f"{models}, and no ρ, since all tie"

    @property
    def notes(self) -> list[str]:
        """Whatever would make it mislead."""
        said = []
        if unknown := [self.row(axis)["metric"] for axis in "xy" if not self.row(axis)["better"]]:
            said.append(
                f"No direction is recorded for {listing(unknown)}, so ρ is positive where the two "
                "values rise together, and a diverged value counts as the greatest."
            )
        faults: list[tuple[str, Callable[[Summary], object]]] = [
            ("A score diverged, and ranks last", lambda cell: cell.nonfinite),
            ("Some seeds have no result", lambda cell: cell.failed or cell.missing),
            ("An oracle", lambda cell: cell.oracle),
            ("Possibly seen in training", lambda cell: cell.possibly_seen),
        ]
        for words, found in faults:
            if models := [each.name for each in self.points if found(each.x) or found(each.y)]:
                said.append(f"{words}: {listing(models)}.")
        if self.lacking:
            said.append(f"Left out, with only one of the two results: {listing(self.lacking)}.")
        if any(len({cell.rows[0]["data"] for cell in self.cells(axis)}) > 1 for axis in "xy"):
            said.append("The models were not all scored on the same version of the data.")
        return said

    @property
    def _every_cell(self) -> list[Summary]:
        return [*self.cells("x"), *self.cells("y")]


def numbers(correlations: Sequence[Correlation]) -> dict[str, int]:
    """By its name, the number that a model has in all their charts. The best on y is 1."""
    named = dict.fromkeys(point.name for each in correlations for point in each.points)
    return {name: number for number, name in enumerate(named, 1)}


def key_of(correlations: Sequence[Correlation]) -> str:
    """Which model each number stands for."""
    return f"{'; '.join(f'{n}: {name}' for name, n in numbers(correlations).items())}."


def leading(variant: Variant, metrics: Collection[str], apart: Sequence[str] = ()) -> Variant:
    """A variant with one result of each metric for each of its models, and each value of `apart`.

    That is the one on the report card. Failing that, it is on the test split, has no condition,
    and is at the last level of any sweep.
    """
    rows = [row for row in variant.results if row["metric"] in metrics]
    wanted: dict[str, list[Any]] = {"split": [TEST], "condition": [""], "axis": [""], "level": []}
    if model := _model_of(variant):
        rows = [row for row in rows if f"{row['method']}/".startswith(f"{model}/")]
        wanted = {"method": [model]} | wanted
        with suppress(InputError):
            for headline in on_card(variant)[:1]:
                wanted = {key: [vars(headline)[key], *rest] for key, rest in wanted.items()}
    elif not variant.tracked and "model" in variant.config:  # it has only baselines
        rows = []
    kept, keys = [], ["metric", *([] if model else ["method"]), *apart]
    for alike in group_by(rows, lambda row: repr([row.get(key) for key in keys])).values():
        last = sorted({row["level"] for row in alike} - {None}, reverse=True)
        for key, values in (wanted | {"level": wanted["level"] + last}).items():
            found = ([row for row in alike if row[key] == value] for value in values)
            alike = next(filter(None, found), alike)
        kept += alike
    return replace(variant, results=kept)


def correlations(
    xs: Sequence[Summary], ys: Sequence[Summary], apart: Sequence[str] = ()
) -> list[Correlation]:
    """One for each pair of measures and datasets, and each value of the keys in `apart`.

    Raises InputError if a model has several results on one side.
    """

    def measure(cell: Summary) -> tuple[Any, ...]:
        place = repr([cell.samples[0][key] for key in apart])
        return place, *(cell.rows[0][key] for key in ("dataset", "experiment", *MEASURE))

    found, by_x, varying = [], group_by(xs, measure), _varying(xs) | _varying(ys)
    named = _names(xs) | _names(ys)
    for (place, dataset, *_), alike in group_by(ys, measure).items():
        ranked = [alike[index] for index in np.argsort(_badness(alike), kind="stable")]
        others = [key for key in by_x if key[0] == place]
        # Results on recordings may meet those in an environment, but two environments' may not.
        for key in [key for key in others if key[1] == dataset] or others:
            pairs = _pairs(own := by_x[key], ranked, varying, named)
            points = [Point(named[id(ranked[y])], own[x], ranked[y]) for y, x in pairs]
            used = {id(cell) for each in points for cell in (each.x, each.y)}
            lacking = [named[id(cell)] for cell in (*ranked, *own) if id(cell) not in used]
            found += [Correlation(points, lacking)] if points else []
    return found


def _sign(cell: Summary) -> int:
    return -1 if cell.better == "higher" else 1


def _badness(cells: Sequence[Summary]) -> np.ndarray:
    """Their values, turned so that lower is better. A diverged one is the worst of all."""
    return np.array([np.inf if each.nonfinite else _sign(each) * each.value for each in cells])


def _varying(cells: Sequence[Summary]) -> set[str]:
    pairs = {pair for each in cells for pair in _Subject.of(each).keys.items()}
    return {key for key, values in group_by(pairs, itemgetter(0)).items() if len(values) > 1}


def _pairs(
    xs: Sequence[Summary], ys: Sequence[Summary], varying: set[str], named: dict[int, str]
) -> list[tuple[int, int]]:
    """(y, x) for the positions of the cells that are of one model. The surest signs come first."""
    sides = [[_Subject.of(each) for each in side] for side in (xs, ys)]
    tested = all(_model_of(each.samples[0].variant) for each in (*xs, *ys))
    of_the_model = {key for key in varying if key.startswith(_OF_A_MODEL) or not tested}
    pairs: dict[int, int] = {}
    signs: list[Callable[[_Subject, _Subject], bool]] = [
        lambda x, y: x.is_linked_to(y),
        lambda x, y: x.agrees_with(y, varying, str),
        # Two calls of `evaluate`, or two states of the code, with one name for the model.
        lambda x, y: x.agrees_with(y, varying - {_CODE}, _in_any_call),
        # Two tests need not mean the same by a setting, such as `windows`.
        lambda x, y: x.agrees_with(y, of_the_model, _in_any_call),
    ]
    for same in signs:
        free = [(at, x) for at, x in enumerate(sides[0]) if at not in pairs.values()]
        found = [
            (place, at)
            for place, y in enumerate(sides[1])
            for at, x in free
            if place not in pairs and same(x, y)
        ]
        for side, cells in enumerate((xs, ys)):
            for several in group_by(found, itemgetter(side)).values():
                if len(several) > 1:
                    raise _ambiguous([cells[pair[1 - side]] for pair in several], named)
        pairs |= found
    return sorted(pairs.items())


def _ambiguous(cells: Sequence[Summary], named: dict[int, str]) -> InputError:
    rows = ((named[id(each)], each.rows[0]) for each in cells)
    which = (f"[{name} · {row['experiment']} · {labels.measure(row)}]" for name, row in rows)
    return InputError(
        f"A model is one point, but one has several results of {cells[0].rows[0]['metric']}: "
        f"{listing(which)}. Choose among them with --where."
    )


@dataclass(frozen=True)
class _Subject:
    """What a cell tells of the model that it is about."""

    name: str
    keys: dict[str, str]
    runs: set[str]
    evaluates: set[str]

    @classmethod
    def of(cls, cell: Summary) -> "_Subject":
        variants = [each.variant for each in cell.samples]
        first, *others = (set(_settings(each)) for each in variants)
        runs = [run for each in variants for run in each.runs]
        trained = {run["evaluates"] for run in runs} - {None}
        return cls(
            _name(cell), dict(first.intersection(*others)), {r["run_id"] for r in runs}, trained
        )

    def is_linked_to(self, other: "_Subject") -> bool:
        """Whether they are of the same runs, or one evaluates the other's."""
        named_alike = self.name == other.name or not (self.name and other.name)
        trained = self.runs & other.evaluates or self.evaluates & other.runs
        return named_alike and bool(trained or self.runs & other.runs)

    def agrees_with(self, other: "_Subject", keys: set[str], read: Callable[[str], str]) -> bool:
        """Whether they have one name, and the same value for each of these keys that both have."""
        shared = keys & self.keys.keys() & other.keys.keys()
        return self.name == other.name and all(
            read(self.keys[key]) == read(other.keys[key]) for key in shared
        )


def _settings(variant: Variant) -> Iterator[tuple[str, str]]:
    """Its keys under names that every test gives them, with the model's code and weights."""
    for key, value in variant.keys.items():
        if key in (variant.training_keys or ()) or (variant.is_evaluation and key in variant.marks):
            yield f"training.{key.removeprefix('training.')}", repr(value)
        elif key not in ("experiment", "config") and not key.startswith("model.args."):
            yield key, repr(value)
    if _model_of(variant):
        model, requires = validate(Model, variant.config["model"]), json.loads(variant.basis[0])
        # As one key, since an argument that is left out differs from one that is given.
        yield "model.args", json.dumps(model.args, sort_keys=True)
        yield "(weights)", repr(requires.get("checkpoint"))
        yield _CODE, repr(requires["modules"].get(model.module))


def _model_of(variant: Variant) -> str | None:
    if variant.config.get("model") and not variant.tracked:
        with suppress(InputError):  # a plugin's own setting of that name
            return validate(Model, variant.config["model"]).method
    return None


def _name(cell: Summary) -> str:
    return _model_of(cell.samples[0].variant) or cell.rows[0]["method"]


def _names(cells: Sequence[Summary]) -> dict[int, str]:
    """By the id of each cell: its model, and what tells it from others of that name."""
    found = {}
    for name, alike in group_by(cells, _name).items():
        apart = names(list(dict.fromkeys(each.samples[0].variant for each in alike)))
        for each in alike:
            more = apart[each.samples[0].variant]
            found[id(each)] = f"{name} ({more})" if name and more else name or more
    return found
