"""Panels as one Altair chart, and that chart as files of an exact printed width."""

import math
import os
import textwrap
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import altair as alt

from ...core.analysis.labels import Aside
from ...core.analysis.requests.plot import Length, PlotRequest, points
from ...core.analysis.tables import notes as table_notes
from ...core.basics.errors import InputError, writing
from . import axes, export
from .build import Drawing
from .panels import Panel

# A chart is laid out in pixels, and printed so that its 11 px type is 8 pt.
_TYPE, _POINTS_A_PIXEL, _LEAST_POINTS = 11, 8 / 11, 6
_LETTER = 5.4  # the width of an average letter
_LEAST_PANEL = 48
_CONFIG = {
    "axis": {
        "labelFontSize": _TYPE,
        "titleFontSize": _TYPE + 1,
        "titleFontWeight": "normal",
        "gridColor": "#ececec",
        "labelSeparation": 5,
    },
    "legend": {"labelFontSize": _TYPE, "offset": 6, "columnPadding": 12},
    "title": {"fontSize": _TYPE + 1, "fontWeight": "normal", "frame": "group"},
    "view": {"stroke": None},
    "concat": {"spacing": 12},
    "padding": 2,
}


class PrintedChart(alt.TopLevelMixin):
    """An Altair chart that saves as PDF, SVG or PNG at a printed width."""

    usermeta: Any

    @property
    def notes(self) -> list[str]:
        """What is drawn, and whatever would make it mislead."""
        return list(self.usermeta["notes"])

    def save(  # type: ignore[override]
        self, fp: Any, format: Any = None, *, width: Length | None = None, **more: Any
    ) -> None:
        """Write the file. PDF, SVG and PNG take a printed `width`, such as '3.25in' or '8.5cm'."""
        named = isinstance(fp, str | os.PathLike)
        suffix = format or (_suffix(Path(fp)) if named else None)
        if suffix not in export.SUFFIXES:
            super().save(fp, format, **more)
        elif named:
            _write(Path(fp), pictures(self, [suffix], width)[suffix])
        else:
            data = pictures(self, [suffix], width)[suffix]
            fp.write(data.decode() if hasattr(fp, "encoding") else data)


class _OnePanel(PrintedChart, alt.LayerChart):
    pass


class _Panels(PrintedChart, alt.ConcatChart):
    pass


def figure(drawing: Drawing) -> PrintedChart:
    """The whole figure, with a line beneath that says what is drawn."""
    plot, grid = drawing.request, drawing.grid
    charts = [axes.as_asked(drawing.marks(panel), plot) for panel in drawing.panels]
    origins = table_notes.origins(grid)
    # That data is synthetic is said on the figure itself, with or without the note.
    marks = [note for note in origins if not isinstance(note, Aside)]
    notes = [drawing.description(charts)]
    notes += [n for n in grid.notes[1:] if plot.kind != "curve" or n in marks or n not in origins]
    omitted = drawing.omissions()
    footer = " ".join([*notes[: plot.note], *marks, *omitted])
    return _assembled(charts, drawing.panels, plot, footer, [*notes, *omitted])


