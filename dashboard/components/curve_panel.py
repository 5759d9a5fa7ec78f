"""Stored curves on a page."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import streamlit as st
from sqlalchemy import Connection

from ...core.analysis import labels
from ...core.analysis.requests.recipes import Recipe
from ...core.analysis.variants import Row
from ...core.numerics.arrays import Array
from ...db.read import lookup
from ..drawing.marks.curves import Series, curves
from ..drawing.style import recoloured
from . import widgets

_MOST_SERIES, _MOST_CURVES = 12, 40
_BOOKKEEPING = re.compile(
    r"(.*[/._-])?(epochs?|steps?|iter(ation)?s?|lr|learning.rate|time|runtime|timestamp|[sf]ps)"
)


def is_bookkeeping(name: str) -> bool:
    """Whether a curve, by its name, counts or schedules the training and does not measure it."""
    return bool(_BOOKKEEPING.fullmatch(name.lower()))


def telling_first(names: Iterable[str]) -> list[str]:
    """The names of curves, with those such as epoch and lr last."""
    return sorted(names, key=is_bookkeeping)


def available(
    connection: Connection, runs: Sequence[Row], hidden: Collection[int] = (), *, held: bool = False
) -> dict[str, list[tuple[Row, Row]]]:
    """The curves of some runs by name, each with its run. Those with `hidden` ids are left out."""
    by_id = {run["id"]: run for run in runs}
    found: dict[str, list[tuple[Row, Row]]] = {}
    for curve in lookup.curves(connection, list(by_id), held=held):
        if curve["id"] not in hidden:
            found.setdefault(curve["name"], []).append((by_id[curve["run"]], curve))
    return {name: found[name] for name in telling_first(found)}


def chart(
    connection: Connection,
    name: str,
    found: list[tuple[Row, Row]],
    names: Mapping[str, str],
    key: str,
    colours: Mapping[str, str] | None = None,
) -> None:
    """One curve of some runs. Runs that `names` calls the same are one series for each method.

    `colours` has those that some series have in the page's other charts.
    """
    members: dict[tuple[str, bool], list[tuple[Row, Row]]] = {}
    for run, curve in sorted(found, key=lambda pair: list(names).index(pair[0]["run_id"])):
        parts = [names[run["run_id"]], labels.method(curve)]
        parts += [f"attempt {curve['attempt']}, not counted"] if curve["held"] else []
        members.setdefault((" · ".join(filter(None, parts)), curve["oracle"]), []).append(
            (run, curve)
        )
    series: list[Series] = []
    for (label, oracle), pairs in members.items():
        so_far = sum(len(each.runs) for each in series)
        if series and (len(series) == _MOST_SERIES or so_far + len(pairs) > _MOST_CURVES):
            st.caption(f"Only the first {len(series)} of {len(members):,} series are drawn.")
            break
        points = {
            run["run_id"][:8]: _points(connection, curve["id"], version(run))
            for run, curve in pairs
        }
        series.append(Series(label, oracle, points))
    values = np.concatenate([v[~np.isfinite(v)] for s in series for _, v in s.runs.values()])
    source = ", ".join(sorted({labels.dataset(run) for run, _ in found} - {""}))
    drawn = curves(series, name, source)
    if colours and all(each.label in colours for each in series):
        drawn = recoloured(drawn, colours, [each.label for each in series if each.oracle])
    runs = [run for run, _ in found]
    where = [f"config={each}" for each in dict.fromkeys(run["config_hash"][:8] for run in runs)]
    if len(names) == 1:
        where += [f"seed={run['seed']}" for run in runs[:1] if run["seed"] is not None]
    options = {"metric": [name], "where": where, "band": "range"}
    recipe = Recipe("plot", sorted({run["study"] for run in runs}), options)
    # A command draws only the runs that count.
    counted = all(run["counts"] and not run["n_replaced"] for run in runs)
    counted &= not any(curve["held"] for _, curve in found)
    widgets.chart(drawn, key, values, recipe=recipe if counted else None)


def version(run: Row) -> str:
    """Something that differs whenever the run has written."""
    return repr(
        [run[key] for key in ("run_id", "status", "attempts", "changed_at", "progress", "summary")]
    )


@st.cache_resource(max_entries=_MOST_CURVES, ttl=600, show_spinner=False)
def _points(_connection: Connection, curve: int, version: str) -> tuple[Array, Array]:
    return lookup.points(_connection, curve)
