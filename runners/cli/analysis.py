"""Results over seeds and tasks: `table`, `compare` and `plot`."""

import inspect
import sys
from collections.abc import Callable
from functools import cached_property
from inspect import Parameter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from .options import Db, Format

if TYPE_CHECKING:
    from ...core.analysis.requests import options
    from ...core.analysis.requests.plot import PlotRequest
    from ...core.analysis.requests.shared import CompareRequest
    from ...core.analysis.requests.table import TableRequest

Studies = Annotated[list[str], Argument(metavar="STUDY...")]


def table(request: "TableRequest", studies: Studies, form: Format = "table", db: Db = None) -> None:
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


def compare(
    request: "CompareRequest",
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
        describe.comparison(questions.comparison(connection, (a, b), request), form)


def plot(
    request: "PlotRequest",
    studies: Studies,
    out: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A .pdf, .svg or .png; repeatable. Default: plot.pdf."),
    ] = None,
    db: Db = None,
) -> None:
    """Draw curves, results, their correlation or a report card, at a printed width."""
    from ...dashboard.drawing import build, printed
    from ...db.engine.migrate import open_database
    from ..terminal import output

    files = out or [Path("plot.pdf")]
    with open_database(db).read() as connection:
        chart = printed.figure(build.drawing(connection, request))
    printed.save(chart, files)
    output.lines(chart.notes)
    output.note(f"Wrote {', '.join(map(str, files))}.")


def add(app: typer.Typer, command: Callable[..., None]) -> None:
    """Add a command that takes a `request`. Its flags are made late, so `--help` stays quick."""

    class Late(TyperCommand):
        def __init__(self, **about: Any) -> None:
            super().__init__(**about)
            del self.params

        @cached_property
        def params(self) -> Any:  # type: ignore[override]
            alone = typer.Typer(add_completion=False, rich_markup_mode=None)
            alone.command()(_with_flags(command))
            self.callback = (built := typer.main.get_command(alone)).callback
            return built.params

    app.command(command.__name__, cls=Late, help=command.__doc__)(lambda: None)


def _with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """With a flag for each option of its request, but for those that it takes as arguments."""
    from ...core.analysis.requests import plot, shared, table

    kinds = {**vars(shared), **vars(table), **vars(plot)}
    own = dict(inspect.signature(command, locals=kinds, eval_str=True).parameters)
    kind = own.pop("request").annotation

    def run(**given: Any) -> None:
        values = {name: _value(each, given[name]) for name, each in kind.options().items()}
        command(kind(**values), **{name: given[name] for name in own})

    every = [_flag(each) for name, each in kind.options().items() if name not in own]
    every += [each.replace(kind=Parameter.KEYWORD_ONLY) for each in own.values()]
    run.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in every}
    return run


def _flag(option: "options.Option") -> Parameter:
    metavar, taken, default = option.metavar, option.type | None, option.default
    if option.form:
        metavar, taken, default = option.form.metavar, list[str] | None, None
    elif option.type is bool:
        taken, default = bool, False
    help = f"Turn off: {option.meaning}" if option.default is True else option.meaning
    about = Option(option.flag, metavar=metavar, help=help)
    flag = Annotated[taken, about]  # type: ignore[valid-type]
    return Parameter(option.name, Parameter.KEYWORD_ONLY, default=default, annotation=flag)


def _value(option: "options.Option", given: Any) -> Any:
    if option.type is bool:
        return given != option.default
    return option.form.read(given) if option.form and given else given
