"""Open a database: check that it is ours, and create its schema on first use."""

import os
import sqlite3
import time
import warnings
from contextlib import closing

from sqlalchemy import Connection, event, inspect

from ...core.basics.errors import InputError, listing
from ..schema import metadata
from .database import BUSY_TIMEOUT_SECONDS, Database, connect_sqlite, is_postgres, take_turns
from .location import Location, locate

HEAD = "0004"
VERSION_TABLE = "worldlab_version"
SCRIPTS = "worldlab.migrations:."


class NoDatabaseError(InputError):
    """Nothing has been stored at that location yet."""


class OldDatabaseError(InputError):
    """The schema is of an earlier release."""

    def __init__(self, location: Location, revision: str) -> None:
        super().__init__(
            f"The database {location} has schema {revision}, older than this worldlab's ({HEAD}); "
            "run `worldlab db upgrade` on it."
        )
        self.location, self.revision = location, revision


def open_database(given: str | os.PathLike[str] | None = None, *, create: bool = False) -> Database:
    """The database at `given`. Without `create` it must exist, and is opened to read."""
    location = locate(given)
    absent = NoDatabaseError(
        f"There is no worldlab database at {location}; "
        "`worldlab demo`, `worldlab run` or `worldlab data add` creates one."
    )
    if location.path:
        _check_file(location)
        if not create and not location.path.exists():
            raise absent
    database = Database(location, read_only=not create)
    try:
        with database.read() as connection:
            revision = _revision(connection, location)
        if revision is None and not create:
            raise absent
        if revision is None:
            apply_revisions(database)
        else:
            _compare(location, revision)
    except BaseException:
        database.close()
        raise
    return database


def open_existing(given: str | os.PathLike[str] | None = None) -> Database:
    """The database at `given`, opened to write but never created."""
    open_database(given).close()
    return Database(locate(given))


def check_revision(connection: Connection, location: Location) -> None:
    """Raise InputError if the schema has been upgraded since the database was opened."""
    _compare(location, _stored_revision(connection))


def _compare(location: Location, revision: str) -> None:
    if revision < HEAD:
        raise OldDatabaseError(location, revision)
    if revision > HEAD:
        raise InputError(
            f"The database {location} has schema {revision}, from a newer worldlab than this "
            f"one ({HEAD}); upgrade the program."
        )


def _stored_revision(connection: Connection) -> str:
    return str(connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar())


def _check_file(location: Location) -> None:
    assert location.path
    if location.path.is_dir():
        raise InputError(f"Expected a database file, but {location} is a folder.")
    if not location.path.parent.is_dir():
        raise InputError(f"The database's folder {location.path.parent} does not exist.")
    if kind := location.network_filesystem():
        warnings.warn(
            f"{location} is on {kind}, where two machines can corrupt a SQLite file. Use "
            "PostgreSQL, or give each machine a file on its own disk and use `worldlab db merge`.",
            stacklevel=3,
        )


def _revision(connection: Connection, location: Location) -> str | None:
    """The schema's revision; None where ours could be created without touching anyone's."""
    tables = set(inspect(connection).get_table_names())
    if VERSION_TABLE in tables:
        return _stored_revision(connection)
    # A PostgreSQL database may be shared with other tools; a SQLite file is someone's own.
    foreign = (
        tables & set(metadata.tables) if is_postgres(connection) else tables - {"alembic_version"}
    )
    if foreign:
        raise InputError(
            f"{location} is not a worldlab database: it holds another program's tables "
            f"({listing(sorted(foreign))})."
        )
    return None


def apply_revisions(database: Database) -> None:
    """In one transaction, so that a kill changes nothing and racing processes make one schema."""
    from alembic import command
    from alembic.config import Config

    if database.location.path:
        _use_wal(database)
    with closing(Database(database.location)) as own:
        if own.location.path:
            # With them on, SQLite's way of altering a table would refuse, or delete its children.
            event.listen(own.engine, "connect", lambda c, _: c.execute("PRAGMA foreign_keys = OFF"))
        with own.write() as connection:
            take_turns(connection)
            config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
            config.set_main_option("script_location", SCRIPTS)
            command.upgrade(config, HEAD)


def _use_wal(database: Database) -> None:
    assert database.location.path
    deadline = time.monotonic() + BUSY_TIMEOUT_SECONDS
    while True:
        try:
            with closing(connect_sqlite(database.location.path, read_only=False)) as connection:
                connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            # This pragma can report a lock at once, without waiting out the busy timeout.
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise database.unavailable(error) from None
            time.sleep(0.02)
