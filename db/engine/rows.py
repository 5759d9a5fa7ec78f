"""Insert or replace many rows in few statements."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

from sqlalchemy import Connection, Table

from .database import is_postgres

Rows: TypeAlias = Sequence[Mapping[str, Any]]

_ROWS_AT_ONCE = 1000


def put_rows(connection: Connection, table: Table, rows: Rows) -> None:
    """Insert whole rows, each replacing any other with its key. Of two given, the later wins."""
    put_tables(connection, {table: rows})


def put_tables(connection: Connection, tables: Mapping[Table, Rows]) -> None:
    """As `put_rows` for several tables, which PostgreSQL takes in one round trip."""
    unique = {table: _last_of_each(table, rows) for table, rows in tables.items() if rows}
    for start in range(0, max(map(len, unique.values()), default=0), _ROWS_AT_ONCE):
        parts = {t: r[start : start + _ROWS_AT_ONCE] for t, r in unique.items() if r[start:]}
        if is_postgres(connection):
            texts = tuple(_json(table, rows) for table, rows in parts.items())
            connection.exec_driver_sql(_from_json(*parts), texts)
            continue
        for table, rows in parts.items():
            names = table.c.keys()
            marks = ",".join([f"({','.join('?' * len(names))})"] * len(rows))
            values = tuple(row[name] for row in rows for name in names)
            connection.exec_driver_sql(_replacing(table).format(f"VALUES {marks}"), values)


def _last_of_each(table: Table, rows: Rows) -> Rows:
    key = table.primary_key.columns.keys()
    return list({tuple([row[name] for name in key]): row for row in rows}.values())


def _json(table: Table, rows: Rows) -> str:
    names = table.c.keys()
    plain = [{name: row[name] for name in names} for row in rows]
    try:
        return json.dumps(plain, allow_nan=False)
    except ValueError:
        infinite = (math.inf, -math.inf)
        return json.dumps(
            [{k: str(v) if v in infinite else v for k, v in r.items()} for r in plain]
        )


@cache
def _from_json(*tables: Table) -> str:
    """A text that never changes is prepared once, whereas psycopg parses a long one every time."""
    inserts = []
    for table in tables:
        source = f"json_populate_recordset(NULL::{table.name}, %s::json)"
        insert = _replacing(table).format(f"SELECT {', '.join(table.c.keys())} FROM {source}")
        inserts.append(f"into_{table.name} AS ({insert})")
    return f"WITH {', '.join(inserts)} SELECT"


@cache
def _replacing(table: Table) -> str:
    key = table.primary_key.columns.keys()
    rest = ", ".join(f"{c.name} = excluded.{c.name}" for c in table.c if c.name not in key)
    into = f"{table.name} ({', '.join(table.c.keys())})"
    return f"INSERT INTO {into} {{}} ON CONFLICT ({', '.join(key)}) DO UPDATE SET {rest}"
