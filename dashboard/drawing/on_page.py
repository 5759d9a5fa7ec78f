"""A plot as a page shows it: a chart for each panel, at any width, and with marks that open."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import altair as alt
import pandas as pd
from sqlalchemy import Connection

from ...core.analysis import labels
from ...core.analysis.requests.plot import PlotRequest
from ...core.analysis.requests.spelling import scoped
from ...core.analysis.variants import Variant, differing
from ...core.basics.dotted_keys import shortened, spell_apart
from ...core.basics.hashing import digest
from . import axes, build, export
from .marks import curves, results
from .panels import Member, Panel
from .style import Legend, caption

# The widths of a letter of a legend, and of an entry's symbol and gaps, in pixels.
_LETTER, _SYMBOL = 7, 36
# Vega measures the axes before a resize changes their ticks. The y labels may then gain a point
# and a digit, and the x axis a label that is centred on its very end.
_PADDING = {"left": 12, "right": 20}
_ROOM = "(containerSize()[0] - 70 + 0 * width)"  # naming `width` has it worked out on a resize

Opens = Callable[[Mapping[Any, Any]], str]
"""From the row of a unit's mark to the address that a click on it leads to."""


@dataclass(frozen=True)
class PageChart:
    """`values` are those behind it, drawable or not. A command that spells `request` prints it."""

    chart: alt.LayerChart
    values: Any
    request: PlotRequest


def charts(connection: Connection, plot: PlotRequest, loaded: Sequence[Variant]) -> list[PageChart]:
    """A chart for each panel, with each method in its own colour. See `drawing` and `chart`."""
    drawn = drawing(connection, plot, loaded)
    return [chart(drawn, by_method(panel, drawn.request)) for panel in drawn.panels]


def drawing(connection: Connection, plot: PlotRequest, loaded: Sequence[Variant]) -> build.Drawing:
    """The panels of variants that have their results. A request with no study is of just these."""
    short: dict[str, str] = {}
    for key in differing(loaded):
        texts = spell_apart([each.keys.get(key) for each in loaded])
        short |= {f"{key}:{a}": b for a, b in zip(texts, shortened(texts), strict=True) if a != b}
    drawn = build.drawing(connection, replace(plot, names={**short, **plot.names}), loaded)
    return replace(drawn, request=scoped(replace(drawn.request, names=plot.names), loaded))


def by_method(panel: Panel, plot: PlotRequest) -> Panel:
    """A panel in the methods' own colours, unless only colour could tell its series apart."""

    def group(member: Member) -> str:
        return member.group if plot.value_axis == "y" else labels.method(member.cell.rows[0])

    methods = {group(each): each.cell.rows[0]["method"] for each in panel.members}
    if plot.value_axis == "y" and len(set(methods.values())) < len(methods):
        return panel
    oracles = [group(each) for each in panel.members if each.cell.oracle]
    return panel.regrouped(group, Legend.fixed(list(methods), oracles, methods))


def chart(
    drawn: build.Drawing, panel: Panel, *, fitted: bool = True, buckets: int = curves.BUCKETS
) -> PageChart:
    """One panel. If the request asks for no scale and it is `fitted`, it gets one that suits.

    A result of 0, such as an exact model's error, is a finding, so it undoes a log scale.
    """
    earlier = drawn.reader.not_finite
    plot, made = drawn.request, drawn.marks(panel, buckets)
    omitted = drawn.omissions(earlier)
    export.describe(made, notes=lambda: " ".join([drawn.description([made]), *omitted]))
    axis, marks = plot.value_axis, results.values(panel, plot)
    fitted &= not (plot.xlim or plot.ylim)
    if plot.kind == "curve":
        marks = marks[:0]
        plot = replace(plot, log="y") if fitted and not plot.log and suits_log(made) else plot
    elif axis in (plot.log or "") and (marks["value"] <= 0).any():
        plot = replace(plot, log=(plot.log or "").replace(axis, "") or None)  # type: ignore[arg-type]
    if (log := axis in (plot.log or "")) and plot.reference and plot.reference[0] <= 0:
        plot = replace(plot, reference=None)
    label = f"{axis}label"
    titled: Any = {label: getattr(plot, label) or _axis_title(panel)}
    axes.as_asked(made, replace(plot, **titled))
    if fitted and not log:
        axes.unflatten(made, axis, marks, plot.tolerance)
    made.title = caption(labels.data_of([s.variant for m in panel.members for s in m.cell.samples]))
    return PageChart(made, marks["value"], plot)


def suits_log(lines: alt.LayerChart) -> bool:
    """Whether some curves are all above 0, and span a factor of 20."""
    return bool(0 < 20 * lines["data"]["value"].min() < lines["data"]["value"].max())


def _axis_title(panel: Panel) -> str:
    """The metric, the condition if there is just one, the facet, and the denominator."""
    rows = [row for each in panel.members for row in each.cell.rows]
    conditions = {row["condition"] for row in rows}
    condition = min(conditions) if len(conditions) == 1 else ""
    title = " · ".join(filter(None, dict.fromkeys([panel.metric, condition, panel.title])))
    divided = " or ".join(sorted({row["denominator"] for row in rows} - {""}))
    return f"{title}\n÷ {divided}" if divided else title


def spec(chart: export.Chart, opens: Opens | None = None, *, legend: bool = True) -> dict[str, Any]:
    """Vega-Lite source, with data frames as its datasets.

    With `opens`, a mark of a unit gets a `link`, which navigation.js follows on a click.
    """

    def prepared(frame: pd.DataFrame) -> tuple[str, pd.DataFrame]:
        if opens and "unit" in frame:
            frame = frame.assign(link=[opens(mark) for mark in frame.to_dict("records")])
        # Named by content, since the browser may keep part of a dataset whose name stays.
        content = pd.util.hash_pandas_object(frame, index=False).to_numpy().tobytes().hex()
        return digest(content)[:16], frame.reset_index(drop=True)

    (named,), frames = export.with_named_data([chart], prepared)
    found: dict[str, Any] = named.to_dict(validate=False)
    del found["config"]
    for layer in found.get("layer", [found]):
        if "link" in frames[layer.get("data", found.get("data"))["name"]]:
            layer["mark"] |= {"cursor": "pointer"}
        for channel in layer["encoding"].values():
            if isinstance(channel, dict) and isinstance(channel.get("legend"), dict):
                channel["legend"] = _fitted(channel) if legend else None
        if layer["encoding"].get("y", {}).get("field") == "label":
            _leave_room(*(layer["encoding"][axis]["axis"] for axis in "xy"))
    return found | {"datasets": frames, "padding": _PADDING}


def _leave_room(values: dict[str, Any], names: dict[str, Any]) -> None:
    """In a narrow chart of rows, long names lose their middles, and the title runs under them."""
    names["labelExpr"] = f"truncate(datum.label, floor(0.62 * {_ROOM} / 5.6), 'center')"
    values["titleAnchor"] = {"expr": f"{_ROOM} < 450 ? 'end' : 'middle'"}
    values["titleFontSize"] = {"expr": f"{_ROOM} < 450 ? 11 : 14"}


def _fitted(channel: dict[str, Any]) -> dict[str, Any]:
    """A legend above the chart takes as many columns as the chart's width has room for."""
    key = channel["legend"]
    if key.get("orient") != "top":
        return key
    longest = max(len(str(name)) for name in channel["scale"]["domain"] or [""])
    entry = min(_LETTER * longest, key.get("labelLimit", 160)) + _SYMBOL
    return key | {"columns": {"expr": f"max(1, floor({_ROOM} / {entry}))"}}
