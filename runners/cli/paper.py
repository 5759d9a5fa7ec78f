"""From the database to a paper: `claims`, `card`, `report` and `reproduce`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from .options import Allow, AllowCommands, Db, Format, Run

Study = Annotated[str, Argument(metavar="STUDY")]


def claims(study: Study, form: Format = "table", db: Db = None) -> None:
    """List a study's claims, with verdicts, evidence and published figures."""
    from ...core.analysis.card import is_card
    from ...core.analysis.verdicts import claim_rows
    from ...db import questions
    from ...db.engine.migrate import open_database
    from ..terminal import output, study_runs

    with open_database(db).read() as connection:
        reviews = questions.reviews(connection, study)
    if form != "table":
        output.table(*claim_rows(reviews), form)
        return
    tests = [each for each in reviews if not (each.variant.tracked or is_card(each.variant))]
    for review in tests or reviews:
        study_runs.print_review(review, headlines=False)


def card(study: Study, form: Format = "table", db: Db = None) -> None:
    """Show the report card of a study that `worldlab run all` made."""
    from ...db.engine.migrate import open_database
    from ...db.reviews import card_of
    from ..terminal import report_card

    with open_database(db).read() as connection:
        report_card.show(card_of(connection, study), form)


def report(
    study: Annotated[str, Argument(metavar="STUDY|PAPER.toml")],
    out: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Default: reports/STUDY, or what the paper file says."),
    ] = None,
    check: Annotated[
        bool, Option("--check", help="Write nothing; fail if something there is out of date.")
    ] = False,
    db: Db = None,
) -> None:
    """Write a study's tables, figures and web page, or all that a paper file names, to a folder."""
    from ...db import studies
    from ...db.engine.migrate import open_database
    from ..paper import folder, paper_file
    from ..paper import report as default
    from ..terminal import output

    database = open_database(db)
    with database.read() as connection, output.err.status("Making the report"):
        if study.lower().endswith(".toml") and study not in studies.names(connection):
            paper, usual = paper_file.read(database, connection, Path(study))
        else:
            paper = default.paper(connection, study)
            usual = Path("reports", re.sub(r"[^\w-]+", "-", study)[:80])
        out = out or usual
        found = folder.check(paper, out) if check else folder.write(connection, paper, out)
    if not check:
        page = f"; open {out / 'index.html'}" if "index.html" in found else f" to {out}"
        output.note(f"Wrote {len(found)} files{page}.")
        return
    what = "table" if paper.kind == "study" else "table, figure, query and number"
    output.lines(found or [f"Every {what} in {out} matches the database."])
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
