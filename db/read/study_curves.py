"""The curves that count in a study's tables, with their seeds and settings."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from ...core.analysis import filters
from ...core.analysis.variants import OF_CONFIGS, Unseeded, Variant
from ...core.basics.errors import InputError, unknown
from ...core.contract.score_names import SETTING
from . import study_results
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
) -> pd.DataFrame:
    """A row for each point. A setting takes its prefix where its name is another column's."""
    found = study_results.with_curve_ends(connection, study_results.variants(connection, studies))
    for name in set(wanted) - set(known := names(found)):
        raise InputError(unknown("curve", name, known))
    ends = [f"last({name})" for name in wanted or known]
    found = narrow(connection, found, filters.matching(metric=ends or None, method=method), where)
    taken = (*_OF_CURVES, "step", "value")
    about, steps, values = [], [np.zeros(0, np.int64)], [np.zeros(0)]
    for variant in found:
        settings = {
            SETTING + key if key in taken else key: value
            for key, value in variant.keys.items()
            if key not in OF_CONFIGS or (key == "dataset" and value)
        }
        for row in variant.results:
            curve = study_results.whole_curve(connection, row)
            seed = None if isinstance(row["seed"], Unseeded) else row["seed"]
            own = row | {"study": variant.keys["study"], "seed": seed}
            about.append({key: own[key] for key in _OF_CURVES} | settings)
            steps.append(curve[0])
            values.append(curve[1])
    curves = pd.DataFrame(about, columns=None if about else _OF_CURVES)
    curves["seed"] = pd.Series([each["seed"] for each in about], dtype=object).infer_objects()
    points = curves.take(np.repeat(np.arange(len(about)), [len(each) for each in steps[1:]]))
    points.insert(3, "step", np.concatenate(steps))
    points.insert(4, "value", np.concatenate(values))
    return points.reset_index(drop=True)
