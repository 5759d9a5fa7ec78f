"""Each attempt of a queued run keeps its own record, and its curves follow the last."""

import pytest

import worldlab
from tests.support.data import ask
from worldlab.db.queue import lifecycle
from worldlab.runners.worker.process import Process

ATTEMPTS = "SELECT attempt, status, error FROM v_attempts ORDER BY attempt"


@pytest.mark.both_databases
@pytest.mark.slow
def test_a_retried_run_keeps_its_failure_and_none_of_its_points(cli, db, tmp_path):
    cli("run", "toy", "--set=act=fails once", f"--set=folder={tmp_path}", status=1)
    cli("retry", "--study", "toy")
    cli("worker", "--until-empty")
    failure = "RuntimeError: The first attempt fails."
    assert ask(db, ATTEMPTS) == [(1, "failed", failure), (2, "succeeded", None)]
    assert ask(db, "SELECT count(*) FROM v_attempts WHERE traceback LIKE '%toys.py%'") == [(1,)]
    assert ask(db, "SELECT name, n_points, max FROM v_curve_summary ORDER BY name") == [
        ("loss", 5, 1),
        ("total", 6, 6),
    ]
    runs = worldlab.open().runs()
    assert runs["last(loss:toy)"].tolist() == [1] and "last(first only:toy)" not in runs
    assert ask(db, "SELECT attempt, count(*) FROM v_abandoned_points GROUP BY 1") == [(1, 11)]


@pytest.mark.both_databases
@pytest.mark.slow
def test_attempts_that_were_interrupted_are_kept(cli, db, database):
    cli("submit", "toy")
    with database.write() as connection:
        lifecycle.hand_back(connection, lifecycle.claim(connection, 60))
        lifecycle.lose(connection, lifecycle.claim(connection, 60).held, "It was killed.")
    expected = [(1, "cancelled", "Its worker was stopped."), (2, "lost", "It was killed.")]
    assert ask(db, ATTEMPTS) == expected
    cli("worker", "--until-empty")
    assert ask(db, ATTEMPTS) == [*expected, (3, "succeeded", None)]


@pytest.mark.both_databases
@pytest.mark.slow
def test_a_run_is_never_left_waiting_for_one_that_is_archived(cli, db):
    cli("submit", "toy-sequel")
    first, second = (run for (run,) in ask(db, "SELECT run_id FROM runs ORDER BY id"))
    assert "would never start" in cli("archive", first, status=2).err
    cli("cancel", first, second)
    cli("archive", first)
    assert "which is archived" in cli("retry", second, status=2).err
    assert "Queued 0 runs" in cli("retry", first).err
    assert ask(db, "SELECT DISTINCT status FROM v_runs") == [("cancelled",)]
    cli("archive", "--undo", first)
    assert "Queued 2 runs" in cli("retry", second).err


@pytest.mark.both_databases
def test_an_idle_worker_can_leave_while_another_still_works(cli, db, database):
    cli("submit", "toy", "--seeds", "0,1")
    with database.write() as connection:
        lifecycle.claim(connection, 600)
    cli("worker", "--until-idle")
    assert ask(db, "SELECT status FROM v_runs ORDER BY seed") == [("running",), ("succeeded",)]


@pytest.mark.slow
def test_a_progress_bar_leaves_its_last_state(cli):
    cli("run", "toy", "--set=act=bar")
    ((run_id,),) = ask(None, "SELECT run_id FROM v_runs")
    assert cli("logs", run_id).out.split() == ["starting", "at", "step", "0", "60000", "done"]


@pytest.mark.slow
def test_memory_that_forked_children_share_counts_once(cli, tmp_path, monkeypatch):
    """The run holds 400 MB besides torch, and so would each of its three children."""

    def measure_and_open_the_gate(self, measure=Process._memory_mb):
        all_there = any(tmp_path.glob("pids-*"))
        held.append(measure(self))
        if all_there:
            (tmp_path / "gate").touch()
        return held[-1]

    held = []
    monkeypatch.setattr(Process, "_memory_mb", measure_and_open_the_gate)
    cli("run", "toy", "--set=act=fork", f"--set=folder={tmp_path}", "--memory-limit=1500")
    assert 380 < max(held) < 1500
