"""`--of`: the plans that evaluate the checkpoints of finished training runs."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

from sqlalchemy import Connection

from ..core.analysis.variants import Row
from ..core.basics.errors import InputError
from ..core.models.config import Model
from ..core.studies.plan import Plan
from ..core.studies.study_file import Study
from ..db.engine.migrate import open_database
from ..db.read import training_runs
from .submission import Planned, dataset_loader
from .worker.transfers import Transfers


def plans_by_study(
    study: Study, db: str | None, check_on: str | None, remark: Callable[[str], None]
) -> dict[str, list[Plan]]:
    """Raises InputError if any of them cannot run. Each config's model is tried on `check_on`."""
    for model in (getattr(config, "model", None) for config in study.configs):
        if not (isinstance(model, Model) and model.checkpoint):
            raise InputError(
                "To evaluate training runs, name what builds their model and the artifact that "
                "has its weights, as in --set model=mine:build --set model.checkpoint=last.pt."
            )
    by_config: dict[str, list[Row]] = {}
    found: dict[str, list[Plan]] = {}
    load, remarks = dataset_loader(db), list[str]()
    with closing(open_database(db)) as database:
        with database.read() as connection:
            for run in training_runs.matching(connection, str(study.of)):
                by_config.setdefault(run["config_hash"], []).append(run)
        for runs in by_config.values():
            with database.read() as connection:
                first = training_runs.taken_from(connection, runs[0])
                planned = Planned(replace(study, training=first), db, load)
                hashes = _checkpoints(connection, runs[0], planned.plans)
            if check_on:
                with closing(Transfers(database.location)) as transfers:
                    files = {each: transfers.fetch(database, each) for each in set(hashes)}
                    named = zip(planned.plans, hashes, strict=True)
                    planned.rehearse_apart(check_on, {p.config_hash: files[h] for p, h in named})
            remarks += planned.remarks
            with database.read() as connection:
                for run in runs:
                    plans = _of_run(connection, run, planned)
                    found.setdefault(study.name or run["study"], []).extend(plans)
    for each in dict.fromkeys(remarks):
        remark(each)
    return found


def _of_run(connection: Connection, run: Row, planned: Planned) -> list[Plan]:
    for plan in planned.plans:
        training_runs.check_held_out(connection, run, planned.dataset(plan))
    training, plans = training_runs.taken_from(connection, run), planned.plans
    return [
        p.of(training, h) for p, h in zip(plans, _checkpoints(connection, run, plans), strict=True)
    ]


def _checkpoints(connection: Connection, run: Row, plans: Sequence[Plan]) -> list[str]:
    models = (plan.config["model"] for plan in plans)
    return [training_runs.checkpoint(connection, run, m["checkpoint"], m["step"]) for m in models]
