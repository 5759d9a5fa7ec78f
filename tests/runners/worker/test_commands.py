"""A user's own commands on the queue, as real processes."""

import json
import os
import signal
from pathlib import Path

import psutil
import pytest

import worldlab
from tests.runners.worker.test_worker import STATE, gone, take_over
from tests.support.data import ask
from tests.support.programs import forked, until
from tests.support.tracking import commit_all

TRACK = "import os, sys, time, worldlab\nrun = worldlab.track()\n"


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch, _own_folder):
    monkeypatch.setenv("WORLDLAB_DB", os.environ.get("WORLDLAB_DB", str(tmp_path / "lab.db")))
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


def project(code, *arguments, rest=""):
    Path("train.py").write_text(code)
    command = json.dumps(["python", "train.py", *arguments])
    Path("s.toml").write_text(f"command = {command}\n{rest}")
    commit_all()


def work(cli, status=0):
    return cli("worker", "--until-empty", "--allow-commands", "--jobs", 2, status=status)


@pytest.mark.slow
def test_a_sweep_runs_the_code_as_it_was_submitted_and_is_reproduced(db, cli):
    Path("helper.py").write_text("SCALE = 1")
    project(
        "import sys, worldlab\nfrom helper import SCALE\nlr, seed = map(float, sys.argv[1:])\n"
        "with worldlab.track('unused', {'out': seed, 'lr': lr}, seed=int(seed)) as run:\n"
        "    run.log({'loss': lr}); run.result('x', SCALE * lr + seed)\n",
        *("{lr}", "{seed}"),
        rest="seeds = [0, 1]\n[sweep]\nlr = [0.5, 2]",
    )
    Path("helper.py").write_text("SCALE = 100")  # not committed, and still what runs
    run_id = cli("submit", "s.toml").out.split()[0]
    assert "reused 4" in cli("submit", "s.toml").err
    Path("helper.py").write_text("SCALE = -1")
    Path("train.py").unlink()
    assert "start a worker with --allow-commands" in cli("worker", "--until-empty").err
    assert ask(db, "SELECT DISTINCT status FROM v_runs") == [("queued",)]
    work(cli)
    lab = worldlab.open()
    table = lab.table("s").frame[["lr", "value", "n"]].astype(float)
    assert table.values.tolist() == [[0.5, 50.5, 2], [2, 200.5, 2]]
    assert lab.runs(where="out = 1").seed.tolist() == [1, 1]
    assert ask(db, "SELECT DISTINCT study, experiment FROM v_runs") == [("s", "command")]
    assert "run this with --allow-commands" in cli("reproduce", run_id, status=2).err
    said = cli("reproduce", run_id, "--allow-commands").out
    assert "All 2 stored numbers came out the same." in said
    assert list(Path(os.environ["WORLDLAB_WORK"]).iterdir()) == []
    cli("db", "check")


@pytest.mark.slow
def test_values_reach_the_script_as_text_and_its_files_are_kept(cli):
    values = ["; rm x", "$(id)", "`id` 'a' \"b\" * {seed} ${HOME}"]
    project(
        "import json, os, sys\nopen('out.txt', 'w').write('kept')\n"
        "print(json.dumps([*sys.argv[1:], os.environ['WORLDLAB_SUBMITTED_FROM']]))",
        *("--a={a}", "{b}", "{c}", '{{a}} ${a} {"k": {"j": 1}}'),
        rest="[config]\n"
        + "".join(f"{k} = {json.dumps(v)}\n" for k, v in zip("abc", values, strict=True)),
    )
    cli("run", "s.toml")
    printed, *_, where = cli("logs", worldlab.open().runs().run_id[0]).out.splitlines()
    braces = '{a} ${a} {"k": {"j": 1}}'
    assert json.loads(printed) == ["--a=; rm x", *values[1:], braces, os.getcwd()]
    assert [each.name for each in Path(where.partition(":")[2]).iterdir()] == ["out.txt"]
    assert not Path("out.txt").exists()


