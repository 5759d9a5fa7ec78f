"""A run ends as its script truly did, or says that this could not be seen."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

import worldlab
from tests.support.data import ask
from tests.support.programs import started, until
from tests.support.tracking import BEGIN, PIPES, script, seeds, spooled, track

MAIN = """
import sys, worldlab
def main(status):
    worldlab.track('s', seed=0).result('loss', 9)
    return status
"""
CAUGHT = "try: sys.exit(2)\nexcept SystemExit: pass\n"
CATCH_CTRL_C = "try: os.kill(os.getpid(), 2); time.sleep(9)\nexcept KeyboardInterrupt: pass"
STATUS = "SELECT status FROM v_runs ORDER BY seed"


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("", "succeeded"),
        ("1 / 0", "failed"),
        ("sys.exit(3)", "failed"),
        ("exit(3)", "failed"),
        ("try: sys.exit(3)\nfinally: print()", "failed"),
        ("with open(os.devnull): sys.exit(0)", "succeeded"),
        ("with run: raise SystemExit('no')", "failed"),
        ("with run: sys.exit(0)", "succeeded"),
        ("os.kill(os.getpid(), 2); time.sleep(9)", "cancelled"),
        (CATCH_CTRL_C, "cancelled"),
        (CAUGHT, "succeeded"),
        ("try: 1 / 0; run.finish()\nexcept ZeroDivisionError: pass", "unknown"),
        (CAUGHT + "raise SystemExit(0)", "unknown"),
    ],
)
@pytest.mark.slow
def test_a_run_ends_as_its_script_did(ending, status):
    script(BEGIN + ending)
    assert ask("worldlab.db", "SELECT status, value FROM v_runs, v_curves") == [(status, 1)]
    assert spooled() == []


@pytest.mark.slow
def test_the_status_that_main_returns_is_seen(db):
    seeds([1.0])
    assert script(MAIN + "sys.exit(main(1))").returncode == 1
    assert ask(db, "SELECT value FROM v_results") == [(1,)]
    script(MAIN + "sys.exit(main(0))")
    assert ask(db, "SELECT value FROM v_results ORDER BY 1") == [(1,), (9,)]
    assert sorted(ask(db, STATUS)) == [("failed",), ("succeeded",), ("succeeded",)]


@pytest.mark.slow
@pytest.mark.parametrize(("code", "status"), [(0, "succeeded"), (1, "failed")])
def test_the_status_that_main_returns_to_a_bare_raise_is_seen(code, status):
    ended = script(MAIN + f"raise SystemExit(main({code}))")
    assert (ended.returncode, ended.stderr) == (code, "")
    assert ask("worldlab.db", STATUS) == [(status,)]


@pytest.mark.slow
def test_a_seed_that_crashes_is_finished_by_neither_the_next_nor_the_scripts_end():
    code = """
import worldlab
from worldlab import wandb
for seed in range(8):
    try:
        run = worldlab.track('s', seed=seed) if seed > 3 else wandb.init(project='s', seed=seed)
        1 / (seed % 2 - 1)
        getattr(run, 'finish')()
    except ZeroDivisionError:
        pass
"""
    assert script(code).stderr.count("so it does not count. Put `with`") == 4
    assert ask("worldlab.db", STATUS) == [("succeeded",), ("unknown",)] * 4


@pytest.mark.slow
def test_reinit_finishes_a_run_and_lets_the_scripts_end_finish_the_last():
    code = "for seed in (0, 1): wandb.init(project='s', seed=seed, reinit=True)"
    assert script("from worldlab import wandb\n" + code).stderr == ""
    assert ask("worldlab.db", STATUS) == [("succeeded",)] * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("work", "handler", "status"),
    [("1 / 0", "print('diverged')", "unknown"), ("pass", "raise", "succeeded")],
)
def test_a_script_that_carries_on_after_a_crash_does_not_vouch_for_its_run(work, handler, status):
    code = f"def main(): worldlab.track('s'); {work}\ntry: main()\nexcept Exception: {handler}"
    Path("train.py").write_text("import worldlab\n" + code)
    subprocess.run([sys.executable, "train.py"], check=True, capture_output=True)
    assert ask("worldlab.db", STATUS) == [(status,)]


def test_leaving_the_block_after_a_caught_ctrl_c_cancels_the_run(db):
    seeds([1.0])
    run = worldlab.track("s", seed=0)
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
    with pytest.warns(UserWarning, match="after Ctrl-C"), run:
        run.result("loss", 9)
    assert sorted(ask(db, STATUS)) == [("cancelled",), ("succeeded",)]
    assert ask(db, "SELECT value FROM v_results") == [(1,)]


@pytest.mark.parametrize(
    "pool",
    [
        "with multiprocessing.get_context('fork').Pool(1) as pool: call(pool.apply)",
        "with futures.ProcessPoolExecutor(1, multiprocessing.get_context('fork')) as pool:\n"
        "    call(lambda task, seed: pool.submit(task, *seed).result())",
        "with futures.ThreadPoolExecutor(1) as pool:\n"
        "    call(lambda task, seed: pool.submit(task, *seed).result())",
    ],
    ids=["pool", "processes", "threads"],
)
@pytest.mark.slow
def test_a_pools_task_succeeds_only_if_it_returns(pool):
    code = """
