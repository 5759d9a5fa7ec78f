"""What a report says, and the text files that say it. The same database gives the same bytes."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection, text

from ...core.analysis import render
from ...core.analysis.table import Grid, Layout, tabulate
from ...core.analysis.variants import Group
from ...core.basics import formats
from ...core.basics.errors import InputError
from ...core.basics.hashing import digest
from ...db.read import labels, lookup, study_results
from ...db.read.summary import Summary, summarise, variants
from ...db.sql import named_queries

MANIFEST = "manifest.json"

_CLAIMS = ["experiment", "config", "dataset", "claim", "verdict", "evidence", "published"]
_RUN = (
    "seed",
    "experiment",
    "config_hash",
    "config",
    "dataset",
    "synthetic",
    "dataset_fingerprint",
    "upstream_run_id",
    "git_commit",
    "git_dirty",
    "versions",
)


@dataclass(frozen=True)
class Sheet:
    """One table: for people as `columns` and `rows`, and in full as `csv`."""

    name: str
    title: str
    columns: list[str]
    rows: list[list[Any]]
    notes: list[str]
    csv: str
    source: dict[str, Any]
    grid: Grid | None = None


def claim_rows(summaries: list[Summary]) -> tuple[list[str], list[list[Any]]]:
    """Every claim of some configs, with any published figure beside the evidence."""
    rows = [
        [
            s.variant.experiment,
            s.variant.label,
            labels.dataset(vars(s.variant)),
            j.claim.statement,
            j.verdict,
            j.evidence,
            j.claim.published,
        ]
        for s in summaries
        for j in s.judgements
    ]
    return _CLAIMS, rows


def sheets(connection: Connection, study: str) -> list[Sheet]:
    """A table for each headline metric, the shipped queries that apply, and the claims."""
    groups = study_results.load(connection, [study])
    summaries = [summarise(connection, variant) for variant in variants(connection, study)]
    counted = sorted({row["run_id"] for group in groups for row in group.results})
    if not counted:
        raise InputError(f"The study {study!r} has no results yet.")
    found = []
    for experiment in dict.fromkeys(each.variant.experiment for each in summaries):
        alike = [group for group in groups if group.keys["experiment"] == experiment]
        headlines = [
            row for s in summaries if s.variant.experiment == experiment for row in s.headlines
        ]
        headlines = headlines or [dict(r) for g in alike for r in g.results if "last_step" in r]
        for metric in dict.fromkeys(row["metric"] for row in headlines):
            found.append(
                _metric(study, experiment, metric, alike, {_place(row) for row in headlines})
            )
    for query in named_queries.shipped():
        rows = [row for row in lookup.rows(connection, text(query.sql)) if row["study"] == study]
        if rows:
            configs = {row["config"] for row in rows}
            runs = sorted(
                {row["run_id"] for g in groups if g.keys["config"] in configs for row in g.results}
            )
            columns = [name for name in rows[0] if name != "study"]
            source = {"query": query.sql, "study": study, "runs": runs}
            found.append(
                _plain(
                    f"query-{query.name}",
                    query.about,
                    columns,
                    [[row[c] for c in columns] for row in rows],
                    source,
                )
            )
    columns, claims = claim_rows(summaries)
    if claims:
        found.append(_plain("claims", "Claims", columns, claims, {"runs": counted}))
    # Names are the users', so two may come out alike as file names.
    stems = [re.sub(r"[^a-z0-9_]+", "-", sheet.name.lower()).strip("-")[:80] for sheet in found]
    return [
        replace(sheet, name=stem if stems.count(stem) == 1 else f"{stem}-{digest(sheet.name)[:6]}")
        for sheet, stem in zip(found, stems, strict=True)
    ]


def table_files(found: list[Sheet]) -> dict[str, str]:
    """Each table as LaTeX, Markdown and CSV."""
    files = {}
    for sheet in found:
        for suffix, form in (("tex", "latex"), ("md", "markdown")):
            files[f"tables/{sheet.name}.{suffix}"] = render.with_notes(
                form, sheet.columns, sheet.rows, sheet.notes
            )
        files[f"tables/{sheet.name}.csv"] = sheet.csv
    return files


def manifest(connection: Connection, study: str, found: list[Sheet], files: list[str]) -> str:
    """The runs, queries and commits behind each number."""
    runs = lookup.list_runs(connection, lookup.of_study(connection, study))
    wanted = {run for sheet in found for run in sheet.source["runs"]}
    used = [run for run in runs if run["run_id"] in wanted]
    used += [
        lookup.find_run(connection, run["upstream_run_id"])
        for run in used
        if run["upstream_run_id"]
    ]
    contents = {
        "format": 1,
        "study": study,
        "files": sorted(files),
        "tables": {sheet.name: sheet.source for sheet in found},
        "runs": {run["run_id"]: {key: run[key] for key in _RUN} for run in used},
    }
    return json.dumps(contents, indent=1, sort_keys=True, ensure_ascii=False) + "\n"


def _place(row: Any) -> tuple[str, ...]:
    return tuple(row[key] for key in ("method", "metric", "split", "condition", "axis"))


def _metric(
    study: str, experiment: str, metric: str, groups: list[Group], places: set[tuple[str, ...]]
) -> Sheet:
    kept = [
        replace(g, results=[r for r in g.results if r["metric"] == metric and _place(r) in places])
        for g in groups
    ]
    grid = tabulate(kept, Layout())
    keys = [*grid.row_keys, *grid.column_keys]
    cells = [
        {
            "at": dict(zip(keys, at + across, strict=True)),
            "runs": sorted(row["run_id"] for _, row in cell.members),
        }
        for (at, across), cell in grid.cells.items()
    ]
    source = {
        "query": study_results.QUERY.format(view="v_results"),
        "studies": [study],
        "cells": cells,
        "runs": sorted({run for cell in cells for run in cell["runs"]}),
    }
    denominators = sorted({row["denominator"] for group in kept for row in group.results} - {""})
    notes = [*grid.notes, *(f"Denominator: {each}." for each in denominators)]
    title = f"{experiment}: {metric}"
    return Sheet(title, title, *render.wide(grid), notes, render.write(grid, "csv"), source, grid)


def _plain(
    name: str, title: str, columns: list[str], rows: list[list[Any]], source: dict[str, Any]
) -> Sheet:
    short = [[formats.rounded(v, 4) if isinstance(v, float) else v for v in row] for row in rows]
    return Sheet(name, title, columns, short, [], formats.to_csv(columns, rows), source)
