"""What we assume of SQLite and of a connection to PostgreSQL, against the real programs."""

import gc
import multiprocessing
import os
import shutil
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import psutil
import psycopg
import pytest

import worldlab
from tests.support.data import ask
from tests.support.programs import PASSWORD, answers, free_port, program, until
from tests.support.tracking import script, seeds
from worldlab import InputError
from worldlab.db.engine.database import UnavailableError
from worldlab.db.engine.migrate import open_database

WHOLE_RUNS = """
import sqlite3, worldlab
print(sqlite3.sqlite_version[:4])
for seed, value in [(0, 9), (0, 1), (2**64 - 1, 3)]:
    with worldlab.track('s', seed=seed) as run:
        run.log({'x': 1}, 5)
    with worldlab.track(resume=run.id) as run:
        run.log({'x': 2}, 0); run.result('r', value)
lab = worldlab.open()
print(*lab.sql('SELECT mean, std * std, n_replaced FROM v_seed_summary').values.round(6)[0])
print(*lab.table('s').frame.value, lab.sql('SELECT max(seed_text) FROM v_runs').values[0, 0])
"""


def under_sqlite(version):
    library = Path(os.environ.get("WORLDLAB_TEST_SQLITE", ""), version, "lib/libsqlite3.so.0")
    if not library.is_absolute() or not library.exists():
        pytest.skip(f"WORLDLAB_TEST_SQLITE does not name a folder that has SQLite {version}")
    # The old library comes first. The usual one follows, for the newer functions that Python
    # links against and that nothing here calls.
    usual = [each.path for each in psutil.Process().memory_maps() if "libsqlite3" in each.path]
    return script(WHOLE_RUNS, LD_PRELOAD=":".join([str(library), *usual]))


@pytest.mark.slow
def test_a_sqlite_that_is_too_old_is_refused_at_once_and_the_oldest_allowed_works():
    refused = under_sqlite("3.34")
    assert (refused.returncode, refused.stdout, list(Path().iterdir())) == (1, "3.34\n", [])
    assert "needs SQLite 3.35 or later" in refused.stderr
    assert under_sqlite("3.35").stdout == f"3.35\n2.0 2.0 1.0\n2.0 {2**64 - 1}\n"


def test_a_statements_error_is_never_an_outage(database):
    too_large = "CREATE TABLE wide (" + ", ".join(f"c{n} int" for n in range(2001)) + ")"
    with pytest.raises(InputError, match="refused a statement") as raised, database.write() as c:
        c.exec_driver_sql(too_large)
    assert not isinstance(raised.value, UnavailableError)


def test_a_command_that_waits_in_vain_for_the_lock_names_the_cause(cli, monkeypatch):
    seeds([1.0])
    monkeypatch.setattr("worldlab.db.engine.database.BUSY_TIMEOUT_SECONDS", 0.05)
    with closing(open_database(create=True)) as database, database.write():
        said = cli("retry", "--study", "s", status=2).err
    assert "is locked by another process, which may be paused" in said


@pytest.mark.slow
def test_a_database_left_unclosed_before_a_fork_loses_none_of_the_childs_runs():
    """Python keeps its connection until it next looks for garbage, here while the child writes."""
    fork = multiprocessing.get_context("fork")
    turn = fork.Barrier(2, timeout=60)

    def child():
        seeds([1.0])
        turn.wait()
        turn.wait()
        seeds([2.0], study="later")

    gc.disable()
    try:
        open_database(create=True).close()
        open_database(create=True)
        (process := fork.Process(target=child)).start()
        turn.wait()
        gc.collect()
        turn.wait()
    finally:
        gc.enable()
    process.join()
    assert ask(None, "SELECT value FROM v_results ORDER BY 1") == [(1,), (2,)]


@pytest.fixture
def pooled(postgres, monkeypatch):
    """A database behind PgBouncer in transaction mode, whose clients share two connections."""
    name, port = postgres.new_database().rpartition("/")[2], free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "users").write_text(f'"lab" "{PASSWORD}"\n')
        Path(folder, "pgbouncer.ini").write_text(
            f"[databases]\n{name} = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        if postgres.user:
            shutil.chown(folder, postgres.user)
        command = [program("pgbouncer"), "-q", "pgbouncer.ini"]
        with subprocess.Popen(command, cwd=folder, user=postgres.user) as pooler:
            try:
                until(lambda: answers(port))
                address = f"postgresql://lab:{PASSWORD}@127.0.0.1:{port}/{name}"
                monkeypatch.setenv("WORLDLAB_DB", address)
                yield address
            finally:
                pooler.kill()


@pytest.mark.slow
def test_everything_works_through_pgbouncer_and_no_setting_leaks(pooled, cli):
    def settings_of_both_connections():
        shown = "SELECT pg_backend_pid(), count(*) FROM pg_settings WHERE source = 'session'"
        with psycopg.connect(pooled) as first, psycopg.connect(pooled) as second:
            return dict(each.execute(shown).fetchone() for each in (first, second))

    before = settings_of_both_connections()
    cli("run", "toy", "--seeds", "0,1,2,3,4,5,6,7", "--jobs=2")
    seeds([float(seed) for seed in range(10)])
    with worldlab.track("long") as run:
        for step in range(5000):
            run.log({"x": step})
    assert ask(pooled, "SELECT study, n_seeds FROM v_seed_summary ORDER BY 1") == [
        ("s", 10),
        ("toy", 8),
    ]
    assert len(worldlab.open().curves(run.id)) == 5000
    assert "4.5" in cli("table", "s").out and "19" in cli("sql", "SELECT count(*) FROM v_runs").out
    cli("db", "backup", "copy.db")
    assert settings_of_both_connections() == before
