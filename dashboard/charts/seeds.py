"""A mark for each seed, and a bar at their mean."""

from collections.abc import Sequence

import altair as alt
import numpy as np
import pandas as pd

from .style import GREY, caption, colours, scale


def seed_marks(
    frame: pd.DataFrame,
    methods: Sequence[str],
    axis: str,
    source: str,
    *,
    grey: Sequence[str] = (),
    reference: tuple[float, str] | None = None,
    log: bool = False,
) -> alt.LayerChart:
    """Columns: label (the row), method (its colour), oracle, seed, value. Oracles are diamonds.

    A row with a value that is not finite gets no mean.
    """
    marks = frame[["label", "method", "oracle", "seed", "value"]].replace([np.inf, -np.inf], np.nan)
    means = marks.groupby(["label", "method"], as_index=False).agg(
        value=("value", lambda v: v.mean(skipna=False))
    )
    rows = list(dict.fromkeys(marks["label"]))
    marks, means = (each[each["value"] > (0 if log else -np.inf)] for each in (marks, means))

    x = alt.X("value:Q", title=axis, scale=scale(log), axis=alt.Axis(tickCount=6))
    y = alt.Y(
        "label:N",
        title=None,
        scale=alt.Scale(domain=rows),
        axis=alt.Axis(labelLimit=260, grid=True),
    )
    colour = colours("method", methods, grey, legend=False)
    value = alt.Tooltip("value:Q", format=".4g")
    layers = [
        alt.Chart(means)
        .mark_tick(thickness=3, size=22, opacity=1)
        .encode(
            x, y, colour, tooltip=["label:N", alt.Tooltip("value:Q", title="mean", format=".4g")]
        ),
        alt.Chart(marks)
        .mark_point(size=70, strokeWidth=1.5, opacity=0.85)
        .encode(
            x,
            y,
            colour,
            shape=alt.Shape(
                "oracle:N",
                scale=alt.Scale(domain=[False, True], range=["circle", "diamond"]),
                legend=None,
            ),
            tooltip=["label:N", "seed:N", value],
        ),
    ]
    if reference:
        line = alt.Chart(pd.DataFrame([reference], columns=["value", "name"])).encode(x)
        layers.append(line.mark_rule(color=GREY, strokeDash=[5, 4]))
        layers.append(
            line.mark_text(color=GREY, align="right", dx=-5, dy=-6).encode(
                y=alt.value(0), text="name:N"
            )
        )
    return alt.LayerChart(layer=layers, height=alt.Step(34), title=caption(source))
