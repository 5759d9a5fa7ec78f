"""A report card: models by tests, each cell with its verdict, baseline and budget, and no total."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from ..basics.errors import InputError, listing
from ..basics.text import count
from ..basics.values import group_by
from ..contract.claims import Judgement
from ..contract.experiment import Headline
from ..datasets.splits import TEST
from ..experiments import registry
from ..experiments.every_test.experiment import NAME
from ..settings.config import validate
from . import fairness, labels
from .evaluations import model_names, on_card
from .requests.table import TableRequest
from .summary import Sample, Summary, samples, summarise
from .tables.correlations import LEAST_POINTS, Correlation, correlations
from .tables.tabulate import tabulate
from .variants import Variant, caveats
from .verdicts import Review, on_split, scored_splits

NOT_MEASURED, NOT_FINISHED = "not measured", "not finished"
PLANNING, PREDICTS = "planning", "Which test predicts planning?"
UNLIKE = "Not like for like"
_FILLED = ("queued", "not_measured")
EXPLAINED = (
    "A test holds when every claim about the model holds in every seed, and fails when one is "
    "refuted. There is no overall score, since the tests measure different things."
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
    def title(self) -> str:
        """Its test, and its split unless that is 'test'."""
        return on_split(self.test, self.split)

    @property
    def values(self) -> list[str]:
        """The model's result and the baseline's, in words."""
        own = (f"{labels.metric_at(e.rows[0])}: {labels.over_seeds(e)}" for e in self.result)
        return [
            *own,
            *(f"{labels.method(e.rows[0])}: {labels.over_seeds(e)}" for e in self.baseline),
        ]

    @property
    def population(self) -> str:
        """What the model's result was measured on."""
        return self.result[0].rows[0]["population"] if self.result else ""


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
    def titles(self) -> list[str]:
        """Every model has a cell under each, if only to say that it was not measured."""
        return list(dict.fromkeys(cell.title for _, cell in self._every))

    @cached_property
    def splits(self) -> list[str]:
        """'test', and then any others."""
        return sorted({cell.split for _, cell in self._every})

    @cached_property
    def columns(self) -> dict[str, list[tuple[str, Cell]]]:
        """By heading, each model's cells in each test that was run on any model.

        Where models were scored by different measures, the test has a column for each.
        """

        def measure(pair: tuple[str, Cell]) -> str:
            return "".join(labels.metric_at(each.rows[0]) for each in pair[1].result[:1])

        found = {}
        for test, cells in group_by(self._every, lambda pair: pair[1].test).items():
            by_measure = group_by(cells, measure)
            lacking = by_measure.pop("", [])
            if len(by_measure) > 1:
                for words, some in by_measure.items():
                    found[f"{test}, {words}"], lacking = [*some, *lacking], []
            elif any(cell.verdict != NOT_MEASURED for _, cell in cells):
                found[test] = cells
        return found

    @property
    def data(self) -> str:
        """A sentence on what the models were tested on."""
        tested = [cell.variant for _, cell in self._every if cell.variant]
        return f"Data: {labels.data_of(tested) or 'none yet'}."

    @property
    def omissions(self) -> list[str]:
        """Sentences on the cells that lack a result or some seeds, each reason once."""
        said = []
        for model, cell in self._every:
            # A reason that names the model is the same for the next.
            own = re.escape(model.partition(" (")[0].partition(" #")[0])
            reason = re.sub(rf"(?<=Expected ){own}(?= to )", "the model", " ".join(cell.notes))
            if reason or not cell.result:
                said.append((cell.title, "" if cell.result else cell.verdict, reason, model))
        tests: dict[str, list[str]] = {}
        for (title, verdict, reason), alike in group_by(said, lambda each: each[:3]).items():
            which = "" if len(alike) == len(self.cells) else f" for {listing(e[3] for e in alike)}"
            rest = f"{which}{verdict and f', {verdict}'}: {reason or 'no value.'}"
            tests.setdefault(rest, []).append(title)
        return [", ".join(titles) + rest for rest, titles in tests.items()]

    @property
    def _every(self) -> list[tuple[str, Cell]]:
        return [(model, cell) for model, row in self.cells.items() for cell in row.values()]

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
    """Whether it is a config of `all`, and so stands for one model's row."""
    return variant.keys["experiment"] == NAME and not variant.tracked


