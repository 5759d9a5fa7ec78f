"""What is recorded beside the numbers: names, later settings, output, usage, patches and times."""

import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

import worldlab
from tests.support.app import Page
from tests.support.data import ask
from tests.support.tracking import commit_all, script
from worldlab.runners.tracking.capture import usage


@pytest.mark.both_databases
def test_a_name_is_listed_found_and_no_part_of_the_config(db, cli, monkeypatch):
    monkeypatch.setenv("WORLDLAB_URL", "https://lab.example.org/w/")
    with worldlab.track("s", name="gru-0") as run:
        run.name = "gru-1"
    worldlab.track("s").finish()
    assert run.url == f"https://lab.example.org/w/run?id={run.id}"
    lab = worldlab.open()
    assert lab.runs(where="name = gru-1").name.tolist() == ["gru-1"]
    assert lab.runs().config_hash.nunique() == 1
    assert "gru-1" in cli("runs").out and "gru-1" in cli("show", run.id).out
    # A setting that was called `name` before runs had one keeps the plain key.
    worldlab.track("s", {"name": "setting"}).finish()
    assert lab.runs(where="name = setting").name.tolist() == ["setting"]
    assert lab.runs(where="run.name ~ gru").run_id.tolist() == [run.id]


def test_seeds_pool_whatever_is_ignored_and_whenever_a_setting_was_given(db):
    for seed, (early, late) in enumerate(
        [({"lr": 1}, {}), ({}, {"lr": 1}), ({"lr": 2}, {"lr": 1})]
    ):
        config = early | {"io": {"out": f"/runs/{seed}"}}
        with worldlab.track("s", config, ignore=["io.out"]) as run:
            run.flush()
            run.config.update(late, seed=seed)
            run.result("x", seed)
    lab = worldlab.open()
    assert lab.table("s").frame[["value", "n"]].values.tolist() == [[1, 3]]
    assert lab.runs(where="io.out = /runs/2")[["seed", "lr"]].values.tolist() == [[2, 1]]


def test_each_point_has_its_time(db):
    with worldlab.track("s") as run:
        moments = [time.time()]
        for value in (1.0, float("nan")):
            run.log({"x": value})
            moments.append(time.time())
    first, second = (at for (at,) in ask(db, "SELECT logged_at FROM v_curves ORDER BY step"))
    assert moments[0] <= first <= moments[1] <= second <= moments[2]


@pytest.mark.slow
def test_output_and_usage_are_kept_and_stay_out_of_tables(db, cli):
    done = script(
        "import logging, sys, time, worldlab\nlogging.basicConfig()\n"
        "with worldlab.track('s') as run:\n"
        "    print('10%', end='\\r'); print('100%'); logging.error('from a logger')\n"
        "    run.log({'loss': 1}); held = b'x' * 300_000_000; end = time.time() + 3\n"
        "    while time.time() < end: pass\n"
    )
    assert done.stdout == "10%\n100%\n", done.stderr
    ((run_id,),) = ask(db, "SELECT run_id FROM v_runs")
    assert cli("logs", run_id).out == "100%\nERROR:root:from a logger\n"
    used = dict(ask(db, "SELECT name, max(value) FROM v_usage GROUP BY name"))
    assert 286 < used["memory_mb"] < 600 and 5 < used["cpu_percent"] < 150
    assert worldlab.open().table("s").frame.metric.tolist() == ["last(loss)"]


def test_only_the_gpus_that_a_script_uses_are_sampled(monkeypatch):
    nvml = SimpleNamespace(
        NVMLError=OSError,
        nvmlDeviceGetCount=lambda: 2,
        nvmlDeviceGetHandleByIndex=int,
        nvmlDeviceGetMemoryInfo=lambda gpu: SimpleNamespace(used=2**30),
        nvmlDeviceGetUtilizationRates=lambda gpu: SimpleNamespace(gpu=40 + gpu),
        nvmlDeviceGetComputeRunningProcesses=lambda gpu: [SimpleNamespace(pid=gpu)],
    )
    monkeypatch.setattr(usage, "_nvml", lambda: nvml)
    assert usage._gpus({1}) == {"gpu1_memory_mb": 1024, "gpu1_percent": 41}
    assert len(usage._gpus({7})) == 4


@pytest.mark.slow
def test_running_it_again_restores_the_code_and_repeats_one_job_of_a_sweep(monkeypatch, tmp_path):
    monkeypatch.setenv("WORLDLAB_DB", db := str(tmp_path / "lab.db"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    train = (
        "import hydra, worldlab\n@hydra.main(version_base=None)\ndef main(config):\n"
        "    with worldlab.track('s', config) as run: run.result('x', {} * config.lr)\nmain()\n"
    )
    Path("train.py").write_text(train.format(1))
    commit_all()
    Path("train.py").write_text(train.format(10))
    subprocess.run([sys.executable, "train.py", "--multirun", "+lr=2,3"], check=True)
    subprocess.run(["git", "checkout", "-q", "train.py"], check=True)
    run_id = worldlab.open().runs(where="lr = 3").run_id[0]
    lines = Page(f"run?id={run_id}").app.code[0].value
    assert lines.endswith("\npython train.py +lr=3")
    subprocess.run(["sh", "-ec", lines], check=True)
    assert sorted(worldlab.open().runs().x) == [20, 30, 30]
    assert ask(db, "SELECT DISTINCT name FROM v_artifacts") == [("uncommitted.patch",)]
