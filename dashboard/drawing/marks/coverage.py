"""Which recordings a dataset has."""

import altair as alt
import pandas as pd

from ..style import PALETTE, caption

KINDS = ("none", "some repeats", "every repeat")


def coverage(
    spans: pd.DataFrame, entities: list[str], conditions: list[str], source: str
) -> alt.Chart:
    """Columns: entity, first and last (conditions by position), conditions (in words), recorded."""
    names = {"domain": list(KINDS), "range": [PALETTE[5], PALETTE[1], PALETTE[4]]}
    return (
        alt.Chart(spans.assign(first=spans["first"] + 0.5, last=spans["last"] + 1.5))
        .mark_rect()
        .encode(
            alt.X(
                "first:Q",
                title=f"condition, from {conditions[0]} to {conditions[-1]}",
                scale=alt.Scale(domain=[0.5, len(conditions) + 0.5], nice=False),
                axis=alt.Axis(tickMinStep=1, format="d", grid=False),
            ),
            alt.Y(
                "entity:N",
                title="entity",
                scale=alt.Scale(domain=entities, paddingInner=0.1 if len(entities) < 40 else 0),
                axis=alt.Axis(labelOverlap=True, labelSeparation=4),
            ),
            alt.Color("recorded:N", scale=alt.Scale(**names), legend=alt.Legend(orient="top")),  # type: ignore[arg-type]
            x2="last:Q",
            tooltip=["entity:N", "conditions:N", "recorded:N"],
        )
        .properties(height=min(160 + 16 * len(entities), 560), title=caption(source))
    )
