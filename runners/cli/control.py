"""Steer the queue and its workers, and archive or retire runs."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ...core.basics.errors import InputError
from .options import Allow, AllowCommands, Db, Format, Jobs, Lease, Runs

launch_app = typer.Typer(help="Start workers elsewhere.", rich_markup_mode=None)

Study = Annotated[str | None, Option(metavar="NAME", help="Every run of this study.")]


def cancel(runs: Runs = None, study: Study = None, db: Db = None) -> None:
    """Stop queued and running runs."""
    _change("cancel", runs, study, db, "had ended already")


def retry(runs: Runs = None, study: Study = None, db: Db = None) -> None:
    """Queue failed, lost and cancelled runs again, with any such run that they build on."""
    _change("retry", runs, study, db, "did not need it, are archived, or cannot run in a worker")


def archive(
    runs: Runs = None,
    study: Study = None,
    undo: Annotated[bool, Option("--undo", help="Bring them back.")] = False,
    db: Db = None,
) -> None:
    """Keep runs out of the result views, tables and queue. Nothing is deleted."""
    _change("unarchive" if undo else "archive", runs, study, db, "were so already")


def retire(study: Annotated[str, Argument(metavar="STUDY")], db: Db = None) -> None:
    """Archive the runs of old code, where other code has since run all their seeds."""
    from ...db.admin import retiring
    from ...db.engine.migrate import open_existing
    from ..terminal.output import note

    with open_existing(db).write() as connection:
        said = retiring.retire(connection, study)
    note(said)


def _change(name: str, prefixes: Runs, study: Study, db: Db, otherwise: str) -> None:
    from ...core.basics.text import count
    from ...db.engine.migrate import open_existing
    from ...db.queue import lifecycle
    from ...db.read import lookup
    from ..terminal.output import note

    if not prefixes and study is None:
        raise InputError("Name some runs, or give --study.")
    action, did = lifecycle.ACTIONS[name]
    with open_existing(db).write() as connection:
        ids = {lookup.find_run(connection, prefix)["id"] for prefix in prefixes or ()}
        if study is not None:
            ids |= set(lookup.of_study(connection, study))
        changed = action(connection, ids)
    rest = f"; {len(ids) - changed} {otherwise}" if changed < len(ids) else ""
    note(f"{did} {count(changed, 'run')}{rest}.")


def workers(form: Format = "table", db: Db = None) -> None:
    """List the live workers."""
    from ...db.engine.migrate import open_database
    from ...db.queue import workers as table
    from ..terminal import output

    with open_database(db).read() as connection:
        rows = table.live(connection)
    output.records(
        ["worker_id", "host", "pid", "owner", "device", "jobs", "running", "draining"], rows, form
    )


def drain(names: Annotated[list[str], Argument(metavar="WORKER|HOST...")], db: Db = None) -> None:
    """Have workers finish the runs that they hold, take no more, and stop."""
    from ...core.basics.text import count
    from ...db.engine.migrate import open_existing
    from ...db.queue import workers as table
    from ..terminal.output import note

    with open_existing(db).write() as connection:
        asked = table.drain(connection, names)
    note(f"Draining {count(asked, 'worker')}.")


@launch_app.command()
def slurm(
    array: Annotated[
        int, Option(min=1, max=10_000, metavar="N", help="Jobs, each with one worker.")
    ] = 1,
    minutes: Annotated[
        int, Option("--time", min=3, metavar="MINUTES", help="Each job's time limit.")
    ] = 60,
    partition: Annotated[str | None, Option(metavar="NAME")] = None,
    account: Annotated[str | None, Option(metavar="NAME")] = None,
    cpus: Annotated[int, Option(min=1, metavar="N", help="Cores for each job.")] = 1,
    gpus: Annotated[int, Option(min=0, metavar="N", help="GPUs for each job.")] = 0,
    memory: Annotated[int | None, Option(min=1, metavar="GB", help="Memory for each job.")] = None,
    jobs: Jobs = 1,
    lease: Lease = 60,
    allow: Allow = None,
    allow_commands: AllowCommands = False,
    folder: Annotated[
        Path, Option(metavar="PATH", help="For Slurm's scripts and logs; the nodes must see it.")
    ] = Path("worldlab-slurm"),
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the script, and submit nothing.")
    ] = False,
    db: Db = None,
) -> None:
    """Submit workers as a Slurm job array. Each stops when no run waits for it."""
    from ...db.engine.location import locate
    from ...db.engine.migrate import open_database
    from ..terminal.output import note
    from ..worker import slurm as cluster

    request = cluster.Request(array, minutes, cpus, gpus, memory, partition, account, folder)
    if dry_run:
        print(cluster.script(request))
        return
    if locate(db).path:
        raise InputError(
            "A cluster needs PostgreSQL, since SQLite serves one machine; see `worldlab db merge`."
        )
    arguments = [
        "--until-idle",
        f"--jobs={jobs}",
        f"--lease={lease}",
        f"--device={'cuda' if gpus else 'cpu'}",
        *(["--allow-commands"] if allow_commands else []),
    ]
    ids = cluster.launch(
        request, open_database(db).location, [*arguments, *(f"--allow={m}" for m in allow or ())]
    )
    print(*ids, sep="\n")
    note(f"Submitted; the workers' own output goes to {folder}.")
