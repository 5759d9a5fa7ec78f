"""The charts of `fusion`."""

from collections.abc import Mapping, Sequence

import altair as alt
import numpy as np
import pandas as pd

from ....core.numerics.arrays import Array
from ..style import caption, colours

# The radius that holds 90% of a standard normal in two dimensions.
_RADIUS = np.sqrt(-2 * np.log(0.1))


def ellipse(mean: Array, covariance: Array) -> Array:
    """Points (point, 2) round the 90% region of a two-dimensional Gaussian."""
    angles = np.linspace(0, 2 * np.pi, 73)
    variances, directions = np.linalg.eigh(covariance)
    circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return mean + _RADIUS * (circle * np.sqrt(variances.clip(0))) @ directions.T


def beliefs(
    found: Mapping[str, Mapping[str, Array]], truth: Array, pair: Sequence[int], source: str
) -> alt.LayerChart:
    """Each method's mean and, if it has a covariance, its 90% region, in two of the coordinates."""
    pair, names = list(pair), [*found, "true coordinate"]
    centres = [*(each["mean"][pair] for each in found.values()), truth[pair]]
    points = pd.DataFrame(centres, columns=["x", "y"]).assign(method=names)
    x, y = (
        alt.X("x:Q", title=f"coordinate {pair[0] + 1}"),
        alt.Y("y:Q", title=f"coordinate {pair[1] + 1}"),
    )
    colour = colours("method", names, grey=names[-1:])
    layers = []
    for name, each in found.items():
        if "covariance" in each and np.isfinite(each["covariance"]).all():
            ring = pd.DataFrame(
                ellipse(each["mean"][pair], each["covariance"][np.ix_(pair, pair)]),
                columns=["x", "y"],
            )
            outline = alt.Chart(ring.assign(method=name).reset_index()).mark_line(strokeWidth=1.6)
            layers.append(outline.encode(x, y, colour, order="index:Q"))
    tooltip = ["method:N", alt.Tooltip("x:Q", format=".3f"), alt.Tooltip("y:Q", format=".3f")]
    for rows, shape, size in ((points[:-1], "circle", 50), (points[-1:], "cross", 150)):
        marks = alt.Chart(rows).mark_point(filled=True, opacity=1, shape=shape, size=size)
        layers.append(marks.encode(x, y, colour, tooltip=tooltip))
    return alt.LayerChart(layer=layers, height=460, title=caption(source))
