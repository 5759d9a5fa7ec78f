"""What a run logs besides its curves: a histogram, and its use of its machine."""

from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt
import pandas as pd

from ..style import Legend, tooltips

_UNITS = {"percent": "% busy, where one core is 100", "mb": "memory in MiB"}


def histogram(stored: Mapping[str, Any], name: str) -> alt.Chart:
    """A bar for each bin of a stored histogram."""
    edges = stored["edges"]
    bins = pd.DataFrame({"from": edges[:-1], "to": edges[1:], "count": stored["counts"]})
    x = alt.X("from:Q", bin="binned", title=name, axis=alt.Axis(tickCount=5, format=".3~g"))
    return (
        alt.Chart(bins, height=300)
        .mark_bar(binSpacing=0)
        .encode(x, x2="to:Q", y="count:Q", tooltip=[*tooltips("from", "to"), "count:Q"])
    )


def usage(samples: Sequence[Mapping[str, Any]]) -> dict[str, alt.Chart]:
    """A chart for each unit, with a line for each thing measured in each attempt."""
    frame = pd.DataFrame(samples)
    frame["minutes"] = (frame["logged_at"] - frame["logged_at"].min()) / 60
    parts = frame["name"].str.rpartition("_")
    frame["label"], charts = parts[0].str.replace("_", " "), {}
    for unit, title in _UNITS.items():
        own = frame.loc[parts[2] == unit, ["label", "attempt", "minutes", "value"]]
        drawn = alt.Chart(own, height=340).mark_line(point=len(own) < 100, strokeWidth=1.6)
        charts[unit] = drawn.encode(
            alt.X("minutes:Q", axis=alt.Axis(tickCount=6)),
            alt.Y("value:Q", title=title),
            Legend.fixed(sorted(set(own["label"])), []).colour("label"),
            detail="attempt:N",
            tooltip=["label:N", "attempt:Q", alt.Tooltip("value:Q", format=",.0f")],
        )
    return charts
