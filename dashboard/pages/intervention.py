"""The page of `intervention`."""

import streamlit as st
from sqlalchemy import Connection

from worldlab.core.diagnostics.intervention.experiment import InterventionConfig
from worldlab.core.diagnostics.world import STEP_S

from .. import study, widgets
from ..charts.seeds import along

_SLOPE = "predicted effect of the action on Δv (s)"
_TRUE = (STEP_S, "structural slope")
_ERRORS = {
    "observational_mse": "squared error on logged outcomes (m²/s²)",
    "interventional_mse": "squared error under an imposed action (m²/s²)",
}


def show(connection: Connection) -> None:
    """The slope that each method predicts, how confounding bends it, and the two errors."""
    summary = study.pick(connection, "intervention")
    if summary is None:
        return
    variant, config = summary.variant, study.config(summary.variant, InterventionConfig)
    results = study.frame(variant.view(connection, "v_results"))
    slopes, plain = results[results["metric"] == "action_slope"], results[results["axis"] == ""]

    widgets.section(
        "Observational and interventional slope",
        "A hidden disturbance drives both the logged action and its outcome. paired replays each "
        "unit with the action shifted, which only a simulator can do. A mark is a seed, a bar "
        "their mean, and a diamond an oracle.",
    )
    study.marks(
        slopes[slopes["axis"] == ""], config.methods, _SLOPE, variant, "slopes", reference=_TRUE
    )
    if not (swept := slopes[slopes["axis"] == "coupling"]).empty:
        widgets.section(
            "As the confounding grows",
            "The regression on the log gives (1 + coupling) × the structural slope.",
        )
        drawn = along(
            swept,
            study.labelled(results, config.methods),
            ("coupling", _SLOPE),
            study.title(variant),
            reference=_TRUE,
        )
        widgets.chart(drawn, "coupling", swept["value"])

    widgets.section(
        "A good fit is not a good intervention",
        "Under confounding, the best fit to the log mispredicts imposed actions.",
    )
    for column, (metric, axis) in zip(st.columns(2), _ERRORS.items(), strict=True):
        with column:
            study.marks(plain[plain["metric"] == metric], config.methods, axis, variant, metric)
    study.claims(summary)
