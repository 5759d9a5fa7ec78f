"""`data add`, `data collect`, `data split` and `data list`."""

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
            metavar="DATASET.toml|FOLDER|FILE",
            help="A dataset file or its folder; episodes as npz or HDF5; a LeRobot or Minari "
            "folder; or a release of Cluster Haptic.",
        ),
    ],
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Instead of the file's.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="Which stream of episodes is what: actions=torque. "
            "Or Cluster Haptic's features: accel.bands=16.",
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
    """Read sensor recordings or episodes and store them, so that any worker can use them."""
    from ...core.datasets.readers.extraction import Extractor
    from ...core.episodes.importing import read_any
    from ..terminal.output import counting, note

    _check_database(db)
    with counting("Reading") as progress:
        extractor = Extractor(jobs, progress)
        dataset = read_any(source, name, settings or (), synthetic, extractor)
    _store(dataset, db)
    extractor.forget()
    if extractor.resumed:
        note(f"Files that an interrupted import had read already: {extractor.resumed:,}.")


@app.command()
def collect(
    env: Annotated[
        str,
        typer.Argument(metavar="ENV", help="A Gymnasium id, or module:function that makes one."),
    ],
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Instead of the environment's.")
    ] = None,
    episodes: Annotated[int, typer.Option(metavar="N", help="Episodes to record.")] = 50,
    steps: Annotated[int, typer.Option(metavar="N", help="The most actions in each.")] = 100,
    policy: Annotated[
        str | None,
        typer.Option(
            metavar="MODULE:FUNCTION", help="From observation to action. Default: random."
        ),
    ] = None,
    pixels: Annotated[
        bool, typer.Option("--pixels", help="Record rendered frames as the observations.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Determines every episode.")] = 0,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Any other setting of env: size=96."),
    ] = None,
    db: Db = None,
) -> None:
    """Record episodes from a Gymnasium environment, and store them as a dataset."""
    from ...core.basics.errors import ExperimentError, InputError
    from ...core.contract.experiment import stream
    from ...core.episodes.importing import check_dataset_name
    from ...core.settings.config import merge, parse_settings, validate
    from ...core.worlds import collecting
    from ...core.worlds.environments import Environment
    from ..terminal.output import counting

    check_dataset_name(name)
    _check_database(db)
    values = {"episodes": episodes, "steps": steps, "policy": policy}
    values = merge(values, parse_settings(Environment, settings or ()))
    values = merge(Environment.as_written(env, Path()), Environment.as_written(values, Path()))
    config = validate(Environment, values, "setting")
    try:
        with counting("Recording") as progress:
            dataset = collecting.collect(config, pixels, stream(seed, "episodes"), progress)
    except ExperimentError as error:
        raise InputError(str(error)) from None
    dataset.name = name or dataset.name + ("-pixels" if pixels else "")
    _store(dataset, db)


@app.command()
def split(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A stored dataset.")],
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Determines the draw.")] = 0,
    db: Db = None,
) -> None:
    """Draw a dataset's splits, 60 / 20 / 20, and store them. One that has splits keeps them."""
    from ...core.contract.experiment import stream
    from ...db.engine.database import take_turns
    from ...db.engine.migrate import open_existing
    from ...db.files import datasets
    from ..terminal import describe, output

    with open_existing(db).write() as connection:
        take_turns(connection)
        if (dataset := datasets.load(connection, name)).splits:
            output.note(f"Dataset {name} keeps its splits, since models may have trained on them.")
        else:
            dataset = datasets.add_splits(connection, dataset, stream(seed, "split"))
    describe.splits(dataset)


@app.command("list")
def list_datasets(form: Format = "table", db: Db = None) -> None:
    """List the stored datasets and the built-in one."""
    from ...core.analysis import labels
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
        row["sensors"] = labels.sensors(row)
        row["fingerprint"] = row["fingerprint"][: 12 if form == "table" else None]
        row["splits"] = labels.splits(row.get("splits", {}))
    columns = ["name", "synthetic", "entities", "conditions", "repeats", "sensors", "missing"]
    columns += ["fingerprint", *(["episodes", "steps"] if any("kind" in r for r in rows) else [])]
    columns += ["splits"] if any(row["splits"] for row in rows) else []
    output.records(columns, [dict.fromkeys(columns) | row for row in rows], form)


def _check_database(db: str | None) -> None:
    """Any fault but its absence should show before an hour's reading."""
    from ...db.engine.migrate import NoDatabaseError, open_database

    with suppress(NoDatabaseError):
        open_database(db).close()


def _store(dataset: Any, db: str | None) -> None:
    from ...db.engine.migrate import open_database
    from ...db.files import datasets
    from ..terminal import describe

    with open_database(db, create=True).write() as connection:
        dataset = datasets.as_stored(connection, dataset)
        change = datasets.add(connection, dataset)
    describe.dataset(dataset, change)
