"""`data add` and `data list`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from .options import Db, Format

app = typer.Typer(help="Store datasets in the database.", rich_markup_mode=None)


@app.command()
def add(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="DATASET.toml|FOLDER|ZIP",
            help="A dataset file or its folder, or a release of Cluster Haptic.",
        ),
    ],
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Instead of the file's.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Cluster Haptic's features: accel.bands=16."
        ),
    ] = None,
    synthetic: Annotated[
        bool,
        typer.Option("--synthetic", help="Mark the data, and all results on it, as generated."),
    ] = False,
    jobs: Annotated[
        int | None,
        typer.Option(min=1, max=256, metavar="N", help="Processes. Default: the cores, up to 6."),
    ] = None,
    db: Db = None,
) -> None:
    """Read a dataset's tables or raw recordings and store it, so that any worker can use it."""
    from ...core.datasets.importing import read_any
    from ...core.datasets.readers.extraction import Extractor
    from ...db.engine.migrate import NoDatabaseError, open_database
    from ...db.files import datasets
    from ..terminal.output import counting, note

    with suppress(NoDatabaseError):  # any other fault should show before an hour's reading
        open_database(db).close()
    with counting("Reading") as progress:
        extractor = Extractor(jobs, progress)
        dataset = read_any(source, name, settings or (), synthetic, extractor)
    with open_database(db, create=True).write() as connection:
        change = datasets.add(connection, dataset)
    extractor.forget()

    shape = dataset.shape()
    counts = " × ".join(f"{shape[key]:,} {key}" for key in ("entities", "conditions", "repeats"))
    note(f"Dataset {dataset.name} {change}: {counts}; sensors {_sensors(shape)}.")
    for line in dataset.report["notes"]:
        note(line)
    if extractor.resumed:
        note(f"Files that an interrupted import had read already: {extractor.resumed:,}.")
    if shape["missing"]:
        note(f"Recordings that are missing, and left out of every mean: {shape['missing']:,}.")
    for sensor in dataset.sensors if shape["missing"] or dataset.settings else ():
        found = dataset.recorded(sensor)
        note(f"  {sensor}: {found.sum():,} found, {(~found).sum():,} missing")
    for file, reason in sorted(dataset.report["unreadable"].items()):
        note(f"Unreadable, and so missing: {file}: {reason}.")
    if change == "updated":
        note("Its content has changed. Earlier runs keep the version that they were queued with.")


@app.command("list")
def list_datasets(form: Format = "table", db: Db = None) -> None:
    """List the stored datasets and the built-in one."""
    from ...core.datasets import synthetic
    from ...db.engine.migrate import NoDatabaseError, open_database
    from ...db.files import datasets
    from ..terminal import output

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
