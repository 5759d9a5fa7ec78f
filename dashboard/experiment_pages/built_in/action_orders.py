"""The page of `action-order`."""

from typing import Any

import numpy as np
import pandas as pd
import streamlit as st
from sqlalchemy import Connection

from ....core.analysis import labels
from ....core.analysis.requests.recipes import Recipe
from ....core.analysis.variants import Variant
from ....core.analysis.verdicts import Review
from ....core.numerics.arrays import Bundle
from ....core.replications.spring.config import METHODS, PREDICTIONS
from ...components import address, widgets
from ...drawing.marks.lines import lines
from ...drawing.marks.seeds import along
from .. import claims, parts

_NEAREST = "nearest-program"


def show(connection: Connection, chosen: Review) -> None:
    """Each executor's error, one entity's trajectories, and the budget curve."""
    variant = chosen.variant
    results = parts.results(variant, metric="nmse")
    _errors(variant, results)

    widgets.section(
        "Predicted and true trajectories", "One test entity, after the second action has ended."
    )
    columns = st.columns([1, 2, 1])
    with columns[0]:
        stored = parts.bundle(connection, parts.pick_seed(results), PREDICTIONS)
    with columns[1]:
        entity = address.choose("Entity", "entity", stored.labels["entities"])
    with columns[2]:
        quantity = address.choose("Quantity", "quantity", ["position", "velocity"])
    _trajectories(variant, stored, entity, quantity)

    widgets.section(
        "Budget curve",
        "Separate trainings, each with its own schedule. The denominator here is the model's own "
        "error without the entity's coordinate, so these values are not NMSE. The budget-curve "
        "preset adds points.",
    )
    curve = parts.across(connection, variant, ["updates"], metric="zero_relative_mse")
    if not curve.empty:  # it is, where only the user's executor took part
        _budget_curve(variant, curve)
    claims.show(chosen)


def _budget_curve(variant: Variant, curve: pd.DataFrame) -> None:
    axes = ("updates", "test error ÷ own zero-coordinate error")
    gate = (variant.config["gate"], "gate")
    drawn = along(
        curve.assign(level=curve["updates"]),
        dict.fromkeys(METHODS, False),
        axes,
        labels.data_of([variant]),
        reference=gate,
        log=(True, True),
    )
    rows: list[Any] = curve.to_dict("records")
    recipe = Recipe.of_rows("plot", rows, x="updates", band="none", log="xy")
    widgets.chart(drawn, "budget", curve["value"], log=True, recipe=recipe)


def _errors(variant: Variant, results: pd.DataFrame) -> None:
    widgets.section(
        "Error on fitted and unseen orders",
        "A mark is a seed and a bar their mean. shared-step is also supervised on every step's "
        "state, the hidden slider among them; shared-step-responses is the same network without "
        "that. shared-ode is supervised as shared-step is, and is also told that the force enters "
        "linearly. The oracle offers the entity's true ARB response for AB, and BRA for BA.",
    )
    methods = [*parts.with_own(variant, METHODS), _NEAREST]
    place = results["condition"].where(results["split"] == "test", results["split"])
    frame = pd.concat(
        results[(place == where) & (results["method"] == method)].assign(place=where)
        for where in ("fit", "AB", "BA")
        for method in methods
    )
    frame["label"] = frame["place"] + " · " + frame["label"]
    axis = "NMSE: squared error ÷ that of the train entities' mean response"
    parts.marks(frame, methods, axis, variant, "errors", reference=(1, "query-only"), log=True)


def _trajectories(variant: Variant, stored: Bundle, entity: str, quantity: str) -> None:
    row, part = stored.labels["entities"].index(entity), ("position", "velocity").index(quantity)
    methods = parts.labelled(variant, parts.with_own(variant, METHODS))
    oracles = [label for name, label in methods.items() if label != name]
    shown = [name for name in (*methods, "measured") if name in stored.arrays]
    seconds = variant.config["system"]["step_s"] * (
        1 + np.arange(stored.arrays["measured"].shape[2])
    )
    for index, (column, order) in enumerate(
        zip(st.columns(2), stored.labels["programs"], strict=True)
    ):
        frame = pd.concat(
            pd.DataFrame(
                {
                    "series": methods.get(name, "true"),
                    "x": seconds,
                    "y": stored.arrays[name][row, index, :, part],
                }
            )
            for name in shown
        )
        axes = (f"seconds after {order}", quantity)
        with column:
            widgets.chart(
                lines(
                    frame,
                    [*methods.values(), "true"],
                    axes,
                    labels.data_of([variant]),
                    grey=["true", *oracles],
                    narrow=True,
                ),
                f"order-{order}",
                frame["y"],
            )
