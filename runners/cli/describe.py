"""Experiments and runs, laid out for a terminal."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection

from worldlab.core.config import documented, flatten, spell
from worldlab.core.experiment import Experiment
from worldlab.core.formats import rounded
from worldlab.db import labels, read
from worldlab.db.read import Row

from . import output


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


def runs(rows: Sequence[Row], form: str) -> None:
    """Short for people, and in full for programs."""
    if form != "table":
        columns = ["run_id", "study", "experiment", "status", "seed", "config_hash", "dataset"]
        columns += [
            "synthetic",
            "archived",
            "superseded",
            "owner",
            "created_at",
            "duration_s",
            "error",
        ]
        output.records(columns, rows, form)
        return
    short = [
        [
            row["run_id"][:8],
            row["study"],
            row["config_hash"][:6],
            row["seed"],
            labels.state(row),
            labels.dataset(row),
            row["created_at"][:16],
        ]
        for row in rows
    ]
    output.table(["run", "study", "config", "seed", "status", "dataset", "created (UTC)"], short)


def run(connection: Connection, row: Row) -> None:
    """All that is stored about one run, but its unit results, curves and log."""
    about = {key: row[key] for key in ("run_id", "study", "experiment", "seed")}
    output.pairs(
        about | {"status": labels.state(row), "dataset": labels.dataset(row), "error": row["error"]}
    )
    output.heading("Config")
    output.pairs({key: spell(value) for key, value in flatten(row["config"]).items()})
    output.heading("Provenance")
    output.pairs(labels.provenance(row))
    if budgets := read.budgets(connection, row["id"]):
        output.heading("Information budgets")
        columns = ["method", "reads", "supervision", "train_units", "updates", "parameters"]
        output.records(columns, [each | {"method": labels.method(each)} for each in budgets])
    if results := read.results(connection, row["id"]):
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
    if artifacts := read.artifacts(connection, row["id"]):
        output.heading("Artifacts")
        output.records(["name", "size_bytes"], artifacts)
    if row["traceback"]:
        output.heading("Traceback")
        output.out.print(output.plain(row["traceback"]))
