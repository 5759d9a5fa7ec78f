import signal
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from sqlalchemy import update

from tests.support.data import ask
from tests.support.programs import PASSWORD, Postgres, expire_leases, forked, paused, until
from worldlab.core.settings.provenance import cores
from worldlab.core.studies.plan import Requirements
from worldlab.db import schema
from worldlab.runners.worker import settings

STATE = "SELECT status, attempts FROM v_runs"
TOTALS = "SELECT value FROM v_results ORDER BY value"


def only_run(db):
    ((run_id,),) = ask(db, "SELECT run_id FROM v_runs")
    return run_id


def submit_waiting(cli, folder):
    cli("submit", "toy", "--set", "act=wait", "--set", f"folder={folder}")


def at_the_gate(db, folder):
    """The child and its own child, once the state that it saved is in the database."""
    file = until(lambda: next(folder.glob("pids-*"), None))
    until(lambda: ask(db, "SELECT 1 FROM saved_states"))
    return [psutil.Process(int(pid)) for pid in file.name.split("-")[1:]]


def take_over(cli, database):
    """Its own lease is short, since a worker takes nothing back so soon after PostgreSQL starts."""
    expire_leases(database)
    cli("worker", "--until-empty", "--allow-commands", "--lease", 1)


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.both_databases
@pytest.mark.slow
def test_a_run_stores_its_results_curve_log_and_provenance(cli, db):
    summary = cli("run", "toy", "--seeds", "0,1", "--jobs", "2").out
    assert ask(db, TOTALS) == [(6.0,), (12.0,)]
    assert "9 ± 4.2" in summary
    assert "holds" in summary
    assert ask(db, "SELECT count(*) FROM v_curves") == [(12,)]
    assert ask(db, "SELECT count(*) FROM saved_states") == [(0,)]
    run_id, *known = ask(
        db, "SELECT run_id, owner, host, device, duration_s, peak_memory_mb FROM v_runs"
    )[0]
    assert all(known)
    assert cli("logs", run_id[:8]).out == "starting at step 0\n"


@pytest.mark.parametrize(
    ("act", "state", "reason"),
    [
        ("divide", ("failed", 1), "ZeroDivisionError"),
        ("exit", ("failed", 1), "exited with status 0 before"),
        ("crash", ("lost", 3), "signal 9"),
    ],
)
@pytest.mark.slow
def test_a_run_that_does_not_finish_never_succeeds(cli, db, act, state, reason):
    assert reason in cli("run", "toy", "--set", f"act={act}", status=1).err
    assert (ask(db, STATE), ask(db, TOTALS)) == ([state], [])
    assert ("Traceback" in cli("show", only_run(db)).out) == (act == "divide")


