"""A table of results as runs. The whole file is checked before any of it is stored."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...core.basics.errors import InputError, unknown
from ...core.basics.text import check_name
from ...core.basics.values import MAX_INTEGER, MAX_SEED, config_json
from ...core.datasets.readers.dataset_file import TextTables
from ...core.datasets.readers.file_table import RESULTS, FileTable, check_keys, folded_name, number
from ...core.datasets.readers.table_files import Wanted, read_table
from ...core.settings import provenance
from ...db.write.changes import Changes
from .dates import DateOrder, moments
from .endings import Furthest
from .storing import Imported, Incoming, id_from, source_of

REMEDY = "give --{}"

# W&B's export is known by these columns.
_OF_WANDB = {"name": "Name", "status": "State", "time": "Created"}
_GROUP = "Group"
_STATES = (
    dict.fromkeys(["finished", "succeeded", "success", "completed", "done"], "succeeded")
    | dict.fromkeys(["failed", "crashed"], "failed")
    | dict.fromkeys(["killed", "cancelled", "preempted"], "cancelled")
    | dict.fromkeys(["running", "pending", "lost"], "lost")
)
# A method may be called one of these, but no run is.
_STATISTICS = ("mean", "avg", "median", "std", "sd", "stdev")
_INTEGER = re.compile(r"-?(0|[1-9]\d{0,30})", re.ASCII)
_LEADING_ZERO = re.compile(r"0\d")


@dataclass(frozen=True)
class Columns:
    """What each column is. With `value`, the one column of `metrics` holds their names."""

    metrics: Sequence[str]
    settings: Sequence[str] = ()
    value: str | None = None
    method: str | None = None
    seed: str | None = None
    step: str | None = None
    name: str | None = None
    status: str | None = None
    time: str | None = None
    dates: DateOrder | None = None

    def check(self) -> None:
        """Refuse a choice that cannot describe a table of runs."""
        if not self.metrics or (self.value and len(self.metrics) > 1):
            raise InputError(
                "Give --metric for each column of numbers; or, if one column holds the metrics' "
                "names and another their values, give --metric and --value once each."
            )
        named = [*self.metrics, *self.settings, self.value, self.method, self.seed, self.step]
        folded = [folded_name(each) for each in named if each]
        for twice in (each for each in folded if folded.count(each) > 1):
            raise InputError(f"The column {twice!r} is given twice.")


@dataclass
class Run:
    """`values` has each number, with the row that gave it, by metric and step."""

    about: dict[str, Any]
    group: str | None
    values: dict[tuple[str, int | None], tuple[float, int]] = field(default_factory=dict)
    times: dict[int, float] = field(default_factory=dict)
    status: str = "succeeded"


def read(
    path: Path, study: str, columns: Columns, text: TextTables, sheet: str | None, said: Imported
) -> list[Incoming]:
    """A run for each method, seed, name, group and set of settings."""
    columns.check()
    numbers = [columns.value] if columns.value else list(columns.metrics)
    roles = {key: vars(columns)[key] for key in ("method", "seed", "step", *_OF_WANDB)}
    labels = list(columns.metrics) if columns.value else []
    keys = [*columns.settings, *labels, *filter(None, roles.values())]
    wanted = Wanted(keys, numbers, if_there=[*_OF_WANDB.values(), _GROUP], remedy=REMEDY)
    table = read_table(path, wanted, text, sheet)
    if of_wandb := all(column in table.keys for column in _OF_WANDB.values()):
        roles |= {key: column for key, column in _OF_WANDB.items() if not roles[key]}
    roles["group"] = _GROUP if of_wandb and _GROUP in table.keys else None
    cells = _Cells(table, roles)
    if table.totals and labels:  # it may as well be a metric of that name
        raise InputError(f"{table.totals}: remove this row of totals, or rename it.")
    if table.totals:
        said.remarks.append(f"{table.totals}: this row of totals was left out.")
    worded = [key for key in columns.settings if all(table.keys[key])]
    check_keys([*worded, *labels, *filter(None, [columns.method])], [table])
    _check_no_summaries(table, columns.seed, roles["name"])
    if table.unfinished:
        said.remarks.append(f"{path} does not end in a line break; check that it is not cut short.")

    seeds = wholes(table, columns.seed, "seed", MAX_SEED)
    steps = wholes(table, columns.step, "step", MAX_INTEGER)
    times = moments(table, roles["time"], columns.dates) if roles["time"] else None
    values = {column: table.values(column, RESULTS) for column in numbers}
    runs: dict[str, Run] = {}
    for row in range(len(table.rows)):
        given = {key: cells.setting(row, key) for key in columns.settings}
        about: dict[str, Any] = {
            "config": {key: value for key, value in given.items() if value is not None}
        }
        about |= {"seed": seeds[row], "name": cells.text(row, "name")}
        about["method"] = cells.text(row, "method") or ""
        group = cells.text(row, "group")
        group = None if group == "-" else group
        run = runs.setdefault(config_json([about, group]), Run(about, group))
        step, run.status = steps[row], cells.status(row)
        if times and (moment := times[row]) is not None:
            run.times[row] = moment
        for column in numbers:
            if (value := values[column][row]) is None:
                continue
            place = (table.keys[labels[0]][row] if labels else check_name("metric", column), step)
            if (first := run.values.setdefault(place, (float(value), row))[1]) != row:
                raise InputError(
                    f"{table.place(row, column)}: the same run has {place[0]!r} in "
                    f"{table.row(first)} too. Name the column that tells the two apart, with "
                    "--seed, --setting, --method, --step or --name."
                )
    # The metrics are the table's, and not each run's, so that filling in a cell makes no new run.
    names = set(table.keys[labels[0]] if labels else numbers)
    metrics = sorted((name, not columns.step) for name in names)
    source, ended = source_of(path, sheet), bool(roles["status"])
    return as_incoming(study, [*runs.values()], metrics, source, said, ended, of_wandb)


def as_incoming(
    study: str,
    runs: Sequence[Run],
    metrics: list[tuple[str, bool]],
    source: str,
    said: Imported,
    has_status: bool = False,
    of_wandb: bool = False,
) -> list[Incoming]:
    """A table's runs. `metrics` has each of its metrics, and whether that is a result."""
    if empty := sum(not run.values and run.status == "succeeded" for run in runs):
        said.notes["runs have none of these metrics"] += empty
    found = [_incoming(study, run, metrics, source, of_wandb=of_wandb) for run in runs]
    if not has_status:
        furthest = Furthest(run.changes for run in found)
        for each in found:
            furthest.doubt_if_short(each.changes, said.notes)
    return found


