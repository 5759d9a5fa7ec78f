"""Results over seeds and tasks: `table`, `compare` and `plot`."""

import inspect
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ...core.analysis.requests.plot import PlotRequest
from ...core.analysis.requests.shared import CompareRequest
from ...core.analysis.requests.table import TableRequest
from .options import Db, Format

Studies = Annotated[list[str], Argument(metavar="STUDY...")]


def _asking(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each option of its parameter `request`, which they then fill.

    An option that the command takes as an argument gets no flag.
    """
    own = dict(inspect.signature(command).parameters)
    kind, flags = own.pop("request").annotation, []
    for name, each in kind.options().items():
        metavar, taken, default = each.metavar, each.type | None, each.default
        if each.form:
            metavar, taken, default = each.form.metavar, list[str] | None, None
        elif each.type is bool:
            taken, default = bool, False
        flag = Annotated[taken, Option(each.flag, metavar=metavar, help=each.meaning)]  # type: ignore[valid-type]
        about = {"default": default, "annotation": flag}
        flags += (
            []
            if name in own
            else [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, **about)]
        )

    @wraps(command)
    def run(**given: Any) -> None:
        values = {}
        for name, each in kind.options().items():
            if each.type is bool:
                values[name] = given[name] != each.default
            else:
                values[name] = (
                    each.form.read(given[name]) if each.form and given[name] else given[name]
                )
        command(kind(**values), **{name: given[name] for name in own})

    every = [each.replace(kind=each.KEYWORD_ONLY) for each in [*flags, *own.values()]]
    run.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in every}
    return run


@_asking
def table(request: TableRequest, studies: Studies, form: Format = "table", db: Db = None) -> None:
    """Aggregate results over seeds, or over tasks, into a table."""
    from ...core.analysis.tables import render
    from ...db import questions
    from ...db.engine.migrate import open_database
    from ..terminal import describe

    with open_database(db).read() as connection:
        grid = questions.table(connection, request)
    if form == "table":
        describe.table(grid)
    else:
        sys.stdout.write(render.write(grid, form))


@_asking
def compare(
    request: CompareRequest,
    a: Annotated[
        str,
        Argument(metavar="A", help="A run, a config's hash, a study, a method, or KEY=VALUE,..."),
    ],
    b: Annotated[str, Argument(metavar="B")],
    form: Format = "table",
    db: Db = None,
) -> None:
    """Compare two runs, configs or methods, and say whether that is fair."""
    from ...db import questions
    from ...db.engine.migrate import open_database
    from ..terminal import describe

    with open_database(db).read() as connection:
        describe.comparison(questions.sides(connection, (a, b), request).compared(), form)


@_asking
def plot(
    request: PlotRequest,
    studies: Studies,
    out: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A .pdf, .svg or .png; repeatable. Default: plot.pdf."),
    ] = None,
    db: Db = None,
) -> None:
    """Draw curves, a sweep, seeds, units, aggregates or profiles, at a printed width."""
    from ...dashboard.drawing import build, printed
    from ...db.engine.migrate import open_database
    from ..terminal import output

    files = out or [Path("plot.pdf")]
    with open_database(db).read() as connection:
        chart = printed.figure(build.drawing(connection, request))
    printed.save(chart, files)
    output.lines(chart.notes)
    output.note(f"Wrote {', '.join(map(str, files))}.")
