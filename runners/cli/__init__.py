"""The `worldlab` command. Each command imports what it needs, so `--help` stays quick."""

import io
import os
import re
import sys
import warnings
from typing import Annotated, NoReturn

import typer

import worldlab

from ...core.basics.errors import InputError
from . import (
    analysis,
    browse,
    control,
    data,
    editing,
    importing,
    paper,
    queries,
    running,
    serve,
    upkeep,
)
from .options import Db

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(serve.demo)
app.command()(running.run)
app.command()(running.submit)
app.command()(running.worker)
app.command()(control.workers)
app.command()(control.drain)
app.command()(control.cancel)
app.command()(control.retry)
app.command()(control.archive)
app.command()(control.retire)
app.command()(editing.edit)
app.command()(editing.delete)
app.command()(editing.restore)
app.command()(editing.empty_bin)
app.command()(browse.experiments)
app.command()(browse.runs)
app.command()(browse.show)
app.command()(browse.logs)
app.command()(browse.download)
app.command()(queries.sql)
analysis.add(app, analysis.table)
analysis.add(app, analysis.compare)
analysis.add(app, analysis.plot)
app.command()(paper.claims)
app.command()(paper.card)
app.command()(paper.report)
app.command()(paper.reproduce)
app.command()(serve.dashboard)
app.command()(upkeep.sync)
app.add_typer(importing.app, name="import")
app.add_typer(data.app, name="data")
app.add_typer(upkeep.app, name="db")
app.add_typer(control.launch_app, name="launch")


@app.callback(invoke_without_command=True)
def _before(
    context: typer.Context,
    db: Db = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """The experiment database and dashboard for labs that evaluate world models."""
    if db:
        os.environ["WORLDLAB_DB"] = db
    if version or context.invoked_subcommand is None:
        typer.echo(worldlab.__version__ if version else context.get_help())
        raise typer.Exit


def main() -> NoReturn:
    """Exit status: 0, 1 when a run failed, 2 for a mistake in the input."""
    # Before torch loads. Its idle threads otherwise spin, which beside NumPy's threads and one
    # busy core made a 5 s training take 74 s.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Or a module that asks `torch.cuda.is_available()` as it is imported starts CUDA's driver,
    # which no forked job could then use, although `is_initialized` stays false.
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    warnings.formatwarning = lambda message, *where, **more: f"Warning: {message}\n"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # names come out whole in any locale
    try:
        sys.exit(app(prog_name="worldlab", standalone_mode=False))
    except InputError as error:
        _refuse(str(error))
    except Exception as error:
        # A mistake in the command line is Click's exception in earlier Typers, and later Typer's.
        if not hasattr(error, "format_message"):
            raise
        _refuse(error.format_message())


def _refuse(sentence: str) -> NoReturn:
    # A URL typed in the wrong place comes back in the complaint about it.
    print("Error:", re.sub(r"(:/+[^\s:/]*:)\S*@", r"\1***@", sentence), file=sys.stderr)
    sys.exit(2)
