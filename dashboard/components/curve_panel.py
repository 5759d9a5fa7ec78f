"""Stored curves on a page."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import streamlit as st
from sqlalchemy import Connection

from ...core.analysis import labels
from ...core.analysis.curves import Curve
from ...core.analysis.requests.plot import PlotRequest
from ...core.analysis.variants import Row
from ...db.read import lookup
from ..drawing import axes
from ..drawing.marks import curves
from ..drawing.on_page import suits_log
from ..drawing.style import Legend, caption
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
    series: dict[str, dict[str, Curve]] = {}
    for (label, _), pairs in members.items():
        so_far = sum(map(len, series.values()))
        if series and (len(series) == _MOST_SERIES or so_far + len(pairs) > _MOST_CURVES):
            st.caption(f"Only the first {len(series)} of {len(members):,} series are drawn.")
            break
        series[label] = {
            run["run_id"][:8]: _points(connection, curve["id"], version(run))
            for run, curve in pairs
        }
    values = np.concatenate([v[~np.isfinite(v)] for s in series.values() for _, v in s.values()])
    oracles = {label for label, oracle in members if oracle}
    legend = Legend.fixed(list(series), oracles)
    if colours and series.keys() <= colours.keys():
        legend = Legend({label: colours[label] for label in series}, oracles)
    drawn = curves.with_bands(curves.over_runs(series, "range"), legend, ("step", name))
    drawn.title = caption(", ".join(sorted({labels.dataset(run) for run, _ in found} - {""})))
    runs = [run for run, _ in found]
    where = [f"config={each}" for each in dict.fromkeys(run["config_hash"][:8] for run in runs)]
    if len(names) == 1:
        where += [f"seed={run['seed']}" for run in runs[:1] if run["seed"] is not None]
    studies = sorted({run["study"] for run in runs})
    log: Any = "y" if suits_log(drawn) and drawn["data"]["low"].min() > 0 else None
    plot = PlotRequest(studies=studies, metric=[name], where=where, band="range", log=log)
    # A command draws only the runs that count.
    counted = all(run["counts"] and not run["n_replaced"] for run in runs)
    counted &= not any(curve["held"] for _, curve in found)
    widgets.chart(axes.as_asked(drawn, plot), key, values, request=plot if counted else None)


def version(run: Row) -> str:
    """Something that differs whenever the run has written."""
    return repr(
        [run[key] for key in ("run_id", "status", "attempts", "changed_at", "progress", "summary")]
    )


@st.cache_resource(max_entries=_MOST_CURVES, ttl=600, show_spinner=False)
def _points(_connection: Connection, curve: int, version: str) -> Curve:
    return lookup.points(_connection, curve)
