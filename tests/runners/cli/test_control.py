import json
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from sqlalchemy import text

from benchmarks.fault_drill import drill
from tests.runners.worker.test_worker import (
    STATE,
    TOTALS,
    at_the_gate,
    gone,
    only_run,
    submit_waiting,
)
from tests.support.data import ask
from tests.support.programs import Postgres, forked, started, until
from worldlab.core.models import training
from worldlab.runners.worker import process


@pytest.mark.both_databases
@pytest.mark.slow
def test_a_higher_priority_goes_first_and_a_gpu_run_waits_for_a_gpu(cli, db):
    for seed, options in enumerate(
        [[], ["--priority", "-1"], ["--priority", "5"], ["--priority", "9", "--needs", "cuda"], []]
    ):
        cli("submit", "toy", "--seeds", seed, *options)
    order = [
        line.split()[4]
        for line in cli("worker", "--until-empty", "--device", "cpu").err.splitlines()[1:]
    ]
    assert order == ["2)", "0)", "4)", "1)"]
    assert ask(db, "SELECT seed FROM v_runs WHERE status = 'queued'") == [(3,)]


@pytest.mark.parametrize(
    ("limit", "reason"),
    [("--time-limit=1", "time limit of 1 s"), ("--memory-limit=20", "memory limit of 20 MB")],
)
@pytest.mark.slow
def test_a_run_over_its_limit_fails_and_is_not_retried(cli, tmp_path, limit, reason):
    assert (
        reason
        in cli(
            "run", "toy", "--set", "act=wait", "--set", f"folder={tmp_path}", limit, status=1
        ).err
    )
    assert ask(None, STATE) == [("failed", 1)]


@pytest.mark.slow
def test_a_process_that_ignores_the_request_to_stop_is_killed_after_a_grace(
    cli, tmp_path, monkeypatch
):
    monkeypatch.setattr(process, "GRACE_SECONDS", 0.5)
    cli(
        "run",
        "toy",
        "--set",
        "act=stubborn",
        "--set",
        f"folder={tmp_path}",
        "--time-limit=3",
        status=1,
    )
    assert "asked to stop" in cli("logs", only_run(None)).out


@pytest.mark.both_databases
@pytest.mark.slow
def test_cancel_retry_and_archive(cli, db):
    cli("submit", "toy-sequel", "--seeds", "0,1")
    assert "Cancelled 4 runs." in cli("cancel", "--study", "toy-sequel").err
    ((first,),) = ask(db, "SELECT run_id FROM v_runs WHERE experiment = 'toy-sequel' AND seed = 0")
    assert "Queued 2 runs" in cli("retry", first[:8]).err
    cli("worker", "--until-empty")
    assert ask(db, TOTALS) == [(6.0,), (12.0,)]
    assert "0 runs; 1 had ended" in cli("cancel", first).err
    assert "Queued 0 runs" in cli("retry", first).err
    cli("archive", first)
    assert ask(db, TOTALS) == [(6.0,)]
    cli("archive", first, "--undo")
    assert ask(db, TOTALS) == [(6.0,), (12.0,)]
    assert "Name some runs" in cli("cancel", status=2).err


@pytest.mark.slow
@pytest.mark.both_databases
def test_cancelling_a_running_run_ends_its_processes_and_its_followed_log(cli, db, tmp_path):
    submit_waiting(cli, tmp_path)
    with (
        forked("worker") as worker,
        started("logs", only_run(db), "--follow", stdout=subprocess.PIPE) as follower,
    ):
        children = at_the_gate(db, tmp_path)
        assert follower.stdout.readline() == "starting at step 0\n"
        cli("cancel", only_run(db))
        until(lambda: all(map(gone, children)), 20)
        assert (follower.wait(20), gone(worker)) == (0, False)
    assert (ask(db, STATE), ask(db, TOTALS)) == ([("cancelled", 1)], [])


@pytest.mark.slow
@pytest.mark.both_databases
def test_a_drained_worker_finishes_one_run_and_leaves_two(cli, db, tmp_path):
    cli("submit", "toy", "--seeds", "0,1,2", "--set", "act=wait", "--set", f"folder={tmp_path}")
    with forked("worker") as worker:
        at_the_gate(db, tmp_path)
        cli("drain", socket.gethostname())
        (listed,) = json.loads(cli("workers", "--format", "json").out)
        assert (listed["pid"], listed["running"], listed["draining"]) == (worker.pid, 1, True)
        Path("gate").touch()
        assert worker.wait(30) == 0
    assert sorted(ask(db, STATE)) == [("queued", 0), ("queued", 0), ("succeeded", 1)]
    assert json.loads(cli("workers", "--format", "json").out) == []


@pytest.mark.slow
@pytest.mark.both_databases
def test_a_worker_that_the_schema_has_left_behind_says_so_and_takes_nothing(cli, database, db):
    cli("submit", "toy", "--needs", "cuda")
    with started("worker", "--device", "cpu", stderr=subprocess.PIPE) as worker:
        until(lambda: ask(db, "SELECT * FROM workers"))
        with database.write() as connection:
            connection.execute(text("UPDATE worldlab_version SET version_num = '9999'"))
            connection.execute(text("UPDATE runs SET needs = NULL"))
        assert worker.wait(30) == 2
        assert "upgrade the program" in worker.stderr.read()
    with database.read() as connection:
        assert connection.scalar(text("SELECT attempts FROM runs")) == 0


@pytest.mark.slow
def test_a_pre_empted_training_resumes_to_the_same_numbers(cli, db, monkeypatch):
    arguments = ["action-order", "--set", "updates=6", "--set", 'methods=["whole-program"]']
    cli("submit", *arguments, "--study", "pre-empted")

    def save_and_stall(*arguments, keep=training.Trainer._keep):
        keep(*arguments)
        signal.pause()

    with monkeypatch.context() as patched:
        patched.setattr(training, "SAVE_SECONDS", 0)
        patched.setattr(training.Trainer, "_keep", save_and_stall)
        with forked("worker", "--jobs", 2):
            until(lambda: ask(db, "SELECT 1 FROM saved_states"))
    assert ask(db, STATE) == [("queued", 1)]
    cli("submit", *arguments, "--study", "whole")
    cli("worker", "--until-empty", "--jobs", "2")
    found = "SELECT method, metric, split, condition, value FROM v_results WHERE study = '{}'"
    assert (
        sorted(ask(db, found.format("pre-empted"))) == sorted(ask(db, found.format("whole"))) != []
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_small_fault_drill(kind):
    server = Postgres() if kind == "postgresql" else None
    try:
        db, restart = (server.new_database(), server.restart) if server else ("lab.db", None)
        events, broken = drill(db, runs=12, workers=3, restart=restart, seed=2, seconds=200)
    finally:
        if server:
            server.close()
    assert broken == []
    assert events["worker killed"] + events["worker paused"] + events["child killed"] > 0
