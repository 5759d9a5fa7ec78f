"""Run a user's query on a connection that cannot write, under limits of time, rows and bytes."""

import re
import sqlite3
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import psutil

from ...core.basics.errors import InputError
from ...core.basics.text import check_text
from ..admin import roles
from ..engine.database import Database, connect_sqlite

PRIVILEGED = (
    "This query ran as a privileged role, which a read-only transaction does not hold back; "
    "`worldlab db reader` sets up one that can only read."
)

_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
_ONLY_READS = "worldlab sql only reads; give it one SELECT statement."
# PostgreSQL calls any statement but a query a syntax error here. These only choose the message.
_WRITING = re.compile(
    r"(?:\s|--[^\n]*\n|/\*.*?\*/)*+(?:with\b.*\)\s*)?(?:insert|update|delete|merge|create|alter|drop"
    r"|truncate|grant|revoke|copy|vacuum|analyze|reindex|set|begin|commit|call|do|lock)\b",
    re.I | re.S,
)
_REFUSED = re.compile("multiple commands|data-modifying|read-only transaction|INTO is not allowed")
_MAX_VALUE_BYTES = 100_000_000
# An answer may take this much memory for each row that is allowed, within these bounds.
_BYTES_A_ROW, _LEAST_MB, _MOST_MB = 2000, 200, 4000
# A parameter, or something in which a colon is not one: quotes, comments and casts.
_PARAMETER = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|::|:([A-Za-z_]\w*)""", re.S)


@dataclass(frozen=True)
class Answer:
    """A query's rows. `truncated`: there were more. `privileged`: its role can do harm."""

    columns: list[str]
    rows: list[tuple[Any, ...]]
    truncated: bool
    privileged: bool


@dataclass(frozen=True)
class _Limits:
    rows: int
    seconds: float
    size_bytes: float

    def take(self, rows: Iterable[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
        """One row more than is allowed, if there is one. Raises MemoryError past the size."""
        kept, size = [], 0
        for row in islice(rows, self.rows + 1):
            kept.append(row)
            size += sum(map(sys.getsizeof, row))
            if size > self.size_bytes:
                raise MemoryError
        return kept


def query(
    database: Database,
    sql: str,
    max_rows: int,
    timeout_seconds: float,
    parameters: Mapping[str, Any] | None = None,
    *,
    trusted: bool = True,
    max_mb: float | None = None,
) -> Answer:
    """The answer, in the same Python types from either database. `:name` marks a parameter.

    A query that is not `trusted`, as one from a browser, is never run as a privileged role.
    """
    path = database.location.path
    sql, values = _numbered(check_text("query", sql), parameters or {}, "?" if path else "$")
    max_mb = max_mb or min(max(max_rows * _BYTES_A_ROW / 1e6, _LEAST_MB), _MOST_MB)
    limits, privileged = _Limits(max_rows, timeout_seconds, max_mb * 1e6), False
    try:
        if path:
            columns, rows = _sqlite(path, sql, values, limits)
        else:
            with closing(Database(roles.as_reader(database.location), read_only=True)) as reader:
                columns, rows, privileged = _postgres(reader, sql, values, limits, trusted)
    except TimeoutError:
        advice = "--timeout raises that" if trusted else "`worldlab sql` can wait longer"
        raise InputError(f"The query was stopped after {timeout_seconds:g} s; {advice}.") from None
    except MemoryError:
        raise InputError(
            f"The query was stopped at its limit of {max_mb:,g} MB of memory. Does a join lack "
            "its ON? If not, `worldlab sql --max-mb` raises the limit."
        ) from None
    shown = [tuple(map(_plain, row)) for row in rows[:max_rows]]
    return Answer(columns, shown, len(rows) > max_rows, privileged)


def _numbered(sql: str, parameters: Mapping[str, Any], mark: str) -> tuple[str, list[Any]]:
    used: list[str] = []

    def number(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        if match[1] not in parameters:
            raise InputError(
                f"The query needs a value for :{match[1]}; give --param {match[1]}=VALUE."
            )
        used.append(match[1])
        return f"{mark}{len(used)}"

    sql = _PARAMETER.sub(number, sql)
    if unused := set(parameters) - set(used):
        raise InputError(f"The query has no parameter :{min(unused)}.")
    return sql, [parameters[name] for name in used]


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    return int(value) if isinstance(value, bool) else value


def _sqlite(
    path: Path, sql: str, values: list[Any], limits: _Limits
) -> tuple[list[str], list[Any]]:
    process = psutil.Process()
    started, ceiling = time.monotonic(), process.memory_info().rss + limits.size_bytes
    looked, too_large = started, False

    def must_stop() -> bool:
        """SQLite sorts in this process's memory, and its own limit would bind every connection."""
        nonlocal looked, too_large
        if (now := time.monotonic()) - looked > 0.005:
            looked, too_large = now, process.memory_info().rss > ceiling
        return too_large or now - started > limits.seconds

    with closing(connect_sqlite(path, read_only=True)) as connection:
        connection.execute("PRAGMA temp_store = MEMORY")
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE_BYTES)
        # Their first use declares a table, which older SQLites put to the authorizer as a write.
        with suppress(sqlite3.OperationalError):  # it was built without JSON
            connection.execute("SELECT 1 FROM json_each('[]'), json_tree('[]')").fetchall()
        # A read-only file would still allow ATTACH and VACUUM INTO, which write other files.
        connection.set_authorizer(
            lambda action, *_: sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY
        )
        connection.set_progress_handler(must_stop, 200)
        try:
            cursor = connection.execute(sql, values)
            rows = limits.take(cursor)
        except (sqlite3.Error, OverflowError) as error:
            if "interrupted" in str(error):
                raise (MemoryError if too_large else TimeoutError) from None
            denied = re.search("authoriz|one statement", str(error))
            raise InputError(
                _ONLY_READS if denied else f"The query failed: {str(error).rstrip('.')}."
            ) from None
        if cursor.description is None:
            raise InputError(_ONLY_READS)
        return [column[0] for column in cursor.description], rows


def _postgres(
    database: Database, sql: str, values: list[Any], limits: _Limits, trusted: bool
) -> tuple[list[str], list[Any], bool]:
    import psycopg

    with database.read() as connection:
        if (privileged := roles.is_privileged(connection)) and not trusted:
            raise InputError(
                "Queries are refused here, since this role could read the server's files. Set up "
                f"one that can only read with `worldlab db reader`, and set {roles.ROLE_VARIABLE}."
            )
        connection.exec_driver_sql(
            f"SET LOCAL statement_timeout = {max(int(limits.seconds * 1000), 1)}"
        )
        driver: Any = connection.connection.driver_connection
        try:
            # A server-side cursor takes one query only, and sends no more rows than are asked for.
            with psycopg.RawServerCursor(driver, "console") as cursor:
                cursor.execute(sql.encode(), values)
                columns = [column.name for column in cursor.description or ()]
                # Row by row, so that their size is known before they have all arrived.
                fetch = f"FETCH {min(limits.rows + 1, 2**31 - 1)} FROM console"
                with closing(driver.cursor().stream(fetch)) as stream:
                    rows = limits.take(stream)
        except psycopg.errors.QueryCanceled:
            raise TimeoutError from None
        except psycopg.Error as error:
            reason = error.diag.message_primary or str(error)
            if _WRITING.match(sql) or _REFUSED.search(reason):
                raise InputError(_ONLY_READS) from None
            raise InputError(f"The query failed: {database.location.scrub(reason)}.") from None
        # Before PostgreSQL 16, a read-only transaction may still create large objects.
        connection.rollback()
    return columns, rows, privileged
