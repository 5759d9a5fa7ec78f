"""Queue studies, work through them, and say how they came out."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...core.basics.formats import mean_and_spread
from ...core.basics.text import count
from ...core.planning import provenance
from ...core.planning.plan import Plan
from ...core.planning.study_file import Study
from ...db.engine.database import Database
from ...db.queue.submit import Placement, Submission, submit
from ...db.read import labels, lookup
from ...db.read.summary import Summary, summarise, variants
from ..worker.settings import Settings
from . import output
from .progress import work

_VERDICT_STYLES = {"holds": "green", "fails": "red", "lacks evidence": "yellow"}


@dataclass(frozen=True)
class Queued:
    """A study as it was asked for, and the runs that answer it."""

    study: Study
    plans: Sequence[Plan]
    submission: Submission


def enqueue(
    database: Database,
    study: Study,
    plans: Sequence[Plan],
    force: bool = False,
    placement: Placement | None = None,
) -> Queued:
    """Queue what the study lacks, and say what was reused."""
    with database.write() as connection:
        made = submit(connection, study.name, plans, study.seeds, force, placement)
    said = [f"Study {study.name}: queued {count(len(made.queued), 'run')}"]
    if made.reused:
        said.append(f"reused {len(made.reused):,} that it already has (--force runs them anew)")
    if made.upstream_queued:
        said.append(f"queued {count(len(made.upstream_queued), 'run')} that they build on")
    if made.upstream_reused and made.queued:
        said.append(f"found {count(len(made.upstream_reused), 'run')} that they build on")
    output.note(", ".join(said) + ".")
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
    settings = Settings(jobs=jobs, device=device, allowed=allowed, until_empty=True, only=ids)
    if stopped_by := work(database, settings, waiting).stopped_by:
        output.note("Stopped. The unfinished runs are queued, and the same command resumes them.")
        return 128 + stopped_by

    with database.read() as connection:
        summaries = [
            summarise(connection, variant)
            for queued in studies
            for variant in variants(
                connection, queued.study.name, {plan.config_hash for plan in queued.plans}
            )
        ]
        unfinished = [run for run in lookup.states(connection, ids) if run["status"] != "succeeded"]
    if brief:
        _print_tally(summaries)
    for summary in () if brief else summaries:
        print_summary(summary)
    for run in unfinished:
        output.note(
            f"Run {run['run_id'][:8]} (seed {run['seed']}) {run['status']}"
            + (f": {run['error']}" if run["error"] else ".")
        )
    return 1 if unfinished else 0


def _print_tally(summaries: Sequence[Summary]) -> None:
    rows = [
        [
            s.variant.study,
            s.variant.label,
            labels.dataset(vars(s.variant)),
            *(sum(j.verdict == v for j in s.judgements) for v in _VERDICT_STYLES),
        ]
        for s in summaries
    ]
    output.table(["study", "config", "dataset", "claims: hold", "fail", "open"], rows)


def print_summary(summary: Summary, *, headlines: bool = True) -> None:
    """One config: its headline results over seeds, then its claims."""
    variant = summary.variant
    data = f" on {variant.dataset}" if variant.dataset else ""
    marks = "".join(
        f" ({mark})" for mark in (variant.synthetic and "synthetic", variant.label) if mark
    )
    output.heading(f"{variant.study}: {variant.experiment}{data}{marks}")
    if summary.unfinished:
        output.out.print(f"No results for seeds {', '.join(map(str, summary.unfinished))}.")
    if headlines and summary.headlines:
        _print_headlines(summary)
    for each in summary.judgements:
        verdict = output.plain(f"{each.verdict:<15}", _VERDICT_STYLES[each.verdict])
        published = f"published: {each.claim.published}" if each.claim.published else ""
        output.out.print(verdict + output.plain(each.claim.statement))
        for line in filter(None, [each.evidence, published]):
            output.out.print(output.plain(" " * 15 + line, "dim"))


def _print_headlines(summary: Summary) -> None:
    splits = len({row["split"] for row in summary.headlines}) > 1
    output.table(
        ["method", "metric", "condition", "mean ± sd", "seeds"],
        [
            [
                labels.method(row),
                row["metric"] + (f" ({row['split']})" if splits else ""),
                row["condition"],
                mean_and_spread(row),
                row["n_seeds"],
            ]
            for row in summary.headlines
        ],
    )
    output.out.print()
