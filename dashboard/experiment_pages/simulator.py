"""The live simulator at the foot of the Action orders page."""

import numpy as np
import streamlit as st

from ...core.basics.formats import escape_markdown
from ...core.numerics.arrays import Array
from ...core.replications.spring.config import TEST_PROGRAMS, check_program
from ...core.worlds.elastoplastic import System, integrate
from ..components import address, widgets
from ..drawing.marks.lines import lines
from ..drawing.pictures.apparatus import apparatus
from ..drawing.style import shades

# The default system, looked at five times as often as the models do.
_SYSTEM = System(step_s=0.04, response_steps=80)
_SLIDERS = {
    "k": ("Stiffness k", 1.0, 20.0, 8.0),
    "c": ("Damping c", 0.2, 4.0, 1.2),
    "fy": ("Yield force Fy", 0.2, 4.0, 2.6),
}
_STILL = 0.005
"""At rest, the mass has no energy to move further than this from its rest position."""


def until_at_rest(entity: list[float], program: str) -> tuple[Array, Array]:
    """The states and the forces of a program, and of as long a rest as it takes to settle."""
    forces, stiffness = _SYSTEM.forces(program), entity[0]
    least = len(forces)
    while True:
        (states,) = integrate(
            np.array([entity]), forces, _SYSTEM.integrator_step_s, _SYSTEM.substeps
        )
        x, v, rest = states[least:].T
        if len(still := np.flatnonzero(np.hypot(x - rest, v / np.sqrt(stiffness)) < _STILL)):
            steps = least + still[0]
            return states[: steps + 1], forces[:steps]
        forces = np.concatenate([forces, np.zeros(len(forces))])


def show() -> None:
    """Two programs on one entity, side by side."""
    widgets.section(
        "Why order matters",
        f"A pushes with {_SYSTEM.force_a}, B with {_SYSTEM.force_b}, and R rests, each for "
        f"{_SYSTEM.action_s} s. A push past the yield force moves the slider, and with it the "
        "position where the mass comes to rest. This is simulated as you change it.",
    )
    entity = []
    for column, (key, (label, low, high, start)) in zip(
        st.columns(3), _SLIDERS.items(), strict=True
    ):
        with column:
            entity.append(address.number(label, key, low, high, start, 0.1))

    columns, runs = st.columns(2), {}
    for index, (key, usual) in enumerate(zip(("first", "second"), TEST_PROGRAMS, strict=True)):
        with columns[index]:
            typed = address.text(f"{key.capitalize()} program", key, usual) or usual
        try:
            program = check_program(typed.strip().upper())
        except ValueError as error:
            columns[index].error(escape_markdown(str(error)))
            return
        runs[f"{key}: {program}"] = until_at_rest(entity, program)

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
    parts = (
        {"series": name, "kind": kind, "x": np.arange(len(y)) * _SYSTEM.step_s, "y": y[:, index]}
        for name, (y, _) in runs.items()
        for kind, index in kinds.items()
    )
    source = "simulated with k = {:g}, c = {:g} and Fy = {:g}".format(*entity)
    drawn = lines(parts, ("time (s)", "position x"), source, dashes=list(kinds), points=False)
    widgets.chart(drawn, "simulator")