def _assembled(
    charts: Sequence[alt.LayerChart],
    panels: Sequence[Panel],
    plot: PlotRequest,
    footer: str,
    notes: Sequence[str],
) -> PrintedChart:
    """The panels in rows, with one legend. An axis's title is not repeated from its neighbour."""
    width = points(plot.width or (3.25 if len(charts) == 1 else 6.75))
    rows = math.ceil(len(charts) / max(int(width // 105), 1))
    across = min(plot.wrap or math.ceil(len(charts) / rows), len(charts))
    pixels = round(width / _POINTS_A_PIXEL / across) - 40
    named, datasets = export.with_rows(charts)
    for index, (chart, panel) in enumerate(zip(named, panels, strict=True)):
        chart.title = panel.title or alt.Undefined
        chart.width = max(pixels, _LEAST_PANEL)
        for axis in (channel["axis"] for _, channel in axes.channels(chart, "x")):
            if axis.tickCount is not alt.Undefined:
                axis.tickCount = max(chart.width // 55, 3)
        stepped = isinstance(chart.height, alt.Step)
        chart.height = alt.Step(22) if stepped else _height(chart.width)
        if plot.height:
            chart.height = round(points(plot.height) / _POINTS_A_PIXEL)
        left, below = index - 1, index + across
        same = _same_series if stepped else partial(_same_title, plot, "y")
        if index % across and same(panels[left], panel):
            _bare(chart, "y", names=stepped)
        if below < len(named) and _same_title(plot, "x", panels[below], panel):
            _bare(chart, "x", names=False)
    about = {"width": width, "fixed height": bool(plot.height), "notes": list(map(str, notes))}
    about |= {"footer": footer, "series": list(panels[0].legend.colours)}
    shared: dict[str, Any] = {"datasets": datasets, "usermeta": about, "config": _CONFIG}
    # A notebook shows the footer as a subtitle. A saved picture has it beneath, to fit its width.
    lines = about["subtitle"] = _wrapped(footer, width / _POINTS_A_PIXEL)
    heading = partial(alt.TitleParams, anchor="middle", subtitle=lines, subtitleColor="#555")
    if len(named) == 1 and not (plot.title and panels[0].title):
        shared |= {key: named[0][key] for key in ("layer", "data", "resolve", "width", "height")}
        return _OnePanel(title=heading(plot.title or panels[0].title or " "), **shared)
    title = heading(plot.title or " ", frame="bounds")
    return _Panels(concat=named, columns=across, title=title, **shared)


def save(chart: PrintedChart, files: Sequence[Path]) -> None:
    """Draw once, and write each file in the format that its name gives."""
    for file in files:
        if _suffix(file) not in export.SUFFIXES:
            raise InputError(f"{file} must end in .pdf, .svg or .png.")
    found = pictures(chart, [_suffix(file) for file in files])
    for file in files:
        _write(file, found[_suffix(file)])


def pictures(
    chart: PrintedChart, suffixes: Sequence[str], width: Length | None = None
) -> dict[str, bytes]:
    """The panels shrink or grow to fill the width. The type shrinks only if they cannot."""
    spec, about = chart.to_dict(validate=False), chart.usermeta
    title = spec.get("title")
    if isinstance(title, dict) and title.get("subtitle") == about["subtitle"]:
        del title["subtitle"]
        if title["text"] == " ":  # Vega shows no subtitle without some title
            del spec["title"]
    printed = about["width"] if width is None else points(width)
    wanted, parts = printed / _POINTS_A_PIXEL, spec.get("concat", [spec])
    for legend in _legends(parts):
        legend["columns"] = _legend_columns(about["series"], wanted - 40)
    for _ in range(4):
        svg = export.drawn(spec)
        spare = (wanted - export.size(svg)[0]) / spec.get("columns", 1)
        size = max(math.floor(parts[0]["width"] + spare), _LEAST_PANEL)
        if size == parts[0]["width"]:
            break
        for part in parts:
            part["width"] = size
            if not about["fixed height"] and not isinstance(part["height"], dict):
                part["height"] = _height(size)
    drawn = export.size(svg)[0]
    if _TYPE * printed / drawn < _LEAST_POINTS:
        raise InputError(
            f"At {printed / 72:.3g}in the figure's type would be below {_LEAST_POINTS} pt. Make it "
            f"{drawn * _POINTS_A_PIXEL / 72:.2g}in wide, or use shorter names or a smaller --wrap."
        )
    svg = export.with_footer(svg, _wrapped(about["footer"], drawn), _TYPE - 1)
    return {suffix: export.converted(svg, suffix, printed) for suffix in suffixes}


def _wrapped(footer: str, width: float) -> list[str]:
    return textwrap.wrap(footer, int(width / (_LETTER - 0.5)))


def _legend_columns(series: Sequence[str], room: float) -> int:
    """As many as fit. Entries fill the rows, and a column is as wide as its longest."""

    def width(columns: int) -> float:
        return sum(max(map(len, series[i::columns])) * _LETTER + 32 for i in range(columns))

    most = max((n for n in range(1, len(series) + 1) if width(n) <= room), default=1)
    even = math.ceil(len(series) / math.ceil(len(series) / most))
    return even if width(even) <= room else most


def _height(width: float) -> int:
    return round(min(max(0.62 * width, 80), 220))


def _same_series(first: Panel, second: Panel) -> bool:
    return [m.label for m in first.members] == [m.label for m in second.members]


def _same_title(plot: PlotRequest, axis: str, first: Panel, second: Panel) -> bool:
    """Whether an axis has the same title in two panels."""
    return first.metric == second.metric or axis != plot.value_axis


def _bare(chart: Any, axis: str, *, names: bool) -> None:
    """Take away an axis's title, or its `names`."""
    for _, channel in axes.channels(chart, axis):
        channel["title"] = None
        if names:
            channel["axis"] = alt.Axis(labels=False, ticks=False, grid=True)


def _legends(part: Any) -> Iterator[dict[str, Any]]:
    if isinstance(part, dict):
        if isinstance(part.get("legend"), dict) and "field" in part:
            yield part["legend"]
        part = [value for key, value in part.items() if key != "datasets"]
    for each in part if isinstance(part, list) else ():
        yield from _legends(each)


def _suffix(file: Path) -> str:
    return file.suffix.lower().removeprefix(".")


def _write(file: Path, data: bytes) -> None:
    with writing(file):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
