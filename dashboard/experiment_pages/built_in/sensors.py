"""The page of `sensor-consistency`."""

from dataclasses import replace

import pandas as pd
import streamlit as st
from sqlalchemy import Connection

from ....core.analysis import labels
from ....core.analysis.summary import summarise
from ....core.analysis.variants import Variant
from ....core.basics.formats import escape_markdown
from ....core.experiments.sensor_consistency.config import ASSIGNMENTS, OWN_PREDICTIONS, PREDICTIONS
from ....core.numerics.arrays import Bundle
from ....db.read import run_files
from ...components import address, widgets
from ...drawing.declared import recipe
from ...drawing.marks.lines import lines
from ...drawing.pictures import sensors as charts
from .. import claims, links, parts

_BUILT_IN = "cross-sensor"
_FIGURES = {
    "Gap": ("cross-sensor", "gap", "Mean wrong-entity ÷ mean same-entity distance."),
    "Gap within a group": (
        "cross-sensor",
        "within_group_gap",
        "The gap when the wrong entity is of the same group. Near 1, the sensors agree on the "
        "kind of entity and hardly on which one.",
    ),
    "Wins, of {test_entities} entities": (
        "cross-sensor",
        "wins",
        "Test entities with same < wrong.",
    ),
    "Shuffled control": (
        "shuffled-control",
        "gap",
        "The gap with one sensor's entities permuted; it must be near 1.",
    ),
}


def show(connection: Connection) -> None:
    """Agreement for each entity, one entity's predictions, accuracy, and the claims."""
    chosen = parts.pick(connection, "sensor-consistency")
    if chosen is None:
        return
    variant = chosen.variant
    compilers = parts.labelled(variant, parts.with_own(variant, []))
    compilers[_BUILT_IN] = "built-in"
    compiler = _BUILT_IN
    if len(compilers) > 1:
        with st.columns(3)[0]:
            compiler = address.choose("Compiler", "compiler", [*compilers], compilers.__getitem__)
    parts.figures(
        replace(chosen, headlines=[each for each in chosen.headlines if each["split"] == "test"]),
        {
            title: (compiler if method == _BUILT_IN else method, metric, text)
            for title, (method, metric, text) in _FIGURES.items()
            if _BUILT_IN in (method, compiler)
        },
    )
    for sample in chosen.headlines:
        if sample["metric"].endswith("_left_out") and (left_out := summarise([sample]).value):
            what = sample["metric"].partition("_")[0].capitalize()
            st.warning(f"{what} left out, for lack of recordings: {left_out:.0f}.")
    whose = f" Compiler: {compilers[compiler]}." if len(compilers) > 1 else ""
    accuracy = parts.results(variant, metric="nmmse", split="test")

    widgets.section(
        "Same and wrong distance",
        "For each test entity, how far one sensor's prediction lies from the other sensor's for "
        "the same entity, and on average from its predictions for the others. Click a mark to "
        f"open its entity.{whose}",
    )
    left, right = st.columns([1, 2])
    with left:
        run_id = parts.pick_seed(accuracy)
    with right:
        panels = address.choose(
            "Panels", "panels", ["", *ASSIGNMENTS], lambda p: _assignment(variant, p)
        )
    units = parts.unit_results(
        connection, variant, split="test", run_id=run_id, method=compiler, condition=panels
    )
    units = units[units["metric"] != "population_distance"]
    widgets.chart(
        charts.distances(units, labels.data_of([variant])),
        "distances",
        units["value"],
        log=True,
        recipe=recipe(units, log=True),
        opens=links.of_units(variant),
    )

    name = PREDICTIONS if compiler == _BUILT_IN else OWN_PREDICTIONS
    (run,) = (each["id"] for each in variant.runs if each["run_id"] == run_id)
    if name in run_files.latest(connection, run):
        stored = parts.bundle(connection, run_id, name)
        _one_entity(variant, stored, panels or ASSIGNMENTS[0], whose)
    else:
        st.info("This run did not keep your compiler's predictions. A new one will.")
    _accuracy(variant, accuracy)
    claims.show(chosen)
    if len(compilers) > 1:
        st.caption("A claim that does not name your compiler is about the built-in one.")


def _assignment(variant: Variant, panels: str) -> str:
    first, second = variant.config["sensors"]
    return (
        f"{first} on {panels[0]}, {second} on {panels[1]}" if panels else "both assignments, pooled"
    )


def _one_entity(variant: Variant, stored: Bundle, panels: str, whose: str) -> None:
    names, queries, features = (stored.labels[key] for key in ("entities", "queries", "features"))
    first, second = stored.labels["sensors"]
    widgets.section(
        "One entity's predictions",
        f"The {stored.labels['target']} response to a condition that neither sensor saw, with "
        f"{_assignment(variant, panels)}. Nothing was fitted on the measured repeats.{whose}",
        about=["Seed", "Panels"],
    )
    columns = st.columns([3, 3, 2, 3], vertical_alignment="bottom")
    with columns[0]:
        entity = other = address.choose("Entity", "entity", names)
    with columns[1]:
        query = queries.index(address.choose("Bridge query", "query", queries))
    with columns[2]:
        swap = address.flag("Swap in a wrong one", "swap")
    if swap:
        with columns[3]:
            other = address.choose(
                "Wrong entity", "wrong", [name for name in names if name != entity]
            )

    row, column = names.index(entity), names.index(other)
    series = {
        f"from {first}: {entity}": stored.arrays[f"predicted/{first}/{panels[0]}"][row],
        f"from {second}: {other}": stored.arrays[f"predicted/{second}/{panels[1]}"][column],
        f"measured: {entity}": stored.arrays["measured"][row],
    }
    frame = pd.concat(
        pd.DataFrame(
            {
                "series": name,
                "x": range(len(features)),
                "feature": features,
                "y": values[query],
            }
        )
        for name, values in series.items()
    )
    axes, measured = ("feature", "response (standardised)"), list(series)[-1:]
    widgets.chart(
        lines(
            frame,
            list(series),
            axes,
            labels.data_of([variant]),
            grey=measured,
            methods=dict(zip(series, (first, second), strict=False)),
        ),
        "responses",
        frame["y"],
    )
    distance = stored.arrays[f"distances/{panels}"][row, column]
    st.markdown(
        escape_markdown(f"Distance between the two predictions, over all queries: {distance:.3g}")
    )


def _accuracy(variant: Variant, results: pd.DataFrame) -> None:
    widgets.section(
        "Accuracy",
        "Two constant predictors would agree perfectly, so each branch must also beat the "
        "population. A mark is a seed and a bar their mean. The oracle reads the entity's own "
        "bridge responses.",
    )
    sensors = variant.config["sensors"]
    own = [f"{name}/{sensor}" for name in parts.with_own(variant, []) for sensor in sensors]
    frame = results.sort_values("condition")
    frame["label"] += frame["condition"].map(lambda panel: panel and f" on panel {panel}")
    axis = "NMMSE: squared error ÷ that of the population prediction"
    methods = [*sensors, *own, "oracle"]
    frame = parts.ordered(frame, methods)
    parts.marks(frame, methods, axis, variant, "accuracy", reference=(1, "population"))
