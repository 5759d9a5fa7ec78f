"""Run an experiment and hold its records to their contract."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..basics.errors import ExperimentError, unknown
from ..basics.hashing import canonical_json
from ..basics.text import check_long, check_name, check_text
from ..basics.values import MAX_INTEGER
from ..settings.config import C
from .budget import Budget
from .experiment import Context, Experiment
from .records import UNMEASURED, Artifact, CurvePoint, Metric, Result, Unmeasured


@dataclass
class Outcome:
    """What a run that succeeded commits, in one transaction."""

    metrics: dict[str, Metric]
    results: list[Result] = field(default_factory=list)
    budgets: list[Budget] = field(default_factory=list)
    artifacts: dict[str, bytes | Path] = field(default_factory=dict)


def execute(
    experiment: Experiment[C],
    config: C,
    context: Context,
    on_point: Callable[[CurvePoint], None] = lambda point: None,
    keep: Callable[[Path], bytes | Path] = Path.read_bytes,
) -> Outcome:
    """Run an experiment and return its records. Curve points go to `on_point` as they come.

    `keep` gives a copy of an artifact's file.
    """
    outcome = Outcome({metric.name: metric for metric in experiment.metrics})
    seen, unmeasured = set(), []
    for record in experiment.run(config, context):
        if isinstance(record, CurvePoint):
            on_point(_checked_point(record))
        elif isinstance(record, Result):
            result = _checked_result(record, outcome.metrics)
            if result.key in seen:
                raise ExperimentError(f"The experiment gave this result twice: {result}.")
            seen.add(result.key)
            outcome.results.append(result)
        elif isinstance(record, Artifact):
            if check_name("artifact", record.name) in outcome.artifacts:
                raise ExperimentError(f"The experiment gave the artifact {record.name!r} twice.")
            if isinstance(data := record.data, Path) and data.is_file():
                data = keep(data)
            elif not isinstance(data, bytes):
                raise ExperimentError(
                    f"The artifact {record.name!r} must be bytes, or the Path of a file."
                )
            outcome.artifacts[record.name] = data
        elif isinstance(record, Metric):
            outcome.metrics[check_name("metric", record.name)] = record
        elif isinstance(record, Unmeasured):
            unmeasured.append({key: check_long(key, text) for key, text in vars(record).items()})
        else:
            raise ExperimentError(f"Expected a Result, CurvePoint or Artifact, but got {record!r}.")

    if not outcome.results:
        raise ExperimentError("The experiment ended without a result.")
    for method in sorted({result.method for result in outcome.results}):
        if method not in context.channels.budgets:
            raise ExperimentError(
                f"The method {method!r} has results but no budget; "
                "hand it its data with context.channels.grant."
            )
    if unmeasured:
        outcome.artifacts[UNMEASURED] = canonical_json(unmeasured).encode()
    outcome.budgets = list(context.channels.budgets.values())
    return outcome


def _natural(kind: str, value: int) -> int:
    if not 0 <= operator.index(value) <= MAX_INTEGER:
        raise ExperimentError(f"The {kind} must be from 0 to 2^63 - 1, but got {value}.")
    return operator.index(value)


def _checked_point(point: CurvePoint) -> CurvePoint:
    return CurvePoint(
        check_name("method", point.method, may_be_empty=True),
        check_name("curve", point.name),
        _natural("step", point.step),
        float(point.value),
    )


def _checked_result(result: Result, metrics: dict[str, Metric]) -> Result:
    if check_name("metric", result.metric) not in metrics:
        raise ExperimentError(unknown("metric", result.metric, metrics))
    check_name("split", result.split)
    check_name("condition", result.condition, may_be_empty=True)
    check_name("axis", result.axis, may_be_empty=True)
    check_text("population", result.population)
    if result.unit is not None:
        check_name("unit", result.unit)
    level = None if result.level is None else float(result.level)
    if bool(result.axis) != (level is not None) or not math.isfinite(level or 0):
        raise ExperimentError(f"An axis and a finite level go together, but got {result}.")
    return replace(result, value=float(result.value), level=level, n=_natural("n", result.n))
