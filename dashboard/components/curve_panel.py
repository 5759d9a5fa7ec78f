"""Stored curves on a page."""

from collections.abc import Mapping, Sequence

import numpy as np
import streamlit as st
from sqlalchemy import Connection

from ...core.analysis import labels
from ...core.analysis.variants import Row
from ...core.numerics.arrays import Array
from ...db.read import lookup
from ..charts.curves import Series, curves
from . import widgets

_MOST_SERIES, _MOST_CURVES = 12, 40


def available(connection: Connection, runs: Sequence[Row]) -> dict[str, list[tuple[Row, Row]]]:
    """The curves of some runs by name, each with its run."""
    by_id = {run["id"]: run for run in runs}
    found: dict[str, list[tuple[Row, Row]]] = {}
    for curve in lookup.curves(connection, list(by_id)):
        found.setdefault(curve["name"], []).append((by_id[curve["run"]], curve))
    return found


def chart(
    connection: Connection,
    name: str,
    found: list[tuple[Row, Row]],
    names: Mapping[str, str],
    key: str,
) -> None:
    """One curve of some runs. Runs that `names` calls the same are one series for each method."""
    members: dict[tuple[str, bool], list[tuple[Row, Row]]] = {}
    for run, curve in sorted(found, key=lambda pair: list(names).index(pair[0]["run_id"])):
        parts = [names[run["run_id"]], labels.method(curve)]
        members.setdefault((" · ".join(filter(None, parts)), curve["oracle"]), []).append(
            (run, curve)
        )
    series: list[Series] = []
    for (label, oracle), pairs in members.items():
        drawn = sum(len(each.runs) for each in series)
        if series and (len(series) == _MOST_SERIES or drawn + len(pairs) > _MOST_CURVES):
            st.caption(f"Only the first {len(series)} of {len(members):,} series are drawn.")
            break
        points = {
            run["run_id"][:8]: _points(connection, curve["id"], version(run))
            for run, curve in pairs
        }
        series.append(Series(label, oracle, points))
    values = np.concatenate([v[~np.isfinite(v)] for s in series for _, v in s.runs.values()])
    source = ", ".join(sorted({labels.dataset(run) for run, _ in found} - {""}))
    widgets.chart(curves(series, name, source), key, values)


def version(run: Row) -> str:
    """Something that differs whenever the run has written."""
    return repr(
        [run[key] for key in ("run_id", "status", "attempts", "changed_at", "progress", "summary")]
    )


@st.cache_resource(max_entries=_MOST_CURVES, ttl=600, show_spinner=False)
def _points(_connection: Connection, curve: int, version: str) -> tuple[Array, Array]:
    return lookup.points(_connection, curve)
