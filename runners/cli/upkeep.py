"""`sync`, and `worldlab db`: upgrade, check, back up, merge, mask, free space, the store, roles."""

import os
import re
from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal
from typer import Argument, Exit, Option

from ...core.basics.errors import InputError
from .options import Db

app = typer.Typer(help="Look after the database.", rich_markup_mode=None)

Role = Annotated[str, Option(metavar="NAME", help="The role to create or bring up to date.")]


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
    note(*done.problems, *done.blocked, *delivery.still_waiting(location))
    raise Exit(1 if done.problems or done.blocked else 0)


@app.command()
def upgrade(db: Db = None) -> None:
    """Bring the schema up to date. A SQLite file is backed up first."""
    from ...db.admin import upkeep
    from ..terminal.output import note

    note(*upkeep.upgrade(db))


@app.command()
def check(db: Db = None) -> None:
    """Look for damage, reading every stored file. Exits with 1 if there is any."""
    from ...db.admin import upkeep
    from ...db.engine.migrate import open_database
    from ..terminal import output

    with open_database(db).read() as connection, output.err.status("Checking"):
        faults = upkeep.check(connection)
    output.lines(faults or ["The database is sound."])
    raise Exit(1 if faults else 0)


@app.command()
def backup(file: Annotated[Path, Argument(metavar="FILE")], db: Db = None) -> None:
    """Copy the database and its store to a new SQLite file, while workers go on."""
    from ...db.admin import upkeep
    from ...db.engine.migrate import open_database
    from ..terminal import output

    with output.err.status("Copying"):
        upkeep.backup(open_database(db), file)
    output.note(f"Wrote {file}.")


@app.command()
def merge(
    source: Annotated[str, Argument(metavar="SOURCE", help="A file or a URL. It is only read.")],
    db: Db = None,
) -> None:
    """Copy another database's runs, datasets and artifacts into this one."""
    from ...core.basics.text import count
    from ...db.admin import masking, merging, upkeep
    from ...db.engine.location import locate
    from ...db.engine.migrate import open_database, open_existing
    from ..terminal import output

    with upkeep.as_current(source) as theirs, output.err.status("Merging") as status:
        if theirs.location != locate(source):  # a copy of a file from before secrets were masked
            masking.mask(open_existing(theirs.location.path))
        merged = merging.merge(
            theirs,
            open_database(db, create=True),
            lambda done, total: status.update(f"Merging run {done:,} of {total:,}"),
        )
    counts = f"Added {count(merged.added, 'run')}, updated {merged.updated:,}"
    output.note(f"{counts}, and left {merged.unchanged:,} as they were.", *merged.notes)


@app.command()
def mask(db: Db = None) -> None:
    """Mask the secrets that are already stored, for good. Others wait meanwhile."""
    from ...db.admin import masking
    from ...db.engine.migrate import open_existing
    from ..terminal import output

    with output.err.status("Masking"):
        said = masking.mask(open_existing(db))
    output.note(*said)


@app.command()
def gc(
    dry_run: Annotated[bool, Option("--dry-run", help="Only say how much there is.")] = False,
    shrink: Annotated[
        bool, Option("--shrink", help="Also make a SQLite file smaller; writers wait meanwhile.")
    ] = False,
    db: Db = None,
) -> None:
    """Drop runs that have been in the bin for 30 days, and free the files that nothing needs."""
    from ...core.basics.text import count
    from ...db.admin import deleting, relocating
    from ...db.engine.migrate import open_existing
    from ...db.files import garbage
    from ..terminal.output import note

    database = open_existing(db)
    if shrink and not database.location.path:
        raise InputError("--shrink is for SQLite. PostgreSQL reuses the space by itself.")
    if old := deleting.empty_overdue(database, dry_run=dry_run):
        said = f"{count(old, 'run')} deleted over {deleting.BIN_DAYS} days ago"
        note(f"Would drop {said}, and free their files too." if dry_run else f"Dropped {said}.")
    freed = garbage.collect(database, dry_run=dry_run)
    amount = f"{count(len(freed.sizes), 'file')}, {decimal(sum(freed.sizes))}"
    note(f"{'Would free' if dry_run else 'Freed'} {amount}.", *freed.troubles)
    if freed.arriving:
        note(
            f"Left {count(freed.arriving, 'large file')} that may still be arriving. One is freed "
            "5 minutes after it was cut short, or a day after it was whole if no run has taken it."
        )
    if freed.borrowed:
        note(f"Left {count(freed.borrowed, 'unused file')} {relocating.BORROWED}")
    if shrink and not dry_run:
        garbage.shrink(database)
    elif freed.sizes and database.location.path:
        note("The database reuses the space; --shrink gives it back to the disk.")
    raise Exit(1 if freed.troubles else 0)


@app.command()
def store(
    url: Annotated[
        str | None,
        Argument(metavar="[URL]", help="A folder, or s3://BUCKET/PREFIX?endpoint=URL&region=NAME."),
    ] = None,
    none: Annotated[bool, Option("--none", help="Bring them back into the database.")] = False,
    take_over: Annotated[
        bool,
        Option("--take-over", help="Own the files of the database that this one has replaced."),
    ] = False,
    db: Db = None,
) -> None:
    """Keep large files in a folder or a bucket, and move them there. Alone, say where they are."""
    from ...core.basics.text import count
    from ...db.admin import relocating
    from ...db.engine.migrate import open_database, open_existing
    from ...db.files import stores
    from ..terminal import output

    if url is not None and none:
        raise InputError("Give a store or --none, but not both.")
    if url is not None:
        stores.Store(url := stores.checked(url), create=True)
    database = open_database(db, create=bool(url))
    if take_over:
        with open_existing(db).write() as connection:
            output.note(f"Took over {count(relocating.take_over(connection), 'file')}.")
    if url or none:
        with output.err.status("Moving") as status:
            moved = relocating.use_store(
                open_existing(db),
                url,
                lambda done, total: status.update(f"Moving file {done:,} of {total:,}"),
            )
        output.note(f"Moved {count(moved, 'file')}.")
    with database.read() as connection:
        output.lines(relocating.describe(connection))


@app.command()
def reader(role: Role = "worldlab_reader", db: Db = None) -> None:
    """Set up a PostgreSQL role that can only read. Its password is WORLDLAB_READER_PASSWORD."""
    _set_up(role, db, "WORLDLAB_READER_PASSWORD", writes=False)


@app.command()
def writer(role: Role = "worldlab_writer", db: Db = None) -> None:
    """Set up a PostgreSQL role for workers and people. Its password is WORLDLAB_WRITER_PASSWORD."""
    _set_up(role, db, "WORLDLAB_WRITER_PASSWORD", writes=True)


def _set_up(role: str, db: str | None, variable: str, *, writes: bool) -> None:
    from ...db.admin import roles
    from ...db.engine.location import locate
    from ...db.engine.migrate import open_database
    from ..terminal.output import note

    if locate(db).path:
        raise InputError("SQLite has no roles and needs none: `worldlab sql` opens it read-only.")
    if not re.fullmatch(r"(?!pg_|public$|none$)[a-z_][a-z0-9_]{0,62}", role):
        raise InputError(f"Expected a role such as worldlab_reader, but got {role!r}.")
    roles.set_up(open_database(db, create=True), role, os.environ.get(variable), writes=writes)
    use = (
        "and write." if writes else f"only. Set {roles.ROLE_VARIABLE}={role} to run queries as it."
    )
    note(f"The role {role} can read {use}")
    if not os.environ.get(variable):
        note(f"Its password was left as it is, since {variable} is not set.")