def wholes(table: FileTable, column: str | None, role: str, most: int) -> list[int | None]:
    """The seed or the step of each row. Without a column, each is None."""
    if not column:
        return [None] * len(table.rows)
    found = table.values(column, RESULTS)
    for row, value in enumerate(found):
        if value is not None and not (0 <= value <= most and value % 1 == 0):
            raise table.refusal(row, column, f"a {role} that is a whole number from 0")
    return [None if value is None else int(value) for value in found]


def _check_no_summaries(table: FileTable, seed: str | None, name: str | None) -> None:
    """A spreadsheet's row of means would be averaged as one more run."""
    for row, cell in enumerate(table.keys[name] if name and not seed else ()):
        if cell.casefold() in _STATISTICS:
            raise InputError(f"{table.place(row, str(name))}: remove this summary, or rename it.")
    if seed and any(seeds := table.keys[seed]) and not all(seeds):
        raise InputError(
            f"{table.place(seeds.index(''), seed)}: this row has no seed, though others do. "
            "Remove it if it sums up other rows, or else import such rows from a file of their own."
        )


def _incoming(
    study: str, run: Run, metrics: list[tuple[str, bool]], source: str, *, of_wandb: bool
) -> Incoming:
    about, times = run.about, list(run.times.values())
    first, last = (min(times), max(times)) if times else (None, None)
    changes = Changes(
        begin={"study": study, "owner": provenance.owner(), "numbers": {}, "at": first}
        | {"config": about["config"], "seed": about["seed"], "dataset": None, "synthetic": False}
        | {"source": source},
        tags={"group": run.group} if run.group else {},
        name=about["name"],
        end={
            "status": run.status,
            "at": last,
            "duration_s": (first and last and last - first) or None,
        }
        | {"error": None if run.status == "succeeded" else "The table has it as not finished."},
    )
    plain = {"method": about["method"], "split": "test", "level": None, "unit": None, "n": None}
    plain |= dict.fromkeys(["condition", "axis", "population", "denominator", "better"], "")
    for (metric, step), (value, row) in sorted(run.values.items(), key=_by_metric_and_step):
        if step is None:
            changes.results.append(plain | {"metric": metric, "value": value})
            continue
        changes.points.setdefault(key := (about["method"], metric), {})[step] = value
        if row in run.times:
            changes.times.setdefault(key, {})[step] = run.times[row]
    # With its metrics, so that a file of other metrics adds to these runs' and replaces nothing.
    identity = ("table", study, about, metrics)
    # W&B gives every export another file name, and a later one holds the same runs again.
    by_time = of_wandb and first is not None
    run_id = id_from(*identity, run.group, first if by_time else source)
    return Incoming(run_id, changes, former_id=id_from(*identity), known_by_time=by_time)


def _by_metric_and_step(item: tuple[tuple[str, int | None], Any]) -> tuple[str, int]:
    metric, step = item[0]
    return metric, -1 if step is None else step


class _Cells:
    """A table's cells as values. A role that has no column gives None."""

    def __init__(self, table: FileTable, roles: dict[str, str | None]) -> None:
        self._table, self._roles = table, roles

    def text(self, row: int, role: str) -> str | None:
        if not ((column := self._roles[role]) and (cell := self._table.keys[column][row])):
            return None
        try:
            return check_name(role, cell)
        except InputError as error:
            raise InputError(f"{self._table.place(row, column)}: {error}") from None

    def setting(self, row: int, column: str) -> Any:
        """A spreadsheet saves 1.0 as 1 and true as TRUE, so neither spelling makes a difference."""
        cell = self._table.keys[column][row]
        if cell.casefold() in ("true", "false"):
            return cell.casefold() == "true"
        if _INTEGER.fullmatch(cell):
            return int(cell)
        found = None if _LEADING_ZERO.match(cell) else number(cell, self._table.decimal)
        if found is None:
            return cell or None
        return int(found) if found.is_integer() and abs(found) < 2**53 else found

    def status(self, row: int) -> str:
        if not (column := self._roles["status"]):
            return "succeeded"
        if (word := self._table.keys[column][row].casefold()) not in _STATES:
            raise InputError(f"{self._table.place(row, column)}: {unknown('state', word, _STATES)}")
        return _STATES[word]
