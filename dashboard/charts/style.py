"""One look for every chart."""

import textwrap
import zlib
from collections.abc import Mapping, Sequence

import altair as alt

# Six of Okabe and Ito's colours, which colour-blind readers can tell apart, and a violet.
# None is too dark for a dark page, or too pale for a white one.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#8877EE")
GREY = "#8C8C8C"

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


def lines_of(title: str, width: int = 80) -> list[str]:
    """An axis's title, which may be on several lines."""
    return [part for line in title.split("\n") for part in textwrap.wrap(line, width)]


def scale(log: bool) -> alt.Scale:
    """Fitted to the data, with room for the marks at its ends."""
    return alt.Scale(type="log" if log else "linear", zero=False, nice=False, padding=14)
