"""The paper that a paper file asks for."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from sqlalchemy import Connection

from ...db.engine.database import Database
from . import entries, numbers, paper_file
from .folder import Made, Paper


def paper(database: Database, connection: Connection, path: Path) -> tuple[Paper, Path]:
    """With the folder that the file names."""

    def made(entry: paper_file.Entry) -> Made:
        if entry.section == "numbers":
            return numbers.number(database, connection, entry.name, entry.own, entry.request)
        if entry.section == "queries":
            return entries.query(database, connection, entry.own, entry.request)
        make: Callable[..., Made] = entries.table if entry.section == "tables" else entries.figure
        return make(connection, entry.request)

    folder, listed = paper_file.read(path)
    sections: dict[str, dict[str, Callable[[], Made]]] = {each: {} for each in paper_file.OPTIONS}
    for entry in listed:
        sections[entry.section][entry.name] = partial(made, entry)
    return Paper("paper", path.name, sections), folder