import contextlib, multiprocessing, worldlab
from concurrent import futures
def task(seed):
    run = worldlab.track('s', seed=seed)
    with run if seed < 2 else contextlib.nullcontext():
        run.result('r', 1)
        1 / (seed % 2)
def call(apply):
    for seed in range(4):
        with contextlib.suppress(ZeroDivisionError):
            apply(task, [seed])
"""
    assert script(code + pool).returncode == 0
    assert ask("worldlab.db", STATUS) == [("failed",), ("succeeded",), ("unknown",), ("succeeded",)]


@pytest.mark.slow
def test_a_child_process_ends_its_run_with_its_own_status():
    code = """
import multiprocessing, sys, worldlab
def trial(seed):
    worldlab.track('s', seed=seed)
    sys.exit(2) if seed == 2 else 1 / seed
for seed in range(3):
    child = multiprocessing.get_context('fork').Process(target=trial, args=[seed])
    child.start(); child.join()
"""
    script(code)
    assert ask("worldlab.db", STATUS) == [("failed",), ("succeeded",), ("failed",)]


HANDLER = "signal.signal(15, lambda *_: (print('mine', flush=True), {}))\n"


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [
        ("", "", -signal.SIGTERM),
        (HANDLER.format("sys.exit(0)"), "", 0),
        ("", HANDLER.format("stop.append(1)"), 0),
    ],
    ids=["no handler", "a handler that exits", "a later handler that sets a flag"],
)
@pytest.mark.slow
def test_sigterm_stores_all_that_was_logged_and_the_scripts_handler_runs(db, before, after, code):
    loop = """run.result('r', 2); print(flush=True)
while not stop:
    run.log({'busy': 1.0})
"""
    start = "import signal\nstop = []\n"
    with started(code=start + before + BEGIN + after + loop, **PIPES) as process:
        process.stdout.readline()
        process.terminate()
        assert (process.wait(30), process.stdout.read()) == (code, "" if code else "mine\n")
    assert ask(db, "SELECT status, error FROM v_runs") == [("cancelled", "Stopped by SIGTERM.")]
    assert ask(db, "SELECT value FROM results") == [(2,)] and spooled() == []


@pytest.mark.slow
def test_the_scripts_handler_exits_although_sigterm_came_while_garbage_was_collected(db):
    code = """import _thread, functools, gc, signal, sys, worldlab
signal.signal(15, lambda *_: sys.exit(3))
class Garbage:
    __del__ = staticmethod(functools.partial(_thread.interrupt_main, 15))
def main():
    worldlab.track('s', seed=0).result('r', 2)
    cycle = Garbage(); cycle.own = cycle; del cycle
    gc.collect()
raise SystemExit(main())
"""
    with started(code=code) as process:
        assert process.wait(30) == 3
    assert ask(db, STATUS) == [("cancelled",)]


@pytest.mark.slow
def test_sigterm_stops_a_script_that_does_nothing_but_track(db):
    code = """import itertools, worldlab
for seed in itertools.count():
    with worldlab.track('s', seed=seed) as run:
        run.result('r', 2)
    if seed == 3:
        print(flush=True)
