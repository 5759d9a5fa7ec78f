"""`run`, `submit` and `worker`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from ...core.basics.errors import InputError
from .options import (
    Allow,
    AllowCommands,
    Db,
    Device,
    Force,
    Jobs,
    Lease,
    MemoryLimit,
    Needs,
    Of,
    Preset,
    Priority,
    Seeds,
    Set,
    StudyName,
    Target,
    TimeLimit,
)

if TYPE_CHECKING:
    from ...core.studies.commands import CommandStudy
    from ...core.studies.study_file import Study
    from ...db.engine.database import Database
    from ...db.queue.submit import Placement
    from ..terminal.study_runs import Queued


def run(
    target: Target,
    preset: Preset = None,
    settings: Set = None,
    seeds: Seeds = None,
    of: Of = None,
    study: StudyName = None,
    force: Force = False,
    priority: Priority = 0,
    time_limit: TimeLimit = None,
    memory_limit: MemoryLimit = None,
    jobs: Jobs = 1,
    device: Device = "auto",
    db: Db = None,
) -> None:
    """Queue a study, run it here, and summarise it."""
    from ...db.queue.submit import Placement
    from ..terminal.study_runs import complete
    from ..worker import devices

    devices.named(device)
    placement = Placement(priority, None, time_limit, memory_limit)
    asked = _read(target, preset, settings, seeds, of, study, db)
    database, queued = _queue(asked, force, placement, db, device)
    raise Exit(complete(database, queued, jobs, device))


def submit(
    target: Target,
    preset: Preset = None,
    settings: Set = None,
    seeds: Seeds = None,
    of: Of = None,
    study: StudyName = None,
    force: Force = False,
    priority: Priority = 0,
    time_limit: TimeLimit = None,
    memory_limit: MemoryLimit = None,
    needs: Needs = None,
    no_check: Annotated[
        bool, Option("--no-check", help="Do not try the model here, where it may not run.")
    ] = False,
    db: Db = None,
) -> None:
    """Queue a study for workers, and print its runs' ids."""
    from ...db.queue.submit import Placement
    from ...db.read import lookup

    placement = Placement(priority, needs, time_limit, memory_limit)
    # The machine that submits often has no GPU, and then the model is tried on its CPU.
    device = "auto" if needs == "cuda" else "cpu"
    asked = _read(target, preset, settings, seeds, of, study, db)
    database, queued = _queue(asked, force, placement, db, None if no_check else device)
    ids = [run for each in queued for run in each.submission.queued + each.submission.reused]
    with database.read() as connection:
        for row in lookup.states(connection, ids):
            print(row["run_id"])


def worker(
    jobs: Jobs = 1,
    until_empty: Annotated[bool, Option("--until-empty", help="Stop when no run is left.")] = False,
    until_idle: Annotated[
        bool, Option("--until-idle", help="Stop when no run is queued, though others still run.")
    ] = False,
    lease: Lease = 60,
    device: Device = "auto",
    allow: Allow = None,
    allow_commands: AllowCommands = False,
    db: Db = None,
) -> None:
    """Run whatever is queued."""
    from ...core.basics.text import count
    from ...db.engine.migrate import open_database
    from ..terminal.output import note
    from ..terminal.progress import work
    from ..worker import devices
    from ..worker.settings import Settings

    devices.named(device)
    database = open_database(db, create=True)
    settings = Settings(
        jobs,
        lease,
        device,
        allow or (),
        until_empty,
        until_idle=until_idle,
        commands=allow_commands,
    )
    share = f"{count(jobs, 'job')} of {count(settings.threads, 'thread')}"
    note(f"Working on {database.location}: {share}.")
    raise Exit(1 if work(database, settings).failures and (until_empty or until_idle) else 0)


def _read(
    target: str,
    preset: str | None,
    settings: list[str] | None,
    seeds: str | None,
    of: str | None,
    name: str | None,
    db: str | None,
) -> "Study | CommandStudy":
    from ...core.studies.commands import load_command_study
    from ...core.studies.study_file import load_study, parse_seeds, read_target
    from ..submission import dataset_loader

    numbers, settings = None if seeds is None else parse_seeds(seeds), settings or []
    path, values = read_target(target)
    if not (path and "command" in values):
        return load_study(
            target,
            preset=preset,
            settings=settings,
            seeds=numbers,
            name=name,
            of=of,
            load_dataset=dataset_loader(db),
        )
    if of is not None or "of" in values:
        raise InputError("Training runs are evaluated by an experiment, and not by a command.")
    values = values if preset is None else values | {"preset": preset}
    return load_command_study(path, values, settings, numbers, name)


def _queue(
    study: "Study | CommandStudy",
    force: bool,
    placement: "Placement",
    db: str | None,
    check_on: str | None,
) -> tuple["Database", list["Queued"]]:
    from ...core.studies.commands import CommandStudy
    from ...db.engine.migrate import open_database
    from ..evaluations import plans_by_study
    from ..submission import Planned
    from ..terminal.output import note
    from ..terminal.study_runs import enqueue

    if isinstance(study, CommandStudy):
        by_study = {study.name: list(study.plans)}
    elif study.of is not None:
        by_study = plans_by_study(study, db, check_on, note)
    else:
        planned = Planned(study, db)
        note(*planned.remarks)
        if check_on:
            planned.rehearse_apart(check_on)
        by_study = {study.name: planned.plans}
    database = open_database(db, create=True)
    return database, [
        enqueue(database, replace(study, name=name), plans, force, placement)
        for name, plans in by_study.items()
    ]
