"""A chart as files."""

import io
import json
import zipfile
from typing import Any

import altair as alt
import pandas as pd

from ...core.basics import formats

Chart = alt.Chart | alt.LayerChart

# Unicode has a picture of each control character, from U+2400.
_SIGNS = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n\r"}
_SIGNS |= dict.fromkeys([0xFFFE, 0xFFFF], 0xFFFD)


def pictures(chart: Chart, width: int) -> dict[str, bytes]:
    """A chart as SVG, PDF and PNG, by suffix."""
    import vl_convert

    spec = _drawable(_spec(chart, width))
    return {
        "svg": vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]).encode(),
        "pdf": vl_convert.vegalite_to_pdf(spec, allowed_base_urls=[]),
        "png": vl_convert.vegalite_to_png(spec, scale=2, allowed_base_urls=[]),
    }


def archive(chart: Chart, width: int = 640) -> bytes:
    """A zip of the pictures, the Vega-Lite source, and each layer's data, the largest first."""
    spec = _spec(chart, width)
    files = {f"chart.{suffix}": data for suffix, data in pictures(chart, width).items()}
    files["chart.vl.json"] = json.dumps(spec).encode()
    layers = sorted(filter(None, spec.get("datasets", {}).values()), key=len, reverse=True)
    for index, rows in enumerate(layers):
        text = formats.to_csv(list(rows[0]), [list(row.values()) for row in rows])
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
    """With the rows put in here, since Streamlit swaps Altair's global way of doing that."""
    datasets: dict[str, Any] = {}
    names: dict[int, str] = {}

    def named(part: Any) -> Any:
        part = part.copy(deep=False)
        if isinstance(frame := part.data, pd.DataFrame):
            name = names.setdefault(id(frame), f"rows-{len(names)}")
            datasets[name] = alt.utils.data.to_values(frame)["values"]
            part.data = alt.NamedData(name=name)
        if isinstance(part, alt.LayerChart):
            part.layer = list(map(named, part.layer))
        return part

    return named(chart).properties(width=width).to_dict() | {"datasets": datasets}
