"""`worldlab import`: MLflow's stores, TensorBoard's event files, monitor files and tables."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Exit, Option

from ...core.basics.errors import InputError
from .options import Db

if TYPE_CHECKING:
    from ..importers.storing import Imported, Incoming

app = typer.Typer(
    help="Copy in another tracker's runs. Repeating it adds only what is new.",
    rich_markup_mode=None,
)

SeedParam = Annotated[str, Option(metavar="NAME", help="The parameter that holds a run's seed.")]
Study = Annotated[str, Option(metavar="NAME", help="The study that the runs join.")]


@app.command()
def mlflow(
    uri: Annotated[
        str, Argument(metavar="URI", help="A tracking URI, an mlflow.db or an mlruns folder.")
    ],
    seed_param: SeedParam = "seed",
    db: Db = None,
) -> None:
    """Copy MLflow's experiments as studies, with their runs and artifacts."""
    from ..importers.mlflow import importing
    from ..importers.storing import Imported

    store, imported = importing.open_store(uri), Imported()
    _store(
        "mlflow",
        importing.read(store, importing.source(uri), seed_param, imported.notes),
        imported,
        db,
    )


@app.command()
def tensorboard(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Each training under it is a run.")],
    study: Study,
    seed_param: SeedParam = "seed",
    db: Db = None,
) -> None:
    """Copy the scalars, media and hyperparameters of TensorBoard's event files."""
    from ...core.basics.text import check_name
    from ..importers.storing import Imported
    from ..importers.tensorboard import importing

    found, imported = importing.find(folder), Imported()
    runs = importing.read(folder, found, check_name("study name", study), seed_param, imported)
    _store("tensorboard", runs, imported, db)


@app.command()
def monitor(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Each training under it is a run.")],
    study: Study,
    vectorised: Annotated[
        bool | None,
        Option(
            "--vectorised/--separate",
            help="Whether numbered files that began together are of one training. "
            "Default: if they are named 0.monitor.csv and so on.",
        ),
    ] = None,
    db: Db = None,
) -> None:
    """Copy the episodes in Stable-Baselines3's monitor.csv files as curves."""
    from ...core.basics.text import check_name
    from ..importers import monitors
    from ..importers.storing import Imported

    imported = Imported()
    runs = monitors.read(folder, check_name("study name", study), vectorised, imported)
    _store("monitor", runs, imported, db)


def _column(meaning: str) -> typer.models.OptionInfo:
    return Option(metavar="COLUMN", help=meaning)


@app.command()
def csv(
    file: Annotated[Path, Argument(metavar="FILE", help="CSV, TSV, xlsx or Parquet.")],
    study: Study,
    metric: Annotated[
        list[str] | None, _column("Of numbers; repeatable. With --value, of the metrics' names.")
    ] = None,
    setting: Annotated[list[str] | None, _column("A setting; repeatable.")] = None,
    method: Annotated[str | None, _column("The method.")] = None,
    seed: Annotated[str | None, _column("The seed.")] = None,
    value: Annotated[str | None, _column("The number, where each row has one metric.")] = None,
    step: Annotated[str | None, _column("The step, which makes the metrics curves.")] = None,
    name: Annotated[str | None, _column("The run's name.")] = None,
    status: Annotated[str | None, _column("How the run ended, such as finished.")] = None,
    time: Annotated[str | None, _column("When the row was logged.")] = None,
    dates: Annotated[
        Literal["day-first", "month-first"] | None,
        Option(help="How to read a date such as 01/02/2026, where it is in doubt."),
    ] = None,
    decimal: Annotated[
        Literal[".", ","] | None, Option(help="The decimal mark, where it is in doubt.")
    ] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Such as cp1250.")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    db: Db = None,
) -> None:
    """Copy a table of results, long or wide, or W&B's export of its runs or of a chart."""
    from ...core.basics.text import check_name
    from ...core.datasets.readers.dataset_file import TextTables
    from ...core.settings.config import validate
    from ...db.engine.migrate import open_database
    from ..importers import former_ids, monitors, tables, wandb_charts
    from ..importers.storing import Imported

    if monitors.is_monitor(file):
        raise InputError(f"{file} is a monitor file, with no steps; use `worldlab import monitor`.")
    columns = tables.Columns(
        metric or (), setting or (), value, method, seed, step, name, status, time, dates
    )
    text, imported = validate(TextTables, {"decimal": decimal, "encoding": encoding}), Imported()
    check_name("study name", study)
    if chart := wandb_charts.chart(file, text, sheet):
        runs = wandb_charts.read(chart, study, columns, imported)
    else:
        runs = tables.read(file, study, columns, text, sheet, imported)
    with closing(open_database(db, create=True)) as database, database.read() as connection:
        runs = former_ids.adopt(connection, runs)
    _store("table", runs, imported, db)


def _store(
    tracker: str, runs: Iterable["Incoming | InputError"], imported: "Imported", db: str | None
) -> None:
    from ...core.basics.text import count
    from ...db.engine.migrate import open_database
    from ..importers.storing import store_all
    from ..terminal.output import err, note

    with err.status("Importing") as status:
        database = open_database(db, create=True)
        store_all(tracker, runs, database, imported, lambda n: status.update(f"Imported {n:,}"))
    added, updated, same = (imported.counts[key] for key in ("added", "updated", "unchanged"))
    note(f"Added {count(added, 'run')}, updated {updated:,}, and left {same:,} as they were.")
    counted = (f"{number:,} {what}." for what, number in imported.notes.items())
    note(*counted, *imported.remarks, *imported.refused)
    raise Exit(1 if imported.refused else 0)
