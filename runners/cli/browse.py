"""The commands that only read: `experiments`, `runs`, `show`, `logs` and `download`."""

import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import Db, Format, Run, Where

_FOLLOW_SECONDS = 1.0


def experiments(
    name: Annotated[str | None, Argument(metavar="[EXPERIMENT]", help="Describe this one.")] = None,
) -> None:
    """List the experiments, or describe one: its settings, presets, metrics and claims."""
    from ...core.basics.errors import InputError
    from ...core.experiments import registry
    from ..terminal import describe, output

    if name:
        for place, experiment in enumerate(registry.under(name)):
            if place and "sensors" in experiment.worlds:
                output.heading("With --set dataset=NAME, of sensor recordings, this runs instead.")
            elif place:
                output.heading("On episodes, by --set dataset=NAME or env=ID, this runs instead.")
            describe.experiment(experiment)
        return
    rows = []
    for each in registry.names():
        try:
            experiment = registry.load(each)
            rows.append([each, ", ".join(experiment.presets), experiment.question])
        except InputError as error:
            output.note(str(error))
    output.table(["experiment", "presets", "question"], rows)


def runs(
    study: Annotated[str | None, Option(metavar="NAME", help="Only this study's.")] = None,
    experiment: Annotated[
        str | None, Option(metavar="NAME", help="Only this experiment's.")
    ] = None,
    status: Annotated[str | None, Option(metavar="STATE", help="Only those in this state.")] = None,
    owner: Annotated[str | None, Option(metavar="NAME", help="Only this person's.")] = None,
    tag: Annotated[
        list[str] | None, Option(metavar="NAME[=VALUE]", help="Only those tagged so; repeatable.")
    ] = None,
    where: Where = None,
    sort: Annotated[
        list[str] | None, Option(metavar="KEY", help="-KEY for descending; repeatable.")
    ] = None,
    column: Annotated[
        list[str] | None, Option(metavar="KEY", help="Also show this setting or score; repeatable.")
    ] = None,
    limit: Annotated[int, Option(min=1, max=10**9, metavar="N", help="At most so many.")] = 50,
    form: Format = "table",
    db: Db = None,
) -> None:
    """List runs, the latest first."""
    from ...core.analysis import filters
    from ...db.engine.migrate import open_database
    from ...db.read import lookup, search
    from ..terminal import describe, output

    typed = filters.parse(where)
    tagged = [filters.Clause("tag", "=", [name]) for name in tag or ()]
    equal = {"study": study, "experiment": experiment, "status": status, "owner": owner}
    wanted = filters.matching(filters.Filter([*tagged, *typed.parts]), **equal)
    asked = search.Search(wanted, sort or ())
    keys = [*(c.key for c in typed.clauses), *(key.removeprefix("-") for key in asked.sort)]
    with open_database(db).read() as connection:
        ids = search.ids(connection, asked, limit)
        rows, total = lookup.list_runs(connection, ids), search.count(connection, asked)
        more = {key: asked.field(connection, key).headings for key in [*keys, *(column or ())]}
        describe.runs(rows, form, more, lookup.oracles(connection, ids))
    if total > len(rows):
        which = "first" if sort else "latest"
        output.note(f"These are the {which} {len(rows):,} of {total:,}; --limit shows more.")


def show(run: Run, db: Db = None) -> None:
    """Show one run: config, provenance, budgets, results and artifacts."""
    from ...db.engine.migrate import open_database
    from ...db.read import lookup
    from ..terminal import describe

    with open_database(db).read() as connection:
        describe.run(connection, lookup.find_run(connection, run))


def logs(
    run: Run,
    follow: Annotated[bool, Option("--follow", help="Go on printing until the run ends.")] = False,
    db: Db = None,
) -> None:
    """Print what a run printed, then its traceback if it has one."""
    from ...db.engine.migrate import open_database
    from ...db.read import lookup
    from ...db.schema import LIVE
    from ..terminal.output import note

    database, shown = open_database(db), 0
    while True:
        with database.read() as connection:
            row = lookup.find_run(connection, run)
            text = lookup.log(connection, row["id"]) + (row["traceback"] or "")
        print(text[shown:], end="", flush=True)
        shown = len(text)
        if not follow or row["status"] not in LIVE:
            break
        time.sleep(_FOLLOW_SECONDS)
    if not shown:
        note("The run has printed nothing.")


def download(
    run: Run,
    folder: Annotated[
        Path, Argument(metavar="[FOLDER]", help="Default: the current one.")
    ] = Path(),
    name: Annotated[
        list[str] | None, Option("--name", metavar="NAME", help="Only this artifact; repeatable.")
    ] = None,
    step: Annotated[
        int | None, Option(min=0, metavar="N", help="This step's version. Default: the last saved.")
    ] = None,
    db: Db = None,
) -> None:
    """Write a run's artifacts to a folder, and print their paths. It replaces no file."""
    from ...db.engine.migrate import open_database
    from ...db.files import downloads
    from ...db.read import lookup, run_files

    database = open_database(db)
    with database.read() as connection:
        row = lookup.find_run(connection, run)
        hashes = run_files.hashes(connection, row["id"], name or (), step)
    print(*downloads.download(database, hashes, folder), sep="\n")
