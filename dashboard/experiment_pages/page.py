"""The page of any experiment, made from the plots that it declares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import streamlit as st
from sqlalchemy import Connection

from ...core.analysis import labels
from ...core.analysis.summary import summarise
from ...core.analysis.variants import Variant
from ...core.analysis.verdicts import Review
from ...core.basics.formats import escape_markdown
from ...core.contract.plots import Plot
from ...core.contract.records import of_split
from ...core.numerics.arrays import Array
from ...db.read import lookup
from ..components import address, refresh, widgets
from ..drawing import declared as results
from ..drawing.rollouts import Rollouts, animation, still
from . import claims, links, parts

_MOST_CONDITIONS = 6


def show_any(connection: Connection) -> None:
    """Any experiment that has runs, ours or a plugin's."""
    if not (names := lookup.experiments(connection)):
        refresh.on_lab()
        widgets.no_runs()
        return
    with st.columns(3)[0]:
        experiment = address.choose("Experiment", "experiment", names)
    show(connection, experiment)


def show(
    connection: Connection,
    experiment: str,
    own_page: Callable[[Connection, Review], None] | None = None,
) -> None:
    """A chosen config. One that ran in a built-in world may have a page of its own."""
    chosen = parts.pick(connection, experiment)
    if chosen is None:
        return
    if own_page and not chosen.declares_plots:
        own_page(connection, chosen)
        return
    variant = chosen.variant
    columns = st.columns(3)
    with columns[1]:
        plots = _on_a_split(chosen)
    found = {plot: results.conditions(connection, variant, plot) for plot in plots}
    options = max(found.values(), key=len, default=[])
    picked = None
    if len(options) > 1:
        with columns[0]:
            picked = address.choose(
                "Condition", "condition", options, lambda c: c or "all together"
            )
    for index, (plot, conditions) in enumerate(found.items()):
        if plot.kind == "rollouts":
            with widgets.refusals():
                _rollouts(connection, variant, plot, index)
        elif conditions:
            follows = picked in conditions and set(conditions) <= set(options)
            _metric(connection, variant, plot, [picked or ""] if follows else conditions, index)
    _headlines(chosen)
    claims.show(chosen)
    if chosen.unmeasured:
        widgets.section("Not measured")
        for each in chosen.unmeasured:
            st.markdown(escape_markdown(str(each).removeprefix("Not measured: ")))


def _on_a_split(chosen: Review) -> Sequence[Plot]:
    """Its plots, of the test split that is chosen if the data has several."""
    splits = {row["split"] for row in chosen.variant.results if row["split"].startswith("test")}
    if not chosen.declares_plots or len(splits) < 2:
        return chosen.plots
    split = address.choose("Split", "split", sorted(splits))
    return [
        replace(each, split=split, artifact=each.artifact and of_split(each.artifact, split))
        for each in chosen.plots
    ]


def _metric(
    connection: Connection, variant: Variant, plot: Plot, conditions: list[str], index: int
) -> None:
    widgets.section(escape_markdown(plot.title), plot.about)
    for place, condition in enumerate(conditions[:_MOST_CONDITIONS]):
        if drawn := results.draw(connection, variant, plot, condition):
            widgets.chart(
                drawn.chart,
                f"plot-{index}-{place}",
                drawn.values,
                log=drawn.log,
                recipe=drawn.recipe,
                opens=links.of_units(variant),
            )
    if len(conditions) > _MOST_CONDITIONS:
        st.caption(f"The first {_MOST_CONDITIONS} of {len(conditions):,} conditions.")


def _rollouts(connection: Connection, variant: Variant, plot: Plot, index: int) -> None:
    widgets.section(escape_markdown(plot.title), plot.about)
    runs = {run["seed"]: run["id"] for run in variant.runs if run["counts"]}
    first, second, _ = st.columns(3)
    with first:
        seed = address.choose("Seed", f"seed{index}", sorted(runs))
    if (rollouts := Rollouts.of_run(connection, variant, runs[seed], plot.artifact)) is None:
        st.info("This run kept no rollouts.")
        return
    with second:
        examples = range(len(rollouts.examples))
        example = address.choose(
            "Example", f"example{index}", examples, rollouts.examples.__getitem__
        )
    _example(rollouts, example, index)


def rollouts_of_unit(
    connection: Connection, variant: Variant, plot: Plot, index: int, unit: str
) -> None:
    """The first rollout from this unit that any seed kept."""
    for run in (run for run in variant.runs if run["counts"]):
        rollouts = Rollouts.of_run(connection, variant, run["id"], plot.artifact)
        for example, name in enumerate(rollouts.examples if rollouts else ()):
            if rollouts and unit in (name, name.rpartition(", from step ")[0]):
                widgets.section(escape_markdown(plot.title), f"Seed {run['seed']}: {name}.")
                _example(rollouts, example, index)
                return


def _example(rollouts: Rollouts, example: int, index: int) -> None:
    for place, panel in enumerate(rollouts.frames):
        if films := rollouts.films(panel, example):
            _films(panel, films, f"film-{index}-{place}")
    for place, panel in enumerate(rollouts.curves):
        if place % 2 == 0:
            columns = st.columns(2)
        with columns[place % 2]:
            widgets.chart(rollouts.chart(panel, example).chart, f"plot-{index}-{place}")


def _films(panel: str, films: Mapping[str, Array], key: str) -> None:
    """The frames playing in a loop, or held at a step."""
    steps = min(map(len, films.values()))
    step = st.select_slider(escape_markdown(panel), ["play", *range(steps)], key=key)
    if not isinstance(step, int):
        st.image(animation(films), escape_markdown(" | ".join(films)))
        return
    st.image([still(each[step]) for each in films.values()], list(map(escape_markdown, films)))


def _headlines(chosen: Review) -> None:
    rows = [
        {
            "method": labels.method(sample.rows[0]),
            "measure": labels.measure(sample.rows[0]),
            "mean ± sd": f"{labels.summary(summarise([sample]))} {sample.ground}".rstrip(),
            "population": sample.rows[0]["population"],
        }
        for sample in chosen.headlines
    ]
    if rows:
        widgets.section("Headline results")
        widgets.table(rows, list(rows[0]))
