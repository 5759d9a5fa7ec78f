"""Queries by name: those that ship with worldlab, and those that users have saved."""

from dataclasses import dataclass
from importlib import resources

from sqlalchemy import Connection

from ...core.basics.errors import InputError, unknown
from ...core.basics.text import check_text
from ...core.settings import provenance
from .. import saved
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
    own = [NamedQuery(name, *rest) for name, rest in saved.every(connection, queries).items()]
    return {each.name: each for each in [*shipped(), *own]}


def find(connection: Connection, name: str) -> NamedQuery:
    """The query of that name."""
    known = every(connection)
    if name not in known:
        raise InputError(unknown("query", name, known))
    return known[name]


def save(
    connection: Connection, name: str, sql: str, owner: str | None = None, *, replace: bool = True
) -> None:
    """Store a query, or replace one of your own."""
    if (before := every(connection).get(name)) and before.owner is None:
        raise InputError(f"The query {name!r} belongs to worldlab; choose another name.")
    if not check_text("query", sql).strip():
        raise InputError("There is no query to save.")
    saved.put(connection, queries, name, sql, owner or provenance.owner(), replace=replace)


def delete(connection: Connection, name: str, owner: str | None = None) -> None:
    """Delete a query of your own."""
    saved.remove(connection, queries, name, owner or provenance.owner())
