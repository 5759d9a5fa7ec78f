"""Queries by name: those that ship with worldlab, and those that users have saved."""

from dataclasses import dataclass
from importlib import resources

from sqlalchemy import Connection, select

from ...core.basics.errors import InputError, unknown
from ...core.basics.text import check_name, check_text
from ...core.planning import provenance
from ..engine.database import now, upsert
from ..schema import queries


@dataclass(frozen=True)
class NamedQuery:
    """`owner` is None for one that ships."""

    name: str
    sql: str
    owner: str | None = None

    @property
    def about(self) -> str:
        """Its first line, if that is a comment."""
        first = self.sql.strip().splitlines()[0]
        return first.removeprefix("--").strip() if first.startswith("--") else ""


def shipped() -> list[NamedQuery]:
    """Each is a file of plain SQL over the views."""
    files = sorted((resources.files(__package__) / "queries").iterdir(), key=lambda file: file.name)
    return [NamedQuery(file.name.removesuffix(".sql"), file.read_text("utf-8")) for file in files]


def every(connection: Connection) -> dict[str, NamedQuery]:
    """A saved query keeps its name if a later release ships one of the same."""
    saved = connection.execute(select(*queries.c["name", "sql", "owner"]).order_by(queries.c.name))
    return {each.name: each for each in [*shipped(), *(NamedQuery(*row) for row in saved)]}


def find(connection: Connection, name: str) -> NamedQuery:
    """The query of that name."""
    known = every(connection)
    if name not in known:
        raise InputError(unknown("query", name, known))
    return known[name]


def save(connection: Connection, name: str, sql: str, owner: str | None = None) -> None:
    """Store a query, or replace one of your own."""
    owner = owner or provenance.owner()
    before = every(connection).get(check_name("query name", name))
    if before and before.owner != owner:
        raise InputError(
            f"The query {name!r} belongs to {before.owner or 'worldlab'}; choose another name."
        )
    values = {"sql": check_text("query", sql), "owner": owner, "created_at": now(connection)}
    new = upsert(connection, queries).values(name=name, **values)
    connection.execute(new.on_conflict_do_update(index_elements=["name"], set_=values))
