"""The commands that only read: `experiments`, `runs`, `show` and `logs`."""

import sys
import time
from typing import Annotated

from typer import Argument, Option

from .options import Db, Format, Run

_FOLLOW_SECONDS = 1.0


def experiments(
    name: Annotated[str | None, Argument(metavar="[EXPERIMENT]", help="Describe this one.")] = None,
) -> None:
    """List the experiments, or describe one: its settings, presets, metrics and claims."""
    from worldlab.core import registry
    from worldlab.core.errors import InputError

    from . import describe, output

    if name:
        describe.experiment(registry.load(name))
        return
    rows = []
    for each in registry.names():
        try:
            experiment = registry.load(each)
            rows.append([each, ", ".join(experiment.presets), experiment.question])
        except InputError as error:
            output.note(str(error))
    output.table(["experiment", "presets", "question"], rows)


def runs(
    study: Annotated[str | None, Option(metavar="NAME", help="Only this study's.")] = None,
    experiment: Annotated[
        str | None, Option(metavar="NAME", help="Only this experiment's.")
    ] = None,
    status: Annotated[str | None, Option(metavar="STATE", help="Only those in this state.")] = None,
    limit: Annotated[int, Option(min=1, max=10**9, metavar="N", help="At most so many.")] = 50,
    form: Format = "table",
    db: Db = None,
) -> None:
    """List runs, the latest first."""
    from worldlab.db import read
    from worldlab.db.migrate import open_database

    from . import describe, output

    with open_database(db).read() as connection:
        rows, total = read.list_runs(
            connection, limit, study=study, experiment=experiment, status=status
        )
    describe.runs(rows, form)
    if total > len(rows):
        output.note(f"These are the latest {len(rows):,} of {total:,}; --limit shows more.")


def show(
    run: Run,
    artifact: Annotated[
        str | None, Option(metavar="NAME", help="Write this artifact to stdout instead.")
    ] = None,
    db: Db = None,
) -> None:
    """Show one run: config, provenance, budgets, results and artifacts."""
    from worldlab.core.errors import InputError
    from worldlab.db import read
    from worldlab.db.migrate import open_database

    from . import describe

    with open_database(db).read() as connection:
        if artifact is None:
            describe.run(connection, read.find_run(connection, run))
        elif sys.stdout.isatty():
            raise InputError("An artifact is binary; send it to a file with > FILE.")
        else:
            sys.stdout.buffer.write(read.artifact(connection, run, artifact))


def logs(
    run: Run,
    follow: Annotated[bool, Option("--follow", help="Go on printing until the run ends.")] = False,
    db: Db = None,
) -> None:
    """Print what a run printed, then its traceback if it has one."""
    from worldlab.db import read
    from worldlab.db.migrate import open_database
    from worldlab.db.schema import LIVE

    from .output import note

    database, shown = open_database(db), 0
    while True:
        with database.read() as connection:
            row = read.find_run(connection, run)
            text = read.log(connection, row["id"]) + (row["traceback"] or "")
        print(text[shown:], end="", flush=True)
        shown = len(text)
        if not follow or row["status"] not in LIVE:
            break
        time.sleep(_FOLLOW_SECONDS)
    if not shown:
        note("The run has printed nothing.")