"""
    with started(code=code, **PIPES) as process:
        process.stdout.readline()
        until(lambda: len(ask(db, STATUS)) > 5)  # or the signal might come during `print`
        process.terminate()
        assert process.wait(30) == -signal.SIGTERM
    *earlier, last = ask(db, STATUS)
    assert set(earlier) == {("succeeded",)} and last in [("succeeded",), ("cancelled",)]
    assert spooled() == []


@pytest.mark.parametrize(
    "environment",
    [{"LOCAL_RANK": "3", "WORLD_SIZE": "4"}, {"LOCAL_RANK": "0", "RANK": "4", "WORLD_SIZE": "8"}],
)
def test_a_rank_other_than_the_first_records_nothing(environment, monkeypatch):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert seeds([1.0]) == [None]


@pytest.mark.both_databases
def test_of_a_job_steps_tasks_with_one_seed_the_first_counts(db, monkeypatch):
    def step(number, ranks, seed):
        monkeypatch.setenv("SLURM_STEP_ID", str(number))
        for rank in ranks:
            monkeypatch.setenv("SLURM_PROCID", str(rank))
            track(seed=seed(rank), results={"r": 10 * number + rank})
        return [value for (value,) in ask(db, "SELECT value FROM v_results ORDER BY seed")]

    monkeypatch.setenv("SLURM_JOB_ID", "7")
    assert step(0, [0, 1, 2, 3], lambda rank: 0) == [0]
    assert step(1, [2, 3, 0, 1], lambda rank: 0) == [10]
    assert step(2, [0, 1, 2, 3], lambda rank: rank) == [20, 21, 22, 23]


@pytest.mark.slow
def test_of_tasks_that_turn_out_to_be_ranks_only_the_first_counts(monkeypatch):
    code = """
import os, sys, torch.distributed as d, worldlab
rank = int(os.environ.setdefault('SLURM_PROCID', sys.argv[1]))
with worldlab.track('s', seed=0) as run:
    d.init_process_group('gloo', init_method=sys.argv[2], rank=rank, world_size=2)
    run.result('rank', rank)
    d.barrier()  # or the first could leave while the second is still connecting
    d.destroy_process_group()
"""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    meeting = Path("meeting").resolve().as_uri()
    with started(0, meeting, code=code) as a, started(1, meeting, code=code) as b:
        assert a.wait(90) == b.wait(90) == 0
    assert ask("worldlab.db", "SELECT archived FROM v_runs ORDER BY 1") == [(0,), (1,)]
    assert ask("worldlab.db", "SELECT value FROM v_results") == [(0,)]


@pytest.mark.slow
def test_the_commit_is_the_scripts_own_from_any_folder():
    def commit(folder, *files):
        Path(folder).mkdir()
        git = ["git", "-C", folder, "-c", "user.name=t", "-c", "user.email=t@example.org"]
        for name in ("kept.py", "new.py"):
            Path(folder, name).write_text(f"import worldlab\nworldlab.track({name!r})\n")
        for command in (["init"], ["add", *files], ["commit", "-m", folder]):
            subprocess.run([*git, *command], check=True, capture_output=True)
        return subprocess.getoutput(f"git -C {folder} rev-parse HEAD")

    own, _ = commit("code", "kept.py"), commit("elsewhere", ".")
    for name in ("kept.py", "new.py"):
        subprocess.run([sys.executable, f"../code/{name}"], cwd="elsewhere", check=True)
    found = ask("elsewhere/worldlab.db", "SELECT git_commit, git_dirty FROM v_runs ORDER BY study")
    assert found == [(own, 0), (own, 1)]


def test_finishing_in_a_finally_block_does_not_make_a_crash_a_success(db):
    def train(name, fault):
        run = worldlab.track("s", name=name)
        try:
            1 / (not fault)
        finally:
            run.finish()

    def train_or_retry():
        try:
            train("crashed", fault=True)
        except ZeroDivisionError:
            train("retried", fault=False)

    with pytest.warns(UserWarning, match="while handling ZeroDivisionError"):
        train_or_retry()
    states = ask(db, "SELECT name, status FROM v_runs ORDER BY 1")
    assert states == [("crashed", "failed"), ("retried", "succeeded")]
