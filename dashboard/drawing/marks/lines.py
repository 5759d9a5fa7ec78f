"""Several series against one quantity."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from ..style import GREY, Legend, caption, name_tooltips, scale, tooltips


def lines(
    parts: Iterable[Mapping[str, Any]],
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
    """Each part has series, x and y; with `dashes`, also kind, whose first value is drawn solid.

    Any other key goes into the tooltip.
    """
    frame = pd.concat(pd.DataFrame(dict(each)) for each in parts)
    legend = Legend.fixed(list(dict.fromkeys(frame["series"])), grey, methods)
    more = name_tooltips(*(str(name) for name in frame if name not in ("x", "y")))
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
            legend.colour("series", columns=2 if narrow else 0),
            tooltip=[*more, *tooltips("x", "y", digits=".3g")],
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
