"""Importing stores that MLflow itself wrote. None of their bytes change."""

import gzip
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import MetaData, create_engine, insert, select

import worldlab
from tests.support.data import ask
from worldlab.db.files import blobs

HERE = Path(__file__).parent
STORES = sorted(HERE.glob("stores/*.db.gz"))


def fill(uri):
    subprocess.run([sys.executable, HERE / "fill_mlflow.py", uri], check=True, capture_output=True)


def unpack(store):
    Path("mlflow.db").write_bytes(gzip.decompress(store.read_bytes()))


def import_unchanged(cli, uri, place, *options):
    """What the import says, once it is known to have written nothing there."""

    def state():
        found = [Path(place), *Path(place).rglob("*")]
        return {each: each.is_file() and each.read_bytes() for each in found}

    before, said = state(), cli("import", "mlflow", uri, *options).err
    assert state() == before
    return said


def check_whole(said):
    assert "6 metrics were logged without steps" in said
    lab = worldlab.open()
    runs = lab.runs("a_b&c%", sort="seed", where="decay < 0.1", tag="gpu=a100")
    assert runs.status.tolist() == ["succeeded"] * 2 + ["failed", "cancelled", "lost", "succeeded"]
    assert runs.archived.tolist() == [False] * 5 + [True]
    about = runs.loc[0, ["lr", "id", "decay", "created_at"]].tolist()
    assert about == [1e-5, "007", "1e-2", "2023-11-14 22:13:20"]
    points = lab.curves(runs.run_id[0]).value.tolist()
    assert json.dumps(points) == "[0.0, 1.0, 2.0, 3.0, 4.0, 3.0, NaN, Infinity, 1.0, 2.0]"
    assert lab.table("a_b&c%", "last(val/loss)").frame[["value", "n"]].values.tolist() == [[2.5, 2]]
    if "datasets" in lab.runs().study.tolist():
        curves = lab.curves(lab.runs("datasets").run_id[0])[["name", "step", "value"]]
        assert curves.values.tolist() == [["accuracy/test", 7, 0.6], ["accuracy/train set", 7, 0.9]]


@pytest.mark.parametrize("store", STORES, ids=lambda file: file.name)
def test_a_database_of_an_earlier_mlflow_arrives_whole_and_is_not_migrated(db, cli, store):
    unpack(store)
    said = import_unchanged(cli, "sqlite:///mlflow.db", "mlflow.db")
    assert f"Added {10 if 'mlflow-3' in store.name else 9} runs" in said
    check_whole(said)


@pytest.mark.slow
def test_a_database_of_the_installed_mlflow_arrives_whole(cli):
    fill("sqlite:///mlflow.db")
    check_whole(import_unchanged(cli, "mlflow.db", "mlflow.db"))


@pytest.mark.slow
def test_a_folder_is_read_as_git_leaves_it_and_a_damaged_run_is_named(db, cli):
    fill(Path("mlruns").resolve().as_uri())
    for folder in sorted(Path("mlruns").rglob("*"), reverse=True):
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
    check_whole(import_unchanged(cli, "mlruns", "mlruns"))
    next(Path("mlruns").glob("*/*/metrics/error")).write_text("1700 zero 0\n")
    assert "error, line 1: expected a time" in cli("import", "mlflow", "mlruns", status=1).err


@pytest.mark.slow
def test_a_store_on_postgresql_is_read_by_a_role_that_cannot_write(cli, postgres):
    unpack(STORES[0])
    address, tables = postgres.new_database(), MetaData()
    engines = [
        create_engine("sqlite:///mlflow.db"),
        create_engine(address.replace(":", "+psycopg:", 1)),
    ]
    with engines[0].connect() as source, engines[1].begin() as target:
        tables.reflect(
            source, only=["experiments", "runs", "params", "tags", "metrics", "latest_metrics"]
        )
        for table in tables.sorted_tables:
            table.constraints = {table.primary_key}
            for column in table.c:
                column.server_default, column.constraints = None, set()
            table.create(target)
            target.execute(insert(table), source.execute(select(table)).mappings().all())
    for engine in engines:
        engine.dispose()
    with psycopg.connect(address) as connection:
        connection.execute("CREATE ROLE mlflow_reader LOGIN PASSWORD 'r'")
        connection.execute("GRANT SELECT ON ALL TABLES IN SCHEMA public TO mlflow_reader")
    theirs = "postgresql+psycopg2://mlflow_reader:r@" + address.partition("@")[2]
    check_whole(cli("import", "mlflow", theirs).err)


