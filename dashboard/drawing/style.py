"""One look for every chart."""

import textwrap
import zlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import altair as alt
import numpy as np
import pandas as pd

# Six of Okabe and Ito's colours, which colour-blind readers can tell apart, and a violet.
# None is too dark for a dark page, or too pale for a white one.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#8877EE")
GREY = "#8C8C8C"
# For thin marks and small text, which the palette's blue leaves too faint on a dark page.
BLUE = "#2589CC"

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


@dataclass(frozen=True)
class Legend:
    """The colour of each series, which all the panels of a figure share. Oracles are grey."""

    colours: dict[str, str]
    oracles: set[str]

    @classmethod
    def in_turn(cls, oracles: Mapping[str, bool], places: Mapping[str, int] | None = None) -> Self:
        """`oracles` says of each name whether it is one. A name has its place's colour, if free."""
        found, used, places = dict.fromkeys(oracles, GREY), Counter[str](), places or {}
        for name in sorted((n for n in oracles if not oracles[n]), key=lambda n: n not in places):
            first = PALETTE[places.get(name, 0) % len(PALETTE)]
            found[name] = min([first, *PALETTE], key=used.__getitem__)
            used[found[name]] += 1
        return cls(found, {name for name in oracles if oracles[name]})

    @classmethod
    def fixed(
        cls, names: Sequence[str], grey: Collection[str], methods: Mapping[str, str] | None = None
    ) -> Self:
        """Each method in the colour that it has on every page. `methods` has those behind names."""
        behind = {name: (methods or {}).get(name, name) for name in names if name not in grey}
        found = shades([each for each in dict.fromkeys(behind.values()) if not is_reference(each)])
        return cls(
            {name: found.get(behind[name], GREY) if name in behind else GREY for name in names},
            set(grey),
        )

    def colour(
        self, field: str, *, shown: bool = True, columns: int = 0, lines: bool = False
    ) -> alt.Color:
        """The channel for a column that holds these names."""
        look: Any = {"symbolType": "stroke", "symbolStrokeWidth": 2.5, "symbolSize": 260}
        look = (look if lines else {}) | {"symbolOpacity": 1, "columns": columns}
        key = alt.Legend(title=None, orient="top", labelLimit=320, **look)
        palette = alt.Scale(domain=list(self.colours), range=list(self.colours.values()))
        return alt.Color(
            f"{field}:N", scale=palette, legend=key if shown and any(self.colours) else None
        )

    def dash_lengths(self) -> list[int]:
        """Dashes mark oracles, and tell apart lines of one colour. A solid line has 0."""
        lengths, seen = [], Counter[str]()
        for name, colour in self.colours.items():
            lengths.append(max(3 * (seen[colour] + (name in self.oracles)) - 1, 0))
            seen[colour] += 1
        return lengths

    def dashes(self, colour: alt.Color) -> list[alt.StrokeDash]:
        """The channel that goes with that of `colour`, unless all lines can be solid."""
        if not any(lengths := self.dash_lengths()):
            return []
        patterns = [[length, 3] if length else [1, 0] for length in lengths]
        by_name = alt.Scale(domain=list(self.colours), range=patterns)
        return [alt.StrokeDash(colour["shorthand"], scale=by_name, legend=colour["legend"])]


def widths(frame: pd.DataFrame, own: np.ndarray) -> tuple[pd.DataFrame, Any]:
    """The rows of some lines, and their width. The user's `own` model's are wide, and lie beneath.

    A model often agrees with a baseline, and then both still show.
    """
    if own.all() or not own.any():
        return frame, 1.8
    frame = frame.assign(own=own).sort_values("own", ascending=False, kind="stable")
    return frame, alt.ExprRef("datum.own ? 4.5 : 1.5")


def caption(text: str) -> alt.TitleParams:
    """A small note in the corner."""
    return alt.TitleParams(
        text, anchor="end", orient="bottom", fontSize=11, fontWeight="normal", color=GREY
    )


def tooltips(*columns: str, digits: str = ".4g") -> list[Any]:
    """The entries of a tooltip for some columns of numbers."""
    return [alt.Tooltip(f"{each}:Q", format=digits) for each in columns]


def name_tooltips(*columns: str) -> list[Any]:
    """The same for columns of names. Altair would search its schema for each plain string."""
    return [alt.Tooltip(f"{each}:N") for each in columns]


def lines_of(title: str, width: int = 56) -> list[str]:
    """An axis's title, which may be on several lines."""
    return [part for line in title.split("\n") for part in textwrap.wrap(line, width)]


def scale(log: bool) -> alt.Scale:
    """Fitted to the data, with room for the marks at its ends."""
    return alt.Scale(type="log" if log else "linear", zero=False, nice=False, padding=14)
