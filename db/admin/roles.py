"""PostgreSQL roles: a writer for workers and people, and a reader that users' queries run as."""

import os
from typing import Any

from sqlalchemy import Connection, text

from ...core.basics.errors import InputError
from ..engine.database import Database
from ..engine.location import Location
from ..engine.migrate import VERSION_TABLE
from ..schema import PRIVATE_VIEWS, VIEWS, metadata

ROLE_VARIABLE = "WORLDLAB_READER"
PASSWORD_VARIABLE = "WORLDLAB_READER_PASSWORD"

# A read-only transaction stops none of these from reading files or running programs.
_PRIVILEGED = text("""
SELECT EXISTS (
    SELECT 1 FROM pg_roles
    WHERE pg_has_role(coalesce(CAST(:role AS name), session_user), oid, 'MEMBER')
      AND (rolsuper OR rolreplication OR rolcreaterole OR rolname IN (
          'pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program',
          'pg_signal_backend')))""")


def is_privileged(connection: Connection, role: str | None = None) -> bool:
    """Whether the role, by default the connection's, can act outside the tables."""
    return bool(connection.scalar(_PRIVILEGED, {"role": role}))


def as_reader(location: Location) -> Location:
    """The same database, entered as the role that WORLDLAB_READER names, if it names one.

    It takes a login of its own, since a query can undo SET ROLE.
    """
    role = os.environ.get(ROLE_VARIABLE)
    if location.url is None or not role:
        return location
    url = location.url.difference_update_query(["user", "password"])
    return Location(url=url._replace(username=role, password=os.environ.get(PASSWORD_VARIABLE)))


def set_up(database: Database, role: str, password: str | None, *, writes: bool) -> None:
    """Create the role if need be, and grant it worldlab's tables and views and nothing else."""
    from psycopg import sql

    with database.write() as connection:
        driver: Any = connection.connection.driver_connection

        def execute(statement: str, *parts: str | list[str] | sql.Literal) -> None:
            """Each part is a name, a list of names, or a literal."""
            quoted = [
                sql.SQL(", ").join(map(sql.Identifier, [part] if isinstance(part, str) else part))
                if isinstance(part, str | list)
                else part
                for part in parts
            ]
            whole = sql.SQL(statement).format(*quoted).as_string(driver)
            connection.exec_driver_sql(whole.replace("%", "%%"))

        if not connection.scalar(text("SELECT 1 FROM pg_roles WHERE rolname = :r"), {"r": role}):
            execute("CREATE ROLE {} LOGIN", role)
        may_write = text("SELECT has_table_privilege(:r, 'runs', 'INSERT, UPDATE, DELETE')")
        if is_privileged(connection, role) or (
            not writes and connection.scalar(may_write, {"r": role})
        ):
            raise InputError(f"The role {role!r} can do more than it should; choose another name.")
        if password:  # hashed here, so that it is in no server log
            hashed = driver.pgconn.encrypt_password(password.encode(), role.encode()).decode()
            execute("ALTER ROLE {} PASSWORD {}", role, sql.Literal(hashed))
        place, schema = connection.execute(
            text("SELECT current_database(), current_schema()")
        ).one()
        readable = [*metadata.tables, VERSION_TABLE, *VIEWS, *PRIVATE_VIEWS]
        execute("GRANT CONNECT ON DATABASE {} TO {}", place, role)
        execute("GRANT USAGE ON SCHEMA {} TO {}", schema, role)
        execute("GRANT SELECT ON {} TO {}", readable, role)
        setting = "ALTER ROLE {} IN DATABASE {} SET {} = {}"
        execute(setting, role, place, "search_path", schema)
        execute(setting, role, place, "default_transaction_read_only", "off" if writes else "on")
        if writes:
            numbered = [f"{each.name}_id_seq" for each in metadata.sorted_tables if "id" in each.c]
            execute("GRANT INSERT, UPDATE, DELETE ON {} TO {}", list(metadata.tables), role)
            execute("GRANT USAGE ON SEQUENCE {} TO {}", numbered, role)
