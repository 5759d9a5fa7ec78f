"""Experiments, runs and comparisons, laid out for a terminal."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from sqlalchemy import Connection

from ...core.analysis import render
from ...core.analysis.compare import Comparison
from ...core.basics.dotted_keys import flatten, spell
from ...core.basics.formats import rounded
from ...core.contract.config import documented
from ...core.contract.experiment import Experiment
from ...db.read import labels, lookup
from ...db.read.lookup import Row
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


def runs(rows: Sequence[Row], form: str, more: Mapping[str, str]) -> None:
    """Short for people, and in full for programs. `more` has full keys by their headings."""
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
    more = {heading: key for heading, key in more.items() if heading not in columns}
    for line, row in zip(lines, rows, strict=True):
        values = labels.fields(row)
        line += [values.get(key) for key in more.values()]
    output.table([*columns, *more], lines, form)


def run(connection: Connection, row: Row) -> None:
    """All that is stored about one run, but its unit results, curve points and log."""
    about = {key: row[key] for key in ("run_id", "study", "experiment", "seed")}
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
    if budgets := lookup.budgets(connection, row["id"]):
        output.heading("Information budgets" + ", as declared" * row["tracked"])
        columns = ["method", "reads", "supervision", "train_units", "updates", "parameters"]
        output.records(columns, [each | {"method": labels.method(each)} for each in budgets])
    if results := lookup.results(connection, row["id"]):
        output.heading("Results")
        shown = [
            each
            | {
                "method": labels.method(each),
                "condition": labels.place(each),
                "value": rounded(each["value"], 4),
            }
            for each in results
        ]
        output.records(["method", "metric", "split", "condition", "value", "n"], shown)
    if curves := labels.curves(row, lookup.curves(connection, [row["id"]])):
        output.heading("Curves")
        output.records(list(curves[0]), curves)
    if artifacts := lookup.artifacts(connection, row["id"]):
        output.heading("Artifacts")
        output.records(["name", "size_bytes"], artifacts)
    if row["traceback"]:
        output.heading("Traceback")
        output.out.print(output.plain(row["traceback"]))


def comparison(found: Comparison, names: tuple[str, str], form: str) -> None:
    """The fairness check first, then what differs in the configs, then the numbers."""
    verdict = found.unfair or ["The two had the same information, training effort and data."]
    if form in ("csv", "json"):
        about = {"by": found.by, "unfair": " ".join(found.unfair), "notes": " ".join(found.notes)}
        tidy = [asdict(row) | about for row in found.differences]
        output.records(list(tidy[0]), tidy, form)
        return

    def short(value: float | None) -> str:
        return "" if value is None else rounded(value)

    header = [
        "config",
        "method",
        "measure",
        "A",
        "B",
        "A − B",
        "95% interval",
        "p",
        "Holm",
        "P(A better)",
        "n",
    ]
    rows = [
        [
            row.config,
            row.method,
            " ".join(filter(None, [row.metric, row.split, labels.place(vars(row))])),
            *map(short, (row.a, row.b, row.difference)),
            ""
            if row.low is None or row.high is None
            else render.interval_text((row.low, row.high), 3),
            *map(short, (row.p, row.p_holm, row.p_better)),
            row.n,
        ]
        for row in found.differences
    ]
    used = [index for index in range(len(header)) if any(row[index] for row in rows)]
    header, rows = [header[i] for i in used], [[row[i] for i in used] for row in rows]
    who = f"A is {names[0]}; B is {names[1]}."
    changes = [f"{key}: {a or 'unset'} against {b or 'unset'}" for key, a, b in found.settings]
    if form != "table":
        sys.stdout.write(
            render.with_notes(form, header, rows, [who, *verdict, *changes, *found.notes])
        )
        return
    output.lines([who])
    output.heading("Not a like-for-like comparison" if found.unfair else "Fair")
    output.lines(verdict)
    if changes:
        output.heading("Configs differ")
        output.lines(changes)
    output.lines([""])
    output.table(header, rows)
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
