"""One look for every chart."""

from collections.abc import Sequence

import altair as alt

# Six of Okabe and Ito's colours, which colour-blind readers can tell apart, then two of Paul Tol's.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#882255", "#999933")
GREY = "#8C8C8C"


def colours(
    field: str,
    names: Sequence[str],
    grey: Sequence[str] = (),
    *,
    legend: bool = True,
    columns: int = 0,
) -> alt.Color:
    """A colour for each name in order; those in `grey` are references rather than methods."""
    coloured = [name for name in names if name not in grey]
    shades = [GREY if n in grey else PALETTE[coloured.index(n) % len(PALETTE)] for n in names]
    key = (
        alt.Legend(title=None, orient="top", labelLimit=320, symbolOpacity=1, columns=columns)
        if legend
        else None
    )
    return alt.Color(f"{field}:N", scale=alt.Scale(domain=list(names), range=shades), legend=key)


def caption(text: str) -> alt.TitleParams:
    """A small note in the corner."""
    return alt.TitleParams(
        text, anchor="end", orient="bottom", fontSize=11, fontWeight="normal", color=GREY
    )


def scale(log: bool) -> alt.Scale:
    """Fitted to the data, with room for the marks at its ends."""
    return alt.Scale(type="log" if log else "linear", zero=False, nice=False, padding=14)