@pytest.mark.both_databases
@pytest.mark.slow
def test_the_exit_status_decides_and_a_retry_keeps_nothing_of_the_failure(db, cli):
    project(
        TRACK + "first = not os.path.exists(os.environ['WORLDLAB_SUBMITTED_FROM'] + '/mended')\n"
        "run.result('x' if first else 'y', 1); run.config.update(first=first)\n"
        "run.log({'loss': 1 if first else 2}, 0); run.finish(); sys.exit(3 if first else 0)"
    )
    assert "The command exited with status 3." in cli("run", "s.toml", status=1).err
    assert ask(db, "SELECT 1 FROM v_results") == []
    Path("mended").touch()
    cli("retry", "--study", "s")
    work(cli)
    assert ask(db, "SELECT metric FROM v_results") == [("y",)]
    found = worldlab.open().runs()
    assert found[["first", "last(loss)"]].values.tolist() == [[False, 2]] and "x" not in found


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (TRACK + "1 / 0", "status 1. ZeroDivisionError"),
        ("import worldlab\nworldlab.track(seed=5)", "status 1."),
        (
            "import signal, time\nsignal.signal(15, lambda *_: exit(0))\ntime.sleep(60)",
            "time limit",
        ),
    ],
)
@pytest.mark.slow
def test_an_exception_a_wrong_seed_and_a_limit_fail_the_run(cli, code, words):
    project(code)
    limit = ["--time-limit", 2] if "sleep" in code else []
    assert words in cli("run", "s.toml", *limit, status=1).err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("run.finish('failed')", "failed"),
        ("try: 1 / 0; run.finish()\nexcept ZeroDivisionError: pass", "unknown"),
    ],
)
def test_exiting_with_0_does_not_overrule_the_scripts_own_ending(db, cli, code, status):
    project(TRACK + "run.result('x', 1)\n" + code)
    cli("submit", "s.toml")
    work(cli, status=1)
    assert ask(db, "SELECT status FROM v_runs") == [(status,)]
    assert ask(db, "SELECT 1 FROM v_results") == []


@pytest.mark.slow
def test_a_command_cannot_begin_a_second_run_but_may_resume_its_own(db, cli):
    project(
        TRACK + "run.log({'x': 1}); run.finish()\n"
        "try: worldlab.track().log({'x': 9}, 0)\n"
        "except worldlab.InputError as error: print(error)\n"
        "with worldlab.track(resume=os.environ['WORLDLAB_RUN_ID']) as run: run.log({'x': 2})"
    )
    cli("run", "s.toml")
    assert ask(db, "SELECT value FROM v_curves ORDER BY step") == [(1,), (2,)]
    assert "already begun its run" in cli("logs", worldlab.open().runs().run_id[0]).out


@pytest.mark.slow
@pytest.mark.parametrize("how", ["cancel", signal.SIGTERM, signal.SIGKILL])
def test_a_command_ends_with_its_run_or_its_worker_and_another_takes_over(db, database, cli, how):
    project(
        TRACK + "run.log({'pid': os.getpid()})\n"
        "while not os.path.exists(os.environ['WORLDLAB_SUBMITTED_FROM'] + '/gate'): time.sleep(0.1)"
    )
    cli("submit", "s.toml")
    with forked("worker", "--allow-commands") as worker:
        ((pid,),) = until(lambda: ask(db, "SELECT value FROM curve_points"))
        command = psutil.Process(int(pid))
        cli("cancel", "--study", "s") if how == "cancel" else worker.send_signal(how)
        until(lambda: gone(command))
    state = {"cancel": "cancelled", signal.SIGTERM: "queued", signal.SIGKILL: "running"}[how]
    assert ask(db, STATE) == [(state, 1)]
    Path("gate").touch()
    take_over(cli, database)
    assert ask(db, STATE) == [("cancelled", 1) if how == "cancel" else ("succeeded", 2)]


@pytest.mark.slow
def test_a_package_that_is_imported_from_the_project_comes_from_the_copy(cli, monkeypatch):
    Path("src").mkdir()
    Path("src/mine.py").write_text("X = 1")
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("src"))
    project(TRACK + "import mine\nrun.result('x', mine.X)")
    cli("submit", "s.toml")
    Path("src/mine.py").write_text("X = 22")
    work(cli)
    assert worldlab.open().runs().x.tolist() == [1]
    assert "queued 1 run" in cli("submit", "s.toml").err


@pytest.mark.parametrize(
    ("study", "words"),
    [
        ('command = "python train.py"', "give it as a list"),
        ('command = ["python", "train.py", "{lr}"]', "The command has {lr}."),
        ('command = ["python", "train.py"]\n[sweep]\nlr = [1, 2]', "has no {lr}"),
        ('command = ["python", "train.py"]\nseeds = [0, 1]', "has no {seed}"),
        ('command = ["python", "train.py", "{a}"]\n[sweep]\na = [1.0, inf]', 'in quotes: "inf"'),
        ('command = ["python", "new.py"]', "git does not track new.py"),
        ('command = ["python", "absent.py"]', "absent.py, which is not in"),
        ('command = ["python", "HERE/train.py"]', "Write train.py"),
        ('command = ["python"]\nexperiment = "probe"', "takes no experiment"),
    ],
)
def test_a_study_that_would_mislead_is_refused(cli, study, words):
    project("")
    Path("new.py").touch()
    Path("s.toml").write_text(study.replace("HERE", os.getcwd()))
    assert words in cli("submit", "s.toml", status=2).err
    assert not Path(os.environ["WORLDLAB_DB"]).exists()


def test_a_folder_that_is_no_repository_is_refused(cli):
    Path("s.toml").write_text('command = ["true"]')
    assert "is in no repository" in cli("submit", "s.toml", status=2).err
