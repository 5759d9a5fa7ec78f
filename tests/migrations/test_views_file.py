"""db/views.sql shows the views that the migrations make."""

import re
from importlib import resources

from worldlab.db.schema import PRIVATE_VIEWS, VIEWS

SOURCE = (resources.files("worldlab.db") / "views.sql").read_text()


def written(dialect):
    """The file's statement for each view, as that database would take it."""
    own = dict(re.findall(rf"^--\s+{dialect}\s+{{(\w+) ?X?}}\s+(.*)", SOURCE, re.M))
    statements = {}
    for piece in SOURCE.split(";\n"):
        only = re.search(r"-- Only on (\w+)", piece)
        if piece.strip() and (not only or only[1] == dialect):
            statement = re.sub("--.*", "", piece)
            statement = re.sub(
                r"{(\w+) ?(.*?)}", lambda m: re.sub(r"\bX\b", m[2], own[m[1]]), statement
            )
            statements[re.search(r"CREATE VIEW (\w+)", statement)[1]] = statement
    return statements


def definitions(connection):
    """Each view as the database has it, apart from white space."""
    query = "SELECT name, sql FROM sqlite_master WHERE type = 'view'"
    if connection.dialect.name == "postgresql":
        query = "SELECT viewname, definition FROM pg_views WHERE schemaname = 'public'"
    return {name: re.findall(r"\w+|\S", sql) for name, sql in connection.exec_driver_sql(query)}


def test_the_file_makes_the_same_views_as_the_migrations(database):
    with database.write() as connection:
        migrated, statements = definitions(connection), written(connection.dialect.name)
        assert set(migrated) == set(statements) == {*VIEWS, *PRIVATE_VIEWS}
        for name in reversed(statements):
            connection.exec_driver_sql(f"DROP VIEW {name}")
        for statement in statements.values():
            connection.exec_driver_sql(statement)
        assert definitions(connection) == migrated
