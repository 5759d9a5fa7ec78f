"""The live simulator at the top of the Action orders page."""

import numpy as np
import pandas as pd
import streamlit as st

from ...core.basics.formats import escape_markdown
from ...core.experiments.action_order.config import MAX_ACTIONS, TEST_PROGRAMS, check_program
from ...core.worlds.elastoplastic import System
from ..charts.apparatus import apparatus
from ..charts.lines import lines
from ..charts.style import shades
from ..components import widgets

# The default system, looked at five times as often as the models do.
_SYSTEM = System(step_s=0.04, response_steps=80)
_SLIDERS = {
    "k": ("Stiffness k", 1.0, 20.0, 6.0),
    "c": ("Damping c", 0.2, 4.0, 1.5),
    "fy": ("Yield force Fy", 0.2, 4.0, 1.4),
}


def show() -> None:
    """Two programs on one entity, side by side."""
    widgets.section(
        "Why order matters",
        f"A pushes with {_SYSTEM.force_a}, B with {_SYSTEM.force_b}, and R rests, each for "
        f"{_SYSTEM.action_s} s. A push past the yield force moves the slider, and with it the "
        "position where the mass comes to rest. This is simulated as you change it.",
    )
    sliders = zip(st.columns(3), _SLIDERS.items(), strict=True)
    entity = [
        column.slider(*setting, 0.1, key=key, bind="query-params")
        for column, (key, setting) in sliders
    ]

    columns, runs = st.columns(2), {}
    for index, (key, default) in enumerate(zip(("first", "second"), TEST_PROGRAMS, strict=True)):
        typed = columns[index].text_input(
            f"{key.capitalize()} program", default, MAX_ACTIONS, key, bind="query-params"
        )
        try:
            program = check_program(typed.strip().upper())
        except ValueError as error:
            columns[index].error(escape_markdown(str(error)))
            return
        runs[f"{key}: {program}"] = (
            _SYSTEM.simulate(np.array([entity]), program)[0],
            _SYSTEM.forces(program),
        )

    reach = max(0.5, *(np.abs(states[:, 0]).max() for states, _ in runs.values()))
    for column, colour, (states, forces) in zip(
        columns, map(shades(list(runs)).__getitem__, runs), runs.values(), strict=True
    ):
        column.image(
            apparatus(states, forces, _SYSTEM.step_s, reach, colour),
            f"Comes to rest at x = {states[-1, 2]:.3f}",
            "stretch",
        )
    kinds = {"mass": 0, "rest position": 2}
    frame = pd.concat(
        pd.DataFrame(
            {
                "series": name,
                "kind": kind,
                "x": np.arange(len(states)) * _SYSTEM.step_s,
                "y": states[:, index],
            }
        )
        for name, (states, _) in runs.items()
        for kind, index in kinds.items()
    )
    widgets.chart(
        lines(
            frame,
            list(runs),
            ("time (s)", "position x"),
            "simulated",
            dashes=list(kinds),
            points=False,
        ),
        "simulator",
    )
