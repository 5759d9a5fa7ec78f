"""The paper of a study that has no paper file. The same database gives the same tables."""

import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from html import escape
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, text

from ...core.analysis import labels
from ...core.analysis.card import PREDICTS, Card, card, is_card
from ...core.analysis.requests.plot import PlotRequest
from ...core.analysis.requests.shared import Naming
from ...core.analysis.requests.table import TableRequest
from ...core.analysis.tables import card_table, correlations, render
from ...core.analysis.tables.tabulate import tabulate
from ...core.analysis.tables.typeset import typeset
from ...core.analysis.variants import MEASURE, OF_RESULTS, Row, Variant
from ...core.analysis.verdicts import Review, claim_rows
from ...core.basics import formats
from ...core.basics.errors import InputError
from ...core.basics.hashing import digest
from ...core.basics.values import group_by
from ...dashboard.drawing import declared, export, on_page
from ...dashboard.drawing.marks import card as card_marks
from ...dashboard.drawing.marks import correlation
from ...dashboard.drawing.pictures.scene import Film
from ...dashboard.drawing.rollouts import animation
from ...db.read import lookup, study_results
from ...db.read.narrowing import usual
from ...db.reviews import put_away, reviews_of
from ...db.sql import named_queries
from .entries import source_of
from .folder import Made, Paper

_CARD, _CORRELATIONS = "report-card", "correlations"
_FIRST = (_CARD, _CORRELATIONS, "claims")
_MOST_CONFIGS = 6
_STYLE = """body{font:15px/1.45 system-ui,sans-serif;margin:2em auto;max-width:70em;padding:0 1em}
table{border-collapse:collapse;border-block:2px solid}th{border-bottom:1px solid;text-align:left}
td,th{padding:.2em .7em;vertical-align:top}div{overflow-x:auto}
p{color:#555;font-size:.88em;margin:.3em 0}
h2{margin-top:2em;font-size:1.15em}svg{margin-top:1em;max-width:100%;height:auto}"""


@dataclass(frozen=True)
class _Sheet:
    """One table: for people as `columns` and `rows`, and in full as `csv`."""

    name: str
    title: str
    columns: list[str]
    rows: list[list[Any]]
    notes: list[str]
    csv: str
    source: dict[str, Any]
    results: Sequence[Variant] = ()
    """Those that its figure shows, if it has one."""
    correlated: Sequence[correlations.Correlation] = ()
    card: Card | None = None
    """Instead, what its figures show."""

    def made(self) -> Made:
        written = partial(render.with_notes, columns=self.columns, rows=self.rows, notes=self.notes)
        return Made(
            self.source, {"tex": written("latex"), "md": written("markdown"), "csv": self.csv}
        )


def paper(connection: Connection, study: str) -> Paper:
    """Its entries are its tables. Its figures and its page follow from the same results."""
    every = study_results.variants(connection, [study])
    variants = [usual(each) for each in study_results.with_every_result(connection, every)]
    reviews = reviews_of(connection, variants, every)
    found = list(_sheets(connection, study, reviews))
    # Names are the users', so two may come out alike as file names.
    stems = [_stem(sheet.name) for sheet in found]
    sheets = {
        stem if stems.count(stem) == 1 else f"{stem}-{digest(sheet.name)[:6]}": sheet
        for sheet, stem in zip(found, stems, strict=True)
    }
    entries: Any = {"tables": {name: sheet.made for name, sheet in sheets.items()}}
    return Paper("study", study, entries, partial(_illustrated, connection, study, sheets, reviews))


def _sheets(connection: Connection, study: str, reviews: list[Review]) -> Iterator[_Sheet]:
    """A table for each headline metric, the shipped queries that apply, any card, and claims."""
    variants = [each.variant for each in reviews]
    used = sorted({row["run_id"] for each in variants for row in each.results})
    counted = {"studies": [study], "runs": used}
    if not used:
        raise InputError(f"The study {study!r} has no results yet.")
    for experiment, alike in group_by(reviews, lambda r: r.variant.keys["experiment"]).items():
        headlines = [sample.rows[0] for each in alike for sample in each.headlines]
        for metric, rows in group_by(headlines, itemgetter("metric")).items():
            yield _of_metric(study, f"{experiment}: {metric}", rows, alike)
    for query in named_queries.shipped():
        if rows := [r for r in lookup.rows(connection, text(query.sql)) if r["study"] == study]:
            configs = {row["config"] for row in rows}
            runs = {r["run_id"] for v in variants if v.keys["config"] in configs for r in v.results}
            columns = [name for name in rows[0] if name != "study"]
            values = [[row[name] for name in columns] for row in rows]
            source = counted | {"query": query.sql, "study": study, "runs": sorted(runs)}
            yield _plain(f"query-{query.name}", query.about, columns, values, source)
    if any(map(is_card, variants)):
        made = card(reviews, put_away(connection, study))
        grid = card_table.table(made, TableRequest(spread="sd"))
        bare: render.Rows = (["model"], [[model] for model in made.cells])
        wide = render.flat(typeset(grid)) if grid.cells else bare
        in_full = formats.to_csv(*made.tidy())
        yield _Sheet(_CARD, "Report card", *wide, grid.notes, in_full, counted, card=made)
        if made.correlations:
            notes = [correlations.EXPLAINED, *made.correlation_notes]
            wide, in_full = made.correlations_wide(), formats.to_csv(*made.correlations_tidy())
            yield _Sheet(
                _CORRELATIONS, PREDICTS, *wide, notes, in_full, counted, (), made.correlations
            )
    columns, claims = claim_rows(reviews)
    if claims:
        yield _plain("claims", "Claims", columns, claims, counted)
    if lacking := [
        [each.variant.keys["experiment"], each.label, *vars(what).values()]
        for each in reviews
        for what in each.unmeasured
    ]:
        columns = ["experiment", "config", "method", "metric", "reason"]
        yield _plain("not-measured", "Not measured", columns, lacking, counted)


