"""Real scripts: how they end, fork and outlive an outage."""

import os
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

import worldlab
from tests.support.data import ask
from tests.support.programs import Postgres, expire_leases, free_port, paused, started, until
from tests.support.tracking import BEGIN, PIPES, script, spooled
from worldlab import InputError
from worldlab.db.engine.migrate import open_database

pytestmark = pytest.mark.no_schema


@pytest.mark.slow
def test_tracking_loads_no_heavy_library():
    code = (
        BEGIN + "run.finish(); print({'torch', 'pandas', 'streamlit', 'numpy'} & set(sys.modules))"
    )
    assert script(code).stdout == "set()\n"


@pytest.mark.slow
@pytest.mark.both_databases
def test_a_silent_script_is_lost_is_never_queued_and_may_still_end_truly(db, database, cli):
    code = BEGIN + "run.flush(); print(flush=True); input(); run.log({'x': 2})"
    states = "SELECT status FROM v_runs ORDER BY created_at"
    with started(code=code, **PIPES) as killed, ExitStack() as stack:
        killed.stdout.readline()
        silent = stack.enter_context(started(code=code, **PIPES))
        silent.stdout.readline()
        cli("worker", "--until-empty")
        killed.kill()
        with paused(silent, database):
            expire_leases(database)
            assert ask(db, states) == [("lost",)] * 2
            assert len(worldlab.open().runs(status="lost")) == 2
            assert "Queued 0 runs" in cli("retry", "--study", "s").err
        silent.communicate("\n")
    assert ask(db, states) == [("lost",), ("succeeded",)]
    assert ask(db, "SELECT value FROM v_curves ORDER BY value") == [(1,), (1,), (2,)]


@pytest.mark.slow
def test_points_arrive_unasked_and_a_resumed_run_goes_on_from_them(db):
    first = worldlab.track("s", {"lr": 1}, seed=3)
    first.log({"x": 1}, 10)
    until(lambda: ask(db, "SELECT step FROM v_curves") == [(10,)])
    with pytest.raises(InputError, match="another config"):
        worldlab.track("s", {"lr": 2}, resume=first.id)
    with worldlab.track(resume=first.id[:8]) as second:
        second.log({"x": 2})
    with pytest.warns(UserWarning, match="resumed by another script"):
        first.finish("failed")
    assert ask(db, "SELECT status, attempts, seed FROM v_runs") == [("succeeded", 2, 3)]
    assert worldlab.open().curves(second.id).step.tolist() == [10, 11]


@pytest.mark.slow
@pytest.mark.both_databases
def test_forked_loaders_and_pools_neither_end_nor_repeat_nor_lose_anything(db):
    code = """
import multiprocessing, torch
class Data(torch.utils.data.Dataset):
    def __len__(self): return 6
    def __getitem__(self, i):
        run.log({'loaded': i}, i)
        return i
def trial(seed):
    worldlab.track('pool', seed=seed).log({'y': seed})
    1 / seed
with run:
    if not os.fork():
        sys.exit(1)
    os.wait()
    for batch in torch.utils.data.DataLoader(Data(), num_workers=2):
        run.log({'x': batch}, batch)
    for seed in (0, 1):
        child = multiprocessing.get_context('fork').Process(target=trial, args=[seed])
        child.start(); child.join()
"""
    assert script(BEGIN + code).returncode == 0
    found = ask(
        db,
        "SELECT status, c.name, n_points FROM v_runs JOIN v_curve_summary c USING (run_id) "
        "ORDER BY c.name, seed",
    )
    assert found == [
        ("succeeded", "loaded", 6),
        ("succeeded", "x", 6),
        ("failed", "y", 1),
        ("succeeded", "y", 1),
    ]


