"""One trajectory in the unit square, with the band and what was predicted behind it."""

from collections.abc import Iterator

import altair as alt
import numpy as np
import pandas as pd

from ....core.numerics.arrays import Array, section
from ....core.worlds.point_mass.physics import BAND_Y
from ..style import GREY, Legend, caption, tooltips
from .scene import Drawn, Scene


def behind_the_band(scene: Scene) -> Iterator[Drawn]:
    """The arrays are `true`, `visible`, and `predicted/METHOD`, which is NaN outside the gaps."""
    arrays = scene.bundle(scene.chosen_run()).arrays
    paths = section(arrays, "predicted")
    seen = np.any([np.isfinite(each).any(axis=(1, 2)) for each in paths.values()], axis=0)
    if not (rows := [f"{index:04}" for index in np.flatnonzero(seen)]):
        return
    row = int(scene.choices.choose("Trajectory", "trajectory", rows))
    true, visible = arrays["true"][row], arrays["visible"][row]
    # The oracle's path is the true one, which it would hide.
    methods = {scene.label(name): name for name in sorted(paths) if name != "oracle"}
    oracles = [label for label, name in methods.items() if scene.is_oracle(name)]
    half_width = scene.variant.keys["world.half_width"]

    def path(name: str, points: Array) -> pd.DataFrame:
        frame = pd.DataFrame(points, columns=["x", "y"]).rename_axis("step").reset_index()
        # Each gap is a line of its own.
        return (
            frame.assign(method=name, part=np.cumsum(visible))
            .replace([np.inf, -np.inf], np.nan)
            .dropna()
        )

    square = alt.Scale(domain=[-0.05, 1.05], nice=False)
    x, y = alt.X("x:Q", title="x (m)", scale=square), alt.Y("y:Q", title="y (m)", scale=square)
    boxes = pd.DataFrame(
        [[0.5 - half_width, 0.5 + half_width, *BAND_Y], [0, 1, 0, 1]],
        columns=["x", "x2", "y", "y2"],
    )
    frames = path("true", true).assign(frame=np.where(visible, "visible", "hidden"))
    guesses = pd.concat(path(label, paths[name][row]) for label, name in methods.items())
    tooltip = ["method:N", "step:Q", *tooltips("x", "y", digits=".3f")]
    shapes = alt.Scale(domain=["visible", "hidden"], range=["circle", "cross"])
    layers = [
        alt.Chart(boxes[:1]).mark_rect(color=GREY, opacity=0.18).encode(x, y, x2="x2:Q", y2="y2:Q"),
        alt.Chart(boxes[1:])
        .mark_rect(filled=False, stroke=GREY)
        .encode(x, y, x2="x2:Q", y2="y2:Q"),
        alt.Chart(guesses)
        .mark_line(point=alt.OverlayMarkDef(size=14, clip=True), clip=True)
        .encode(
            x,
            y,
            Legend.fixed(list(methods), oracles).colour("method", columns=3),
            order="step:Q",
            detail="part:N",
            tooltip=tooltip,
        ),
        alt.Chart(frames)
        .mark_point(color=GREY, filled=True, opacity=1, size=36)
        .encode(
            x,
            y,
            alt.Shape("frame:N", scale=shapes, title="true position"),
            tooltip=[*tooltip, "frame:N"],
        ),
    ]
    yield Drawn(alt.LayerChart(layer=layers, height=620, title=caption(scene.source)))
