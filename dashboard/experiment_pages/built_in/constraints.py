"""The page of `constraints` on the point mass."""

import pandas as pd
import streamlit as st
from sqlalchemy import Connection

from ....core.analysis import labels
from ....core.analysis.verdicts import Review
from ....core.experiments.constraints.experiment import ConstraintsConfig
from ...components import address, widgets
from ...drawing.declared import recipe
from ...drawing.pictures.residuals import residuals
from .. import claims, links, parts

_VARIANTS = {"": "", "projected_": " · projected", "noisy_start_": " · noisy start"}


def show(connection: Connection, chosen: Review) -> None:
    """For one regime: every rollout's residual, then the energy law beside the trajectory error."""
    variant, config = chosen.variant, parts.config(chosen.variant, ConstraintsConfig)
    results = parts.results(variant, axis="")

    widgets.section(
        "Signed energy residuals",
        "A mark is one rollout, and the band is the tolerance. true-integrator is the simulator's "
        "own path, so its zero holds by identity.",
    )
    left, right = st.columns(2)
    with left:
        regime = address.choose("Regime", "regime", config.regimes)
    with right:
        run_id = parts.pick_seed(results)
    match = {"run_id": run_id, "metric": "signed_energy_residual", "condition": regime}
    frame = parts.ordered(parts.unit_results(connection, variant, **match), config.methods)
    oracles = list(frame["method"][frame["oracle"]])
    drawn = residuals(frame, config.methods, oracles, config.tolerance, labels.data_of([variant]))
    widgets.chart(
        drawn, "residuals", frame["value"], recipe=recipe(frame), opens=links.of_units(variant)
    )

    results = results[results["condition"] == regime]
    widgets.section(
        "The law beside the path",
        "Keeping the energy is not moving rightly: no-change does so by standing still. Projection "
        "holds the speed and clamps to the walls, which suits the elastic regime alone. A mark is "
        "a seed and a bar their mean.",
        about=["Regime"],
    )
    axes = {
        "energy_ratio_residual": "|predicted − true| kinetic energy\n÷ kinetic energy at the start",
        "trajectory_error": "trajectory error (m)",
    }
    for column, (metric, axis) in zip(st.columns(2), axes.items(), strict=True):
        frame = pd.concat(
            results.assign(label=results["label"] + suffix)[results["metric"] == prefix + metric]
            for prefix, suffix in _VARIANTS.items()
        )
        with column:
            parts.marks(parts.ordered(frame, config.methods), config.methods, axis, variant, metric)

    widgets.section("Violations and walls", about=["Regime"])
    axes = {
        "violation_rate": "fraction of rollouts over the tolerance",
        "wall_penetration": "wall penetration (m)",
    }
    for column, (metric, axis) in zip(st.columns(2), axes.items(), strict=True):
        mark = (config.violation_mark, "pass mark") if metric == "violation_rate" else None
        with column:
            parts.marks(
                parts.ordered(results[results["metric"] == metric], config.methods),
                config.methods,
                axis,
                variant,
                metric,
                reference=mark,
            )
    claims.show(chosen)
