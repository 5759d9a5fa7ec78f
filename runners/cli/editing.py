"""`edit` and `delete`."""

from typing import Annotated

import typer
from typer import Exit, Option

from ...core.basics.errors import InputError
from .options import Db, Runs, Where

_MOST_LISTED = 20


def edit(
    runs: Runs = None,
    where: Where = None,
    name: Annotated[str | None, Option(metavar="TEXT", help="A new name; '' removes it.")] = None,
    study: Annotated[str | None, Option(metavar="NAME", help="Move them to this study.")] = None,
    notes: Annotated[str | None, Option(metavar="TEXT", help="New notes; '' removes them.")] = None,
    add_tag: Annotated[list[str] | None, Option(metavar="NAME[=VALUE]", help="Repeatable.")] = None,
    remove_tag: Annotated[list[str] | None, Option(metavar="NAME", help="Repeatable.")] = None,
    db: Db = None,
) -> None:
    """Rename runs, move them to another study, or change their notes and tags."""
    from ...core.analysis import filters
    from ...core.basics.tags import typed_tags
    from ...core.basics.text import count
    from ...core.planning import provenance
    from ...db.admin import editing
    from ...db.engine.migrate import open_existing
    from ...db.read import lookup
    from ..terminal.output import note

    if not (wanted := filters.parse(where)).parts and not runs:
        raise InputError("Name some runs, or give a filter such as --where study=NAME.")
    asked = editing.Edit(name, study, notes, typed_tags(add_tag or ()), remove_tag or ())
    with open_existing(db).write() as connection:
        ids = lookup.chosen(connection, runs or None, wanted)
        remarks = editing.apply(connection, ids, asked, provenance.owner())
    note(" ".join([f"Edited {count(len(ids), 'run')}.", *remarks]))


def delete(
    runs: Runs = None,
    study: Annotated[str | None, Option(metavar="NAME", help="Only this study's.")] = None,
    where: Where = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    db: Db = None,
) -> None:
    """Delete runs for good, after showing what will go. `archive` only hides them."""
    from ...core.analysis import filters
    from ...core.planning import provenance
    from ...db.admin import deleting
    from ...db.engine.migrate import open_existing
    from ...db.read import lookup
    from ..terminal import describe
    from ..terminal.output import note

    if not (wanted := filters.matching(where, study=study)).parts and not runs:
        raise InputError("Name some runs, or give --study or --where.")
    database = open_existing(db)
    with database.read() as connection:
        if not (ids := lookup.chosen(connection, runs or None, wanted)):
            note("No run matches, so nothing was deleted.")
            return
        loss = deleting.preview(connection, ids)
        describe.runs(lookup.list_runs(connection, ids[:_MOST_LISTED]), "table", {}, ())
    note(" ".join([f"This deletes {loss}.", *loss.remarks]))
    if not (yes or _confirmed()):
        note("Nothing was deleted. --yes deletes without asking.")
        raise Exit(1)
    with database.write() as connection:
        loss = deleting.delete_runs(connection, loss.run_ids, provenance.owner())
    note("Deleted." + (" `worldlab db gc` frees the files' space." if loss.files else ""))


def _confirmed() -> bool:
    try:
        return typer.confirm("It cannot be undone. Go on?", err=True)
    except typer.Abort:  # Ctrl-C, or there is no one to ask
        return False
