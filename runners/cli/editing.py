"""`edit`, and the bin: `delete`, `restore` and `empty-bin`."""

from contextlib import suppress
from typing import Annotated, Any

import typer
from typer import Exit, Option

from ...core.basics.errors import InputError
from .options import Db, Format, Runs, Where

_MOST_LISTED = 20

Study = Annotated[str | None, Option(metavar="NAME", help="Only this study's.")]
Yes = Annotated[bool, Option("--yes", help="Do not ask first.")]


def edit(
    runs: Runs = None,
    where: Where = None,
    name: Annotated[str | None, Option(metavar="TEXT", help="A new name; '' removes it.")] = None,
    study: Annotated[str | None, Option(metavar="NAME", help="Move them to this study.")] = None,
    notes: Annotated[str | None, Option(metavar="TEXT", help="New notes; '' removes them.")] = None,
    add_tag: Annotated[list[str] | None, Option(metavar="NAME[=VALUE]", help="Repeatable.")] = None,
    remove_tag: Annotated[list[str] | None, Option(metavar="NAME", help="Repeatable.")] = None,
    status: Annotated[
        str | None, Option(metavar="succeeded", help="Count runs whose ending is unknown.")
    ] = None,
    db: Db = None,
) -> None:
    """Rename runs, move them to another study, or change their notes, tags or status."""
    from ...core.analysis import filters
    from ...core.basics.tags import typed_tags
    from ...core.basics.text import count
    from ...core.settings import provenance
    from ...db.admin import editing
    from ...db.engine.migrate import open_existing
    from ...db.read import lookup
    from ..terminal.output import note

    if not (wanted := filters.parse(where)).parts and not runs:
        raise InputError("Name some runs, or give a filter such as --where study=NAME.")
    asked = editing.Edit(name, study, notes, typed_tags(add_tag or ()), remove_tag or (), status)
    with open_existing(db).write() as connection:
        ids = lookup.chosen(connection, runs or None, wanted)
        remarks = editing.apply(connection, ids, asked, provenance.owner())
    note(" ".join([f"Edited {count(len(ids), 'run')}.", *remarks]))


def delete(
    runs: Runs = None,
    study: Study = None,
    where: Where = None,
    yes: Yes = False,
    db: Db = None,
) -> None:
    """Put runs in the bin for 30 days, after showing what will go. `archive` keeps them."""
    from ...core.analysis import filters
    from ...core.settings import provenance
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
    _confirm("Go on?", yes)
    with database.write() as connection:
        deleting.delete_runs(connection, loss.run_ids, provenance.owner())
    note(f"Deleted. For {deleting.BIN_DAYS} days, `worldlab restore --last` undoes it.")


def restore(
    runs: Runs = None,
    study: Study = None,
    where: Where = None,
    last: Annotated[bool, Option("--last", help="Only those of your latest deletion.")] = False,
    form: Format = "table",
    db: Db = None,
) -> None:
    """Bring deleted runs back from the bin. With none chosen, list what is in it."""
    from ...core.analysis import filters
    from ...core.basics.text import count
    from ...core.settings import provenance
    from ...db.admin import deleting
    from ...db.engine.migrate import open_database, open_existing
    from ...db.read import lookup
    from ..terminal.output import note

    if not ((wanted := filters.matching(where, study=study)).parts or runs or last):
        with open_database(db).read() as connection:
            _list_bin(found := deleting.in_bin(connection), form)
        note("Give ids, --study, --where or --last to restore." if found else "The bin is empty.")
        return
    with open_existing(db).write() as connection:
        ids = set(lookup.chosen(connection, runs or None, wanted, binned=True))
        if last:
            ids &= set(deleting.last_deleted(connection, provenance.owner()))
        if not ids:
            raise InputError("No run in the bin matches; `worldlab restore` lists them.")
        restored, remarks = deleting.restore(connection, ids)
    note(" ".join([f"Restored {count(len(restored), 'run')}.", *remarks]))


def empty_bin(
    runs: Runs = None, study: Study = None, where: Where = None, yes: Yes = False, db: Db = None
) -> None:
    """Delete the runs in the bin for good, or only those chosen, after listing them."""
    from ...core.analysis import filters
    from ...core.basics.text import count
    from ...db.admin import deleting
    from ...db.engine.migrate import open_existing
    from ...db.read import lookup
    from ..terminal.output import note

    # As an unset shell variable gives, and it would mean the whole bin.
    if any(not each.strip() for each in [*(where or ()), *([] if study is None else [study])]):
        raise InputError("Expected a study or a filter, but got nothing.")
    database, wanted = open_existing(db), filters.matching(where, study=study)
    with database.read() as connection:
        ids = lookup.chosen(connection, runs or None, wanted, binned=True)
        going = deleting.in_bin(connection, deleting.disposable(connection, ids))
    if staying := len(ids) - len(going):
        note(f"The bin keeps {count(staying, 'run')} still running, or that another builds on.")
    if not going:
        note("There is nothing to empty out of the bin.")
        return
    _list_bin(going[:_MOST_LISTED], "table")
    _confirm(f"This deletes {count(len(going), 'run')} for good. Go on?", yes)
    with database.write() as connection:
        gone = deleting.empty(connection, [run["run_id"] for run in going])
    note(f"Deleted {count(gone, 'run')} for good. `worldlab db gc` frees the files' space.")


def _list_bin(rows: list[dict[str, Any]], form: Format) -> None:
    from ...db.admin import deleting
    from ..terminal import output

    if form == "table":
        rows = [row | {"run_id": row["run_id"][:8]} for row in rows]
    if rows or form != "table":
        output.records(list(deleting.LISTED), rows, form)


def _confirm(question: str, yes: bool) -> None:
    from ..terminal.output import note

    with suppress(typer.Abort):  # Ctrl-C, or there is no one to ask
        if yes or typer.confirm(question, err=True):
            return
    note("Nothing was deleted. --yes deletes without asking.")
    raise Exit(1)
