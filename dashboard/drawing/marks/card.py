"""A report card at a glance: in each cell a verdict's sign, and a dot against the baseline."""

from collections.abc import Callable, Sequence
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from ....core.analysis.card import NOT_FINISHED, NOT_MEASURED, Card, Cell
from ....core.analysis.requests.shared import Naming
from ....core.analysis.summary import summarise
from ....core.analysis.verdicts import on_split
from ..style import BLUE, GREY, PALETTE

IN_SHORT = "A tick holds and a cross fails. A dot right of the line beats the baseline."
EXPLAINED = (
    "A tick: the test holds. A cross: it fails. A ring: it lacks evidence. Three dots: it has not "
    "finished. A dash: it was not measured. The dot is the model's result, right of the baseline's "
    "line if it is better. For an error, the longest stem is a factor of 100 or more; for any "
    "other score, it is a difference as large as the column's largest value."
)

# For each verdict, a path that tells it without its colour, and the colour.
_LOOKS = {
    "holds": ("M-1,0L-0.3,0.8L1,-0.9", BLUE),
    "fails": ("M-0.8,-0.8L0.8,0.8M-0.8,0.8L0.8,-0.8", PALETTE[5]),
    "lacks evidence": ("circle", GREY),
    NOT_FINISHED: ("M-1,0h0.1M-0.05,0h0.1M0.9,0h0.1", GREY),
    NOT_MEASURED: ("M-0.6,0L0.6,0", GREY),
}
_POWERS_OF_TEN = 2
# Across a cell, from 0 to 1.
_SIGN, _BASELINE, _REACH = 0.14, 0.61, 0.31


def cells(
    card: Card, style: Naming, opens: Callable[[str, Cell], str] | None = None
) -> alt.LayerChart:
    """`opens` gives, from a model's name and its cell, the address that a click leads to."""
    rows: list[dict[str, Any]] = []
    for heading, column in card.columns.items():
        leads = _leads([cell for _, cell in column])
        for (model, cell), lead in zip(column, leads, strict=True):
            about = {"row": on_split(style.name(model, "method"), cell.split)}
            about |= {"test": style.name(heading, "experiment"), "verdict": cell.verdict}
            about |= {"results": "; ".join(cell.values or cell.notes)[:300]}
            rows.append(about | {"lead": lead} | ({"link": opens(model, cell)} if opens else {}))
    frame = pd.DataFrame(rows)
    models = sorted(card.cells, key=lambda model: style.place(model, "method"))
    names = [on_split(style.name(m, "method"), split) for m in models for split in card.splits]
    tests = sorted(card.columns, key=lambda heading: style.place(heading, "experiment"))
    x, y = _axes([style.name(each, "experiment") for each in tests], names, len(card.splits) > 1)

    paths, colours = zip(*_LOOKS.values(), strict=True)
    by_verdict = alt.Scale(domain=list(_LOOKS), range=colours)
    colour = alt.Color("verdict:N", scale=by_verdict, legend=None)
    shape = alt.Shape("verdict:N", scale=alt.Scale(domain=list(_LOOKS), range=paths), legend=None)
    across = alt.XOffset("at:Q", scale=alt.Scale(domain=[0, 1]))

    def layer(data: pd.DataFrame, *channels: Any) -> alt.Chart:
        return alt.Chart(data.drop(columns="link", errors="ignore")).encode(x, y, *channels)

    compared = frame.dropna(subset="lead")
    lines, dots = (
        compared.assign(at=_BASELINE),
        compared.assign(at=_BASELINE + _REACH * compared.lead),
    )
    stems = layer(pd.concat([lines, dots]), across, colour, alt.Detail(["row:N", "test:N"]))
    signs = layer(frame.assign(at=_SIGN), across, shape, colour)
    whole = alt.Chart(frame).encode(x, y, tooltip=["row:N", "test:N", "verdict:N", "results:N"])
    layers = [
        layer(frame[frame.verdict.isin(["holds", "fails"])], colour).mark_rect(opacity=0.16),
        layer(lines, across).mark_tick(orient="vertical", size=20, thickness=1, color=GREY),
        stems.mark_line(strokeWidth=1.5),
        layer(dots, across, colour).mark_circle(size=42, opacity=1),
        signs.mark_point(filled=False, size=75, strokeWidth=2, strokeCap="round", opacity=1),
        whole.mark_rect(color=GREY, opacity=0.06),  # on top, so that it takes the clicks
    ]
    # With one scale of offsets for all the layers, a rectangle would not fill its cell.
    return alt.LayerChart(layer=layers, height=alt.Step(28)).resolve_scale(xOffset="independent")


def _axes(tests: list[str], rows: list[str], with_splits: bool) -> tuple[alt.X, alt.Y]:
    """The tests' names slant where their columns are too narrow for them."""
    plain: dict[str, Any] = {"ticks": False, "domain": False, "grid": False, "labelOverlap": False}
    plain["labelFlush"] = False
    longest = max(len(word) for name in tests for word in name.replace("-", "- ").split())
    narrow = f"width / {len(tests)} < {6.2 * longest}"
    wrapped = r"split(replace(datum.label, regexp('(-| (?=\\())', 'g'), '$1|'), '|')"
    fits = f"6.2 * length(datum.label) < width / {len(tests)}"
    above = alt.Axis(
        orient="top",
        labelAngle=alt.ExprRef(f"{narrow} ? -45 : 0"),
        labelExpr=f"{narrow} || {fits} ? datum.label : {wrapped}",
        labelAlign=alt.ExprRef(f"{narrow} ? 'left' : 'center'"),
        labelBaseline="line-bottom",
        labelPadding=4,
        **plain,
    )
    # A further split's row comes straight after its model's, and need not repeat the name.
    shown = "replace(datum.label, /^.* (on test[^ ]+)$/, '$1')" if with_splits else "datum.label"
    beside = alt.Axis(
        labelLimit=0, labelExpr=f"truncate({shown}, 40, 'center')", labelPadding=6, **plain
    )
    return (
        alt.X(
            "test:N",
            title=None,
            axis=above,
            scale=alt.Scale(domain=tests, paddingInner=0.05, paddingOuter=0),
        ),
        alt.Y(
            "row:N",
            title=None,
            axis=beside,
            scale=alt.Scale(domain=rows, paddingInner=0.1, paddingOuter=0),
        ),
    )


@np.errstate(all="ignore")
def _leads(column: Sequence[Cell]) -> list[float]:
    """How far each result is ahead of its baseline, from −1 to 1; NaN if either is lacking.

    A model that diverged is at −1, and one whose baseline alone did is at 1.
    """
    paired = [cell for cell in column if cell.result and cell.baseline]
    if not paired:
        return [np.nan] * len(column)
    own = np.array([summarise(cell.result[:1]).value for cell in paired])
    other = np.array([summarise(cell.baseline[:1]).value for cell in paired])
    lower = paired[0].result[0].rows[0]["better"] == "lower"
    if lower and not ((own < 0).any() or (other <= 0).any()):
        leads = np.clip(np.log10(other / own) / _POWERS_OF_TEN, -1, 1)
    else:
        leads = other - own if lower else own - other
        leads = leads / (np.nanmax(np.abs([*leads, *own, *other, 0])) or 1)
    found = iter(np.where(np.isnan(own), -1, np.where(np.isnan(other), 1, leads)).tolist())
    return [next(found) if cell.result and cell.baseline else np.nan for cell in column]
