"""The page of any experiment, made from the plots that it declares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import streamlit as st
from sqlalchemy import Connection
from streamlit.delta_generator import DeltaGenerator

from ...core.analysis import labels
from ...core.analysis.summary import summarise
from ...core.analysis.verdicts import Review
from ...core.basics.formats import escape_markdown
from ...core.contract.plots import Plot
from ...core.experiments import registry
from ...core.numerics.arrays import Array
from ...db.read import lookup
from .. import visit
from ..components import address, refresh, widgets
from ..drawing import declared
from ..drawing.pictures.scene import Choices, Drawn, Film, Scene
from ..drawing.rollouts import animation, still
from . import claims, links, parts

T = TypeVar("T")

_MOST_CONDITIONS, _FIGURES = 6, 4


class _Section(Choices):
    """A plot's heading, which appears once there is anything under it, and a row of its inputs.

    `earlier` has what the page has already asked, which holds for later plots too.
    """

    def __init__(self, plot: Plot, earlier: dict[str, Any]) -> None:
        self._plot, self._earlier = plot, earlier
        self._row: DeltaGenerator | None = None

    def begin(self) -> DeltaGenerator:
        """Show the heading unless it is there, and give the row."""
        if self._row is None:
            widgets.section(escape_markdown(self._plot.title), self._plot.about)
            self._row = st.container(horizontal=True, vertical_alignment="bottom")
        return self._row

    def choose(
        self, label: str, key: str, options: Sequence[T], name: Callable[[T], str] = str
    ) -> T:
        with self.begin():
            if key not in self._earlier:
                self._earlier[key] = address.choose(label, key, options, name)
        chosen: T = self._earlier[key]
        address.choices()[label] = name(chosen)
        return chosen

    def flag(self, label: str, key: str) -> bool:
        with self.begin():
            return address.flag(label, key)


def show_any(connection: Connection) -> None:
    """Any experiment that has runs, ours or a plugin's."""
    if not (names := lookup.experiments(connection)):
        refresh.on_lab()
        widgets.no_runs()
        return
    with st.columns(3)[0]:
        experiment = address.choose("Experiment", "experiment", names)
    show(connection, experiment)


def show(connection: Connection, experiment: str) -> None:
    """A chosen config: its leading figures, plots, headlines, claims and omissions."""
    if (chosen := parts.pick(connection, experiment)) is None:
        return
    _figures(chosen)
    columns = st.columns(3)
    with columns[1]:
        plots = _on_a_split(chosen)
    earlier: dict[str, Any] = {}
    sections = [_Section(plot, earlier) for plot in plots]
    scenes = [Scene(connection, chosen, plot, i, sections[i]) for i, plot in enumerate(plots)]
    found = [declared.conditions(scene) for scene in scenes]
    options = max((sorted({*map(_head, each)}) for each in found), key=len, default=[])
    with columns[0]:
        picked = _condition(chosen, options) if len(options) > 1 else None
    for scene, section, conditions in zip(scenes, sections, found, strict=True):
        if {*map(_head, conditions)} <= {*options}:
            conditions = [each for each in conditions if _head(each) == picked] or conditions
        with widgets.refusals():
            if drawings := list(declared.draw(scene, conditions[:_MOST_CONDITIONS])):
                section.begin()
                place(scene, drawings)
        if len(conditions) > _MOST_CONDITIONS:
            st.caption(f"The first {_MOST_CONDITIONS} of {len(conditions):,} conditions.")
    claims.show(chosen)
    _headlines(chosen)
    if chosen.unmeasured:
        widgets.section("Not measured")
        for each in chosen.unmeasured:
            st.markdown(escape_markdown(str(each).removeprefix("Not measured: ")))


def _on_a_split(chosen: Review) -> Sequence[Plot]:
    """Its plots, of the test split that is chosen if the data has several."""
    splits = {row["split"] for row in chosen.variant.results if row["split"].startswith("test")}
    if not chosen.declared or len(splits) < 2:
        return chosen.plots
    split = address.choose("Split", "split", sorted(splits))
    return [replace(each, split=split) if each.split == "test" else each for each in chosen.plots]


def _head(condition: str) -> str:
    """'damped, position' is shown when 'damped' is chosen."""
    return condition.partition(", ")[0]


def _condition(chosen: Review, options: Sequence[str]) -> str:
    """It opens on the one that the answer is about."""
    first = [each["condition"] for each in claims.leading(chosen)[:1] if not chosen.outdated]
    options = sorted(options, key=lambda each: each not in first)
    if regime := visit.get("regime"):  # as saved views of `constraints` have it
        visit.keep("condition", [regime])
        visit.keep("regime", [])
    return address.choose("Condition", "condition", options, lambda each: each or "all together")


def place(scene: Scene, drawings: Sequence[Drawn | Film | str], about_all: str = "") -> None:
    """Put a plot's charts, films and remarks on the page. Narrow charts go in pairs.

    `about_all` is for their exports.
    """
    free: list[DeltaGenerator] = []
    for number, each in enumerate(e for e in drawings if isinstance(e, Film)):
        _films(each.part, each.frames, f"film-{scene.index}-{number}")
    for remark in (each for each in drawings if isinstance(each, str)):
        st.info(remark)
    for number, drawn in enumerate(each for each in drawings if isinstance(each, Drawn)):
        if drawn.warning:
            st.warning(drawn.warning)
        free = free or list(st.columns(2 if drawn.narrow else 1))
        with free.pop(0):
            key, opens = f"plot-{scene.index}-{number}", links.of_units(scene.variant)
            about = " ".join(filter(None, [about_all, drawn.warning]))
            widgets.chart(
                drawn.chart, key, drawn.values, request=drawn.request, opens=opens, about=about
            )
            if drawn.note:
                st.caption(escape_markdown(drawn.note))


def _films(panel: str, films: Mapping[str, Array], key: str) -> None:
    """The frames playing in a loop, or held at a step."""
    steps = min(map(len, films.values()))
    step = st.select_slider(escape_markdown(panel), ["play", *range(steps)], key=key)
    if not isinstance(step, int):
        st.image(animation(films), escape_markdown(" | ".join(films)))
        return
    st.image([still(each[step]) for each in films.values()], list(map(escape_markdown, films)))


def _figures(chosen: Review) -> None:
    """The first few leading results, in large type."""
    found = claims.leading(chosen) if chosen.declared and not chosen.outdated else []
    meanings = registry.meanings(chosen.variant.keys["experiment"], chosen.variant.config)
    for column, sample in zip(st.columns(_FIGURES), found, strict=False):
        row = sample.rows[0]
        title = " · ".join(filter(None, [labels.method(row), row["metric"], labels.place(row)]))
        value = " ".join(filter(None, [*labels.estimate(summarise([sample])), sample.ground]))
        meaning = meanings.get(row["metric"], row["metric"])
        about = f"{meaning}. On {row['population']}, n = {row['n']:,}. Mean ± sd over seeds."
        column.metric(escape_markdown(title), value, help=escape_markdown(about))


def _headlines(chosen: Review) -> None:
    rows = [
        {
            "method": labels.method(sample.rows[0]),
            "measure": labels.measure(sample.rows[0]),
            "mean ± sd": labels.over_seeds(sample),
            "population": sample.rows[0]["population"],
        }
        for sample in chosen.headlines
    ]
    if rows:
        widgets.section("Headline results")
        widgets.table(rows, list(rows[0]))
