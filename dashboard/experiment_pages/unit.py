"""One episode, surface or trajectory of one config: what it is, and each method's result on it."""

from collections.abc import Sequence
from dataclasses import replace

import streamlit as st
from sqlalchemy import Connection

from ...core.analysis import filters, labels
from ...core.analysis.evaluations import model_name
from ...core.analysis.requests.plot import PlotRequest
from ...core.analysis.requests.spelling import at_measure
from ...core.analysis.variants import MEASURE, Row, Variant
from ...core.analysis.verdicts import Review
from ...core.basics.errors import InputError
from ...core.basics.formats import escape_markdown, rounded
from ...core.harness.config import LEARNED
from ...db.read import study_results
from ...db.reviews import reviewed
from .. import visit
from ..components import address, comparison, refresh, widgets
from ..drawing import on_page
from ..drawing.pictures.scene import Choices, Scene
from ..drawing.rollouts import KeptRollouts
from ..pages import datasets
from . import links, page


def show(connection: Connection) -> None:
    """The unit that the address names, or else the worst. A click on a unit's mark leads here."""
    study, config = (visit.get(key) for key in ("study", "config"))
    if not (study and config):
        widgets.nothing_yet("A click on a unit's mark in a chart opens it here.", "worldlab demo")
        return
    every = study_results.latest(connection, study, 1, config)
    refresh.on_studies([study])
    found = [v for v in every if v.address == config or v.config_hash.startswith(config)]
    if not found:
        raise InputError(f"The study {study} has no config {config}.")
    (review,) = reviewed(connection, found[:1], every)
    unit = visit.get("unit") or _open_the_worst(connection, review)
    (variant,) = study_results.with_results(
        connection, found[:1], units=True, unit=unit.replace("\0", "")
    )
    if not variant.results:
        raise InputError(f"The config {config} of {study} has no result for {unit!r}.")
    address.choices().update({"Study": study, "Config": config, "Unit": unit})
    st.subheader(escape_markdown(unit), anchor=False)
    said = dict.fromkeys([study, variant.keys["experiment"], labels.data_of([variant])])
    st.caption(escape_markdown(" · ".join(filter(None, said))))
    back = address.of("study", study=study) if variant.tracked else links.of_config(variant)
    st.markdown(address.markdown("All units →", back))

    row = _chosen_result(variant)
    words = f"The {labels.metric_at(row)} of {labels.method(row) or 'this run'} here is"
    st.container(key="number").markdown(f"{escape_markdown(words)} **{rounded(row['value'])}**.")
    for index, plot in enumerate(each for each in review.plots if each.kind == "rollouts"):
        own = replace(plot, split=row["split"])
        _rollout(Scene(connection, review, own, index, Choices()), row)
    _results(connection, variant, row)
    with widgets.refusals():
        datasets.show_unit(connection, variant, unit)


def _open_the_worst(connection: Connection, review: Review) -> str:
    """Write the worst unit into the address with its seed, method and measure, and give it."""
    variant, measure = review.variant, visit.get("metric")
    method = visit.get("method") or model_name(variant) or LEARNED
    asked = [row for row in variant.results if labels.measure(row) == measure and row["better"]]
    matches = [{key: row[key] for key in MEASURE} for row in asked[:1]]
    matches += [
        {key: getattr(plot, key) for key in MEASURE if key != "condition"}
        for plot in review.plots
        if plot.of_units
    ]
    for match in [*matches, {}]:
        rows = study_results.with_results(connection, [variant], units=True, **match)[0].results
        own = [row for row in rows if row["method"] == method]
        own = own or [row for row in rows if row["method"].partition("/")[0] == method] or rows
        if own := [row for row in own if not row["oracle"]] or own:
            row = _worst([row for row in own if labels.measure(row) == labels.measure(own[0])])
            for key in ("unit", "seed", "method"):
                visit.keep(key, [str(row[key])])
            visit.keep("metric", [labels.measure(row)])
            return str(row["unit"])
    raise InputError("This config has no results for single units.")


def _worst(rows: Sequence[Row]) -> Row:
    """NaN is the worst of all. A measure with no direction is worst where it is furthest from 0."""

    def badness(row: Row) -> tuple[bool, float]:
        value = row["value"]
        if value != value:
            return True, 0
        return False, {"lower": value, "higher": -value}.get(row["better"], abs(value))

    return max(reversed(rows), key=badness)


def _chosen_result(variant: Variant) -> Row:
    """Each box offers only what the unit has under those before it."""
    first, second, third = st.columns([2, 2, 1])
    with first:
        measure = address.choose("Metric", "metric", comparison.measures([variant]))
    rows = comparison.measured(variant, measure).results
    model = model_name(variant)
    rows.sort(key=lambda row: row["method"].partition("/")[0] != model)
    names = {row["method"]: labels.method(row) or "unnamed" for row in rows}
    with second:
        method = address.choose("Method", "method", list(names), names.__getitem__)
    by_seed = {row["seed"]: row for row in rows if row["method"] == method}
    with third:
        return by_seed[address.choose("Seed", "seed", list(by_seed))]


def _rollout(scene: Scene, row: Row) -> None:
    """The rollout from a result's unit in its own seed, by its own method."""
    kept = KeptRollouts(scene, scene.runs[row["seed"]])
    if (example := kept.of_unit(row["unit"], row["condition"])) is not None:
        words = f"{kept.examples[example]}. {scene.plot.about}"
        widgets.section(escape_markdown(scene.plot.title), words)
        page.place(scene, list(kept.drawn(example, row["method"])), kept.examples[example])
    elif kept.examples:
        st.info(f"Seed {row['seed']} kept the rollouts of only some episodes, and not of this one.")


def _results(connection: Connection, variant: Variant, row: Row) -> None:
    asked, words = at_measure(row), "A mark for each seed in which it was measured."
    if variant.synthetic and not (variant.tracked or variant.config.get("dataset")):
        asked["where"].append(filters.equals("seed", row["seed"]))
        words = "Of this seed alone, since each seed makes its own units and numbers them alike."
    widgets.section("Every method", words)
    (drawn,) = on_page.charts(connection, PlotRequest(kind="seeds", **asked), [variant])
    widgets.plot(replace(drawn, request=replace(drawn.request, kind="units")), "results")
