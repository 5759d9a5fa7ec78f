"""The page of `permanence` on the point mass."""

import numpy as np
import pandas as pd
import streamlit as st
from sqlalchemy import Connection
from streamlit.delta_generator import DeltaGenerator

from ....core.analysis import labels
from ....core.analysis.variants import Variant
from ....core.analysis.verdicts import Review
from ....core.basics.formats import rounded
from ....core.experiments.permanence.experiment import PATHS, PermanenceConfig
from ....core.numerics.arrays import Bundle, section
from ...components import address, widgets
from ...drawing.declared import recipe
from ...drawing.marks.seeds import along
from ...drawing.pictures.occlusion import trajectory
from .. import claims, parts


def show(connection: Connection, chosen: Review) -> None:
    """One occlusion, then error by horizon and half-width, identity, and memory."""
    variant, config = chosen.variant, parts.config(chosen.variant, PermanenceConfig)
    results = parts.results(variant)
    methods, source = parts.greyed(variant, config.methods), labels.data_of([variant])

    widgets.section(
        "Behind the band", "A test trajectory, and where each predictor put it while it was hidden."
    )
    left, right = st.columns([1, 2])
    with left:
        _trajectory(
            variant, config, parts.bundle(connection, parts.pick_seed(results), PATHS), right
        )

    widgets.section(
        "Error by horizon",
        "Only long gaps reach the late horizons, so the points rest on different gaps. A mark is a "
        "seed, a line the mean, and a diamond an oracle.",
    )
    _sweep(results, methods, "hidden_error", "horizon", "steps since it was last seen", source)
    widgets.section(
        "Error by half-width",
        "At the last hidden step of each undriven trajectory's first usable gap. A wider band "
        "changes both how long gaps last and which trajectories have one.",
    )
    _sweep(
        results, methods, "final_hidden_error", "half_width", "half-width of the band (m)", source
    )

    widgets.section(
        "Reappearance and identity", "A switch is taking one of several alike objects for another."
    )
    plain = parts.ordered(results.query("axis == '' and condition == ''"), config.methods)
    axes = {
        "reappearance_error": "error at reappearance (m)",
        "switch_rate": "fraction of scenes with a switch",
    }
    for column, (metric, axis) in zip(st.columns(2), axes.items(), strict=True):
        with column:
            mark = (config.switch_mark, "pass mark") if metric == "switch_rate" else None
            parts.marks(
                plain[plain["metric"] == metric],
                config.methods,
                axis,
                variant,
                metric,
                reference=mark,
            )

    told = plain[plain["metric"] == "trained_with_resets"].groupby("label")["value"].max()
    known = "".join(
        f" {name} was trained {'with' if value else 'without'} resets."
        for name, value in told.items()
    )
    widgets.section(
        "Memory",
        "The rise in hidden error when a predictor starts afresh some frames before the gap; 0 is "
        "a reset as the object vanishes. It shows sensitivity to that change, which a model may "
        f"never have met in training.{known}",
    )
    frame = results[results["metric"] == "memory_sensitivity"].fillna({"level": 0})
    widgets.chart(
        along(frame, methods, ("frames of context", "rise in hidden error (m)"), source),
        "memory",
        frame["value"],
    )
    claims.show(chosen)


def _trajectory(
    variant: Variant, config: PermanenceConfig, stored: Bundle, place: DeltaGenerator
) -> None:
    paths = section(stored.arrays, "predicted")
    with_gaps = np.flatnonzero(np.isfinite(paths.pop("oracle")).any(axis=(1, 2)))
    row = int(address.choose("Trajectory", "trajectory", [f"{index:04}" for index in with_gaps]))
    shown = parts.labelled(variant, config.methods[:-1])
    predicted = {shown[name]: each[row] for name, each in paths.items()}
    methods, source = parts.greyed(variant, list(shown)), labels.data_of([variant])
    true, visible = stored.arrays["true"][row], stored.arrays["visible"][row]
    with place:
        widgets.chart(
            trajectory(true, visible, predicted, methods, config.world.half_width, source),
            "trajectory",
        )


def _sweep(
    results: pd.DataFrame, methods: dict[str, bool], metric: str, axis: str, title: str, source: str
) -> None:
    frame = results[(results["metric"] == metric) & (results["axis"] == axis)]
    if frame.empty:
        st.info("Not measured: no trajectory had a usable gap.")
        return
    widgets.chart(
        along(frame, methods, (title, "distance from the truth (m)"), source),
        axis,
        frame["value"],
        recipe=recipe(frame, sweep=True),
    )
    counted = results[(results["method"] == "oracle") & (results["axis"] == axis)]
    rows = {"gaps, all seeds": counted[counted["metric"] == metric].groupby("level")["n"].sum()}
    if not (lengths := counted[counted["metric"] == "gap_steps"]).empty:
        rows["mean steps hidden"] = (lengths["value"] * lengths["n"]).groupby(
            lengths["level"]
        ).sum() / rows["gaps, all seeds"]
    table = pd.DataFrame(rows).T.map(rounded).rename(columns="{:g}".format)
    st.container(key=f"{axis}-counts").dataframe(
        table, column_config={str(name): {"width": 34} for name in table}
    )
