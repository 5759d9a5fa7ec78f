"""Connections and transactions that behave alike on SQLite and PostgreSQL."""

import math
import os
import sqlite3
import sys
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from sqlalchemy import (
    ColumnElement,
    Connection,
    Double,
    Engine,
    Executable,
    QueuePool,
    Table,
    create_engine,
    event,
    func,
    literal_column,
    select,
)
from sqlalchemy.exc import DBAPIError, DisconnectionError, InterfaceError, OperationalError

from ...core.basics.errors import InputError
from .location import Location

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql, sqlite

Insert: TypeAlias = "postgresql.Insert | sqlite.Insert"
Inserter = Callable[[Table], Insert]

BUSY_TIMEOUT_SECONDS = 60
CONNECT_TIMEOUT_SECONDS = 5

_LOCK_KEY = int.from_bytes(b"worldlab")
_POSTGRES_NOW = literal_column(
    "CAST(extract(epoch FROM clock_timestamp()) AS float8)", Double[float]
)
_SQLITE_NOW = literal_column("((julianday('now') - 2440587.5) * 86400.0)", Double[float])
_CACHE_KIB = 20_000
_TRUSTED_SECONDS = 0.02
_TURN_SECONDS, _LOOK_SECONDS = 0.5, 0.11
# PostgreSQL's codes for a missing privilege and a server that only reads; and for a row too large.
_NOT_ALLOWED, _PAST_A_LIMIT = ("42501", "25006"), "54"
# The first with RETURNING.
_OLDEST_SQLITE = (3, 35)


class UnavailableError(InputError):
    """The database cannot be used just now. Workers wait; commands say so and stop."""


class DamagedError(UnavailableError):
    """The file is not a SQLite database, or no longer a whole one."""


class RefusedError(InputError):
    """The database is there, but would not run a statement. Waiting will not help."""


class Database:
    """An open database. Use `open_database`, which also checks its schema."""

    def __init__(self, location: Location, *, read_only: bool = False) -> None:
        self.location = location
        # Compiling one of our many-part queries takes far longer than running it.
        self._settings = {"jit": "off"}
        self.engine = (
            _sqlite_engine(location.path, read_only)
            if location.path
            else _postgres_engine(location, self._settings)
        )
        self._gave_way = time.monotonic()
        _OPEN.add(self)
        # Or its connections would outlive it until a collection, out of `_before_fork`'s reach.
        weakref.finalize(self, self.engine.dispose).atexit = False

    def read(self) -> AbstractContextManager[Connection]:
        """A transaction that sees one moment."""
        if self.location.path:
            return self._transaction()
        return self._transaction(isolation_level="REPEATABLE READ", postgresql_readonly=True)

    def write(self) -> AbstractContextManager[Connection]:
        """A transaction that commits whole or not at all."""
        # Taking SQLite's write lock at the start is what lets a writer wait for it, not fail.
        return self._transaction(sqlite_begin="BEGIN IMMEDIATE")

    def give_way(self) -> None:
        """Call it between the transactions of a long job, since SQLite keeps no queue of writers.

        A writer that waits looks again after 1, 2, 5, 10 ms and so on, and then every 100 ms. So a
        pause of that length lets in everyone who waits.
        """
        if self.location.path and time.monotonic() - self._gave_way > _TURN_SECONDS:
            time.sleep(_LOOK_SECONDS)
            self._gave_way = time.monotonic()

    def tune_for_worker(self, stall_seconds: float) -> None:
        """Have PostgreSQL end a transaction that stalls so long, as a paused worker's does.

        A worker's statements all want the first rows of an index. Left to its statistics, which
        are stale whenever a large study has just been queued, the planner sorts the whole queue.
        """
        plans = ("seqscan", "bitmapscan", "sort", "hashjoin", "mergejoin")
        self._settings |= {f"enable_{plan}": "off" for plan in plans}
        self._settings["idle_in_transaction_session_timeout"] = str(int(stall_seconds * 1000))
        if self.location.url:
            self.engine.dispose()

    def close(self) -> None:
        """Close the pooled connections."""
        self.engine.dispose()

    def unavailable(self, error: BaseException | None) -> UnavailableError:
        """A driver's error as one sentence."""
        reason = self.location.scrub(str(error)).strip().splitlines()[0].rpartition("failed: ")[2]
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            reason += " by another process, which may be paused in the middle of a write"
        kind = DamagedError if type(error) is sqlite3.DatabaseError else UnavailableError
        return kind(f"Cannot use the database {self.location}: {' '.join(reason.split())}.")

    @contextmanager
    def _transaction(self, **options: Any) -> Iterator[Connection]:
        try:
            with (
                self.engine.connect() as connection,
                connection.execution_options(**options).begin(),
            ):
                yield connection
        except DBAPIError as error:
            if _is_outage(error):
                raise self.unavailable(error.orig) from None
            if isinstance(error, OperationalError):
                reason = self.location.scrub(str(error.orig)).strip().splitlines()[0]
                raise RefusedError(f"{self.location} refused a statement: {reason}.") from None
            raise


