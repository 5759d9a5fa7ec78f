"""Experiments, runs and comparisons, laid out for a terminal."""

import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from sqlalchemy import Connection

from ...core.analysis import labels
from ...core.analysis.compare import Comparison
from ...core.analysis.tables import differences, render
from ...core.analysis.tables.grid import Grid
from ...core.analysis.tables.typeset import typeset
from ...core.analysis.variants import Row
from ...core.basics.dotted_keys import flatten, spell
from ...core.contract.experiment import Experiment, StoredDataset
from ...core.contract.score_names import SCORE
from ...core.settings.config import documented
from ...db.read import lookup, run_files
from ...db.schema import SCRIPTED
from ..worker.reproduce import Reproduction
from . import output

_MOST_DIFFERENCES = 30


def experiment(described: Experiment[Any]) -> None:
    """Settings, presets, metrics and claims."""
    output.out.print(output.plain(f"{described.name}: {described.question}", "bold"))
    output.heading("Settings")
    output.table(["key", "default", "meaning"], list(documented(described.config)))
    output.heading("Presets")
    for name, preset in described.presets.items():
        values = [f"{key}={spell(value)}" for key, value in flatten(preset.config).items()]
        values += [f"{key} over {spell(levels)}" for key, levels in preset.sweep.items()]
        seeds = ",".join(map(str, preset.seeds))
        output.out.print(f"{name}: {', '.join([*values, f'seeds {seeds}'])}")
    output.heading("Metrics")
    output.records(
        ["name", "better", "meaning", "denominator"], [vars(m) for m in described.metrics]
    )
    output.heading("Claims")
    for claim in described.claims_for(described.config.model_construct()):
        output.out.print(claim.statement)


def dataset(stored: StoredDataset, change: str) -> None:
    """What was stored, and what was left out."""
    shape, note = stored.shape(), output.note
    note(f"Dataset {stored.name} {change}: {labels.size(shape)}; sensors {labels.sensors(shape)}.")
    note(*stored.report["notes"])
    splits(stored)
    note(*stored.remarks())
    if change == "updated":
        note("It has changed. Earlier runs keep the version that they were queued with.")


def splits(stored: StoredDataset) -> None:
    """The sizes of a dataset's splits, if it has any."""
    if own := stored.splits:
        output.note(f"Split by {own.chosen_by}: {labels.splits(own.sizes)}.")


def runs(
    rows: Sequence[Row], form: str, more: Mapping[str, Sequence[str]], oracles: Collection[str]
) -> None:
    """Runs, short for people and in full for programs. `more` has the keys under more headings."""
    columns = ["run_id", "study", "experiment", "status", "seed", "config_hash", "dataset"]
    columns += ["synthetic", "archived", "superseded", "owner", "created_at", "duration_s", "error"]
    lines = [[row[name] for name in columns] for row in rows]
    if form == "table":
        columns = ["run", "study", "config", "seed", "status", "dataset", "created (UTC)"]
        lines = [
            [
                *(row["run_id"][:8], row["study"], row["config_hash"][:6], row["seed"]),
                *(labels.state(row), labels.dataset(row), row["created_at"][:16]),
            ]
            for row in rows
        ]
        if any(row["name"] for row in rows) and "name" not in more:
            columns.insert(1, "name")
            for line, row in zip(lines, rows, strict=True):
                line.insert(1, row["name"])
    more = {heading: keys for heading, keys in more.items() if keys and heading not in columns}
    for line, row in zip(lines, rows, strict=True):
        values = labels.fields(row)
        line += [next((values[k] for k in keys if k in values), None) for keys in more.values()]
    for heading, keys in more.items():
        scores = [key.removeprefix(SCORE) for key in keys if key.startswith(SCORE)]
        marked = form == "table" and any(labels.score(name, oracles) != name for name in scores)
        columns.append(f"{heading} (oracle)" if marked else heading)
    output.table(columns, lines, form)


