"""An experiment's declared plots as charts and films, the same on its page and in a report."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import altair as alt
import pandas as pd
from sqlalchemy import Connection

from ...core.analysis import labels
from ...core.analysis.curves import evenly
from ...core.analysis.requests.recipes import Recipe
from ...core.analysis.summary import samples
from ...core.analysis.variants import Row, Variant
from ...core.analysis.verdicts import Review
from ...core.contract.plots import Plot
from ...db.read import study_results
from .marks.seeds import along, seed_frame, seed_marks, unit_columns
from .pictures import fusion, occlusion, sensors, spring
from .pictures.scene import Choices, Drawn, Film, Scene
from .rollouts import rollouts
from .style import GREY

_PICTURES: dict[str, Callable[[Scene], Iterator[Drawn | Film | str]]] = {
    "rollouts": rollouts,
    "behind-the-band": occlusion.behind_the_band,
    "beliefs": fusion.beliefs,
    "blindness": fusion.blindness,
    "distances": sensors.distances,
    "responses": sensors.responses,
    "trajectories": spring.trajectories,
}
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
    if scene.plot.conditions or not scene.plot.metric:
        return []
    rows = _results(scene, scene.variant).results or (_units(scene) if scene.plot.of_units else [])
    return sorted({row["condition"] for row in rows})


def draw(scene: Scene, chosen: Sequence[str]) -> Iterator[Drawn | Film | str]:
    """A chart for each chosen condition, or a picture. A config may have nothing for it to draw."""
    plot = scene.plot
    if plot.kind in _PICTURES:
        if not plot.artifact or any(map(scene.kept, scene.runs.values())):
            yield from _PICTURES[plot.kind](scene)
    elif plot.metric:
        for together in [plot.conditions] if plot.conditions else [[each] for each in chosen]:
            yield from _chart(scene, together)


def _chart(scene: Scene, together: Sequence[str]) -> Iterator[Drawn]:
    plot: Any = scene.plot
    variant = scene.variant
    peers = [variant]
    if plot.across:
        peers = study_results.peers(scene.connection, variant, variant.config, [plot.across])
    found = samples([_results(scene, each) for each in peers])
    found = [s for s in found if s["condition"] in together and s["method"] in scene.methods]
    more = ["condition"] * (len(together) > 1) + [plot.across] * (plot.kind != "sweep")
    names = [
        " · ".join(filter(None, [labels.method(s.rows[0]), *(s[k] for k in more), s.ground]))
        for s in found
    ]
    frame = seed_frame(found, names)
    if plot.across and plot.kind == "sweep":
        frame["level"] = [s[plot.across] for s in found for _ in s.rows]
    if plot.of_units:
        units = [row for each in together for row in _units(scene, condition=each)]
        frame = _with_means([row for row in units if row["method"] in scene.methods], frame)
    if frame.empty:
        return
    frame = frame.sort_values("method", key=lambda c: c.map(scene.methods.index), kind="stable")
    # An exact model's 0 is a finding, which a log scale would hide.
    log = plot.log and bool((frame.groupby("label")["value"].max().fillna(1) > 0).all())
    first: Any = frame.iloc[0]
    part = together[0] if len(together) == 1 else ""
    title = " · ".join(filter(None, [plot.label or plot.metric, part]))
    title += f"\n÷ {first['denominator']}" if first["denominator"] and not plot.label else ""
    source, reference = scene.source, plot.reference
    if log and reference and reference[0] <= 0:
        reference = None
    if plot.kind == "sweep":
        oracles = dict(zip(frame["label"], frame["oracle"], strict=True))
        axes = (plot.across or plot.axis, title)
        chart = along(
            frame,
            oracles,
            axes,
            source,
            reference=reference,
            log=(log and bool(plot.across), log or None),
            band=True,
        )
    elif plot.kind == "each-unit":
        chart = unit_columns(frame, title, source, log=log)
    else:
        methods = list(frame["method"].unique())
        chart = seed_marks(frame, methods, title, source, reference=reference, log=log or None)
    if plot.tolerance is not None:
        band = alt.Chart(pd.DataFrame({"value": [-plot.tolerance], "end": [plot.tolerance]}))
        band = band.mark_rect(color=GREY, opacity=0.25)
        chart.layer.insert(0, band.encode(chart.layer[0].encoding.x, x2="end:Q"))
    made = recipe(
        frame.assign(axis=plot.across or plot.axis) if plot.kind == "sweep" else frame,
        log=log,
        sweep=plot.kind == "sweep",
    )
    note = _counts(frame.to_dict("records")) if plot.axis and plot.kind == "sweep" else ""
    yield Drawn(chart, frame["value"], log, made, part, note=note)


def _counts(rows: Sequence[Any]) -> str:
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


def recipe(frame: Any, *, log: bool = False, sweep: bool = False) -> Recipe | None:
    """The plot of the same numbers as a frame of results or unit results, if it has any."""
    if not (rows := frame.to_dict("records")):
        return None
    if sweep:
        return Recipe.of_rows("plot", rows, x=rows[0]["axis"], band="range", log=log and "y")
    if "unit" in frame:
        return Recipe.of_rows("plot", rows, kind="units", log=log and "y")
    return Recipe.of_rows("plot", rows, kind="seeds", log=log and "x")


def _results(scene: Scene, variant: Variant) -> Variant:
    wanted = _measure(scene.plot)
    return variant.keeping(lambda row: all(row[key] == wanted[key] for key in wanted))


def _units(scene: Scene, **match: str) -> list[Row]:
    match |= _measure(scene.plot)
    return study_results.with_results(scene.connection, [scene.variant], units=True, **match)[
        0
    ].results


def _measure(plot: Plot) -> dict[str, Any]:
    found = {"metric": plot.metric, "split": plot.split, "axis": plot.axis}
    return found if plot.kind == "sweep" and not plot.across else found | {"level": plot.level}


def _with_means(units: list[Row], seeds: pd.DataFrame) -> pd.DataFrame:
    """Unit results as the charts take them, each with its method's mean over seeds."""
    means = dict(zip(seeds["label"], seeds.get("mean", ()), strict=True))
    named = [row | {"label": labels.method(row), "seed": str(row["seed"])} for row in units]
    return pd.DataFrame([row | {"mean": means.get(row["label"], float("nan"))} for row in named])