def _of_metric(study: str, title: str, headlines: list[Row], reviews: list[Review]) -> _Sheet:
    place = itemgetter(*OF_RESULTS)
    places = set(map(place, headlines))
    kept = [each.variant.keeping(lambda row: place(row) in places) for each in reviews]
    grid = tabulate(kept, TableRequest(studies=[study]))
    denominators = {row["denominator"] for cell in grid.cells.values() for row in cell.rows}
    notes = [*grid.notes, *(f"Denominator: {each}." for each in sorted(denominators - {""}))]
    in_full = render.write(grid, "csv")
    return _Sheet(title, title, *render.flat(typeset(grid)), notes, in_full, source_of(grid), kept)


def _plain(
    name: str, title: str, columns: list[str], rows: list[list[Any]], source: dict[str, Any]
) -> _Sheet:
    short = [[formats.rounded(v, 4) if isinstance(v, float) else v for v in row] for row in rows]
    return _Sheet(name, title, columns, short, [], formats.to_csv(columns, rows), source)


def _illustrated(
    connection: Connection, study: str, sheets: dict[str, _Sheet], reviews: list[Review]
) -> dict[str, bytes]:
    """The figures, and one page that has them and the tables."""
    files: dict[str, bytes] = {}
    page = [f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(study)}</title>']
    page += [f"<style>{_STYLE}</style><h1>{escape(study)}</h1>"]

    def add(name: str, pictures: dict[str, bytes]) -> None:
        files.update({f"figures/{name}.{suffix}": data for suffix, data in pictures.items()})
        if film := pictures.get("gif"):
            page.append(f'<img alt="" src="data:image/gif;base64,{b64encode(film).decode()}">')
        page.append(pictures.get("svg", b"").decode())

    for name in sorted(sheets, key=lambda name: [name != first for first in _FIRST]):
        sheet = sheets[name]
        table = formats.to_html([[(column, 1) for column in sheet.columns]], sheet.rows)
        page.append(f"<h2>{escape(sheet.title)}</h2>")
        if sheet.card and sheet.card.columns:
            chart = card_marks.cells(sheet.card, Naming())
            footer = " ".join([card_marks.EXPLAINED, sheet.card.data])
            add(name, export.pictures(chart, 90 * len(sheet.card.columns), footer))
        page.append(f"<div>{table}</div>")
        page += [f"<p>{escape(note)}</p>" for note in sheet.notes]
        for place, found in enumerate(sheet.correlated, 1):
            footer = " ".join(
                [f"{found.data}.", correlations.key_of(sheet.correlated), *found.notes]
            )
            chart = correlation.titled(found, sheet.correlated)
            add(f"{name}-{place}-{_stem(found.title('x'))}", export.pictures(chart, 340, footer))
        if rows := [row for each in sheet.results for row in each.results]:
            varying = [key for key in MEASURE if len({row[key] for row in rows}) > 1]
            seeds = PlotRequest(metric=[rows[0]["metric"]], kind="seeds", color=varying)
            (marks,) = on_page.charts(connection, seeds, sheet.results)
            add(name, export.pictures(marks.chart, 460, labels.not_drawn(marks.values)))
    declaring = [each for each in reviews if each.declared and each.variant.results]
    for review in declaring[:_MOST_CONFIGS]:
        experiment, config = (review.variant.keys[key] for key in ("experiment", "config"))
        for place, (scene, drawn) in enumerate(declared.figures(connection, review), 1):
            plot, part = scene.plot, drawn.part
            if isinstance(drawn, Film):
                part, pictures = (
                    f"{part}: {' | '.join(drawn.frames)}",
                    {"gif": animation(drawn.frames)},
                )
            else:
                notes = [drawn.warning, drawn.note, labels.not_drawn(drawn.values)]
                pictures = export.pictures(drawn.chart, 560, " ".join(filter(None, notes)))
            title = f"{experiment}: " + " · ".join(filter(None, [plot.title, part, review.label]))
            about = [plot.about, *(f"{key}: {text}." for key, text in scene.choices.made.items())]
            page.append(f"<h2>{escape(title)}</h2><p>{escape(' '.join(about).strip())}</p>")
            stem = _stem(f"{experiment} {plot.title} {part}")
            add(f"{stem}-{config}-{scene.index + 1}-{place}", pictures)
    return files | {"index.html": "\n".join([*page, "</html>\n"]).encode()}


def _stem(name: str) -> str:
    """Any text as the start of a file's name."""
    return re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:80]
