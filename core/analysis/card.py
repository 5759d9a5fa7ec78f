"""A report card: models by tests, each cell with its verdict, baseline and budget, and no total."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ..basics.errors import InputError, listing
from ..basics.text import count
from ..basics.values import group_by
from ..contract.claims import Judgement
from ..contract.experiment import Headline
from ..datasets.splits import TEST
from ..experiments import registry
from ..experiments.every_test.experiment import NAME
from ..models.config import Model
from ..settings.config import validate
from . import fairness, labels
from .evaluations import on_card
from .requests.table import TableRequest
from .summary import Sample, Summary, samples, summarise
from .tables.correlations import LEAST_POINTS, Correlation, correlations
from .tables.tabulate import tabulate
from .variants import Variant, caveats, names
from .verdicts import Review, on_split, scored_splits

NOT_MEASURED = "not measured"
PLANNING, PREDICTS = "planning", "Which test predicts planning?"
_FILLED = ("queued", "not_measured")
EXPLAINED = (
    "A test holds when every claim about the model holds in every seed, and fails when one is "
    "refuted. Values are means ± standard deviations over seeds. There is no overall score, since "
    "the tests measure different things."
)
COLUMNS = (
    *("model", "test", "split", "data", "verdict", "claims", "claims_held", "measure", "value"),
    *("sd", "n", "baseline", "baseline_value", "budget", "notes", "config"),
)
OF_CORRELATIONS = (
    *("test", "split", "data", "measure", "planning_measure", "models"),
    *("correlation", "low", "high", "notes"),
)


@dataclass(frozen=True)
class Cell:
    """`result` and `baseline` have several samples only if their seeds may not be averaged."""

    test: str
    split: str
    verdict: str
    notes: Sequence[str] = ()
    variant: Variant | None = None
    claims: Sequence[Judgement] = ()
    result: Sequence[Sample] = ()
    baseline: Sequence[Sample] = ()

    @property
    def held(self) -> int:
        """How many of its claims hold."""
        return sum(each.verdict == "holds" for each in self.claims)

    @property
    def budget(self) -> str:
        """What the model was handed and spent, each way that its seeds had it."""
        rows = (row for sample in self.result for row in sample.rows)
        return " or ".join(dict.fromkeys(map(labels.budget, rows)))

    @property
    def tally(self) -> str:
        """How its claims came out, if it has several."""
        many = len(self.claims) > 1
        return f"{self.held} of {count(len(self.claims), 'claim')} hold" if many else ""

    @property
    def heading(self) -> str:
        """The verdict, with the tally."""
        return ": ".join(filter(None, [self.verdict, self.tally]))

    def lines(self) -> list[str]:
        """What stands under the verdict."""
        found = [
            f"{labels.metric_at(each.rows[0])}: {labels.over_seeds(each)}" for each in self.result
        ]
        found += [
            f"{labels.method(each.rows[0])}: {labels.over_seeds(each)}" for each in self.baseline
        ]
        return [*found, *filter(None, [self.budget]), *self.notes]


@dataclass(frozen=True)
class Card:
    """`cells` are by model, then by test. `notes` say where two models are not like for like.

    A test is followed by each of its further splits, as in 'open-loop on test-heavy'.
    """

    cells: dict[str, dict[str, Cell]]
    notes: list[str] = field(default_factory=list)
    correlations: Sequence[Correlation] = ()
    """Each other test's result against that of planning, where enough models have both."""

    @property
    def tests(self) -> list[str]:
        """Those that every model has a cell for."""
        return list(next(iter(self.cells.values()), ()))

    def wide(self) -> tuple[list[str], list[list[Any]]]:
        """A row for each test and a column for each model, with each cell as one line of text."""
        rows = [
            [test, *(" · ".join([c[test].heading, *c[test].lines()]) for c in self.cells.values())]
            for test in self.tests
        ]
        return ["test", *self.cells], rows

    def tidy(self) -> tuple[list[str], list[list[Any]]]:
        """A row for each cell, with numbers as numbers."""
        rows = [
            {"model": model, "test": cell.test, "split": cell.split} | _fields(cell)
            for model, cells in self.cells.items()
            for cell in cells.values()
        ]
        return list(COLUMNS), [[row.get(name) for name in COLUMNS] for row in rows]

    def correlations_wide(self) -> tuple[list[str], list[list[Any]]]:
        """A row of text for each correlation."""
        rows: list[list[Any]] = [
            [each.title("x"), each.title("y"), each.data, each.summary]
            for each in self.correlations
        ]
        return ["offline score", "planning score", "data", "rank correlation"], rows

    def correlations_tidy(self) -> tuple[list[str], list[list[Any]]]:
        """The same, with numbers as numbers."""
        rows = []
        for each in self.correlations:
            value, ends = each.estimate or (None, (None, None))
            x, y = each.row("x"), each.row("y")
            about = [x["experiment"], x["split"], each.data, *map(labels.metric_at, (x, y))]
            rows.append([*about, len(each.points), value, *ends, " ".join(each.notes)])
        return list(OF_CORRELATIONS), rows

    @property
    def correlation_notes(self) -> list[str]:
        """Each note once, after its tests' names unless it is true of all."""
        said = [
            (note, each.row("x")["experiment"]) for each in self.correlations for note in each.notes
        ]
        return [
            note
            if len(of) == len(self.correlations)
            else f"In {listing(dict.fromkeys(t for _, t in of))}. {note}"
            for note, of in group_by(said, lambda pair: pair[0]).items()
        ]


