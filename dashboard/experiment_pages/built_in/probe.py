"""The page of `probe` on the point mass."""

import streamlit as st
from sqlalchemy import Connection

from ....core.analysis import labels
from ....core.analysis.verdicts import Review
from ....core.experiments.probe.experiment import QUANTITIES, ProbeConfig
from ....core.experiments.probe.measures import control_of
from ...components import widgets
from ...drawing.declared import recipe
from ...drawing.marks.seeds import seed_marks
from .. import claims, parts

_REMOVALS = {"removal_change": "probed directions", "random_removal_change": "random directions"}


def show(connection: Connection, chosen: Review) -> None:
    """Each readout's score beside its control, and whether a model uses what was read out."""
    variant, config = chosen.variant, parts.config(chosen.variant, ProbeConfig)
    results = parts.results(variant)
    source = labels.data_of([variant])

    widgets.section(
        "What a readout recovers",
        "Each control is the same readout fitted to shuffled targets. Unprefixed readouts are on "
        "the handcrafted encoder. A high score shows that the quantity is accessible, not that it "
        "is used; a low one does not show that it is absent.",
    )
    controls = [control_of(probe) for probe in config.probes]
    methods = [method for pair in zip(config.probes, controls, strict=True) for method in pair]
    for column, quantity in zip(st.columns(2), QUANTITIES, strict=True):
        frame = parts.ordered(results.query("metric == 'r2' and condition == @quantity"), methods)
        with column:
            drawn = seed_marks(
                frame,
                methods,
                f"R² of {quantity}: 1 − squared error ÷ variance",
                source,
                reference=(1, "perfect"),
                log=False,
            )
            widgets.chart(drawn, quantity, frame["value"], recipe=recipe(frame))

    removals = results[results["metric"].isin(_REMOVALS)].sort_values(
        ["method", "condition", "metric"], ascending=[True, True, False]
    )
    if not removals.empty:
        widgets.section(
            "Is it used?",
            "How far a model's predictions move when the directions that the linear readout found "
            "are taken out of its state, against as many random ones.",
        )
        kind = removals["metric"].map(_REMOVALS)
        frame = removals.assign(
            label=removals["label"] + " · " + removals["condition"] + " · " + kind, method=kind
        )
        kinds = list(_REMOVALS.values())
        drawn = seed_marks(
            frame, kinds, "RMS change in predicted position (m)", source, grey=kinds[1:]
        )
        widgets.chart(drawn, "use", frame["value"], recipe=recipe(removals))
    claims.show(chosen)
