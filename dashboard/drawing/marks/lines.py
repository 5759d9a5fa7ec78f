"""Several series against one quantity."""

from collections.abc import Mapping, Sequence

import altair as alt
import numpy as np
import pandas as pd

from ..style import GREY, caption, colours, scale


def lines(
    frame: pd.DataFrame,
    series: Sequence[str],
    axes: tuple[str, str],
    source: str,
    *,
    grey: Sequence[str] = (),
    dashes: Sequence[str] = (),
    points: bool = True,
    narrow: bool = False,
    log_x: bool = False,
    methods: Mapping[str, str] | None = None,
) -> alt.Chart:
    """Columns: series, x, y; with `dashes`, also kind, whose first value is drawn solid.

    Any other column goes into the tooltip.
    """
    more = [f"{name}:N" for name in frame if name not in ("x", "y")]
    whole = pd.api.types.is_integer_dtype(frame["x"])  # as steps are, which have no halves
    ticks = alt.Axis(tickCount=8, tickMinStep=1 if whole else alt.Undefined)
    chart = (
        alt.Chart(
            frame[np.isfinite(frame["y"])], height=460 if narrow else 380, title=caption(source)
        )
        .mark_line(point=alt.OverlayMarkDef(size=18) if points else False, strokeWidth=1.8)
        .encode(
            alt.X(
                "x:Q",
                title=axes[0],
                scale=alt.Scale(type="log" if log_x else "linear", nice=False),
                axis=ticks,
            ),
            alt.Y("y:Q", title=axes[1], scale=scale(log=False)),
            colours("series", series, grey, columns=2 if narrow else 0, methods=methods),
            tooltip=[*more, *(alt.Tooltip(f"{key}:Q", format=".3g") for key in "xy")],
        )
    )
    if not dashes:
        return chart
    patterns = alt.Scale(domain=list(dashes), range=[[1, 0], [5, 4]])
    return chart.encode(
        alt.StrokeDash(
            "kind:N",
            scale=patterns,
            legend=alt.Legend(title=None, orient="right", symbolStrokeColor=GREY),
        )
    )
