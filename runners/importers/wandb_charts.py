"""The export of one of W&B's line charts, which has columns for each run or group of runs.

After the x axis, each line has `RUN - METRIC`, and the same with `__MIN` and with `__MAX`.
"""

import re
from pathlib import Path

from ...core.basics.errors import InputError, listing, located, unknown
from ...core.basics.text import check_name
from ...core.basics.values import MAX_INTEGER
from ...core.datasets.readers.dataset_file import TextTables
from ...core.datasets.readers.file_table import RESULTS, FileTable, folded_name
from ...core.datasets.readers.table_files import NoHeaderError, Wanted, read_table
from .names import seed_in_name, without_seed
from .storing import Imported, Incoming, source_of
from .tables import REMEDY, Columns, Run, as_incoming, wholes

_ENDS = ("__MIN", "__MAX")
_WANTED = Wanted(
    numbers=["RUN - METRIC__MIN"],
    others_but=(),
    aliases={"RUN - METRIC__MIN": re.compile(".+ - .+__min")},
    remedy=REMEDY,
)
# A group is called after what its runs share: 'Group: ours', or 'lr: 0.1, width: 64'.
_GROUP = re.compile(r"[^\s:]+( Type)?: ")
_CLOCK = re.compile(r"(?i)(relative|wall) time|_runtime$|_timestamp$")


def chart(path: Path, text: TextTables, sheet: str | None) -> FileTable | None:
    """A file's table, if it is such an export."""
    try:
        return read_table(path, _WANTED, text, sheet)
    except NoHeaderError:
        return None


def read(table: FileTable, study: str, columns: Columns, said: Imported) -> list[Incoming]:
    """A run for each line's run or group, which is also its method."""
    for option in (key for key, value in vars(columns).items() if value):
        if option not in ("metrics", "step"):
            raise InputError(
                f"{table.path} is an export of a W&B chart, whose headings name its runs; "
                f"leave out --{option.replace('settings', 'setting')}."
            )
    folded = set(map(folded_name, table.features))
    lines = [name for name in table.features if folded_name(name + _ENDS[0]) in folded]
    steps = _steps(table, columns.step, lines)
    named = {line: _parts(line, columns) for line in lines}
    there = dict.fromkeys(metric for _, metric in named.values() if metric != "_step")
    for metric in (each for each in columns.metrics if each not in there):
        raise InputError(f"{table.path}, a chart of W&B's: {unknown('metric', metric, there)}")
    curves: dict[str, dict[str, list[float | None]]] = {}
    for line, (label, metric) in named.items():
        if metric in (columns.metrics or there):
            found = {metric + end: table.values(line + end, RESULTS) for end in ("", *_ENDS)}
            # repr, since NaN equals nothing.
            is_mean = len(set(map(repr, found.values()))) > 1
            curves.setdefault(label, {}).update(found if is_mean else {metric: found[metric]})
    runs = [_run(table, label, own, steps, said) for label, own in curves.items()]
    metrics = sorted((metric, False) for metric in columns.metrics or there)
    return as_incoming(study, runs, metrics, source_of(table.path), said)


def _parts(line: str, columns: Columns) -> tuple[str, str]:
    """A heading's run and metric. Either may hold ' - ', so a metric that was asked for decides."""
    asked = (metric for metric in columns.metrics if line.endswith(f" - {metric}"))
    metric = next(asked, line.rpartition(" - ")[2])
    return line.removesuffix(f" - {metric}"), metric


def _steps(table: FileTable, step: str | None, lines: list[str]) -> list[int]:
    of_lines = {folded_name(line + end) for line in lines for end in ("", *_ENDS)}
    for name in (line + _ENDS[1] for line in lines):
        if folded_name(name) not in map(folded_name, table.features):
            raise InputError(f"{table.path} lacks the column {name!r}.")
    axes = [name for name in table.features if folded_name(name) not in of_lines]
    chosen = [name for name in axes if not step or folded_name(name) == folded_name(step)]
    if len(chosen) != 1:
        known = f"give --step with one of {listing(axes)}" if axes else "it has none"
        raise InputError(f"{table.path} needs one column for the chart's x axis; {known}.")
    if _CLOCK.match(chosen[0]):
        raise InputError(
            f"{table.path} has {chosen[0]!r} as its x axis; export the chart by a count of steps."
        )
    steps = wholes(table, chosen[0], "step", MAX_INTEGER)
    if None in steps:
        raise table.refusal(steps.index(None), chosen[0], "a step")
    return [step or 0 for step in steps]


def _run(
    table: FileTable,
    label: str,
    curves: dict[str, list[float | None]],
    steps: list[int],
    said: Imported,
) -> Run:
    """A mean has no seed, and its method says what it is, so that every table and legend does."""
    seed, method = seed_in_name(label), without_seed(label)
    if _GROUP.match(label):
        seed, method = None, f"{label.removeprefix('Group: ')} (mean of a group)"
        said.notes["lines are a group's mean, which counts as one run without a seed"] += 1
    elif seed is None and any(metric.endswith(_ENDS) for metric in curves):
        method = f"{label} (mean)"
        said.notes["lines are means, over runs of one name or over nearby steps"] += 1
    with located(table.path):
        check_name("method", method)
        run = Run({"config": {}, "seed": seed, "name": label, "method": method}, None)
        for metric, values in curves.items():
            check_name("metric", metric)
            for row, (step, value) in enumerate(zip(steps, values, strict=True)):
                if value is None:
                    continue
                if (first := run.values.setdefault((metric, step), (float(value), row))[1]) != row:
                    raise InputError(
                        f"{label!r} has {metric!r} at step {step} in both {table.row(first)} and "
                        f"{table.row(row)}; export the chart with Step as its x axis."
                    )
    return run
