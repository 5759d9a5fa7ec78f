"""What people keep under a name: SQL queries, and views of the dashboard."""

from sqlalchemy import Connection, Table, delete, select

from ..core.basics.errors import InputError, unknown
from ..core.basics.text import check_name
from .engine.database import now, upsert
from .schema import queries, saved_views

# What each table's rows are called, and the column that holds their content.
KINDS = {queries: ("query", "sql"), saved_views: ("view", "address")}


def every(connection: Connection, table: Table) -> dict[str, tuple[str, str]]:
    """The content and owner of each, by name."""
    query = select(*table.c["name", KINDS[table][1], "owner"]).order_by(table.c.name)
    return {name: (content, owner) for name, content, owner in connection.execute(query)}


def put(
    connection: Connection, table: Table, name: str, content: str, owner: str, *, replace: bool
) -> None:
    """Store one. Only its owner can `replace` one that is there."""
    noun, column = KINDS[table]
    before = every(connection, table).get(check_name(f"{noun} name", name))
    if before and before[1] != owner:
        raise InputError(f"The {noun} {name!r} belongs to {before[1]}; choose another name.")
    if before and before[0] != content and not replace:
        raise InputError(f"You have a {noun} {name!r} already. Replace it, or choose another name.")
    values = {column: content, "owner": owner, "created_at": now(connection)}
    new = upsert(connection, table).values(name=name, **values)
    connection.execute(new.on_conflict_do_update(index_elements=["name"], set_=values))


def remove(connection: Connection, table: Table, name: str, owner: str) -> None:
    """Delete one of your own."""
    noun, known = KINDS[table][0], every(connection, table)
    if name not in known:
        raise InputError(unknown(f"saved {noun}", name, known))
    if known[name][1] != owner:
        raise InputError(f"The {noun} {name!r} belongs to {known[name][1]}, who can delete it.")
    connection.execute(delete(table).filter_by(name=name))
