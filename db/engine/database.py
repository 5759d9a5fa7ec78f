"""Connections and transactions that behave alike on SQLite and PostgreSQL."""

import json
import math
import os
import sqlite3
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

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
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError

from ...core.basics.errors import InputError
from .location import Location

BUSY_TIMEOUT_SECONDS = 60
CONNECT_TIMEOUT_SECONDS = 5

_LOCK_KEY = int.from_bytes(b"worldlab")
_POSTGRES_NOW = literal_column(
    "CAST(extract(epoch FROM clock_timestamp()) AS float8)", Double[float]
)
_SQLITE_NOW = literal_column("((julianday('now') - 2440587.5) * 86400.0)", Double[float])
_CACHE_KIB = 20_000
_ROWS_AT_ONCE = 1000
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
        _OPEN.add(self)

    def read(self) -> AbstractContextManager[Connection]:
        """A transaction that sees one moment."""
        if self.location.path:
            return self._transaction()
        return self._transaction(isolation_level="REPEATABLE READ", postgresql_readonly=True)

    def write(self) -> AbstractContextManager[Connection]:
        """A transaction that commits whole or not at all."""
        # Taking SQLite's write lock at the start is what lets a writer wait for it, not fail.
        return self._transaction(sqlite_begin="BEGIN IMMEDIATE")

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


def upsert(connection: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that takes an ON CONFLICT clause."""
    return postgresql.insert(table) if is_postgres(connection) else sqlite.insert(table)


def fetch(connection: Connection, query: Executable) -> list[tuple[Any, ...]]:
    """The rows as the driver gives them, which for very many is twice as quick."""
    with connection.execute(query) as answer:
        return list(answer.cursor.fetchall())


def put_rows(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert whole rows, each replacing any other with its key. Of two given, the later wins."""
    names, key = table.c.keys(), table.primary_key.columns.keys()
    unique = list({tuple(row[name] for name in key): row for row in rows}.values())
    for start in range(0, len(unique), _ROWS_AT_ONCE):
        part = unique[start : start + _ROWS_AT_ONCE]
        if is_postgres(connection):
            # One text that never changes is prepared once; psycopg parses a long one every time.
            source = f"SELECT {', '.join(names)} FROM "
            source += f"json_populate_recordset(NULL::{table.name}, %s::json)"
            values: tuple[Any, ...] = (
                _json([{name: row[name] for name in names} for row in part]),
            )
        else:
            source = "VALUES " + ",".join([f"({','.join('?' * len(names))})"] * len(part))
            values = tuple(row[name] for row in part for name in names)
        connection.exec_driver_sql(_replacing(table).format(source), values)


def _json(rows: list[dict[str, Any]]) -> str:
    try:
        return json.dumps(rows, allow_nan=False)
    except ValueError:
        infinite = (math.inf, -math.inf)
        return json.dumps([{k: str(v) if v in infinite else v for k, v in r.items()} for r in rows])


@cache
def _replacing(table: Table) -> str:
    key = table.primary_key.columns.keys()
    rest = ", ".join(f"{c.name} = excluded.{c.name}" for c in table.c if c.name not in key)
    into = f"{table.name} ({', '.join(table.c.keys())})"
    return f"INSERT INTO {into} {{}} ON CONFLICT ({', '.join(key)}) DO UPDATE SET {rest}"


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
    engine = create_engine(location.url, connect_args=options, pool_pre_ping=True)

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

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        if connection.info["pooled"]:
            connection.exec_driver_sql(statements("SET LOCAL"))

    return engine
