"""From the database to a paper: `table`, `compare`, `claims`, `report` and `reproduce`."""

import re
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from .options import Allow, Db, Format, Run

Study = Annotated[str, Argument(metavar="STUDY")]
Metrics = Annotated[list[str] | None, Option("--metric", metavar="NAME", help="Repeatable.")]
Where = Annotated[
    list[str] | None,
    Option(
        metavar="KEY=VALUE",
        help="A result column or a setting. Repeat a key to allow several values.",
    ),
]


def _keys(text: str) -> list[str]:
    return [key.strip() for key in text.split(",") if key.strip()]


def table(
    studies: Annotated[list[str], Argument(metavar="STUDY...")],
    metrics: Metrics = None,
    where: Where = None,
    rows: Annotated[
        str, Option(metavar="KEY,...", help="Default: method, and settings that vary.")
    ] = "",
    columns: Annotated[
        str, Option(metavar="KEY,...", help="Default: metric, and what else varies.")
    ] = "",
    pool: Annotated[
        str, Option(metavar="KEY,...", help="Average configs that differ in these.")
    ] = "",
    stat: Annotated[Literal["mean", "iqm"], Option(help="Mean, or interquartile mean.")] = "mean",
    spread: Annotated[
        Literal["ci", "sd", "se", "bootstrap", "none"] | None,
        Option(help="Default: ci, a 95% t interval; for iqm, bootstrap."),
    ] = None,
    digits: Annotated[int, Option(min=1, max=17, metavar="N", help="Significant digits.")] = 3,
    form: Format = "table",
    db: Db = None,
) -> None:
    """Aggregate results over seeds into a table."""
    from ...core.analysis import render
    from ...core.analysis.table import Layout, tabulate
    from ...core.analysis.variants import parse_filters
    from ...db.engine.migrate import open_database
    from ...db.read import study_results
    from ..terminal import output

    layout = Layout(_keys(rows), _keys(columns), _keys(pool), stat, spread, digits)
    with open_database(db).read() as connection:
        groups = study_results.for_table(
            connection,
            studies,
            metrics or (),
            parse_filters(where or ()),
            [*layout.rows, *layout.columns],
        )
    grid = tabulate(groups, layout)
    if form == "table":
        output.table(*render.wide(grid))
        output.lines(["", *grid.notes])
    else:
        sys.stdout.write(render.write(grid, form))


def compare(
    a: Annotated[
        str,
        Argument(metavar="A", help="A run, a config's hash, a study, a method, or KEY=VALUE,..."),
    ],
    b: Annotated[str, Argument(metavar="B")],
    studies: Annotated[
        list[str] | None, Option("--study", metavar="NAME", help="Look only here; repeatable.")
    ] = None,
    metrics: Metrics = None,
    where: Where = None,
    by: Annotated[
        Literal["seed", "unit"] | None,
        Option(help="What pairs values. Default: seed; for two runs, unit."),
    ] = None,
    form: Format = "table",
    db: Db = None,
) -> None:
    """Compare two runs, configs or methods, and say whether that is fair."""
    from ...core.analysis.variants import parse_filters
    from ...db.engine.migrate import open_database
    from ...db.read import study_results
    from ..terminal import describe

    with open_database(db).read() as connection:
        found = study_results.compare(
            connection, (a, b), studies or (), metrics or (), parse_filters(where or ()), by
        )
    describe.comparison(found, (a, b), form)


def claims(study: Study, form: Format = "table", db: Db = None) -> None:
    """List a study's claims, with verdicts, evidence and published figures."""
    from ...dashboard.report.contents import claim_rows
    from ...db.engine.migrate import open_database
    from ...db.read.summary import summarise, variants
    from ...db.studies import check
    from ..terminal import output, study_runs

    with open_database(db).read() as connection:
        check(connection, study)
        summaries = [summarise(connection, variant) for variant in variants(connection, study)]
    if form != "table":
        output.table(*claim_rows(summaries), form)
    for summary in summaries if form == "table" else ():
        study_runs.print_summary(summary, headlines=False)


def report(
    study: Study,
    out: Annotated[Path | None, Option(metavar="FOLDER", help="Default: reports/STUDY.")] = None,
    check: Annotated[
        bool, Option("--check", help="Write nothing; fail if a table there is out of date.")
    ] = False,
    db: Db = None,
) -> None:
    """Write a study's tables, figures, web page and manifest into one folder."""
    from ...dashboard.report import folder
    from ...db.engine.migrate import open_database
    from ..terminal import output

    out = out or Path("reports", re.sub(r"[^\w-]+", "-", study)[:80])
    with open_database(db).read() as connection, output.err.status("Making the report"):
        found = (folder.check if check else folder.write)(connection, study, out)
    if not check:
        output.note(f"Wrote {len(found)} files; open {out / 'index.html'}.")
        return
    output.lines(found or [f"Every table in {out} matches the database."])
    raise Exit(1 if found else 0)


def reproduce(
    run: Run,
    tolerance: Annotated[
        float, Option(min=0, metavar="FRACTION", help="The relative difference to let pass.")
    ] = 0.0,
    device: Annotated[
        str | None, Option(metavar="D", help="Default: the kind that it ran on.")
    ] = None,
    allow: Allow = None,
    db: Db = None,
) -> None:
    """Run a stored config and seed again, and report what differs. It stores nothing."""
    from ...core.basics.errors import ExperimentError
    from ...db.engine.migrate import open_database
    from ..terminal import describe, output
    from ..terminal.progress import bars
    from ..worker import reproduce as reproducing
    from ..worker.settings import check_device

    check_device(device or "cpu")
    try:
        with bars(1) as observer:
            found = reproducing.reproduce(
                open_database(db), run, allow or (), device, tolerance, observer
            )
    except ExperimentError as error:
        output.note(f"It failed this time: {error}")
        raise Exit(1) from None
    describe.reproduction(found)
    raise Exit(1 if found.numbers else 0)