def run(connection: Connection, row: Row) -> None:
    """All that is stored about one run, but its unit results, curve points and log."""
    about = {key: row[key] for key in ("run_id", "name", "study", "experiment", "seed")}
    about |= {
        "status": labels.state(row),
        "dataset": labels.dataset(row),
        "error": labels.error(row),
    }
    output.pairs(about | {"tags": labels.tags(row) or None, "notes": row["notes"]})
    output.heading("Config")
    output.pairs({key: spell(value) for key, value in flatten(row["config"]).items()})
    output.heading("Provenance")
    output.pairs(labels.provenance(row))
    declared = ", as declared" if row["experiment"] in SCRIPTED else ""
    artifacts = run_files.artifacts(connection, row["id"])
    steps = ["step"] if any(each["step"] is not None for each in artifacts) else []
    sections = {
        "Attempts": labels.attempts(lookup.attempts(connection, row["run_id"])),
        f"Information budgets{declared}": labels.budgets(lookup.budgets(connection, row["id"])),
        "Results": labels.results(lookup.results(connection, row["id"]), 4),
        "Curves": labels.curves(row, lookup.curves(connection, [row["id"]])),
        "Artifacts": [{k: each[k] for k in ("name", *steps, "size_bytes")} for each in artifacts],
    }
    for heading, lines in sections.items():
        if lines:
            output.heading(heading)
            output.records(list(lines[0]), lines)
    if media := run_files.media_names(connection, [row["id"]]):
        output.heading("Media, which the dashboard shows")
        output.lines([", ".join(media)])
    if row["traceback"]:
        output.heading("Traceback")
        output.out.print(output.plain(row["traceback"]))


def table(grid: Grid) -> None:
    """A table over seeds, and its notes."""
    laid_out = typeset(grid)
    above = list(filter(None, [laid_out.caption, laid_out.title]))
    below = [*laid_out.notes, *laid_out.asides]
    output.lines([*above, ""] if above else [])
    output.table(*render.flat(laid_out))
    output.lines(["", *below] if below else [])


def comparison(found: Comparison, form: str) -> None:
    """The fairness check first, then what differs in the configs, then the numbers."""
    fairness = found.fairness
    if form in ("csv", "json"):
        unfair = fairness.objections
        notes = [*found.notes, *fairness.remarks]
        about = {"by": found.by, "unfair": " ".join(unfair), "notes": " ".join(notes)}
        tidy = [asdict(row) | about | {"fairness": fairness.verdict} for row in found.differences]
        output.records(list(tidy[0]), tidy, form)
        return
    rows = differences.as_rows(found)
    who = "A is {}; B is {}.".format(*found.sides)
    changes = [
        f"{k}: {a or 'unset'} against {b or 'unset'}" for k, (a, b) in found.settings.items()
    ]
    if form != "table":
        notes = [who, f"{fairness.heading}.", *fairness.sentences, *changes, *found.notes]
        sys.stdout.write(render.with_notes(form, [*rows[0]], [[*r.values()] for r in rows], notes))
        return
    output.lines([who])
    output.heading(fairness.heading)
    output.lines(fairness.sentences)
    if changes:
        output.heading("Configs differ")
        output.lines(changes)
    output.lines([""])
    output.records(list(rows[0]), rows)
    if len(found.differences) == 1 and found.by != "task":
        output.lines(["", differences.in_words(found, found.differences[0])])
    elif any(map(differences.seem_to_disagree, found.differences)):
        output.lines(["", differences.WHY_THEY_DISAGREE])
    output.lines(["", *found.notes])


def reproduction(found: Reproduction) -> None:
    """The verdict, the first differences in numbers, and every one in the environment."""
    if not found.numbers:
        output.lines([f"All {found.compared:,} stored numbers came out the same."])
    else:
        output.lines([f"{len(found.numbers):,} numbers differ, of {found.compared:,} stored."])
        output.table(["result", "stored", "now"], found.numbers[:_MOST_DIFFERENCES])
    if found.artifacts:
        output.lines([f"Artifacts that differ: {', '.join(found.artifacts)}."])
    output.lines(
        ["The environment differs:" if found.environment else "The environment is the same."]
    )
    if found.environment:
        output.table(["what", "then", "now"], found.environment)
