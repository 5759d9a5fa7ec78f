"""A chart as a page shows it: at whatever width the window has, and with marks that open."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from ...core.basics.hashing import digest
from . import export

# The widths of a letter of a legend, and of an entry's symbol and gaps, in pixels.
_LETTER, _SYMBOL = 7, 36
# Vega measures the axes before a resize changes their ticks. The y labels may then gain a point
# and a digit, and the x axis a label that is centred on its very end.
_PADDING = {"left": 12, "right": 20}


def spec(
    chart: export.Chart, opens: Callable[[str], str] | None = None, *, legend: bool = True
) -> dict[str, Any]:
    """Vega-Lite source, with data frames as its datasets.

    With `opens`, a mark of a unit gets a `link`, which navigation.js follows on a click.
    """

    def prepared(frame: pd.DataFrame) -> tuple[str, pd.DataFrame]:
        if opens and "unit" in frame:
            frame = frame.assign(link=frame["unit"].map(opens))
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
    return found | {"datasets": frames, "padding": _PADDING}


def _fitted(channel: dict[str, Any]) -> dict[str, Any]:
    """A legend above the chart takes as many columns as the chart's width has room for."""
    key = channel["legend"]
    if key.get("orient") != "top":
        return key
    longest = max(len(str(name)) for name in channel["scale"]["domain"] or [""])
    entry = min(_LETTER * longest, key.get("labelLimit", 160)) + _SYMBOL
    room = "(containerSize()[0] - 70 + 0 * width)"  # naming `width` has it worked out on a resize
    return key | {"columns": {"expr": f"max(1, floor({room} / {entry}))"}}
