"""The page of `intervention`."""

import streamlit as st
from sqlalchemy import Connection

from ....core.analysis import labels
from ....core.analysis.verdicts import Review
from ....core.replications.confounded_step.experiment import InterventionConfig
from ....core.worlds.point_mass.physics import STEP_S
from ...components import widgets
from ...drawing.declared import recipe
from ...drawing.marks.seeds import along
from .. import claims, parts

_SLOPE = "predicted effect of the action on Δv (s)"
_TRUE = (STEP_S, "structural slope")
_ERRORS = {
    "observational_mse": "squared error on logged outcomes (m²/s²)",
    "interventional_mse": "squared error under an imposed action (m²/s²)",
}


def show(connection: Connection, chosen: Review) -> None:
    """The slope that each method predicts, how confounding bends it, and the two errors."""
    variant, config = chosen.variant, parts.config(chosen.variant, InterventionConfig)
    results = parts.results(variant)
    results = parts.ordered(results, config.methods)
    slopes, plain = results[results["metric"] == "action_slope"], results[results["axis"] == ""]

    widgets.section(
        "Observational and interventional slope",
        "A hidden disturbance drives both the logged action and its outcome. paired replays each "
        "unit with the action shifted, which only a simulator can do. A mark is a seed, a bar "
        "their mean, and a diamond an oracle.",
    )
    parts.marks(
        slopes[slopes["axis"] == ""], config.methods, _SLOPE, variant, "slopes", reference=_TRUE
    )
    if not (swept := slopes[slopes["axis"] == "coupling"]).empty:
        widgets.section(
            "As the confounding grows",
            "The regression on the log gives (1 + coupling) × the structural slope.",
        )
        drawn = along(
            swept,
            parts.greyed(variant, config.methods),
            ("coupling", _SLOPE),
            labels.data_of([variant]),
            reference=_TRUE,
        )
        widgets.chart(drawn, "coupling", swept["value"], recipe=recipe(swept, sweep=True))

    widgets.section(
        "A good fit is not a good intervention",
        "Under confounding, the best fit to the log mispredicts imposed actions.",
    )
    for column, (metric, axis) in zip(st.columns(2), _ERRORS.items(), strict=True):
        with column:
            parts.marks(plain[plain["metric"] == metric], config.methods, axis, variant, metric)
    claims.show(chosen)
