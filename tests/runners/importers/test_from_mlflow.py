"""Importing stores that MLflow itself wrote."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import worldlab
from tests.support.data import ask

pytestmark = pytest.mark.slow

FILL = """
study = client.create_experiment("a_b&c%")
for seed, status in enumerate(["FINISHED", "FINISHED", "FAILED", "KILLED", None, "FINISHED"]):
    run = client.create_run(study, 1_700_000_000_000 + seed, {"gpu": "a100"}).info.run_id
    for key, value in {"seed": seed, "lr": 1e-5, "id": "007", "decay": "1e-2"}.items():
        client.log_param(run, key, value)
    for step, value in enumerate([3, float("nan"), float("inf"), 1, 2 + seed]):
        client.log_metric(run, "val/loss", value, step=step)
        client.log_metric(run, "stepless", step, timestamp=step)
    if status:
        client.set_terminated(run, status)
    print(run)
client.delete_run(run)
"""


def mlflow(uri, code):
    start = f"import mlflow\nclient = mlflow.MlflowClient({uri!r})\n"
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_ALLOW_FILE_STORE": "true"}
    command = [sys.executable, "-c", start + code]
    return subprocess.check_output(command, text=True, env=os.environ | quiet).split()


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    file = tmp_path_factory.mktemp("mlflow") / "mlflow.db"
    return file, mlflow(f"sqlite:///{file}", FILL)


def test_a_store_arrives_whole_and_once_and_later_changes_follow(db, cli, written):
    shutil.copy(written[0], "mlflow.db")
    said = cli("import", "mlflow", "sqlite:///mlflow.db").err
    assert "Added 6 runs" in said and "6 metrics were logged without steps" in said
    lab = worldlab.open()
    runs = lab.runs("a_b&c%", sort="seed", where="decay < 0.1", tag="gpu=a100")
    assert runs.run_id.str.replace("-", "").tolist() == written[1]
    assert runs.status.tolist() == ["succeeded"] * 2 + ["failed", "cancelled", "lost", "succeeded"]
    assert runs.archived.tolist() == [False] * 5 + [True]
    assert runs.loc[0, ["lr", "id", "decay", "created_at"]].tolist() == [
        1e-5,
        "007",
        "1e-2",
        "2023-11-14 22:13:20",
    ]
    points = lab.curves(runs.run_id[0]).value.tolist()
    assert json.dumps(points) == "[0.0, 1.0, 2.0, 3.0, 4.0, 3.0, NaN, Infinity, 1.0, 2.0]"
    assert lab.table("a_b&c%", "last(val/loss)").frame[["value", "n"]].values.tolist() == [[2.5, 2]]

    assert "Added 0 runs, updated 0," in cli("import", "mlflow", "mlflow.db").err
    run = written[1][4]
    mlflow(
        "sqlite:///mlflow.db", f"client.log_metric({run!r}, 'z', 1); client.set_terminated({run!r})"
    )
    assert "Added 0 runs, updated 1," in cli("import", "mlflow", "mlflow.db").err
    assert ask(db, "SELECT status FROM v_runs WHERE seed = 4") == [("succeeded",)]
    assert ask(db, "SELECT count(*) FROM v_curves") == [(61,)]


def test_a_folder_store_is_read_too(cli):
    mlflow(Path("mlruns").resolve().as_uri(), FILL)
    assert "Added 6 runs" in cli("import", "mlflow", "mlruns").err


def test_what_is_no_store_is_refused_and_nothing_is_made(cli):
    for uri in ("sqlite:///absent.db", "absent", "."):
        assert "not an MLflow store" in cli("import", "mlflow", uri, status=2).err
    assert list(Path().iterdir()) == []
