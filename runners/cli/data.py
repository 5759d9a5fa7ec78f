"""`data add` and `data list`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from worldlab.core.errors import InputError

from .options import Db, Format

app = typer.Typer(help="Store datasets in the database.", rich_markup_mode=None)


@app.command()
def add(
    source: Annotated[
        Path, typer.Argument(metavar="DATASET.toml", help="A dataset file, or its folder.")
    ],
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Instead of the file's.")
    ] = None,
    db: Db = None,
) -> None:
    """Read a dataset's tables and store them, so that any worker can use them."""
    from worldlab.core.datasets import synthetic
    from worldlab.core.datasets.tables import read_dataset
    from worldlab.db import datasets
    from worldlab.db.migrate import open_database

    from .output import err, note

    with err.status("Reading the tables"):
        dataset = read_dataset(source / "dataset.toml" if source.is_dir() else source, name)
    if dataset.name == synthetic.NAME:
        raise InputError(f"{synthetic.NAME} is built in; choose another name with --name.")
    with open_database(db, create=True).write() as connection:
        change = datasets.add(connection, dataset)
    shape = dataset.shape()
    counts = " × ".join(f"{shape[key]:,} {key}" for key in ("entities", "conditions", "repeats"))
    note(f"Dataset {dataset.name} {change}: {counts}; sensors {_sensors(shape)}.")
    if shape["missing"]:
        note(f"Recordings that are missing, and left out of every mean: {shape['missing']:,}.")
    if change == "updated":
        note("Its content has changed. Earlier runs keep the version that they were queued with.")


@app.command("list")
def list_datasets(form: Format = "table", db: Db = None) -> None:
    """List the stored datasets and the built-in one."""
    from worldlab.core.datasets import synthetic
    from worldlab.db import datasets
    from worldlab.db.migrate import NoDatabaseError, open_database

    from . import output

    try:
        with open_database(db).read() as connection:
            rows = datasets.current(connection)
    except NoDatabaseError as absent:
        output.note(str(absent))
        rows = []
    built_in = synthetic.generate(synthetic.SyntheticHaptic()).shape()
    rows.append(built_in | {"name": synthetic.NAME, "synthetic": True, "fingerprint": "built in"})
    for row in rows:
        row["sensors"] = _sensors(row)
        row["fingerprint"] = row["fingerprint"][: 12 if form == "table" else None]
    columns = [
        "name",
        "synthetic",
        "entities",
        "conditions",
        "repeats",
        "sensors",
        "missing",
        "fingerprint",
    ]
    output.records(columns, rows, form)


def _sensors(shape: dict[str, Any]) -> str:
    return ", ".join(f"{name} ({size} features)" for name, size in shape["sensors"].items())