def is_card(variant: Variant) -> bool:
    """Whether it is a config of `all`, and so stands for one model's column."""
    return variant.keys["experiment"] == NAME and not variant.tracked


def card(reviews: Sequence[Review]) -> Card:
    """The card of the configs of `all` among these reviews, which must include their tests'."""
    by_hash = {each.variant.config_hash: each for each in reviews}
    records = [each.variant for each in reviews if is_card(each.variant)]
    named = {test for each in records for key in _FILLED for test in each.config[key]}
    tests = [*(t for t in registry.names() if t in named), *sorted(named - set(registry.names()))]
    places = {
        on_split(test, split): (test, split)
        for test in tests
        for split in _splits_of(test, records, by_hash)
    }
    cells = {
        name: {key: _cell(record, *place, by_hash) for key, place in places.items()}
        for record, name in _model_names(records).items()
    }
    notes = []
    for test in tests:  # its further splits have the same budgets
        sides = {m: [r for s in row[test].result for r in s.rows] for m, row in cells.items()}
        if len(sides := {model: rows for model, rows in sides.items() if rows}) > 1:
            differences = fairness.check(sides).differences
            if len({labels.measure(rows[0]) for rows in sides.values()}) > 1:
                differences.append("The measures differ.")
            notes += [f"Not like for like in {test}. {sentence}" for sentence in differences]
    tested = [cell.variant for row in cells.values() for cell in row.values() if cell.variant]
    found = []
    for key, (test, split) in places.items():
        planning = on_split(PLANNING, split) if on_split(PLANNING, split) in places else PLANNING
        try:
            if test != PLANNING and planning in places:
                found += correlations(_summaries(cells, key), _summaries(cells, planning))
        except InputError as error:
            notes.append(f"No correlation of {key} with planning. {error}")
    notes = [*([f"Data: {labels.data_of(tested)}."] if tested else []), *notes]
    return Card(cells, notes, [each for each in found if len(each.points) >= LEAST_POINTS])


def _summaries(cells: dict[str, dict[str, Cell]], key: str) -> list[Summary]:
    """Each model's result in one test, as a table has it. Nothing, if the models are too few."""
    own = {row[key].variant: row[key].result for row in cells.values() if row[key].result}
    if len(own) < LEAST_POINTS:
        return []
    kept = [replace(s[0].variant, results=[r for e in s for r in e.rows]) for s in own.values()]
    return list(tabulate(kept, TableRequest(), ranked=False, noted=False).cells.values())


def _model_names(records: Sequence[Variant]) -> dict[Variant, str]:
    """Each model's name, and where two share one, what tells their configs apart."""
    own = {each: validate(Model, each.config["model"]).method for each in records}
    found = dict(own)
    for name, alike in group_by(records, own.__getitem__).items():
        if len(alike) > 1:
            filled = ("queued.", "not_measured.", "model.object")
            keys = {key for each in alike for key in each.keys if not key.startswith(filled)}
            keys = {key for key in keys if len({repr(each.keys.get(key)) for each in alike}) > 1}
            apart = names(alike, sorted(keys - {"config"}))
            if len(set(apart.values())) < len(alike):
                apart = names(alike, sorted(keys))
            found |= {each: f"{name} ({apart[each]})" if apart[each] else name for each in alike}
    return found


