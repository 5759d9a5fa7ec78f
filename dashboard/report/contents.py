"""What a report says, and the text files that say it. The same database gives the same bytes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection, text

from ...core.analysis.card import EXPLAINED, card, is_card
from ...core.analysis.tables import render
from ...core.analysis.tables.grid import Grid, Layout
from ...core.analysis.tables.tabulate import tabulate
from ...core.analysis.verdicts import Review, claim_rows
from ...core.basics import formats
from ...core.basics.errors import InputError
from ...core.basics.hashing import digest
from ...core.settings import masks
from ...db.read import lookup, study_results
from ...db.read.narrowing import usual
from ...db.reviews import reviews_of
from ...db.sql import named_queries
from .files import manifest_text

CARD = "report-card"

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


def reviewed(connection: Connection, study: str) -> list[Review]:
    """Each of a study's configs, with the results that a report shows."""
    every = study_results.variants(connection, [study])
    variants = [usual(each) for each in study_results.with_every_result(connection, every)]
    return reviews_of(connection, variants, every)


def sheets(connection: Connection, study: str, reviews: list[Review]) -> list[Sheet]:
    """A table for each headline metric, the shipped queries that apply, any card, and claims."""
    variants = [each.variant for each in reviews]
    counted = sorted({row["run_id"] for each in variants for row in each.results})
    if not counted:
        raise InputError(f"The study {study!r} has no results yet.")
    found = []
    for experiment in dict.fromkeys(each.keys["experiment"] for each in variants):
        alike = [each for each in reviews if each.variant.keys["experiment"] == experiment]
        headlines = [sample.rows[0] for each in alike for sample in each.headlines]
        for metric in dict.fromkeys(row["metric"] for row in headlines):
            places = {_place(row) for row in headlines if row["metric"] == metric}
            found.append(_metric(study, f"{experiment}: {metric}", places, alike))
    for query in named_queries.shipped():
        if rows := [
            row for row in lookup.rows(connection, text(query.sql)) if row["study"] == study
        ]:
            configs = {row["config"] for row in rows}
            runs = {r["run_id"] for v in variants if v.keys["config"] in configs for r in v.results}
            columns = [name for name in rows[0] if name != "study"]
            values = [[row[name] for name in columns] for row in rows]
            source = {"query": query.sql, "study": study, "runs": sorted(runs)}
            found.append(_plain(f"query-{query.name}", query.about, columns, values, source))
    if any(map(is_card, variants)):
        made = card(reviews)
        notes, in_full = [EXPLAINED, *made.notes], formats.to_csv(*made.tidy())
        found.append(Sheet(CARD, "Report card", *made.wide(), notes, in_full, {"runs": counted}))
    columns, claims = claim_rows(reviews)
    if claims:
        found.append(_plain("claims", "Claims", columns, claims, {"runs": counted}))
    lacking = [
        [each.variant.keys["experiment"], each.label, *vars(what).values()]
        for each in reviews
        for what in each.unmeasured
    ]
    if lacking:
        columns = ["experiment", "config", "method", "metric", "reason"]
        found.append(_plain("not-measured", "Not measured", columns, lacking, {"runs": counted}))
    # Names are the users', so two may come out alike as file names.
    stems = [file_stem(sheet.name) for sheet in found]
    return [
        replace(sheet, name=stem if stems.count(stem) == 1 else f"{stem}-{digest(sheet.name)[:6]}")
        for sheet, stem in zip(found, stems, strict=True)
    ]


def file_stem(name: str) -> str:
    """Any text as the start of a file's name."""
    return re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:80]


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
    wanted = {run for sheet in found for run in sheet.source["runs"]}
    contents = {
        "study": study,
        "files": sorted(files),
        "tables": {sheet.name: sheet.source for sheet in found},
        "runs": described(connection, [study], wanted),
    }
    return manifest_text(contents)


def described(connection: Connection, studies: Iterable[str], wanted: set[str]) -> dict[str, Any]:
    """The config, data and code of some of these studies' runs, and of any run upstream of one."""
    ids = [run for study in studies for run in lookup.of_study(connection, study)]
    used = [run for run in lookup.list_runs(connection, ids) if run["run_id"] in wanted]
    upstream = {run["upstream_run_id"] for run in used} - {None}
    used += lookup.list_runs(connection, lookup.ids_of(connection, upstream))
    # An earlier release may have stored them, secrets and all.
    return {run["run_id"]: {key: masks.settings(run[key]) for key in _RUN} for run in used}


def source_of(grid: Grid, studies: list[str]) -> dict[str, Any]:
    """The query and the runs behind a table, and behind each of its cells."""
    cells: list[dict[str, Any]] = [
        {
            "at": {key: label.value for key, label in grid.at(place).items()},
            "runs": sorted(row["run_id"] for row in cell.rows),
        }
        for place, cell in grid.cells.items()
    ]
    runs = sorted({run for cell in cells for run in cell["runs"]})
    return {"query": study_results.QUERY, "studies": studies, "cells": cells, "runs": runs}


def _place(row: Any) -> tuple[str, ...]:
    return tuple(row[key] for key in ("method", "metric", "split", "condition", "axis", "level"))


def _metric(study: str, title: str, places: set[tuple[str, ...]], reviews: list[Review]) -> Sheet:
    kept = [each.variant.keeping(lambda row: _place(row) in places) for each in reviews]
    grid = tabulate(kept, Layout())
    source = source_of(grid, [study])
    denominators = {row["denominator"] for cell in grid.cells.values() for row in cell.rows}
    notes = [*grid.notes, *(f"Denominator: {each}." for each in sorted(denominators - {""}))]
    return Sheet(title, title, *render.wide(grid), notes, render.write(grid, "csv"), source, grid)


def _plain(
    name: str, title: str, columns: list[str], rows: list[list[Any]], source: dict[str, Any]
) -> Sheet:
    short = [[formats.rounded(v, 4) if isinstance(v, float) else v for v in row] for row in rows]
    return Sheet(name, title, columns, short, [], formats.to_csv(columns, rows), source)
