"""Archive the runs of old code, once edited code has run all their seeds."""

from collections.abc import Sequence

from sqlalchemy import Connection, select

from ...core.analysis.variants import Variant, names
from ...core.basics.errors import listing
from ...core.basics.text import count
from ..queue import lifecycle
from ..read import study_results
from ..schema import LIVE, rivals


def retire(connection: Connection, study: str) -> str:
    """A variant goes if one other code has run each of its seeds since. Says what went or stays."""
    variants = study_results.variants(connection, [study])
    code_of = {run["id"]: run["code"] for each in variants for run in each.runs}
    pairs = select(rivals.c.run, rivals.c.later).filter_by(study=study, apart="code")
    since: dict[int, set[str]] = {}
    for run, later in connection.execute(pairs):
        since.setdefault(run, set()).add(code_of[later])
    archived, kept = 0, []
    for variant, name in names(variants).items():
        if not (lacking := _seeds_lacking(variant, since)):
            continue
        code, seeds = min(lacking.items(), key=lambda each: len(each[1]))
        if seeds:
            kept.append(f"Kept {name}: code {code} has not run seed {listing(seeds)} since.")
        else:
            ended = [run["id"] for run in variant.runs if run["status"] not in LIVE]
            lifecycle.archive(connection, ended, archived=True)
            archived += len(ended)
    return " ".join([f"Archived {count(archived, 'run')} of old code.", *kept])


def _seeds_lacking(variant: Variant, since: dict[int, set[str]]) -> dict[str, Sequence[int]]:
    """For each code that has run any of a variant's seeds again, the seeds that it has not."""
    counted = [run for run in variant.runs if run["counts"]]
    return {
        code: sorted({run["seed"] for run in counted if code not in since.get(run["id"], ())})
        for code in sorted({code for run in counted for code in since.get(run["id"], ())})
    }