def card(reviews: Sequence[Review], archived: Collection[str]) -> Card:
    """The card of the configs of `all` among these reviews, which must include their tests'.

    `archived` has the hashes of the study's configs that have a run in the archive or the bin.
    """
    by_hash = {each.variant.config_hash: each for each in reviews}
    records = [each.variant for each in reviews if is_card(each.variant)]
    named = model_names(records, ("queued.", "not_measured."))
    asked = {test for each in records for key in _FILLED for test in each.config[key]}
    tests = [*(t for t in registry.names() if t in asked), *sorted(asked - set(registry.names()))]
    places = {
        on_split(test, split): (test, split)
        for test in tests
        for split in _splits_of(test, records, by_hash)
    }
    cells = {
        name: {key: _cell(record, *place, by_hash, archived) for key, place in places.items()}
        for record, name in named.items()
    }
    unlike: dict[str, list[str]] = {}
    for test in tests:  # its further splits have the same budgets
        sides = {m: [r for s in row[test].result for r in s.rows] for m, row in cells.items()}
        if len(sides := {model: rows for model, rows in sides.items() if rows}) > 1:
            differences = fairness.check(sides).differences
            if len({labels.measure(rows[0]) for rows in sides.values()}) > 1:
                differences.append("The measures differ.")
            for sentence in differences:
                unlike.setdefault(sentence, []).append(test)
    notes = [f"{UNLIKE} in {listing(some)}. {said}" for said, some in unlike.items()]
    if numbered := [name for name in named.values() if re.search(r" #\d+$", name)]:
        notes.append(
            f"{listing(numbered)} are numbered as they were queued. Those of one name have the "
            "same settings, but are other objects or have other code, weights or data."
        )
    found = []
    for key, (test, split) in places.items():
        planning = on_split(PLANNING, split) if on_split(PLANNING, split) in places else PLANNING
        try:
            if test != PLANNING and planning in places:
                found += correlations(_summaries(cells, key), _summaries(cells, planning))
        except InputError as error:
            notes.append(f"No correlation of {key} with planning. {error}")
    return Card(cells, notes, [each for each in found if len(each.points) >= LEAST_POINTS])


def _summaries(cells: dict[str, dict[str, Cell]], key: str) -> list[Summary]:
    """Each model's result in one test, as a table has it. Nothing, if the models are too few."""
    own = {row[key].variant: row[key].result for row in cells.values() if row[key].result}
    if len(own) < LEAST_POINTS:
        return []
    kept = [replace(s[0].variant, results=[r for e in s for r in e.rows]) for s in own.values()]
    return list(tabulate(kept, TableRequest(), ranked=False, noted=False).cells.values())


def _splits_of(test: str, records: Sequence[Variant], by_hash: dict[str, Review]) -> list[str]:
    reviews = (by_hash.get(record.config["queued"].get(test)) for record in records)
    return sorted({TEST, *(s for each in reviews if each for s in scored_splits(each.variant))})


def _cell(
    record: Variant, test: str, split: str, by_hash: dict[str, Review], archived: Collection[str]
) -> Cell:
    lacking = partial(Cell, test, split, NOT_MEASURED)
    if test not in record.config["queued"]:
        return lacking([record.config["not_measured"].get(test, "It was not queued.")])
    if (review := by_hash.get(config_hash := record.config["queued"][test])) is None:
        if config_hash in archived:
            return lacking(["Its runs are archived or deleted."])
        return Cell(test, split, NOT_FINISHED, ["Its runs have not begun."])
    variant = review.variant
    unfinished = [each.partition(": ")[2] for each in caveats([variant])]
    unfinished += list(dict.fromkeys(r["error"] for r in variant.runs if _failed(variant, r)))
    if not variant.results:
        waiting = any(run["status"] in ("queued", "running") for run in variant.runs)
        return Cell(test, split, NOT_FINISHED if waiting else NOT_MEASURED, unfinished, variant)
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
    result, baseline = (_samples(variant, each) for each in wanted)
    verdict = "fails" if "fails" in verdicts else verdict
    if len(result) > 1:
        unfinished.append(
            f"Its seeds may not be averaged, and the card has those {result[0].ground}."
        )
    return Cell(test, split, verdict, unfinished, variant, claims, result, baseline)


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
    notes = [f'The claim "{e.statement}" fails.' for e in cell.claims if e.verdict == "fails"]
    unsettled = [each for each in cell.claims if each.verdict not in ("holds", "fails")]
    for evidence, alike in group_by(unsettled, lambda each: each.evidence).items():
        which = f'"{alike[0].statement}"' if len(alike) == 1 else count(len(alike), "claim")
        notes.append(f"Not judged, {which}: {evidence}.")
    found: dict[str, Any] = {"verdict": cell.verdict, "notes": " ".join([*notes, *cell.notes])}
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
