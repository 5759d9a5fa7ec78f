"""One small chart of a study's main result, from its latest runs alone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import altair as alt
from sqlalchemy import Connection

from ...core.analysis import labels
from ...core.analysis.card import UNLIKE, is_card
from ...core.analysis.evaluations import is_of_model
from ...core.analysis.requests.plot import PlotRequest
from ...core.analysis.requests.spelling import at_measure
from ...core.analysis.variants import MEASURE, Row, Variant, with_unfinished
from ...core.basics.text import count
from ...db.read import study_curves, study_results
from ...db.reviews import card_of, reviewed
from ..components import comparison
from ..components.curve_panel import is_bookkeeping
from ..drawing import on_page
from ..drawing.marks import card as card_marks
from ..drawing.panels import Member
from ..drawing.style import is_reference
from . import claims, links

_LATEST_RUNS, _MOST_CONFIGS, _MOST_ROWS, _BUCKETS = 20, 4, 8, 40
_RUNS_OF_CARDS, _MOST_MODELS = 200, 6
_HELD_OUT = re.compile(r"(^|[/._-])(dev|val|valid|validation|eval|test)($|[/._-])", re.I)


@dataclass(frozen=True)
class MainResult:
    """`about` says what the chart is of, and `variants` are the configs in it."""

    chart: alt.LayerChart
    about: str
    variants: Sequence[Variant]


def main_result(connection: Connection, study: str) -> MainResult | None:
    """A script's main curve, or else the latest config's leading result. None if it has neither."""
    found = [v for v in study_results.latest(connection, study, _LATEST_RUNS) if not is_card(v)]
    scripts = with_unfinished([each for each in found if each.tracked], ["running"])[0]
    scripts = [each for each in scripts if each.seeds("counted")][-_MOST_CONFIGS:]
    if curve := scripts and _curve(connection, study_results.with_curve_ends(connection, scripts)):
        return curve
    if not (finished := [each for each in found if each.seeds("counted")]):
        return None
    if finished[-1].tracked:
        loaded = study_results.with_every_result(connection, finished[-_MOST_ROWS:])
        return _first_measure(connection, loaded)
    (review,) = reviewed(connection, finished[-1:], found)
    if not (leading := claims.leading(review)):
        return _first_measure(connection, [review.variant])
    row, experiment = leading[0].rows[0], review.variant.keys["experiment"]
    measured = comparison.measured(review.variant, labels.measure(row))
    methods = len({each["method"] for each in measured.results})
    alike = [each for each in finished if each.keys["experiment"] == experiment]
    loaded = study_results.with_results(
        connection, alike[-max(_MOST_ROWS // methods, 1) :], **{key: row[key] for key in MEASURE}
    )
    log = any(plot.log and plot.metric == row["metric"] for plot in review.plots)
    return _seeds(connection, loaded, row, log=log)


def latest_card(connection: Connection, study: str) -> tuple[alt.LayerChart, str] | None:
    """The report card of a study's latest models, and what to say under it."""
    records = list(filter(is_card, study_results.latest(connection, study, _RUNS_OF_CARDS)))
    shown = {each.config_hash for each in records[-_MOST_MODELS:]}
    if not shown or not (card := card_of(connection, study, shown)).columns:
        return None
    chart = card_marks.cells(card, PlotRequest(), partial(links.of_cell, study))
    about = [f"Its latest {count(len(card.cells), 'model')}.", card_marks.IN_SHORT, card.data]
    if any(note.startswith(UNLIKE) for note in card.notes):
        about.append(f"{UNLIKE}: the report card says how.")
    return chart, " ".join(about)


def _curve(connection: Connection, loaded: Sequence[Variant]) -> MainResult | None:
    """One that is measured on held-out data comes first, and one that only counts steps never."""
    if not (names := [each for each in study_curves.names(loaded) if not is_bookkeeping(each)]):
        return None
    name = min(names, key=lambda each: (not _HELD_OUT.search(each), "loss" not in each, len(each)))
    drawing = on_page.drawing(
        connection, PlotRequest(metric=[name], kind="curve", band="range"), loaded
    )
    panel = drawing.panels[0]
    drawing.reader.load_outlines([row for each in panel.members for row in each.cell.rows])
    chart = on_page.chart(drawing, panel, buckets=_BUCKETS).chart
    chart.height = 260 + 28 * len(panel.legend.colours)
    return MainResult(chart, drawing.description([chart]), loaded)


def _first_measure(connection: Connection, loaded: Sequence[Variant]) -> MainResult | None:
    if not (measures := comparison.measures(loaded)):
        return None
    loaded = [comparison.measured(each, measures[0]) for each in loaded]
    return _seeds(connection, loaded, next(row for each in loaded for row in each.results))


def _rank(row: Member) -> tuple[bool, bool, bool]:
    """The user's model comes first, and oracles and controls last."""
    sample = row.cell.samples[0]
    is_own = is_of_model(sample.variant, sample["method"])
    return is_reference(sample["method"]), not is_own, sample.oracle


def _seeds(
    connection: Connection, loaded: Sequence[Variant], row: Row, *, log: bool = False
) -> MainResult:
    scale: Any = "x" if log else None
    plot = PlotRequest(kind="seeds", xlabel=labels.metric_at(row), log=scale, **at_measure(row))
    drawing = on_page.drawing(connection, plot, loaded)
    panel = on_page.by_method(drawing.panels[0], drawing.request)
    shown = sorted(panel.members, key=_rank)[:_MOST_ROWS]
    cut = len(panel.members) - len(shown)
    chart = on_page.chart(drawing, replace(panel, members=shown)).chart
    chart.height = alt.Step(22)
    about = [drawing.description([chart]), row["better"] and f"{row['better'].title()} is better."]
    about += [f"Not drawn: {count(cut, 'more row')}."] if cut > 0 else []
    return MainResult(chart, " ".join(filter(None, about)), loaded)
