"""The runs whose models are evaluated: what an evaluation takes from one, and when it may not."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

from sqlalchemy import Connection, select

from ...core.analysis import filters
from ...core.analysis.variants import Row
from ...core.basics.errors import InputError, located
from ...core.basics.values import shared_settings
from ...core.contract.experiment import StoredDataset, TrainingRun
from ...core.datasets.splits import TEST
from ...core.settings.config import merge, nest
from ..files import datasets
from ..schema import SCRIPTED, runs
from . import lookup, run_files, search

_DECLARED = ("supervision", "oracle", "train_units", "updates", "parameters")


def matching(connection: Connection, where: str) -> list[Row]:
    """The finished runs of scripts that pass a filter and count, the earliest first."""
    if not (wanted := filters.parse(where)).parts:
        raise InputError("Expected a filter of the runs to evaluate, such as 'study = train'.")
    ids = sorted(search.ids(connection, search.Search(wanted), None))
    found = [r for r in lookup.list_runs(connection, ids) if r["experiment"] in SCRIPTED]
    if not (finished := [run for run in found if run["counts"]]):
        raise InputError(f"No finished run of a script matches {where!r}.")
    return finished


def taken_from(
    connection: Connection, run: Row, budgets: Mapping[str, Mapping[str, Any]] | None = None
) -> TrainingRun:
    """`budgets` are any that the run has declared, but the database may not have yet."""
    stored = {
        row["method"]: row
        | {"supervision": list(filter(None, (row["supervision"] or "").split(", ")))}
        for row in lookup.budgets(connection, run["id"])
    }
    declared = {
        method: {key: budget[key] for key in _DECLARED}
        for method, budget in (stored | dict(budgets or {})).items()
    }
    config, settings = run["config"], shared_settings(run["config"], run["seed"], run["ignored"])
    settings = ({"dataset": run["dataset"]} if run["dataset"] else {}) | settings
    if not run["tracked"]:  # a command's run has its script's settings by dotted key
        config = reduce(merge, map(nest, config, config.values()), {"seed": run["seed"]})
    # Each run that has no seed is a repeat of its own, so its evaluations need one of their own.
    seed = int(run["run_id"][:8], 16) if run["seed"] is None else run["seed"]
    about = (run["run_id"], run["study"], seed, run["config_hash"])
    return TrainingRun(*about, config, settings, declared)


def checkpoint(connection: Connection, run: Row, name: str, step: int | None) -> str:
    """The hash of the artifact that holds a run's weights."""
    with located(f"Run {run['run_id'][:8]} lacks the checkpoint"):
        return str(run_files.version(connection, run["id"], name, step)["sha256"])


def check_held_out(connection: Connection, run: Row, dataset: StoredDataset | None) -> None:
    """Refuse a dataset whose test split cannot have been held out while the run was training."""
    if not (dataset and dataset.splits):
        return
    begun = runs.c.created_at if run["tracked"] else runs.c.started_at
    start, end = connection.execute(select(begun, runs.c.finished_at).filter_by(id=run["id"])).one()
    doubt = f"Run {run['run_id'][:8]} may have trained on the test split of {dataset.name!r}"
    if (drawn := datasets.drawn_at(connection, dataset.fingerprint())) and start < drawn:
        raise InputError(f"{doubt}, which was drawn after it began; train again on that split.")
    if end and (then := datasets.splits_at(connection, dataset.name, end)):
        seen = {
            u for split, each in then.members.items() if not split.startswith(TEST) for u in each
        }
        tested = {unit for split in dataset.splits.tests for unit in dataset.splits.members[split]}
        if both := seen & tested:
            raise InputError(f"{doubt}: {min(both)!r} was not held out when it ran.")
