"""Curves as a data frame: those of some runs, or those that count in a study's tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sqlalchemy import Connection, select

from ...core.analysis import filters
from ...core.analysis.curves import Curve
from ...core.analysis.variants import OF_CONFIGS, Row, Unseeded, Variant
from ...core.basics.errors import InputError, unknown
from ...core.contract.score_names import SETTING
from ..schema import REPEATED, repeated_points
from . import lookup, study_results
from .narrowing import narrow

_OF_CURVES = ("run_id", "method", "name", "study", "seed", "oracle")


def names(variants: Sequence[Variant]) -> list[str]:
    """Those of the curves whose ends the variants were loaded with."""
    return sorted({row["quantity"] for each in variants for row in each.results if "score" in row})


def frame(
    connection: Connection,
    studies: Sequence[str],
    wanted: Sequence[str],
    method: str | None,
    where: filters.Where,
    *,
    repeats: bool = False,
) -> pd.DataFrame:
    """A row for each point. A setting takes its prefix where its name is another column's."""
    found = study_results.with_curve_ends(connection, study_results.variants(connection, studies))
    for name in set(wanted) - set(known := names(found)):
        raise InputError(unknown("curve", name, known))
    ends = [f"last({name})" for name in wanted or known]
    found = narrow(connection, found, filters.matching(metric=ends or None, method=method), where)
    taken = (*_OF_CURVES, "step", "value")
    about, rows = [], []
    for variant in found:
        settings = {
            (prefix if key in taken else "") + key: value
            for key, value in variant.keys.items()
            for prefix in ["run." if key in variant.marks else SETTING]
            if key not in OF_CONFIGS or (key == "dataset" and value)
        }
        for row in variant.results:
            seed = None if isinstance(row["seed"], Unseeded) else row["seed"]
            own = row | {"study": variant.keys["study"], "seed": seed}
            about.append({key: own[key] for key in _OF_CURVES} | settings)
            rows.append(row)
    curves = pd.DataFrame(about, columns=None if about else _OF_CURVES)
    curves["seed"] = pd.Series([each["seed"] for each in about], dtype=object).infer_objects()
    return _with_points(connection, curves, rows, repeats)


def of_runs(
    connection: Connection,
    prefixes: Sequence[str],
    wanted: Sequence[str],
    method: str | None,
    *,
    repeats: bool = False,
) -> pd.DataFrame:
    """Every point of these runs' curves, in order of step."""
    found = [
        curve | {"run_id": run["run_id"]}
        for run in (lookup.find_run(connection, prefix) for prefix in prefixes)
        for curve in lookup.curves(connection, [run["id"]])
    ]
    for name in set(wanted) - (known := {curve["name"] for curve in found}):
        raise InputError(unknown("curve", name, sorted(known)))
    rows = [c for c in found if c["name"] in (wanted or known) and method in (None, c["method"])]
    about = pd.DataFrame(rows, columns=_OF_CURVES[:3], dtype="str")
    return _with_points(connection, about, rows, repeats)


def _with_points(
    connection: Connection, about: pd.DataFrame, curves: Sequence[Row], repeats: bool
) -> pd.DataFrame:
    """Each row of `about` once for each point of its curve."""
    read = [lookup.points(connection, curve["id"]) for curve in curves]
    if repeats:
        read = [_with_repeats(connection, *pair) for pair in zip(curves, read, strict=True)]
    points = about.take(np.repeat(np.arange(len(read)), [len(steps) for steps, _ in read]))
    points.insert(3, "step", np.concatenate([np.zeros(0, np.int64), *(each[0] for each in read)]))
    points.insert(4, "value", np.concatenate([np.zeros(0), *(each[1] for each in read)]))
    return points.reset_index(drop=True)


def _with_repeats(connection: Connection, curve: Row, points: Curve) -> Curve:
    """Every value that was logged at a curve's steps. The one that the curve took comes last."""
    own = {key: curve[key] for key in ("run", "method", "name")}
    query = select(repeated_points).filter_by(**own, reason=REPEATED)
    rows = lookup.rows(connection, query.order_by(*repeated_points.primary_key))
    steps = np.append(np.array([row["step"] for row in rows], np.int64), points[0])
    order = np.argsort(steps, kind="stable")
    return steps[order], np.append([row["value"] for row in rows], points[1])[order]
