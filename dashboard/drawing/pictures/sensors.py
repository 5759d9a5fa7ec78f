"""Whether two sensors agree: on every test entity, and on one entity's response."""

from collections.abc import Iterator, Sequence

import altair as alt
import numpy as np
import pandas as pd

from ....core.analysis import labels
from ....core.analysis.requests.plot import PlotRequest
from ....core.analysis.requests.spelling import only, scoped
from ....core.experiments.sensor_consistency.config import ASSIGNMENTS, OWN_PREDICTIONS
from ....db.read import study_results
from ..marks.lines import lines
from ..style import GREY, PALETTE, caption, scale, tooltips
from .scene import Drawn, Scene

_BUILT_IN = "cross-sensor"
_KINDS = {"same_distance": "same entity", "wrong_distance": "wrong entities"}


def distances(scene: Scene) -> Iterator[Drawn]:
    """Each entity's distance to itself and to the others, ranked by the first."""
    compiler, run, panels = _compiler(scene), scene.chosen_run(), _panels(scene)
    match = {"run_id": run["run_id"], "method": compiler, "condition": panels}
    (found,) = study_results.with_results(
        scene.connection, [scene.variant], units=True, split=scene.plot.split, **match
    )
    rows = [row for row in found.results if row["metric"] in _KINDS]
    points = pd.DataFrame(rows, columns=["unit", "seed", "method", "metric", "value"])
    points["measure"] = list(map(labels.measure, rows))
    ranked = points[points["metric"] == "same_distance"].sort_values("value")["unit"].tolist()
    points = points[np.isfinite(points["value"]) & (points["value"] > 0)]
    base = alt.Chart(points.assign(kind=points["metric"].map(_KINDS)))
    x = alt.X(
        "unit:N",
        title=None,
        scale=alt.Scale(domain=ranked),
        axis=alt.Axis(labelAngle=-40, labelLimit=170, labelOverlap=len(ranked) > 60),
    )
    y = alt.Y(
        "value:Q",
        title="mean squared distance (standardised)",
        scale=scale(log=True),
        axis=alt.Axis(tickCount=5),
    )
    kinds = list(_KINDS.values())
    legend = alt.Legend(title=None, orient="top")
    marks = base.mark_point(filled=True, size=90, opacity=1).encode(
        x,
        y,
        alt.Color(
            "kind:N", scale=alt.Scale(domain=kinds, range=[PALETTE[2], PALETTE[5]]), legend=legend
        ),
        alt.Shape(
            "kind:N", scale=alt.Scale(domain=kinds, range=["circle", "triangle-up"]), legend=legend
        ),
        tooltip=[alt.Tooltip("unit:N", title="entity"), "kind:N", *tooltips("value")],
    )
    stems = base.mark_line(color=GREY, strokeWidth=1).encode(x, y, detail="unit:N")
    chart = alt.LayerChart(layer=[stems, marks], height=440, title=caption(scene.source))
    where = only(rows, ["method", "split", "condition"])
    asked = PlotRequest(metric=list(_KINDS), kind="units", where=where, color=["metric"], log="y")
    said = [*_left_out(scene), labels.not_drawn([row["value"] for row in rows], log=True)]
    yield Drawn(chart, (), scoped(asked, [scene.variant]), warning=" ".join(said).strip())


def responses(scene: Scene) -> Iterator[Drawn | str]:
    """What each sensor predicts of an entity's response to one query, and what was measured."""
    compiler, run = _compiler(scene), scene.chosen_run()
    # A prediction is of one assignment, even where the distances above are pooled.
    panels = _panels(scene) or _panels(scene, "assignment", ASSIGNMENTS)
    artifact = scene.plot.artifact if compiler == _BUILT_IN else OWN_PREDICTIONS
    if not scene.kept(run, artifact):
        yield "This run did not keep your compiler's predictions. A new one will."
        return
    stored, choose = scene.bundle(run, artifact), scene.choices.choose
    names, queries, features = (stored.labels[key] for key in ("entities", "queries", "features"))
    entity = other = choose("Entity", "entity", names)
    query = queries.index(choose("Bridge query", "query", queries))
    if scene.choices.flag("Swap in a wrong one", "swap"):
        other = choose("Wrong entity", "wrong", [name for name in names if name != entity])

    (first, second), row, column = stored.labels["sensors"], names.index(entity), names.index(other)
    series = {
        f"from {first}: {entity}": stored.arrays[f"predicted/{first}/{panels[0]}"][row],
        f"from {second}: {other}": stored.arrays[f"predicted/{second}/{panels[1]}"][column],
        f"measured: {entity}": stored.arrays["measured"][row],
    }
    along = {"x": range(len(features)), "feature": features}
    parts = [{"series": name, **along, "y": each[query]} for name, each in series.items()]
    axes = ("feature", f"{stored.labels['target']} response (standardised)")
    sensors = dict(zip(series, (first, second), strict=False))
    chart = lines(parts, axes, scene.source, grey=list(series)[-1:], methods=sensors)
    whose = "the built-in compiler" if compiler == _BUILT_IN else scene.label(compiler)
    note = (
        f"By {whose}, with {_assignment(scene, panels)}. Distance between the two predictions, "
        f"over all queries: {stored.arrays[f'distances/{panels}'][row, column]:.3g}"
    )
    yield Drawn(chart, [each["y"] for each in parts], note=note)


def _compiler(scene: Scene) -> str:
    """The user's comes first, if there is one."""
    measured = {row["method"] for row in scene.variant.results if row["metric"] in _KINDS}
    names = {each: scene.label(each) for each in measured - {_BUILT_IN}} | {_BUILT_IN: "built-in"}
    if len(names) == 1:
        return _BUILT_IN
    return scene.choices.choose("Compiler", "compiler", list(names), names.__getitem__)


def _panels(scene: Scene, key: str = "panels", options: Sequence[str] = ("", *ASSIGNMENTS)) -> str:
    return scene.choices.choose("Panels", key, options, lambda p: _assignment(scene, p))


def _assignment(scene: Scene, panels: str) -> str:
    read = zip(scene.variant.config["sensors"], panels, strict=False)
    return ", ".join(f"{sensor} on {panel}" for sensor, panel in read) or "both assignments, pooled"


def _left_out(scene: Scene) -> list[str]:
    most = pd.DataFrame(scene.variant.results).groupby("metric")["value"].max()
    return [
        f"{what.capitalize()} left out, for lack of recordings: {number:.0f}."
        for what in ("entities", "queries")
        if (number := most.get(f"{what}_left_out"))
    ]
