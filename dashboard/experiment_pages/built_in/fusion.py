"""The page of `fusion`."""

import itertools

import pandas as pd
import streamlit as st
from sqlalchemy import Connection

from ....core.analysis import labels
from ....core.analysis.variants import Variant
from ....core.analysis.verdicts import Review
from ....core.basics.formats import rounded
from ....core.numerics.arrays import Bundle, section
from ....core.replications.belief_fusion.config import BELIEFS, METHODS, SENSORS
from ....core.worlds.elastoplastic import PARAMETERS
from ...components import address, widgets
from ...drawing.pictures.fusion import beliefs
from .. import claims, parts

_BELIEVERS = (*SENSORS, "fused")
_FIGURES = {
    **{f"NMSE, {method}": (method, "nmse", "Test error on AB and BA.") for method in _BELIEVERS},
    "Fused 90% coverage": ("fused", "coverage_90", "How often the 90% region holds the truth."),
}


def show(connection: Connection, chosen: Review) -> None:
    """What each sensor cannot see, what they believe, and how well they predict."""
    variant = chosen.variant
    results = parts.results(variant)
    if (
        results.loc[results["metric"] == "zero_relative_mse", "value"]
        > variant.config["executor"]["gate"]
    ).any():
        st.warning(
            "The frozen executor fails the gate, so these errors say little about the sensors."
        )
    parts.figures(chosen, _FIGURES)
    _blindness(results)

    widgets.section(
        "Beliefs about one entity",
        "Each belief's mean and 90% region from one noisy recording, in two chart coordinates.",
    )
    columns = st.columns([1, 2, 1])
    with columns[0]:
        stored = parts.bundle(connection, parts.pick_seed(results), BELIEFS)
    with columns[1]:
        entity = address.choose("Entity", "entity", stored.labels["entities"])
    rank = stored.arrays["truth"].shape[1]
    pairs = {
        f"{a + 1} and {b + 1}": (a, b)
        for a, b in [*itertools.combinations(range(rank), 2)] or [(0, 0)]
    }
    with columns[2]:
        pair = pairs[address.choose("Coordinates", "coordinates", list(pairs))]
    _beliefs(variant, stored, entity, pair)
    _errors(connection, variant)
    claims.show(chosen)


def _blindness(results: pd.DataFrame) -> None:
    widgets.section(
        "What each sensor cannot see",
        "RMS change of the noiseless record between adjacent levels of a parameter, as a fraction "
        "of the record's own RMS. A blind cell is exactly zero.",
    )
    cells = (
        results[results["method"] == "simulator"].groupby(["metric", "condition"])["value"].max()
    )
    rows = []
    for sensor in _BELIEVERS:
        changes = cells[f"{sensor}_sensitivity"]
        rows.append(
            {"sensor": sensor}
            | {p: rounded(changes[p]) if changes[p] else "blind" for p in PARAMETERS}
        )
    with st.container(key="blindness"):
        st.table(pd.DataFrame(rows).set_index("sensor"))


def _beliefs(variant: Variant, stored: Bundle, entity: str, pair: tuple[int, int]) -> None:
    row = stored.labels["entities"].index(entity)
    found = {m: {name: a[row] for name, a in section(stored.arrays, m).items()} for m in _BELIEVERS}
    means = [each["mean"][0] for each in found.values()]
    widgets.chart(
        beliefs(found, stored.arrays["truth"][row], pair, labels.data_of([variant])),
        "beliefs",
        means,
    )


def _errors(connection: Connection, variant: Variant) -> None:
    widgets.section(
        "Error by sensor and belief family",
        f"Every belief family in this study with {variant.config['training']} training. A mark is "
        "a seed and a bar their mean. Mismatched fuses another entity's hysteresis.",
    )
    results = parts.across(
        connection, variant, ["belief"], metric="nmse", split="test", condition=""
    )
    fixed = ~results["method"].isin([*_BELIEVERS, "mismatched"])
    results["label"] = results["label"].where(fixed, results["label"] + " · " + results["belief"])
    results = results[~fixed | (results["config_hash"] == variant.config_hash)]
    methods = parts.with_own(variant, METHODS)
    axis = "NMSE on AB and BA: squared error ÷ that of the train entities' mean response"
    parts.marks(
        parts.ordered(results, methods),
        methods,
        axis,
        variant,
        "errors",
        reference=(1, "query-only"),
        log=True,
    )
