"""One episode, surface or trajectory of one config: what it is, and each method's result on it."""

from dataclasses import replace

import streamlit as st
from sqlalchemy import Connection

from ...core.analysis import labels
from ...core.analysis.requests.plot import PlotRequest
from ...core.analysis.requests.spelling import at_measure
from ...core.analysis.variants import Variant
from ...core.basics.errors import InputError
from ...core.basics.formats import escape_markdown
from ...db.read import study_results
from ...db.reviews import reviewed
from ..components import address, comparison, refresh, widgets
from ..drawing import on_page
from ..drawing.pictures.scene import Choices, Scene
from ..drawing.rollouts import KeptRollouts
from ..pages import datasets
from . import links, page


def show(connection: Connection) -> None:
    """The unit that the address names. A click on a unit's mark in a chart leads here."""
    study, config, unit = (st.query_params.get(key, "") for key in ("study", "config", "unit"))
    if not (study and config and unit):
        widgets.nothing_yet("A click on a unit's mark in a chart opens it here.", "worldlab demo")
        return
    every = study_results.latest(connection, study, 1, config)
    refresh.on_studies([study])
    found = [v for v in every if v.address == config or v.config_hash.startswith(config)]
    of_unit = study_results.with_results(connection, found, units=True, unit=unit.replace("\0", ""))
    if not (of_unit and of_unit[0].results):
        raise InputError(f"The config {config} of {study} has no result for {unit!r}.")
    variant = of_unit[0]
    address.choices().update({"Study": study, "Config": config, "Unit": unit})
    st.subheader(escape_markdown(unit), anchor=False)
    said = dict.fromkeys([study, variant.keys["experiment"], labels.data_of([variant])])
    st.caption(escape_markdown(" · ".join(filter(None, said))))
    back = address.of("study", study=study) if variant.tracked else links.of_config(variant)
    st.markdown(address.markdown("All units →", back))

    _results(connection, variant)
    with widgets.refusals():
        datasets.show_unit(connection, variant, unit)
    for review in reviewed(connection, found[:1], every):
        for index, plot in enumerate(each for each in review.plots if each.kind == "rollouts"):
            own = replace(plot, split=variant.results[0]["split"])
            _rollout(Scene(connection, review, own, index, Choices()), unit)


def _rollout(scene: Scene, unit: str) -> None:
    """The first rollout from this unit that any seed kept."""
    for seed, run in scene.runs.items():
        kept = KeptRollouts(scene, run)
        for example, name in enumerate(kept.examples):
            if unit in (name, name.rpartition(", from step ")[0]):
                widgets.section(escape_markdown(scene.plot.title), f"Seed {seed}: {name}.")
                page.place(scene, list(kept.drawn(example)))
                return


def _results(connection: Connection, variant: Variant) -> None:
    each_seeds_own = variant.synthetic and not variant.runs[0]["dataset_fingerprint"]
    generated = " A generated unit of the same number is another one in each seed."
    words = "A mark for each seed in which it was measured." + (generated if each_seeds_own else "")
    widgets.section("Results", words)
    with st.columns([2, 1])[0]:
        measure = address.choose("Metric", "metric", comparison.measures([variant]))
    row = next(row for row in variant.results if labels.measure(row) == measure)
    (drawn,) = on_page.charts(connection, PlotRequest(kind="seeds", **at_measure(row)), [variant])
    widgets.plot(replace(drawn, request=replace(drawn.request, kind="units")), "results")
