"""`sql`."""

import json
import re
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ...core.basics.errors import InputError
from .options import Db, Format

_MAX_QUERY_BYTES = 1_000_000


def sql(
    query: Annotated[
        str | None, Argument(metavar="[QUERY]", help="One SELECT over the v_ views.")
    ] = None,
    file: Annotated[Path | None, Option(metavar="PATH", help="Read the query from a file.")] = None,
    named: Annotated[
        str | None, Option(metavar="NAME", help="Run a shipped or saved query.")
    ] = None,
    params: Annotated[
        list[str] | None,
        Option("--param", metavar="NAME=VALUE", help="A value for :NAME; repeatable."),
    ] = None,
    save: Annotated[
        str | None, Option(metavar="NAME", help="Keep the query in the database, if it runs.")
    ] = None,
    delete: Annotated[
        str | None, Option(metavar="NAME", help="Delete a query that you saved.")
    ] = None,
    listing: Annotated[bool, Option("--list", help="List the named queries.")] = False,
    show: Annotated[bool, Option("--print", help="Print the query, and do not run it.")] = False,
    form: Format = "table",
    limit: Annotated[
        int, Option(min=1, max=10**9, metavar="N", help="At most so many rows.")
    ] = 10_000,
    timeout: Annotated[
        float, Option(min=0.01, max=86_400, metavar="SECONDS", help="Stop after so long.")
    ] = 30,
    max_mb: Annotated[
        float | None,
        Option(
            min=1, metavar="MB", help="Stop at so much memory. Default: 200, more with --limit."
        ),
    ] = None,
    db: Db = None,
) -> None:
    """Run a read-only query."""
    from ...core.basics.text import read_text
    from ...db.engine.migrate import open_database
    from ...db.sql import console
    from ...db.sql import named_queries as stored
    from ..terminal import output

    if sum(map(bool, (query is not None, file, named, listing, delete))) != 1:
        raise InputError("Give one of a QUERY, --file, --named, --list or --delete.")
    database = open_database(db)
    if delete:
        with open_database(db, create=True).write() as connection:
            stored.delete(connection, delete)
        output.note(f"Deleted the query {delete}.")
        return
    with database.read() as connection:
        if listing:
            rows = [
                [q.name, q.owner or "worldlab", q.about] for q in stored.every(connection).values()
            ]
            output.table(["name", "owner", "about"], rows, form)
            return
        if named:
            query = stored.find(connection, named).sql
    text = read_text(file, _MAX_QUERY_BYTES) if file else query or ""
    if show:
        sys.stdout.write(text)
        return
    values = dict(map(_parameter, params or ()))
    answer = console.query(database, text, limit, timeout, values, max_mb=max_mb)
    if save is not None:
        with open_database(db, create=True).write() as connection:
            stored.save(connection, save, text)
        output.note(f"Saved as {save}.")
    output.table(answer.columns, answer.rows, form)
    if answer.truncated:
        output.note(f"The answer was cut at {limit:,} rows; --limit raises that.")
    if answer.privileged:
        output.note(f"Warning: {console.PRIVILEGED}")


def _parameter(setting: str) -> tuple[str, Any]:
    """A number or "quoted text" as in JSON; anything else is text, so 007 stays 007."""
    name, equals, value = setting.partition("=")
    if not equals:
        raise InputError(f"Expected --param NAME=VALUE, but got {setting!r}.")
    typed = re.fullmatch(
        r'-?(0|[1-9]\d{0,17})(\.\d+)?([eE][+-]?\d{1,2})?|"[^"\\]*"', value, re.ASCII
    )
    return name, json.loads(value, strict=False) if typed else value
