"""An experiment's declared plots as charts and films, the same on its page and in a report."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd
from sqlalchemy import Connection

from ...core.analysis.curves import evenly
from ...core.analysis.requests.plot import PlotRequest
from ...core.analysis.requests.spelling import only
from ...core.analysis.variants import Row
from ...core.analysis.verdicts import Review
from ...db.read import study_results
from . import on_page
from .pictures import fusion, occlusion, sensors, spring
from .pictures.scene import Choices, Drawn, Film, Scene
from .rollouts import rollouts

_PICTURES: dict[str, Callable[[Scene], Iterator[Drawn | Film | str]]] = {
    "rollouts": rollouts,
    "behind-the-band": occlusion.behind_the_band,
    "beliefs": fusion.beliefs,
    "blindness": fusion.blindness,
    "by-quantity": fusion.by_quantity,
    "distances": sensors.distances,
    "responses": sensors.responses,
    "trajectories": spring.trajectories,
}
_KINDS = {"seeds": "seeds", "sweep": "sweep", "units": "unit-rows", "each-unit": "units"}
_MOST_PARTS, _MOST_COUNTS = 3, 30


def figures(connection: Connection, review: Review) -> Iterator[tuple[Scene, Drawn | Film]]:
    """Every plot of a config that has results, with the first of each choice.

    A plot gives its first few charts, or where it has many conditions, that of them all together.
    """
    for index, plot in enumerate(review.plots):
        scene = Scene(connection, review, plot, index, Choices())
        found = conditions(scene)
        if len(found) > _MOST_PARTS:
            found = [""] if "" in found else found[:_MOST_PARTS]
        drawings = list(draw(scene, found))
        yield from ((scene, each) for each in drawings if isinstance(each, Film))
        yield from [(scene, each) for each in drawings if isinstance(each, Drawn)][:_MOST_PARTS]


def conditions(scene: Scene) -> list[str]:
    """Those that each have a chart of the plot's metric, unless it draws some together."""
    return [] if scene.plot.conditions else sorted({row["condition"] for row in _rows(scene)})


def draw(scene: Scene, chosen: Sequence[str]) -> Iterator[Drawn | Film | str]:
    """A chart for each chosen condition, or a picture. A config may have nothing for it to draw."""
    plot = scene.plot
    if plot.kind in _PICTURES:
        if not plot.artifact or any(map(scene.kept, scene.runs.values())):
            yield from _PICTURES[plot.kind](scene)
        return
    rows = _rows(scene)
    for together in [plot.conditions] if plot.conditions else [[each] for each in chosen]:
        if shown := [row for row in rows if row["condition"] in together]:
            yield from _charts(scene, shown, together[0] if len(together) == 1 else "")


def _rows(scene: Scene) -> list[Row]:
    """The results, or the unit results, that a plot is of."""
    plot = scene.plot
    match: Row = {"metric": plot.metric, "split": plot.split, "axis": plot.axis}
    match |= {} if plot.kind == "sweep" and not plot.across else {"level": plot.level}
    found = scene.variant
    if plot.of_units:
        (found,) = study_results.with_results(scene.connection, [found], units=True, **match)
    rows = (row for row in found.results if match.items() <= row.items())
    return [row for row in rows if not plot.methods or row["method"] in plot.methods]


def _charts(scene: Scene, rows: Sequence[Row], part: str) -> Iterator[Drawn]:
    """Ask for these rows as a command would, and draw that."""
    plot: Any = scene.plot
    sweep, variants = plot.kind == "sweep", [variant := scene.variant]
    if plot.across:
        variants = study_results.peers(scene.connection, variant, variant.config, [plot.across])
    keys = ["split", "condition", "axis", *(["method"] if plot.methods else [])]
    keys += ["level"] if plot.level is not None else []
    axis = "x" if plot.kind in ("seeds", "units") else "y"
    log = "xy" if sweep and isinstance(variant.keys.get(plot.across), int) else axis
    options: Any = {
        "kind": _KINDS[plot.kind],
        "log": log if plot.log and plot.tolerance is None else None,
        f"{axis}label": " · ".join(filter(None, [plot.label, part])) if plot.label else None,
    }
    options |= {"x": plot.across or plot.axis, "band": "range"} if sweep else {}
    request = PlotRequest(
        metric=[plot.metric],
        where=only(rows, keys),
        color=["method"],
        order=[each for each in scene.methods if any(row["method"] == each for row in rows)],
        reference=plot.reference,
        tolerance=plot.tolerance,
        **options,
    )
    note = _counts(rows) if sweep and not plot.across else ""
    for each in on_page.charts(scene.connection, request, variants):
        yield Drawn(each.chart, each.values, each.request, part, note=note)


def _counts(rows: Sequence[Row]) -> str:
    """How many values stand behind each point of a sweep, if that varies along it."""
    sizes = pd.DataFrame(rows).groupby(["level", "method"])["n"].sum()
    if sizes.groupby("method").nunique().max() < 2:
        return ""
    ends = sizes.groupby("level").agg(["min", "max"])
    counts = [
        f"{level:g}: {least:,}" + (f" to {most:,}" if most > least else "")
        for level, least, most in ends.iloc[evenly(len(ends), _MOST_COUNTS)].itertuples()
    ]
    return f"n at each {rows[0]['axis']}, over all seeds. {' · '.join(counts)}"
