"""One trajectory in the unit square, with the band and what was predicted behind it."""

from collections.abc import Mapping

import altair as alt
import numpy as np
import pandas as pd

from ....core.numerics.arrays import Array
from ....core.worlds.point_mass.physics import BAND_Y
from ..style import GREY, caption, colours


def trajectory(
    true: Array,
    visible: Array,
    predicted: Mapping[str, Array],
    methods: Mapping[str, bool],
    half_width: float,
    source: str,
) -> alt.LayerChart:
    """`predicted` paths (step, 2) are NaN outside the gaps. `methods` says which are oracles."""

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
    guesses = pd.concat(path(name, points) for name, points in predicted.items())
    tooltip = [
        "method:N",
        "step:Q",
        alt.Tooltip("x:Q", format=".3f"),
        alt.Tooltip("y:Q", format=".3f"),
    ]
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
            colours("method", list(methods), [m for m in methods if methods[m]], columns=3),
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
    return alt.LayerChart(layer=layers, height=620, title=caption(source))
