"""What each sensor cannot see, on episodes and on the spring, and what it believes there."""

import itertools
from collections.abc import Iterator

import altair as alt
import numpy as np
import pandas as pd

from ....core.analysis.summary import samples, summarise
from ....core.basics.formats import rounded
from ....core.harness.branches.config import AVERAGED, MISMATCHED, POPULATION
from ....core.numerics.arrays import Array, section
from ....core.replications.belief_fusion.config import SENSORS
from ..style import Legend, caption, tooltips
from .scene import Drawn, Scene

_BELIEVERS = (*SENSORS, "fused")
# The radius that holds 90% of a standard normal in two dimensions.
_RADIUS = np.sqrt(-2 * np.log(0.1))
_BLUES = alt.Scale(range=["#FFFFFF", "#9ECAE1"], interpolate="rgb")
_TOLD = alt.Scale(domain=[0, 1], range=["#9ECAE1", "#FFFFFF"], interpolate="rgb", clamp=True)


def by_quantity(scene: Scene) -> Iterator[Drawn]:
    """Each branch's error in each quantity, as a grid of numbers, at the first and last steps."""
    plot, controls = scene.plot, (f"/{AVERAGED}", f"/{MISMATCHED}")
    of_plot = {"metric": plot.metric, "split": plot.split}
    found = samples([scene.variant.keeping(lambda row: of_plot.items() <= row.items())])
    cells = [
        (each["level"], each["method"], each["condition"], summarise([each]).value)
        for each in found
        if each["condition"] and each["method"] != POPULATION
        if not each["method"].endswith(controls)
    ]
    every = pd.DataFrame(cells, columns=["level", "method", "quantity", "value"])
    every["text"] = every["value"].map(rounded)
    every["method"] = every["method"].map({m: scene.label(m) for m in set(every["method"])})
    ends = every[every["level"].isin([every["level"].min(), every["level"].max()])]
    axis = alt.Axis(orient="top", labelAngle=0, labelExpr="split(datum.label, '/')")
    columns, rows = alt.X("method:N", title=None, axis=axis), alt.Y("quantity:N", title=None)
    for level, frame in ends.groupby("level"):
        part = f"{plot.axis} {level:g}"
        about = f"{plot.metric} at {part}, mean over seeds · {scene.source}"
        yield Drawn(_grid(frame, columns, rows, _TOLD, about), frame["value"], part=part)


def _grid(
    cells: pd.DataFrame, columns: alt.X, rows: alt.Y, shades: alt.Scale, about: str
) -> alt.LayerChart:
    """Each cell's `text`, on the shade of its `value`."""
    grid = alt.Chart(cells).encode(columns, rows)
    numbers = grid.mark_text(fontSize=14, color="black").encode(text="text:N")
    layers = [grid.mark_rect().encode(alt.Color("value:Q", scale=shades, legend=None)), numbers]
    return alt.LayerChart(layer=layers, height=alt.Step(34), title=caption(about))


def blindness(scene: Scene) -> Iterator[Drawn]:
    """How much each sensor's record changes with each parameter, as a grid of numbers."""
    results = pd.DataFrame(scene.variant.results)
    sensors = results["metric"].map({f"{name}_sensitivity": name for name in _BELIEVERS})
    cells = results.assign(sensor=sensors).groupby(["sensor", "condition"])["value"].max()
    frame = cells.reset_index().assign(text=[rounded(v) if v else "blind" for v in cells])
    columns = alt.X("condition:N", title=None, axis=alt.Axis(orient="top", labelAngle=0))
    rows = alt.Y("sensor:N", title=None, sort=list(_BELIEVERS))
    chart = _grid(frame, columns, rows, _BLUES, scene.source)
    errors = results["value"][results["metric"] == "zero_relative_mse"]
    fails = (errors > scene.variant.keys["executor.gate"]).any()
    warning = "The frozen executor fails the gate, so the errors say little about the sensors."
    yield Drawn(chart, warning=warning if fails else "")


def ellipse(mean: Array, covariance: Array) -> Array:
    """Points (point, 2) round the 90% region of a two-dimensional Gaussian."""
    angles = np.linspace(0, 2 * np.pi, 73)
    variances, directions = np.linalg.eigh(covariance)
    circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return mean + _RADIUS * (circle * np.sqrt(variances.clip(0))) @ directions.T


def beliefs(scene: Scene) -> Iterator[Drawn]:
    """Each method's mean and, if it has a covariance, its 90% region, in two of the coordinates."""
    stored = scene.bundle(scene.chosen_run())
    entities = stored.labels["entities"]
    row = entities.index(scene.choices.choose("Entity", "entity", entities))
    truth = stored.arrays["truth"][row]
    every = [*itertools.combinations(range(len(truth)), 2)] or [(0, 0)]
    pairs = {f"{a + 1} and {b + 1}": [a, b] for a, b in every}
    pair = pairs[scene.choices.choose("Coordinates", "coordinates", list(pairs))]
    found = {m: {name: a[row] for name, a in section(stored.arrays, m).items()} for m in _BELIEVERS}
    names = [*found, "true coordinate"]
    centres = [*(each["mean"][pair] for each in found.values()), truth[pair]]
    points = pd.DataFrame(centres, columns=["x", "y"]).assign(method=names)
    x, y = (
        alt.X("x:Q", title=f"coordinate {pair[0] + 1}"),
        alt.Y("y:Q", title=f"coordinate {pair[1] + 1}"),
    )
    colour = Legend.fixed(names, grey=names[-1:]).colour("method")
    layers = []
    for name, each in found.items():
        if "covariance" in each and np.isfinite(each["covariance"]).all():
            ring = pd.DataFrame(
                ellipse(each["mean"][pair], each["covariance"][np.ix_(pair, pair)]),
                columns=["x", "y"],
            )
            outline = alt.Chart(ring.assign(method=name).reset_index()).mark_line(strokeWidth=1.6)
            layers.append(outline.encode(x, y, colour, order="index:Q"))
    tooltip = ["method:N", *tooltips("x", "y", digits=".3f")]
    for rows, shape, size in ((points[:-1], "circle", 50), (points[-1:], "cross", 150)):
        marks = alt.Chart(rows).mark_point(filled=True, opacity=1, shape=shape, size=size)
        layers.append(marks.encode(x, y, colour, tooltip=tooltip))
    yield Drawn(alt.LayerChart(layer=layers, height=460, title=caption(scene.source)), points["x"])
