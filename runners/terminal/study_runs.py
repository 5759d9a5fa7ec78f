"""Queue studies, work through them, and say how they came out."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from ...core.analysis import labels
from ...core.analysis.requests.table import TableRequest
from ...core.analysis.variants import caveats
from ...core.analysis.verdicts import Review
from ...core.basics.errors import InputError
from ...core.basics.text import count
from ...core.contract.claims import Judgement
from ...core.experiments.every_test.experiment import NAME as ALL
from ...core.settings import provenance
from ...core.studies.commands import CommandStudy
from ...core.studies.plan import Plan
from ...core.studies.study_file import Study
from ...db import questions
from ...db.engine.database import Database
from ...db.queue.submit import Placement, Submission, store_checkpoints, submit
from ...db.read import lookup
from ...db.reviews import card_of
from ..worker.settings import Settings
from . import describe, output, report_card
from .progress import work


@dataclass(frozen=True)
class Queued:
    """A study as it was asked for, and the runs that answer it."""

    study: Study | CommandStudy
    plans: Sequence[Plan]
    submission: Submission


def enqueue(
    database: Database,
    study: Study | CommandStudy,
    plans: Sequence[Plan],
    force: bool = False,
    placement: Placement | None = None,
) -> Queued:
    """Queue what the study lacks, and say what was reused."""
    store_checkpoints(database, plans)
    with database.write() as connection:
        made = submit(connection, study.name, plans, study.seeds, force, placement)
    said = [f"Study {study.name}: queued {count(len(made.queued), 'run')}"]
    if made.reused:
        said.append(f"reused {len(made.reused):,} that it already has (--force runs them anew)")
    if made.upstream_queued:
        said.append(f"queued {count(len(made.upstream_queued), 'run')} that they build on")
    if made.upstream_reused and made.queued:
        said.append(f"found {count(len(made.upstream_reused), 'run')} that they build on")
    output.note(", ".join(said) + ".", *made.remarks)
    if made.begun_by != provenance.owner():
        output.note(
            f"{made.begun_by} began this study, and its name is shared; --study picks another."
        )
    return Queued(study, plans, made)


def complete(
    database: Database, studies: Sequence[Queued], jobs: int, device: str, *, brief: bool = False
) -> int:
    """Run these studies' runs and no others, print the summaries, and give the exit status."""
    ids = {run for queued in studies for run in queued.submission.every}
    allowed = {module for queued in studies for plan in queued.plans for module in plan.modules()}
    with database.read() as connection:
        waiting = sum(run["status"] != "succeeded" for run in lookup.states(connection, ids))
    commands = any(isinstance(queued.study, CommandStudy) for queued in studies)
    settings = Settings(
        jobs, device=device, allowed=allowed, until_empty=True, only=ids, commands=commands
    )
    if stopped_by := work(database, settings, waiting).stopped_by:
        output.note("Stopped. The unfinished runs are queued, and the same command resumes them.")
        return 128 + stopped_by

    with database.read() as connection:
        reviews, cards, tables = [], [], []
        for queued in studies:
            hashes = {plan.config_hash for plan in queued.plans}
            if isinstance(queued.study, CommandStudy):
                with suppress(InputError):  # a command need not track anything
                    tables.append(
                        questions.table(connection, TableRequest(studies=[queued.study.name]))
                    )
            elif queued.study.experiment.name == ALL and not brief:
                cards.append(card_of(connection, queued.study.name, hashes))
            else:
                reviews += questions.reviews(connection, queued.study.name, hashes)
        unfinished = [run for run in lookup.states(connection, ids) if run["status"] != "succeeded"]
    if brief:
        _print_tally(reviews)
    else:
        for review in reviews:
            print_review(review)
        for card in cards:
            report_card.show(card)
        for table in tables:
            describe.table(table)
    for run in unfinished:
        output.note(
            f"Run {run['run_id'][:8]} (seed {run['seed']}) {run['status']}"
            + (f": {run['error']}" if run["error"] else ".")
        )
    return 1 if unfinished else 0


def _print_tally(reviews: Sequence[Review]) -> None:
    rows = []
    for each in (each for each in reviews if each.judgements):
        verdicts: list[str] = [judged.verdict for judged in each.judgements]
        about = [each.variant.keys["study"], each.label, labels.data_of([each.variant])]
        rows.append([*about, *map(verdicts.count, output.VERDICT_STYLES)])
    tallied = ["claims: hold", "fail", "open", "too short", "controls"]
    output.table(["study", "config", "dataset", *tallied], rows)


def print_review(review: Review, *, headlines: bool = True) -> None:
    """One config: its headline results over seeds, then its claims."""
    keys, data = review.variant.keys, labels.data_of([review.variant])
    parts = [f"{keys['study']}: {keys['experiment']}", data and f"on {data}"]
    output.heading(" ".join(filter(None, [*parts, review.label and f"({review.label})"])))
    output.lines(caveats([review.variant]))
    if headlines and review.headlines:
        splits = len({sample["split"] for sample in review.headlines}) > 1
        rows = [
            [
                labels.method(sample.rows[0]),
                f"{sample['metric']} ({sample['split']})" if splits else sample["metric"],
                labels.place(sample.rows[0]),
                labels.over_seeds(sample),
            ]
            for sample in review.headlines
        ]
        output.table(["method", "metric", "condition", "mean ± sd"], rows)
        output.out.print()
    output.lines(list(map(str, review.unmeasured)))
    _print_claims(review.findings)
    if review.controls:
        output.lines(["Controls, which show that the test can tell:"])
        _print_claims(review.controls)


def _print_claims(judgements: Sequence[Judgement]) -> None:
    width = max([15, *(len(each.verdict) + 1 for each in judgements)])
    for each in judgements:
        verdict = output.plain(each.verdict.ljust(width), output.VERDICT_STYLES[each.verdict])
        output.out.print(verdict + output.plain(each.statement))
        for line in filter(
            None, [each.evidence, each.published and f"published: {each.published}"]
        ):
            output.out.print(output.plain(" " * width + line, "dim"))
