"""One look for every chart."""

import itertools
import math
import textwrap
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import altair as alt
import numpy as np
import pandas as pd

# Six of Okabe and Ito's colours, which colour-blind readers can tell apart, and a violet.
# None is too dark for a dark page, or too pale for a white one.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#8877EE")
GREY = "#8C8C8C"

Drawn = TypeVar("Drawn", alt.Chart, alt.LayerChart)

# The built-in methods, by their place in the palette. Those that meet in a chart differ.
_FIXED = {
    name: place
    for place, names in enumerate(
        [
            "audio shared-step decay linear linear-free observational",
            "accel whole-program hysteresis nonlinear constant-velocity linear-damped randomised",
            "machine shared-step-responses fused learned/linear kalman no-change cross-sensor",
            "mismatched learned/nonlinear learned shared-ode",
            "walls-and-actions coordinates averaged",
            "last-seen vibro",
            "one-compiler",
        ]
    )
    for name in names.split()
}


def is_reference(method: str) -> bool:
    """Whether it is only there to measure the others against."""
    return method in ("prior", "population", "query-only") or method.endswith("-control")


def shades(names: Sequence[str]) -> dict[str, str]:
    """A name always has the same colour, unless another in the same chart has that one too."""
    places = {name: _FIXED[name] for name in names if name in _FIXED}
    wanted = {name: zlib.crc32(name.encode()) for name in sorted(set(names) - set(places))}
    for name, start in wanted.items():
        # The last three are tried first, since built-in methods hardly use them.
        order = [4 + (start + step) % 3 for step in range(3)] + [(start + s) % 4 for s in range(4)]
        taken = list(places.values())
        places[name] = min(order, key=taken.count)
    return {name: PALETTE[place] for name, place in places.items()}


def colours(
    field: str,
    names: Sequence[str],
    grey: Sequence[str] = (),
    *,
    legend: bool = True,
    columns: int = 0,
    methods: Mapping[str, str] | None = None,
) -> alt.Color:
    """Those in `grey` are oracles or references. `methods` gives the method behind a label."""
    coloured = [name for name in names if name not in grey and not is_reference(name)]
    behind = {name: (methods or {}).get(name, name) for name in coloured}
    found = shades(list(behind.values()))
    palette = [found[behind[name]] if name in behind else GREY for name in names]
    key = (
        alt.Legend(title=None, orient="top", labelLimit=320, symbolOpacity=1, columns=columns)
        if legend
        else None
    )
    return alt.Color(f"{field}:N", scale=alt.Scale(domain=list(names), range=palette), legend=key)


def in_turn(names: Iterable[str]) -> dict[str, str]:
    """The palette's colours, one after another."""
    return dict(zip(dict.fromkeys(names), itertools.cycle(PALETTE), strict=False))


def recoloured(chart: Drawn, palette: Mapping[str, str], oracles: Sequence[str] = ()) -> Drawn:
    """A chart with these colours for its series, so that several charts can share them."""
    for layer in chart.layer if isinstance(chart, alt.LayerChart) else [chart]:
        if (colour := layer.encoding.color) is alt.Undefined:
            continue
        names = colour["scale"].domain
        colour["scale"] = alt.Scale(domain=names, range=[palette[name] for name in names])
        if layer.mark.type == "line":
            patterns = dashes(colour, oracles)
            layer.encoding.strokeDash = patterns[0] if patterns else alt.Undefined
    return chart


def dashes(colour: alt.Color, oracles: Sequence[str] = ()) -> list[alt.StrokeDash]:
    """Dashes for oracles, and to tell apart lines of one colour. Empty if all can be solid."""
    names, palette = colour["scale"].domain, colour["scale"].range
    kinds = [palette[:i].count(palette[i]) + (name in oracles) for i, name in enumerate(names)]
    patterns = alt.Scale(domain=names, range=[[3 * k - 1, 3] if k else [1, 0] for k in kinds])
    field, legend = colour["shorthand"], colour["legend"]
    return [alt.StrokeDash(field, scale=patterns, legend=legend)] if any(kinds) else []


def caption(text: str) -> alt.TitleParams:
    """A small note in the corner."""
    return alt.TitleParams(
        text, anchor="end", orient="bottom", fontSize=11, fontWeight="normal", color=GREY
    )


def lines_of(title: str, width: int = 56) -> list[str]:
    """An axis's title, which may be on several lines."""
    return [part for line in title.split("\n") for part in textwrap.wrap(line, width)]


def scale(log: bool) -> alt.Scale:
    """Fitted to the data, with room for the marks at its ends."""
    return alt.Scale(type="log" if log else "linear", zero=False, nice=False, padding=14)


def value_axis(frame: pd.DataFrame, log: bool | None, ticks: int) -> dict[str, Any]:
    """The scale and axis for the column value. With `log` None, one that suits every label.

    That is linear, unless one label's values would flatten the others' to 0. Then it is linear
    only near 0, and logarithmic beyond.
    """
    plain = {"scale": scale(bool(log)), "axis": alt.Axis(tickCount=ticks)}
    sizes = frame["value"].abs().where(np.isfinite).groupby(frame["label"].to_numpy()).max()
    sizes = sizes[sizes > 1e-9]
    if log is not None or sizes.empty:
        return plain
    if sizes.max() < 100 * (usual := sizes.quantile(0.5, interpolation="lower")):
        return plain
    least, most = math.floor(math.log10(usual)) - 1, math.ceil(math.log10(sizes.max()))
    powers = [10.0**n for n in range(least, min(most, 308) + 1, math.ceil((most - least) / ticks))]
    values = [0, *powers, *(-power for power in powers)]
    return {
        "scale": alt.Scale(type="symlog", constant=10.0**least, nice=False, padding=14, zero=True),
        "axis": alt.Axis(values=values, format=".3~g", labelOverlap="greedy"),
    }
