"""From the database to a paper: `table`, `compare`, `claims`, `report` and `reproduce`."""

import re
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from .options import Allow, AllowCommands, Db, Format, Run, Where

Study = Annotated[str, Argument(metavar="STUDY")]
Metrics = Annotated[list[str] | None, Option("--metric", metavar="NAME", help="Repeatable.")]
Better = Annotated[
    list[str] | None,
    Option(metavar="[NAME=]lower|higher", help="The direction of every metric, or of one."),
]


def _better(texts: list[str] | None) -> str | dict[str, str]:
    if texts and len(texts) == 1 and "=" not in texts[0]:
        return texts[0]
    return {name: way for name, _, way in (text.rpartition("=") for text in texts or ())}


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
    better: Better = None,
    form: Format = "table",
    db: Db = None,
) -> None:
    """Aggregate results over seeds into a table."""
    from ...core.analysis import render
    from ...core.analysis.table import Layout
    from ...db.engine.migrate import open_database
    from ..api import questions
    from ..terminal import describe

    layout = Layout(_keys(rows), _keys(columns), _keys(pool), stat, spread, digits, _better(better))
    with open_database(db).read() as connection:
        grid = questions.table(connection, studies, metrics or (), where, layout)
    if form == "table":
        describe.table(grid)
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
    pool: Annotated[
        str, Option(metavar="KEY,...", help="Set aside these settings, which follow the seed.")
    ] = "",
    better: Better = None,
    form: Format = "table",
    db: Db = None,
) -> None:
    """Compare two runs, configs or methods, and say whether that is fair."""
    from ...db.engine.migrate import open_database
    from ..api import questions
    from ..terminal import describe

    asked = (studies or (), metrics or (), where, by, _keys(pool), _better(better))
    with open_database(db).read() as connection:
        describe.comparison(questions.comparison(connection, (a, b), *asked), form)


def claims(study: Study, form: Format = "table", db: Db = None) -> None:
    """List a study's claims, with verdicts, evidence and published figures."""
    from ...core.analysis.verdicts import claim_rows
    from ...db.engine.migrate import open_database
    from ..api import questions
    from ..terminal import output, study_runs

    with open_database(db).read() as connection:
        reviews = questions.reviews(connection, study)
    if form != "table":
        output.table(*claim_rows(reviews), form)
        return
    for review in reviews:
        study_runs.print_review(review, headlines=False)


def card(study: Study, form: Format = "table", db: Db = None) -> None:
    """Show the report card of a study that `worldlab run all` made."""
    from ...db.engine.migrate import open_database
    from ...db.read import study_results
    from ..terminal import report_card

    with open_database(db).read() as connection:
        report_card.show(study_results.card(connection, study), form)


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
    allow_commands: AllowCommands = False,
    db: Db = None,
) -> None:
    """Run a stored config and seed again, and report what differs. It stores nothing."""
    from ...core.basics.errors import ExperimentError
    from ...db.engine.migrate import open_database
    from ..terminal import describe, output
    from ..terminal.progress import bars
    from ..worker import devices
    from ..worker import reproduce as reproducing

    devices.named(device or "cpu")
    try:
        with bars(1) as observer:
            found = reproducing.reproduce(
                open_database(db),
                run,
                allow or (),
                device,
                tolerance,
                observer,
                commands=allow_commands,
            )
    except ExperimentError as error:
        output.note(f"It failed this time: {error}")
        raise Exit(1) from None
    describe.reproduction(found)
    raise Exit(1 if found.numbers else 0)
