"""A chart as files."""

import io
import itertools
import json
import re
import textwrap
import zipfile
from collections.abc import Callable, Sequence
from typing import Any
from xml.etree import ElementTree

import altair as alt
import pandas as pd

from ...core.basics import formats

Chart = alt.Chart | alt.LayerChart
SUFFIXES = ("svg", "pdf", "png")

# The first comes with the renderer, and the next two have the same widths.
_FONT = "Liberation Sans, Arial, Helvetica, sans-serif"
# Unicode has a picture of each control character, from U+2400.
_SIGNS = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n\r"}
_SIGNS |= dict.fromkeys([0xFFFE, 0xFFFF], 0xFFFD)


def describe(chart: Chart, **parts: Callable[[], Any]) -> None:
    """Give a chart the `table` and the `notes` of its export, to be worked out only for that."""
    chart.usermeta = (chart.usermeta if isinstance(chart.usermeta, dict) else {}) | parts


def pictures(chart: Chart, width: int, footer: str = "") -> dict[str, bytes]:
    """A chart as SVG, PDF and PNG, by suffix. The `footer` says what it shows."""
    svg = drawn(_spec(chart, width))
    if footer:
        svg = with_footer(svg, textwrap.wrap(footer, int(size(svg)[0] / 6.5)), 11)
    return {suffix: converted(svg, suffix) for suffix in SUFFIXES}


def drawn(spec: dict[str, Any]) -> str:
    """A Vega-Lite chart as SVG, laid out in a font that the renderer brings with it."""
    import vl_convert

    spec = spec | {"config": {"font": _FONT} | spec.get("config", {})}
    return vl_convert.vegalite_to_svg(_drawable(spec), allowed_base_urls=[])


def size(svg: str) -> tuple[float, float]:
    """A picture's width and height, in its own pixels."""
    root = ElementTree.fromstring(svg)
    return float(root.attrib["width"]), float(root.attrib["height"])


def with_footer(svg: str, lines: Sequence[str], type_size: float) -> str:
    """The picture, made taller for some lines of small text beneath it."""
    width, height = size(svg)
    root = _parsed(svg)
    for line in lines:
        height += type_size + 2
        look = {"font-family": _FONT, "font-size": f"{type_size}px", "fill": "#555"}
        text = ElementTree.SubElement(root, "text", look | {"x": "2", "y": f"{height:g}"})
        text.text = _drawable(line)
    height += 4 if lines else 0
    root.attrib |= {"height": f"{height:g}", "viewBox": f"0 0 {width:g} {height:g}"}
    root[0].set("height", f"{height:g}")  # the background
    return ElementTree.tostring(root, encoding="unicode")


def converted(svg: str, suffix: str, points: float | None = None) -> bytes:
    """A file of one of the `SUFFIXES`. `points` is how wide it is to be when printed."""
    import vl_convert

    if points:
        width, height = size(svg)
        # The converter takes a pixel for a point, and a browser does not.
        unit = "pt" if suffix == "svg" else ""
        printed = f'width="{points:g}{unit}" height="{height * points / width:g}{unit}"'
        svg = re.sub(r'width="[\d.]+" height="[\d.]+"', printed, svg, count=1)
    if suffix == "pdf":
        return vl_convert.svg_to_pdf(svg)
    if suffix == "png":
        return vl_convert.svg_to_png(svg, ppi=300) if points else vl_convert.svg_to_png(svg, 2)
    return _with_text_lengths(svg).encode()


def with_rows(charts: Sequence[Chart]) -> tuple[list[Any], dict[str, Any]]:
    """The charts with names in place of their frames, and the rows under each name."""
    numbers = itertools.count()
    return with_named_data(
        charts, lambda frame: (f"rows-{next(numbers)}", alt.utils.data.to_values(frame)["values"])
    )


def with_named_data(
    charts: Sequence[Chart], convert: Callable[[pd.DataFrame], tuple[str, Any]]
) -> tuple[list[Any], dict[str, Any]]:
    """The charts with names in place of their frames, and by name what `convert` made of each.

    Streamlit swaps Altair's global way of doing that, and Altair's own stops at 5,000 rows.
    """
    converted: dict[int, tuple[str, Any]] = {}

    def named(part: Any) -> Any:
        part = part.copy(deep=False)
        part.usermeta = alt.Undefined
        if isinstance(frame := part.data, pd.DataFrame):
            if id(frame) not in converted:
                converted[id(frame)] = convert(frame)
            part.data = alt.NamedData(name=converted[id(frame)][0])
        if isinstance(part, alt.LayerChart):
            part.layer = list(map(named, part.layer))
        return part

    return list(map(named, charts)), dict(converted.values())