def _is_outage(error: DBAPIError) -> bool:
    """Whether the fault is the database's, and not that of the statement."""
    if error.connection_invalidated or type(error.orig) is sqlite3.DatabaseError:
        return True
    if isinstance(error.orig, sqlite3.Error):
        # The driver reports a statement that it cannot parse as an OperationalError too.
        code = getattr(error.orig, "sqlite_errorcode", None)
        return isinstance(error, OperationalError) and code != sqlite3.SQLITE_ERROR
    state = getattr(error.orig, "sqlstate", None) or ""
    outside = isinstance(error, OperationalError | InterfaceError)
    return state in _NOT_ALLOWED or (outside and not state.startswith(_PAST_A_LIMIT))


_OPEN: "weakref.WeakSet[Database]" = weakref.WeakSet()


def _before_fork() -> None:
    """A child that inherits a SQLite connection believes that it holds its parent's locks."""
    for database in list(_OPEN):
        if database.location.path:
            database.close()


def _in_child() -> None:
    for database in list(_OPEN):
        database.engine.dispose(close=False)


os.register_at_fork(before=_before_fork, after_in_child=_in_child)


def is_postgres(connection: Connection) -> bool:
    """Whether this is PostgreSQL, and not SQLite."""
    return connection.dialect.name == "postgresql"


def now(connection: Connection) -> ColumnElement[float]:
    """Seconds since 1970 by the database's clock, so that workers' clocks need not agree."""
    return _POSTGRES_NOW if is_postgres(connection) else _SQLITE_NOW


def upsert(connection: Connection, table: Table) -> Insert:
    """An INSERT that takes an ON CONFLICT clause."""
    return inserter(connection)(table)


def inserter(connection: Connection) -> Inserter:
    """The function that makes an `upsert` for this kind of database."""
    # Only the dialect in use is loaded: the other would be a fifteenth of a short script's life.
    return sys.modules[f"sqlalchemy.dialects.{connection.dialect.name}"].insert


def fetch(connection: Connection, query: Executable) -> list[tuple[Any, ...]]:
    """The rows as the driver gives them, which for very many is twice as quick."""
    with connection.execute(query) as answer:
        return list(answer.cursor.fetchall())


def take_turns(connection: Connection) -> None:
    """Wait until no other write transaction that called this is open. SQLite has only one."""
    if is_postgres(connection):
        connection.execute(select(func.pg_advisory_xact_lock(_LOCK_KEY)))


def connect_sqlite(path: Path, read_only: bool) -> sqlite3.Connection:
    """A driver connection that begins no transaction of its own."""
    connection = sqlite3.connect(
        f"{path.as_uri()}?mode={'ro' if read_only else 'rwc'}",
        uri=True,
        timeout=BUSY_TIMEOUT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
    )
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
    try:
        connection.execute("SELECT sqrt(1)")
    except sqlite3.OperationalError:  # built without its maths functions; v_seed_summary needs one
        connection.create_function("sqrt", 1, lambda x: x and math.sqrt(x), deterministic=True)
    return connection


def _sqlite_engine(path: Path, read_only: bool) -> Engine:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise InputError(
            f"worldlab needs SQLite 3.35 or later, but this Python has {sqlite3.sqlite_version}. "
            "Use another Python, such as conda-forge's, or a PostgreSQL database."
        )
    engine = create_engine(
        "sqlite://", creator=lambda: connect_sqlite(path, read_only), poolclass=QueuePool
    )

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.exec_driver_sql(connection.get_execution_options().get("sqlite_begin", "BEGIN"))

    return engine


def _postgres_engine(location: Location, settings: Mapping[str, str]) -> Engine:
    assert location.url
    defaults = {"connect_timeout": CONNECT_TIMEOUT_SECONDS, "client_encoding": "utf8"}
    # Without these, a server that vanishes from the network is waited on for hours.
    defaults |= {"keepalives_idle": 20, "keepalives_interval": 5, "keepalives_count": 4}
    options = {key: value for key, value in defaults.items() if key not in location.url.query}
    engine = create_engine(location.url, connect_args=options)

    def statements(verb: str) -> str:
        return "; ".join(f"{verb} {name} = {value}" for name, value in settings.items())

    @event.listens_for(engine, "connect", insert=True)
    def connect(driver: Any, record: Any) -> None:
        """A pooler such as PgBouncer lends its server connections to others between transactions.

        It shows by giving a process id of its own making.
        """
        (server_pid,) = driver.execute("SELECT pg_backend_pid()").fetchone()
        record.info["pooled"] = server_pid != driver.info.backend_pid
        if record.info["pooled"]:
            driver.prepare_threshold = None
        else:
            driver.execute(statements("SET"))
        driver.commit()

    @event.listens_for(engine, "checkin")
    def checkin(driver: Any, record: Any) -> None:
        record.info["used_at"] = time.monotonic()

    @event.listens_for(engine, "checkout")
    def checkout(driver: Any, record: Any, proxy: object) -> None:
        """Replace a connection that the server has closed, unless it was in use a moment ago."""
        if time.monotonic() - record.info.get("used_at", math.inf) > _TRUSTED_SECONDS:
            try:
                engine.dialect.do_ping(driver)
            except driver.Error:
                raise DisconnectionError from None

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        if connection.info["pooled"]:
            connection.exec_driver_sql(statements("SET LOCAL"))

    return engine