def _splits_of(test: str, records: Sequence[Variant], by_hash: dict[str, Review]) -> list[str]:
    reviews = (by_hash.get(record.config["queued"].get(test)) for record in records)
    return sorted({TEST, *(s for each in reviews if each for s in scored_splits(each.variant))})


def _cell(record: Variant, test: str, split: str, by_hash: dict[str, Review]) -> Cell:
    lacking = partial(Cell, test, split, NOT_MEASURED)
    if test not in record.config["queued"]:
        return lacking([record.config["not_measured"].get(test, "It was not queued.")])
    if (review := by_hash.get(record.config["queued"][test])) is None:
        return lacking(["Its runs are archived, or were never queued."])
    variant = review.variant
    unfinished = [each.partition(": ")[2] for each in caveats([variant])]
    unfinished += list(dict.fromkeys(r["error"] for r in variant.runs if _failed(variant, r)))
    if not variant.results:
        return lacking(unfinished, variant)
    if not any(row["split"] == split for row in variant.results):
        reasons = [e.reason for e in review.unmeasured if e.metric == on_split("anything", split)]
        return lacking(reasons or [f"Its data has no split {split}."], variant)
    try:
        claims = [each for each in about_the_model(review) if each.split == split]
        wanted = [replace(e, split=split) if e.split == TEST else e for e in on_card(variant)]
    except InputError:
        return lacking(["It was run by another version of worldlab."], variant)
    verdicts = {each.verdict for each in claims}
    verdict = "holds" if verdicts == {"holds"} else "lacks evidence"
    notes = [f'The claim "{each.statement}" fails.' for each in claims if each.verdict == "fails"]
    unsettled = [each for each in claims if each.verdict not in ("holds", "fails")]
    for evidence, alike in group_by(unsettled, lambda each: each.evidence).items():
        which = f'"{alike[0].statement}"' if len(alike) == 1 else count(len(alike), "claim")
        notes.append(f"Not judged, {which}: {evidence}.")
    result, baseline = (_samples(variant, each) for each in wanted)
    verdict = "fails" if "fails" in verdicts else verdict
    return Cell(test, split, verdict, [*notes, *unfinished], variant, claims, result, baseline)


def _failed(variant: Variant, run: dict[str, Any]) -> bool:
    return bool(run["error"]) and run["seed"] in variant.seeds("failed")


def about_the_model(review: Review) -> list[Judgement]:
    """The claims that a test makes only when it is given the user's model."""
    test = registry.load(review.variant.keys["experiment"], review.variant.config)
    config: Any = validate(test.config, review.variant.config)
    anyway = {each.statement for each in test.claims_for(config.model_copy(update={"model": None}))}
    anyway = {on_split(each, split) for each in anyway for split in scored_splits(review.variant)}
    return [e for e in review.judgements if e.statement.replace(" (oracle)", "") not in anyway]


def _samples(variant: Variant, wanted: Headline) -> list[Sample]:
    return samples([variant.keeping(lambda row: vars(wanted).items() <= row.items())])


def _fields(cell: Cell) -> dict[str, Any]:
    found: dict[str, Any] = {"verdict": cell.verdict, "notes": " ".join(cell.notes)}
    if cell.variant:
        found |= {"data": labels.data_of([cell.variant]), "config": cell.variant.keys["config"]}
        found |= {"claims": len(cell.claims), "claims_held": cell.held, "budget": cell.budget}
    if len(cell.result) == 1:
        own = summarise(cell.result)
        found |= {"measure": labels.metric_at(cell.result[0].rows[0]), "value": own.value}
        found |= {"sd": own.spread, "n": own.n}
    if len(cell.baseline) == 1:
        found["baseline"] = labels.method(cell.baseline[0].rows[0])
        found["baseline_value"] = summarise(cell.baseline).value
    return found
