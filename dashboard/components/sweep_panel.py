"""A result against each setting that varies, the setting that matters most first."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import streamlit as st
from sqlalchemy import Connection

from ...core.analysis import stats
from ...core.analysis.requests.plot import PlotRequest
from ...core.analysis.variants import OF_CONFIGS, Variant, differing
from ..drawing import on_page
from ..drawing.marks import results
from ..drawing.panels import Panel
from . import address, widgets

EXPLAINED = (
    "A mark is one run. The percentage is how much of the runs' ranking goes with that setting "
    "alone, beyond what chance would give. It misses settings that matter only together."
)

_MOST_SETTINGS = 6


def swept(variants: Sequence[Variant]) -> list[str]:
    """The settings that vary."""
    return [key for key in differing(variants) if key not in (*OF_CONFIGS[:2], "run")]


def show(
    connection: Connection,
    plot: PlotRequest,
    loaded: Sequence[Variant],
    coloured: Callable[[Panel], Panel] | None = None,
) -> bool:
    """A scatter plot of one measure for each setting. False if no setting varies."""
    # The cells are the same whichever setting is the x axis, so they are worked out once.
    drawing = on_page.drawing(connection, replace(plot, kind="scatter", x="study"), loaded)
    panel = drawing.panels[0]
    panel = coloured(panel) if coloured else on_page.by_method(panel, drawing.request)
    if not (keys := swept([each.cell.samples[0].variant for each in panel.members])):
        return False
    marks = results.values(panel, plot)
    levels = {key: results.levels_of(panel, replace(plot, x=key))[marks.index] for key in keys}
    shares = {k: stats.share_explained(levels[k].tolist(), marks["value"].to_numpy()) for k in keys}
    keys.sort(key=lambda key: -(shares[key] or 0))
    chosen = []
    if len(keys) > _MOST_SETTINGS:
        with st.columns([2, 1])[0]:
            chosen = address.several("Settings", "setting", keys, "Those that matter most")
    grid = st.container(horizontal=True, key=f"grid-of-{min(len(keys), 2)}-settings")
    for index, key in enumerate([key for key in chosen if key in keys] or keys[:_MOST_SETTINGS]):
        title = key if (share := shares[key]) is None else f"{key} ({share:.0%})"
        wide = levels[key].dtype == float and 0 < 30 * levels[key].min() < levels[key].max()
        asked = replace(drawing.request, x=key, xlabel=title, log="x" if wide else None)
        drawn = on_page.chart(replace(drawing, request=asked), panel)
        with grid.container():
            widgets.plot(drawn, f"sweep-{index}", legend=False)
    return True
