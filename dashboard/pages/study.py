"""One study: its headline table, its verdicts, its curves, and which settings matter."""

import streamlit as st
from sqlalchemy import Connection

from ...core.analysis import card as cards
from ...core.analysis import filters, labels
from ...core.analysis.requests.plot import PlotRequest
from ...core.analysis.requests.spelling import at_measure, only
from ...core.analysis.requests.table import TableRequest
from ...core.analysis.summary import samples
from ...core.analysis.variants import Row, Variant, caveats
from ...core.analysis.verdicts import Review
from ...core.basics.formats import escape_markdown
from ...core.basics.text import count
from ...db import questions, studies
from ...db.read import overview, study_results
from ...db.read.narrowing import narrow
from ...db.reviews import card_of, reviews_of
from ..components import address, comparison, refresh, run_table, sweep_panel, widgets
from ..experiment_pages import claims, links
from . import card, curve_grid

_LATEST_RUNS, _MOST_REVIEWED, _METRICS = 1000, 6, 2


def show(connection: Connection) -> None:
    """The study that the address names, or else the one that was chosen last."""
    if not (known := studies.names(connection)):
        widgets.no_runs()
        return
    left, right = st.columns([2, 3])
    with left:
        name = address.study(known)
    with right:
        text = address.text("Filter", "where", "lr < 0.01 and model = gru", widgets.FILTER_HELP)
    refresh.on_studies([name], live=True)
    every = study_results.latest(connection, name, _LATEST_RUNS)
    _about(connection, name, every)
    where = [text] if text.strip() else []
    loaded = study_results.with_every_result(connection, every)
    tested = [each for each in loaded if not each.tracked and each.results]
    reviews = reviews_of(connection, tested[-_MOST_REVIEWED:], every)

    kept = [each for each in loaded if each.results and not cards.is_card(each)]
    is_card = any(map(cards.is_card, every))
    if is_card:
        widgets.section("Report card")
        card.draw(whole := card_of(connection, name), name)
        if whole.correlations:
            address.link(cards.PREDICTS, "report-card", study=name)
    elif kept:
        with widgets.refusals():
            _table(connection, name, loaded, reviews, where)
        _verdicts(reviews, len(tested))
    else:
        st.info(escape_markdown(" ".join(["No run has results yet.", *caveats(every)[:5]])))
    with widgets.refusals():
        curve_grid.show(connection, name, every, loaded, where)
    if len(kept) > 1 and not is_card:
        with widgets.refusals():
            _settings(connection, name, kept, reviews, where)


def _about(connection: Connection, name: str, variants: list[Variant]) -> None:
    (study,) = overview.progress(connection, 1, name)
    experiments = list(dict.fromkeys(each.keys["experiment"] for each in variants))
    words = [", ".join(experiments), count(len(variants), "config"), run_table.states(study)]
    words += [labels.data_of(variants), f"begun by {study['owner']}"]
    st.caption(escape_markdown(" · ".join(filter(None, words))))
    if study["n_runs"] > _LATEST_RUNS:
        st.warning(f"This page has only the configs of the latest {_LATEST_RUNS:,} runs.")
    with st.container(horizontal=True):
        address.link("Its runs", "runs", study=name)
        address.link("Compare two configs", "compare", study=name)
        address.link("Build a table", "tables", study=name)
        for variant in {each.keys["experiment"]: each for each in variants}.values():
            if not (variant.tracked or cards.is_card(variant)):
                label = f"Charts of {variant.keys['experiment']} →"
                st.markdown(address.markdown(label, links.of_config(variant)), width="content")


def _table(
    connection: Connection,
    name: str,
    variants: list[Variant],
    reviews: list[Review],
    where: list[str],
) -> None:
    widgets.section("Results")
    headlines = [sample.rows[0] for each in reviews for sample in each.headlines]
    every = comparison.metrics(variants)
    usual = list(dict.fromkeys(row["metric"] for row in headlines))[:_METRICS]
    if any(row["axis"] for row in headlines):
        usual = usual[:1]  # it has a column for each level
    usual = usual or [each for each in every if not each.startswith(("min(", "max("))][:_METRICS]
    with st.columns([3, 2])[0]:
        metrics = address.several("Metrics", "metric", every, ", ".join(usual)) or usual
    # A key that is given twice would allow both values, so the user's takes the headline's place.
    typed = {clause.key for clause in filters.parse(where).clauses}
    usual = [each for each in _at_headlines(headlines, metrics) if each.split("=")[0] not in typed]
    request = TableRequest(studies=[name], metric=metrics, where=[*usual, *where])
    widgets.grid(questions.table(connection, request, variants), "results", request, most=8)


def _at_headlines(headlines: list[Row], metrics: list[str]) -> list[str]:
    """Filters for the splits, conditions and levels at which an experiment shows these metrics."""
    rows = [row for row in headlines if row["metric"] in metrics]
    if {row["metric"] for row in rows} != set(metrics):
        return []
    on_a_sweep = {bool(row["axis"]) for row in rows}
    if len(on_a_sweep) > 1:
        return []
    return only(rows, ["split", "condition", *(["level"] if True in on_a_sweep else [])])


def _verdicts(reviews: list[Review], configs: int) -> None:
    if any(each.judgements for each in reviews):
        widgets.section("Verdicts", claims.EXPLAINED)
        claims.board(reviews[::-1], with_study=False, opened=False)
        if configs > len(reviews):
            st.caption(f"Those of the latest {len(reviews)} configs; `worldlab claims` lists all.")


def _settings(
    connection: Connection,
    name: str,
    loaded: list[Variant],
    reviews: list[Review],
    where: list[str],
) -> None:
    widgets.section("Which settings matter", sweep_panel.EXPLAINED)
    first, second = st.columns([2, 1])
    leading = [labels.measure(each.headlines[0].rows[0]) for each in reviews if each.headlines]
    measures = sorted(comparison.measures(loaded), key=lambda each: each not in leading)
    with first:
        measure = address.choose("Result", "result", measures)
    variants = [comparison.measured(each, measure) for each in loaded]
    row = next(row for each in variants for row in each.results)
    fixed = at_measure(row)
    found = samples(narrow(connection, variants, fixed["where"], where))
    fixed["where"] += where
    # Where each config has one method, the method is one of the settings that may matter.
    if len(found) > len({sample.variant for sample in found}):
        with second:
            method = address.choose(
                "Method", "method", [*dict.fromkeys(s["method"] for s in found)]
            )
        fixed["where"].append(filters.equals("method", method))
    axis = comparison.axis(measure, found) if found else None
    if not sweep_panel.show(
        connection, PlotRequest(studies=[name], ylabel=axis, **fixed), variants
    ):
        st.caption("No setting varies among these configs.")