def archive(chart: Chart, footer: str = "", width: int = 640) -> bytes:
    """A zip of the pictures, the Vega-Lite source and the data.

    That is the chart's one table, or else each layer's rows, the largest first.
    """
    spec = _spec(chart, width)
    about = chart.usermeta if isinstance(chart.usermeta, dict) else {}
    footer = ". ".join(filter(None, [footer.removesuffix("."), about.get("notes", str)()]))
    files = {f"chart.{suffix}": data for suffix, data in pictures(chart, width, footer).items()}
    files["chart.vl.json"] = json.dumps(spec | {"description": footer}).encode()
    layers = [about["table"]()] if "table" in about else spec.get("datasets", {}).values()
    for index, rows in enumerate(sorted(filter(None, layers), key=len, reverse=True)):
        columns = list(dict.fromkeys(key for row in rows for key in row))
        text = formats.to_csv(columns, [list(map(row.get, columns)) for row in rows])
        files[f"data-{index + 1}.csv" if index else "data.csv"] = text.encode()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        for name, data in files.items():
            packed.writestr(name, data)
    return buffer.getvalue()


def _drawable(part: Any) -> Any:
    """The same, with a sign for each character that SVG forbids and the renderer dies on."""
    if isinstance(part, dict):
        return {_drawable(key): _drawable(value) for key, value in part.items()}
    if isinstance(part, list):
        return list(map(_drawable, part))
    return part.translate(_SIGNS) if isinstance(part, str) else part


def _spec(chart: Chart, width: int) -> dict[str, Any]:
    (named,), datasets = with_rows([chart])
    spec: dict[str, Any] = named.properties(width=width).to_dict()
    return spec | {"datasets": datasets}


def _with_text_lengths(svg: str) -> str:
    """Give each line of text the length that it was laid out with.

    A viewer that lacks the font then squeezes a wider one into the same room.
    """
    root = _parsed(svg)
    for parent in list(root.iter()):
        parent[:] = [line for child in parent for line in _lines(child)]
    texts = [each for each in root.iter("text") if (each.text or "").strip()]
    for text, length in zip(texts, _lengths(texts), strict=True):
        text.attrib |= {"textLength": f"{length:.2f}", "lengthAdjust": "spacingAndGlyphs"}
    return ElementTree.tostring(root, encoding="unicode")


def _parsed(svg: str) -> ElementTree.Element:
    """With bare tags, which HTML needs of an inline picture."""
    root = ElementTree.fromstring(svg)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    root.set("xmlns", "http://www.w3.org/2000/svg")
    return root


def _lines(element: ElementTree.Element) -> list[ElementTree.Element]:
    """A text of several lines as a text for each, since not every viewer stretches a tspan."""
    if element.tag != "text" or not len(element):
        return [element]
    lines, down = [], 0.0
    for span in element:
        down += float(span.get("dy", 0))
        lines.append(ElementTree.Element("text", element.attrib | {"y": f"{down:g}"}))
        lines[-1].text = span.text
    return lines


def _lengths(texts: Sequence[ElementTree.Element]) -> list[float]:
    """How wide the renderer takes each text to be. It draws a box around each, to be read off."""
    import vl_convert

    keys = ("font-family", "font-size", "font-weight", "font-style")
    rows = [{"text": each.text} | {key: each.get(key, "normal") for key in keys} for each in texts]
    look = {
        "text": {"field": "text"},
        "font": {"field": "font-family"},
        "fontSize": {"signal": "parseFloat(datum['font-size'])"},
        "fontWeight": {"field": "font-weight"},
        "fontStyle": {"field": "font-style"},
    }
    box = {"width": {"signal": "datum.bounds.x2 - datum.bounds.x1"}}
    marks = [
        {"type": "text", "name": "texts", "from": {"data": "rows"}, "encode": {"enter": look}},
        {"type": "rect", "from": {"data": "texts"}, "encode": {"enter": box}},
    ]
    spec = {"data": [{"name": "rows", "values": rows}], "marks": marks}
    scene = vl_convert.vega_to_scenegraph(spec, allowed_base_urls=[])["scenegraph"]
    return [item["width"] for item in scene["items"][0]["items"][1]["items"]]