@pytest.mark.slow
def test_of_several_ranks_one_writes():
    code = """
import sys, torch.distributed as d, worldlab
d.init_process_group('gloo', init_method=sys.argv[2], rank=int(sys.argv[1]), world_size=2)
with worldlab.track('s') as run:
    run.log({'rank': d.get_rank()}); run.artifact(b'x', 'x')
d.barrier()
"""
    meeting, local = Path("meeting").resolve().as_uri(), os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    with (
        started(0, meeting, code=code, env=local) as a,
        started(1, meeting, code=code, env=local) as b,
    ):
        assert a.wait(90) == b.wait(90) == 0
    script(BEGIN, RANK="1", WORLD_SIZE="2")
    assert ask("worldlab.db", "SELECT value FROM v_runs, v_curves") == [(0,)]


@pytest.mark.slow
def test_log_goes_on_to_the_spool_while_the_database_is_locked():
    with worldlab.track("s") as run, closing(sqlite3.connect("worldlab.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        for step in range(100_000):
            run.log({"x": step}, step)
        assert len(spooled()) > 4
        other.rollback()
    assert ask("worldlab.db", "SELECT count(*), sum(value - step) FROM v_curves") == [(100_000, 0)]


def test_a_database_that_will_never_do_is_refused_at_once():
    Path("notes.db").write_text("not a database " * 20)
    for where, words in [("notes.db", "not a database"), ("no/such.db", "does not exist")]:
        with pytest.raises(InputError, match=words):
            worldlab.track("s", db=where)


@pytest.mark.slow
def test_sync_says_what_it_could_not_deliver(cli):
    away = f"postgresql://lab:hunter2@127.0.0.1:{free_port()}/lab"
    said = script(BEGIN + "run.flush(); os._exit(0)", WORLDLAB_DB=away).stderr
    said += cli("sync", "--db", away, status=1).err
    assert "is kept in" in said and "records stay in" in said and spooled()
    assert "hunter2" not in said + "".join(file.read_text() for file in spooled())


@pytest.mark.slow
def test_a_run_arrives_though_its_script_ended_while_the_database_was_away(monkeypatch):
    with closing(Postgres()) as server:
        monkeypatch.setenv("WORLDLAB_DB", db := server.new_database())
        open_database(db, create=True).close()
        server.stop()
        ended = script(BEGIN + "run.result('r', 2); run.artifact(b'abc', 'a')")
        server.start()
        assert ended.returncode == 0 and "background process" in ended.stderr
        until(lambda: not spooled())
        assert ask(db, "SELECT c.value, r.value FROM v_curves c, v_results r") == [(1, 2)]


@pytest.mark.slow
def test_eight_scripts_log_through_a_restart_and_every_point_is_there_once(monkeypatch):
    code = """
import os, sys, time, worldlab
with worldlab.track('s', seed=int(sys.argv[1])) as run:
    step = 0
    while not os.path.exists('stop'):
        run.log({'a': step + int(sys.argv[1]) / 10, 'b': -step}, step)
        step += 1
        time.sleep(0.001)
print(step)
"""
    with closing(Postgres()) as server, ExitStack() as stack:
        monkeypatch.setenv("WORLDLAB_DB", db := server.new_database())
        open_database(db, create=True).close()
        scripts = [stack.enter_context(started(seed, code=code, **PIPES)) for seed in range(8)]
        busy = "SELECT count(*) FROM v_curve_summary WHERE n_points > 100"
        until(lambda: ask(db, busy) == [(16,)])
        server.stop()
        until(lambda: len(spooled()) > 40)
        server.start()
        until(lambda: len(spooled()) < 8)
        Path("stop").touch()
        counts = [int(each.communicate()[0]) for each in scripts]
        lab = worldlab.open()
        for run in lab.runs(status="succeeded", sort="seed").itertuples():
            steps, points = range(counts.pop(0)), lab.curves(run.run_id)
            assert points.step.tolist() == [*steps, *steps]
            assert points.value.tolist() == [s + run.seed / 10 for s in steps] + [-s for s in steps]
        assert counts == []
