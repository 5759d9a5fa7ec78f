"""The mass, spring, dashpot and slider in motion, as an SVG that animates without a script."""

import numpy as np

from ....core.numerics.arrays import Array
from ..style import GREY

_WIDTH, _HEIGHT = 520, 150
_TRAVEL_PIXELS = 62
_PAUSE_SECONDS = 1.0


def apparatus(states: Array, forces: Array, step_s: float, reach: float, colour: str) -> str:
    """Loop over `states` (frame, 3) in real time, with the largest displacement at `reach`."""
    hold = round(_PAUSE_SECONDS / step_s)
    x, _, slider = np.pad(states, ((0, hold), (0, 0)), "edge").T * _TRAVEL_PIXELS / reach
    push = np.pad(forces, (0, len(x) - len(forces))) / np.abs(forces).max(initial=1e-9)
    timing = f'dur="{len(x) * step_s:.2f}s" repeatCount="indefinite"'

    def moving(shapes: str, offsets: Array) -> str:
        values = ";".join(f"{offset:.1f}" for offset in offsets)
        shift = f'attributeName="transform" type="translate" values="{values}"'
        return f"<g>{shapes}<animateTransform {shift} {timing}/></g>"

    def changing(frames: list[str], style: str) -> str:
        animation = f'<animate attributeName="d" values="{";".join(frames)}" {timing}/>'
        return f'<path d="{frames[0]}" {style}>{animation}</path>'

    def coil(left: float, right: float) -> str:
        heights = [45, 45, *[33, 57] * 5, 45, 45]
        places = np.linspace(left, right, len(heights))
        return "M" + "L".join(
            f"{at:.1f} {height}" for at, height in zip(places, heights, strict=True)
        )

    def arrow(length: float) -> str:
        tip, barb = 40 * length, -8 * np.sign(length)
        return f"M365 14h{tip:.1f}l{barb} {-abs(barb) / 2}m0 {abs(barb)}l{-barb} {-abs(barb) / 2}"

    def label(text: str, at: int, height: int) -> str:
        return f'<text x="{at}" y="{height}" fill="{GREY}" stroke="none">{text}</text>'

    bold = f'stroke="{colour}" stroke-width="2.5"'
    parts = [
        '<path d="M10 20V125M10 56H190M10 100H70M215 88H70V112H215"/>',
        moving(
            f'<rect x="85" y="35" width="34" height="20" fill="{GREY}"/>{label("slider", 102, 28)}',
            slider,
        ),
        changing([coil(119 + p, 335 + at) for p, at in zip(slider, x, strict=True)], bold),
        moving(
            f'<path d="M365 112V132" stroke-dasharray="3 3"/>{label("rest position", 365, 146)}',
            slider,
        ),
        moving(
            f'<path d="M142 91V109M142 100H335"/>'
            f'<rect x="335" y="26" width="60" height="86" rx="4" fill="{colour}" stroke="none"/>'
            + changing([arrow(each) for each in push], bold),
            x,
        ),
        label("dashpot", 142, 130),
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" '
        f'viewBox="0 0 {_WIDTH} {_HEIGHT}" fill="none" stroke="{GREY}" stroke-width="1.5" '
        f'stroke-linejoin="round" font-family="sans-serif" font-size="13" text-anchor="middle">'
        f"{''.join(parts)}</svg>"
    )
