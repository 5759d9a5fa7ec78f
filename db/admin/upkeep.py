"""Back up, upgrade and check a database."""

import sqlite3
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from sqlalchemy import Connection, exists, inspect, select

from ...core.basics.errors import InputError, listing
from .. import schema
from ..engine import migrate
from ..engine.database import Database, connect_sqlite, is_postgres
from ..engine.location import Location
from ..files import blobs
from ..schema import runs
from . import relocating
from .merging import merge
from .recounted import recount

_UNMASKED = "Earlier releases stored secrets in clear; `worldlab db mask` masks them."


def backup(database: Database, file: Path) -> None:
    """One moment of either kind of database as a SQLite file, while workers go on.

    It holds the store's files too, and so needs no store. It takes its name only when it is whole.
    """
    with _whole_or_absent(file) as partial:
        if database.location.path:
            _copy_pages(database.location.path, partial)
        with closing(migrate.open_database(partial, create=True)) as target:
            if database.location.path:
                relocating.use_store(target, None)
            else:
                merge(database, target)


@contextmanager
def _whole_or_absent(file: Path) -> Iterator[Path]:
    if file.exists():
        raise InputError(f"{file} exists; a backup replaces nothing.")
    try:
        with tempfile.TemporaryDirectory(prefix=".backup-", dir=file.resolve().parent) as folder:
            yield (partial := Path(folder, "partial.db"))
            partial.replace(file)
    except (OSError, sqlite3.Error) as error:
        raise InputError(
            f"Cannot write {file}: {getattr(error, 'strerror', None) or error}."
        ) from None


def _copy_pages(path: Path, to: Path) -> None:
    with (
        closing(connect_sqlite(path, read_only=True)) as source,
        closing(sqlite3.connect(to)) as copy,
    ):
        source.backup(copy)


def upgrade(given: str | None) -> list[str]:
    """Bring the schema up to date, in one transaction, and say in sentences what has changed."""
    try:
        migrate.open_database(given).close()
    except migrate.OldDatabaseError as old:
        said = f"Upgraded from {old.revision} to {migrate.HEAD}."
        with closing(Database(old.location)) as database:
            if path := old.location.path:
                file = path.with_name(f"{path.name}.schema-{old.revision}-{time.time_ns()}.bak")
                with _whole_or_absent(file) as partial:
                    _copy_pages(path, partial)
                said += f" The old file is {file}."
            migrate.apply_revisions(database)
            with database.write() as connection:
                return [said, *recount(connection), _UNMASKED]
    return [f"The schema is {migrate.HEAD}, the latest."]


@contextmanager
def as_current(given: str) -> Iterator[Database]:
    """A database opened to read. An old SQLite file is left as it is, and a copy is upgraded."""
    with ExitStack() as stack:
        try:
            database = migrate.open_database(given)
        except migrate.OldDatabaseError as old:
            if not old.location.path:
                raise
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), "copy.db")
            with _whole_or_absent(copy) as partial:
                _copy_pages(old.location.path, partial)
            migrate.apply_revisions(Database(Location(copy)))
            database = migrate.open_database(copy)
        yield stack.enter_context(closing(database))


def check(connection: Connection) -> list[str]:
    """A sentence for each fault in the file, the schema, a blob's hash or a run's records."""
    faults = []
    if not is_postgres(connection):
        faults += [
            f"SQLite: {line}"
            for line in connection.exec_driver_sql("PRAGMA integrity_check").scalars()
            if line != "ok"
        ]
        orphans = {row[0] for row in connection.exec_driver_sql("PRAGMA foreign_key_check")}
        faults += [f"Rows of {table} refer to rows that are gone." for table in sorted(orphans)]
    present = {*inspect(connection).get_table_names(), *inspect(connection).get_view_names()}
    if absent := sorted({*schema.metadata.tables, *schema.VIEWS} - present):
        return [*faults, f"Missing from the schema: {listing(absent)}."]

    has_curve = exists().where(schema.curves.c.id == schema.curve_points.c.curve)
    if is_postgres(connection) and connection.scalar(
        select(exists().select_from(schema.curve_points).where(~has_curve))
    ):
        faults.append("Rows of curve_points refer to rows that are gone.")
    for sha256 in connection.scalars(select(schema.blobs.c.sha256)).all():
        try:
            deque(blobs.chunks(connection, sha256), maxlen=0)
        except InputError as damage:
            faults.append(str(damage))
    faults = [*dict.fromkeys(faults), *relocating.borrowed(connection)]
    measured = exists().where(schema.results.c.run == runs.c.id) | exists().where(
        schema.unit_results.c.run == runs.c.id
    )
    succeeded = runs.c.status == "succeeded"
    for wrong, words in (
        (succeeded & ~measured, "succeeded but have no results"),
        (~succeeded & measured, "have results but did not succeed"),
        (succeeded & runs.c.precedence.is_(None), "succeeded but do not count"),
    ):
        query = select(runs.c.run_id).where(wrong, runs.c.experiment.not_in(schema.SCRIPTED))
        if found := connection.scalars(query).all():
            faults.append(f"These runs {words}: {listing(found)}.")
    return faults