def test_importing_again_follows_later_changes_and_keeps_a_tag_added_here(db, cli):
    unpack(STORES[0])
    cli("import", "mlflow", "mlflow.db")
    assert "Added 0 runs, updated 0," in cli("import", "mlflow", "mlflow.db").err
    (run_id,) = worldlab.open().runs(status="lost").run_id
    worldlab.track(resume=run_id, tags="mine").finish()
    with closing(sqlite3.connect("mlflow.db")) as theirs, theirs:
        own = [run_id.replace("-", "")]
        theirs.execute("UPDATE runs SET status = 'FINISHED' WHERE run_uuid = ?", own)
        theirs.execute("INSERT INTO metrics VALUES ('z', 1, 0, ?, 0, 0)", own)
    assert "Added 0 runs, updated 1," in cli("import", "mlflow", "mlflow.db").err
    found = worldlab.open().runs(tag="mine", status="succeeded", where="last(z) = 1")
    assert found.run_id.tolist() == [run_id]
    assert ask(db, "SELECT count(*) FROM v_curves") == [(64,)]


def test_folds_with_equal_parameters_are_never_hidden_without_a_word(db, cli):
    unpack(STORES[0])
    said = " ".join(cli("import", "mlflow", "mlflow.db").err.split())
    assert "2 finished runs have the parameters and seed of an earlier one" in said
    assert worldlab.open().table("folds").frame.value.sort_values().tolist() == [0.1, 0.2, 0.3]
    cli("import", "mlflow", "mlflow.db", "--seed-param", "")
    ((value, n),) = worldlab.open().table("folds", pool="name").frame[["value", "n"]].values
    assert (value, n) == (pytest.approx(0.2), 3)


def test_what_is_no_store_is_refused_and_nothing_is_made(cli):
    for uri in ("sqlite:///absent.db", "absent", "."):
        assert "not an MLflow store" in cli("import", "mlflow", uri, status=2).err
    assert list(Path().iterdir()) == []
    shutil.copy(__file__, "notes.db")
    assert "cannot be read as an MLflow store" in cli("import", "mlflow", "notes.db", status=2).err
    assert not Path("worldlab.db").exists()


@pytest.mark.slow
@pytest.mark.parametrize("store", ["mlruns", "sqlite:///mlflow.db"])
def test_artifacts_names_and_times_come_too_from_a_store_that_was_moved(cli, store):
    code = f"""
import mlflow
mlflow.set_tracking_uri({store!r})
with mlflow.start_run(run_name="first"):
    mlflow.log_metric("x", 1, timestamp=1_700_000_000_500)
    mlflow.log_text("weights", "model/w.txt")
"""
    Path("old").mkdir()
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_ALLOW_FILE_STORE": "true"}
    subprocess.run([sys.executable, "-c", code], cwd="old", env=os.environ | quiet, check=True)
    Path("old").rename("new")
    place, weights = f"new/{store.rpartition('/')[2]}", b"weights"
    if store == "mlruns":  # a large file is stored ahead of its run
        next(Path("new").rglob("w.txt")).write_bytes(weights := bytes(blobs.LARGE_BYTES + 1))
    import_unchanged(cli, place, "new")
    assert "left 1 as they were" in import_unchanged(cli, place, "new")
    ((run_id, name),) = ask("worldlab.db", "SELECT run_id, name FROM v_runs")
    assert (name, worldlab.open().artifact(run_id, "model/w.txt") == weights) == ("first", True)
    assert ask("worldlab.db", "SELECT logged_at FROM v_curves") == [(1_700_000_000.5,)]
