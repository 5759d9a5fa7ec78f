"""Run a user's query on a connection that cannot write, under a deadline and a row limit."""

import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from worldlab.core.errors import InputError
from worldlab.core.text import check_text

from .database import Database, connect_sqlite

_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
_ONLY_READS = "worldlab sql only reads; give it one SELECT statement."


@dataclass(frozen=True)
class Answer:
    """`truncated` says that there were more rows than these."""

    columns: list[str]
    rows: list[tuple[Any, ...]]
    truncated: bool


def query(database: Database, sql: str, max_rows: int, timeout_seconds: float) -> Answer:
    """The answer, in the same Python types from either database."""
    check_text("query", sql)
    try:
        if database.location.path:
            columns, rows = _sqlite(database.location.path, sql, max_rows + 1, timeout_seconds)
        else:
            columns, rows = _postgres(database, sql, max_rows + 1, timeout_seconds)
    except TimeoutError:
        raise InputError(
            f"The query was stopped after {timeout_seconds:g} s; --timeout raises that."
        ) from None
    return Answer(
        columns, [tuple(map(_plain, row)) for row in rows[:max_rows]], len(rows) > max_rows
    )


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    return int(value) if isinstance(value, bool) else value


def _sqlite(
    path: Path, sql: str, limit: int, timeout_seconds: float
) -> tuple[list[str], list[Any]]:
    deadline = time.monotonic() + timeout_seconds
    with closing(connect_sqlite(path, read_only=True)) as connection:
        # A read-only file would still allow ATTACH and VACUUM INTO, which write other files.
        connection.set_authorizer(
            lambda action, *_: sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY
        )
        connection.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
        try:
            cursor = connection.execute(sql)
            rows = cursor.fetchmany(limit)
        except sqlite3.Error as error:
            if "interrupted" in str(error):
                raise TimeoutError from None
            denied = "authoriz" in str(error) or (
                isinstance(error, sqlite3.ProgrammingError) and "one statement" in str(error)
            )
            raise InputError(
                _ONLY_READS if denied else f"The query failed: {str(error).rstrip('.')}."
            ) from None
        if cursor.description is None:
            raise InputError(_ONLY_READS)
        return [column[0] for column in cursor.description], rows


def _postgres(
    database: Database, sql: str, limit: int, timeout_seconds: float
) -> tuple[list[str], list[Any]]:
    import psycopg

    with database.read() as connection:
        connection.exec_driver_sql(
            f"SET LOCAL statement_timeout = {max(int(timeout_seconds * 1000), 1)}"
        )
        driver: Any = connection.connection.driver_connection
        connection.detach()  # whatever the query sets or locks then goes with the connection
        try:
            # A server-side cursor takes one query only, and sends no more rows than are asked for.
            with driver.cursor(name="console") as cursor:
                rows = cursor.execute(sql).fetchmany(limit)
                columns = [column.name for column in cursor.description or ()]
        except psycopg.errors.QueryCanceled:
            raise TimeoutError from None
        except psycopg.Error as error:
            reason = error.diag.message_primary or str(error)
            raise InputError(f"The query failed: {database.location.scrub(reason)}.") from None
    return columns, rows