def test_run_leaves_other_peoples_runs_queued(cli, db):
    cli("submit", "toy", "--study", "theirs")
    cli("run", "toy", "--study", "mine")
    assert ask(db, "SELECT study FROM v_runs WHERE status = 'queued'") == [("theirs",)]


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.slow
def test_the_cores_are_divided_between_jobs(cli, jobs, monkeypatch):
    monkeypatch.setattr(settings, "cores", cores)
    cli("run", "toy", "--set", "act=threads", "--jobs", jobs)
    assert ask(None, TOTALS) == [(max(1, cores() // jobs),)]


@pytest.mark.slow
def test_a_flood_of_output_is_cut_and_says_so(cli):
    cli("run", "toy", "--set", "act=shout")
    log = cli("logs", only_run(None)).out
    assert log.endswith("x\n[output past 5,000,000 characters is not kept]\n")
    assert 4_000_000 < len(log) < 5_000_100


@pytest.mark.slow
def test_no_row_or_message_holds_the_password(cli, postgres, monkeypatch, tmp_path):
    monkeypatch.setenv("WORLDLAB_DB", db := postgres.new_database())
    Path("secret").write_text(PASSWORD)
    said = cli("run", "toy", "--set", "act=tell", "--set", f"folder={tmp_path}", status=1)
    log = cli("logs", only_run(db)).out
    assert "*** \ufffd None\n\ufffd\n" in log
    assert (
        PASSWORD
        not in f"{said}{log}{ask(db, 'SELECT * FROM runs')}{cli('worker', '--until-empty')}"
    )


class TestUserCode:
    @pytest.fixture(autouse=True)
    def _queued(self, cli, db):
        Path("mine.py").write_text("open('imported', 'w').close()\nVALUE = 42\n")
        cli("submit", "toy", "--set", "code=mine:VALUE")

    def test_it_waits_for_a_worker_that_allows_it(self, cli, db):
        cli("submit", "toy")
        assert "--allow mine" in cli("worker", "--until-empty", "--allow", "min").err
        assert (ask(db, TOTALS), Path("imported").exists()) == ([(6.0,)], False)
        cli("worker", "--until-empty", "--allow", "mine")
        assert ask(db, TOTALS) == [(6.0,), (42.0,)]
        assert ask(db, STATE) == [("succeeded", 1)] * 2

    def test_run_allows_what_its_caller_named(self, cli, db):
        cli("run", "toy", "--set", "code=mine:VALUE")
        assert ask(db, TOTALS) == [(42.0,)]

    def test_a_row_that_hides_the_module_is_still_refused(self, cli, database):
        with database.write() as connection:
            connection.execute(
                update(schema.runs).values(requires=Requirements("toy", 1, {}).to_json())
            )
        cli("worker", "--until-empty", status=1)
        assert not Path("imported").exists()

    def test_an_edit_after_queueing_fails_the_run(self, cli, db):
        Path("mine.py").write_text("VALUE = 43\n")
        cli("worker", "--until-empty", "--allow", "mine", status=1)
        assert "differs from the one" in ask(db, "SELECT error FROM v_runs")[0][0]


def test_a_worker_leaves_runs_of_another_protocol(cli, database, db):
    cli("submit", "toy")
    with database.write() as connection:
        connection.execute(
            update(schema.runs).values(requires=Requirements("toy", 2, {}).to_json())
        )
    assert "protocol 2" in cli("worker", "--until-empty").err
    assert ask(db, STATE) == [("queued", 0)]


@pytest.mark.both_databases
@pytest.mark.slow
def test_a_run_that_others_build_on_is_queued_once_and_first(cli, db):
    cli("submit", "toy-sequel", "--study", "a", "--seeds", "0,1")
    cli("run", "toy-sequel", "--study", "b", "--seeds", "1", "--set", "scale=10", "--jobs", "2")
    cli("worker", "--until-empty", "--jobs", "2")
    assert ask(db, TOTALS) == [(6.0,), (12.0,), (12.0,), (24.0,), (240.0,)]
    linked = "SELECT r.seed, u.seed FROM v_runs r JOIN v_runs u ON u.run_id = r.upstream_run_id"
    assert sorted(ask(db, linked)) == [(0, 0), (1, 1), (1, 1)]


@pytest.mark.both_databases
@pytest.mark.slow
def test_runs_say_why_they_cannot_start_when_the_one_before_fails(cli, db):
    said = cli("run", "toy-sequel", "--set", "act=divide", status=1).err
    assert "that it builds on ended as failed. ZeroDivisionError" in said


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.both_databases
def test_a_killed_workers_run_resumes_and_no_process_lives_on(cli, database, db, tmp_path, number):
    submit_waiting(cli, tmp_path)
    with forked("worker") as worker:
        children = at_the_gate(db, tmp_path)
        worker.send_signal(number)
        worker.wait(30)
    until(lambda: all(map(gone, children)), 10)
    assert ask(db, STATE) == [("queued" if number == signal.SIGTERM else "running", 1)]
    take_over(cli, database)
    assert (ask(db, STATE), ask(db, TOTALS)) == ([("succeeded", 2)], [(6.0,)])
    assert ask(db, "SELECT value FROM v_curves ORDER BY step") == [(x + 1.0,) for x in range(6)]
    assert cli("logs", only_run(db)).out.endswith("--- attempt 2 ---\nstarting at step 3\n")


@pytest.mark.slow
@pytest.mark.both_databases
def test_a_worker_paused_past_its_lease_adds_nothing_and_survives(cli, database, db, tmp_path):
    submit_waiting(cli, tmp_path)
    with forked("worker") as late:
        at_the_gate(db, tmp_path)
        with paused(late, database):
            (tmp_path / "gate").touch()
            take_over(cli, database)
        cli("submit", "toy", "--seeds", "1")
        until(lambda: len(ask(db, TOTALS)) > 1)
    assert ask(db, TOTALS) == [(6.0,), (12.0,)]


@pytest.mark.slow
def test_a_result_finished_during_an_outage_is_committed_after_it(cli, monkeypatch, tmp_path):
    with closing(Postgres()) as server:
        monkeypatch.setenv("WORLDLAB_DB", db := server.new_database())
        submit_waiting(cli, tmp_path)
        with forked("worker", "--until-empty", "--lease", 2) as worker:
            children = at_the_gate(db, tmp_path)
            server.stop()
            (tmp_path / "gate").touch()
            until(lambda: all(map(gone, children)))
            server.start()
            assert worker.wait(60) == 0
        assert (ask(db, STATE), ask(db, TOTALS)) == ([("succeeded", 1)], [(6.0,)])
