"""Bring in runs that were recorded elsewhere: `sync` and `import mlflow`."""

from typing import Annotated

import typer
from typer import Argument, Exit, Option

from .options import Db

import_app = typer.Typer(help="Copy in another tracker's runs.", rich_markup_mode=None)


def sync(
    wait: Annotated[
        float, Option(min=0, max=1e9, metavar="SECONDS", help="How long to wait for the database.")
    ] = 0,
    db: Db = None,
) -> None:
    """Deliver what tracked scripts spooled while the database was away."""
    from ...core.basics.text import count
    from ...db.engine.location import locate
    from ..terminal.output import note
    from ..tracking.sending import delivery

    done = delivery.sync(location := locate(db), wait)
    note(f"Delivered {count(done.delivered, 'spool')} to {location}.")
    for line in [*done.problems, *done.blocked, *delivery.still_waiting(location)]:
        note(line)
    raise Exit(1 if done.problems or done.blocked else 0)


@import_app.command()
def mlflow(
    uri: Annotated[
        str, Argument(metavar="URI", help="A tracking URI, an mlflow.db or an mlruns folder.")
    ],
    seed_param: Annotated[
        str, Option(metavar="NAME", help="The parameter that holds a run's seed.")
    ] = "seed",
    db: Db = None,
) -> None:
    """Copy MLflow's experiments as studies, with their runs. Repeating it adds only what is new."""
    from ...core.basics.text import count
    from ...db.engine.migrate import open_database
    from ..importers.mlflow import importing
    from ..terminal.output import err, note

    with err.status("Importing") as status:
        store = importing.open_store(uri)
        found = importing.copy(
            store,
            open_database(db, create=True),
            seed_param,
            lambda done: status.update(f"Imported {count(done, 'run')}"),
        )
    added, updated, same = (found.counts[key] for key in ("added", "updated", "unchanged"))
    note(f"Added {count(added, 'run')}, updated {updated:,}, and left {same:,} as they were.")
    for line in [*(f"{n:,} {what}." for what, n in found.notes.items()), *found.refused]:
        note(line)
    raise Exit(1 if found.refused else 0)
