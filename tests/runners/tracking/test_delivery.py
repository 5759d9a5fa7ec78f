"""One bad record, file or disk blocks nothing, and waiting runs cost no threads or descriptors."""

import json
import os
import subprocess
import sys
import tarfile
import threading
import warnings
from contextlib import closing
from pathlib import Path

import pytest

import worldlab
from tests.support.data import ask
from tests.support.programs import Postgres, free_port, unshare, until
from tests.support.tracking import script, seeds, spooled
from worldlab import InputError
from worldlab.db.engine.location import locate
from worldlab.db.engine.migrate import open_database
from worldlab.runners.tracking import notices
from worldlab.runners.tracking.sending import locks, spool

# Spools a whole run in three files, delivers none of it, and leaves.
STRANDED = """
import os, sys, worldlab
from worldlab.runners.tracking.sending import dispatch, session
dispatch.Dispatcher.add = session.Session.flush = lambda *_: None
for study in ('first', 'second'):
    run = worldlab.track(study, seed=0)
    run.log({'x': 1}); run.artifact(b'abc', 'a'); run.artifact(b'', 'empty')
    run._session.spool_now()
    run.result('r', 2); run.finish()
os._exit(0)
"""
RESULTS = "SELECT study, value FROM v_results ORDER BY study"
FILES = "SELECT study, artifacts.name FROM artifacts JOIN runs ON id = run ORDER BY 1, 2"


def stranded():
    """The first run's files in order, and its artifact's."""
    script(STRANDED)
    files = sorted(spooled())[:3]
    return files, next(files[0].parent.glob("*.3.artifact"))


def edit(file, **values):
    file.write_text(json.dumps(json.loads(file.read_text()) | values))


def test_notes_that_are_not_text_are_refused_at_the_call():
    with pytest.raises(InputError, match="note must be text"):
        worldlab.track("s", notes=[])
    assert list(Path().iterdir()) == spooled() == []


@pytest.mark.parametrize(
    "call", ["log({'x': 1.0})", "log({'y': 1})", "result('r', 1)", "flush()", "finish()"]
)
def test_a_warning_of_the_delivery_comes_from_the_scripts_next_call(cli, recwarn, call):
    with worldlab.track("s", lease=1) as run:
        run.log({"x": 1.0})
        run.flush()
        cli("cancel", run.id)
        until(lambda: notices.waiting)
        assert not recwarn
        eval(compile(f"run.{call}", "train.py", "eval"), {"run": run})
        (said,) = recwarn
    assert "was cancelled" in str(said.message) and said.filename == "train.py"


def test_a_warning_from_the_encoder_is_shown_and_stops_nothing_where_warnings_are_errors(
    monkeypatch,
):
    monkeypatch.setattr("worldlab.runners.tracking.media.encoders.png", lambda pixels: 1 / 0)
    with warnings.catch_warnings(record=True, action="error") as shown, worldlab.track("s") as run:
        run.log({"seen": worldlab.Image([[7.0]])})
        assert run.flush() and "could not be stored" in str(shown.pop().message)
    assert ask(None, "SELECT status FROM v_runs") == [("succeeded",)]


@pytest.mark.both_databases
@pytest.mark.slow
def test_a_record_that_the_database_rejects_is_set_aside_and_blocks_nothing(db, cli):
    (begin, _, end), _ = stranded()
    edit(begin, notes={"not": "text"})
    (result,) = json.loads(end.read_text())["results"]
    edit(end, results=[result | {"metric": "bad", "population": None}, result])
    said = cli("sync", status=1).err
    assert "Delivered 2 spools" in said and said.count("was rejected") == 2
    assert ask(db, RESULTS) == [("first", 2), ("second", 2)]
    kept = [file.read_text() for file in spool.root().glob("*/set-aside/*/*.json")]
    assert len(kept) == 2 and any('"bad"' in text for text in kept)
    seeds([1.0])
    cli("sync")


@pytest.mark.parametrize("damage", [b"", b"ab", None])
@pytest.mark.slow
def test_a_damaged_artifact_is_named_and_the_rest_is_delivered(db, cli, damage):
    _, artifact = stranded()
    artifact.unlink() if damage is None else artifact.write_bytes(damage)
    assert "The artifact 'a' of run" in cli("sync", status=1).err
    assert ask(db, RESULTS) == [("first", 2), ("second", 2)]
    assert ask(db, FILES) == [("first", "empty"), ("second", "a"), ("second", "empty")]


@pytest.mark.both_databases
def test_a_cut_first_file_and_strangers_files_lose_nothing_else(db, cli):
    (begin, *_), _ = stranded()
    begin.write_bytes(begin.read_bytes()[:40])
    for folder in (spool.root(), begin.parents[1], begin.parent):
        (folder / ".DS_Store").write_bytes(b"\0")
        (folder / f"._{begin.name}").write_bytes(b"\0")
    said = cli("sync", status=1).err
    assert "is unreadable" in said and "in the study 'recovered'" in said
    assert ask(db, RESULTS) == [("recovered", 2), ("second", 2)] and spooled() == []


@pytest.mark.slow
def test_sync_says_what_waits_for_another_address(cli, postgres, monkeypatch):
    monkeypatch.setenv("WORLDLAB_DB", db := postgres.new_database())
    stranded()
    said = cli("sync", "--db", db.replace("127.0.0.1", "localhost")).err
    assert "Delivered 0" in said and f"Waiting for {locate(db)}: 2 runs" in said
    assert "Waiting" not in cli("sync").err


@pytest.mark.both_databases
def test_a_spool_of_the_first_format_still_delivers(db, cli):
    """Release 356b2c5 wrote it: a whole run, and one with `notes=[]`, which stopped it."""
    with tarfile.open(Path(__file__).with_name("spool-356b2c5.tar.gz")) as archive:
        archive.extractall(spool.home(locate(db)), filter="data")
    (first, _) = spool.folders(spool.home(locate(db)))
    held = locks.lock(first / "lock")  # as by its script
    cli("sync", status=1 if "://" not in db else 0)
    assert ask(db, RESULTS) == [("second", 2)]
    os.close(held)
    cli("sync")
    assert ask(db, RESULTS) == [("first", 2), ("second", 2)]
    assert ask(db, "SELECT step, value, nonfinite FROM v_curves WHERE name = 'x' ORDER BY 1") == [
        *[(0, 0.5, None)] * 2,
        *[(1, None, "nan")] * 2,
    ]
    assert ask(db, "SELECT DISTINCT name, value FROM v_tags") == [("gpu", "a100")]
    assert ask(db, "SELECT DISTINCT reads, updates FROM v_budgets") == [("audio", 7)]
    assert worldlab.open().artifact(worldlab.open().runs("first").run_id[0], "a") == b"abc"
    assert spooled() == []


@pytest.mark.both_databases
@pytest.mark.parametrize("schema", ["0003", "0004"])
def test_a_spool_from_the_release_of_a_schema_still_delivers(db, cli, schema):
    """A whole run, with every kind of record, that ended while its database was away."""
    with tarfile.open(Path(__file__).with_name(f"spool-{schema}.tar.gz")) as archive:
        archive.extractall(spool.home(locate(db)), filter="data")
    cli("sync")
    about = "SELECT name, status, seed_text, notes, dataset FROM v_runs"
    assert ask(db, about) == [("first", "succeeded", str(2**63 + 5), "noted", "d")]
    assert ask(db, "SELECT level, value FROM v_results ORDER BY value") == [(None, 2), (8, 4)]
    assert ask(db, "SELECT unit, value FROM v_unit_results") == [("u", 3)]
    assert ask(db, "SELECT name FROM v_params ORDER BY 1") == [("lr",), ("out",), ("width",)]
    points = "SELECT count(logged_at), sum(value), max(nonfinite) FROM v_curves"
    assert ask(db, points) == [(3002, sum(step % 7 for step in range(3000)) + 0.5, "nan")]
    assert ask(db, "SELECT name, step FROM v_media ORDER BY 1") == [("seen", 1), ("w", 1)]
    assert ask(db, "SELECT reads, updates FROM v_budgets") == [("audio", 7)]
    assert ask(db, "SELECT name, value FROM v_tags") == [("gpu", "a100")]
    assert ask(db, "SELECT 1 FROM v_usage")
    lab = worldlab.open()
    (run,) = lab.runs().run_id
    assert [lab.artifact(run, "a"), lab.artifact(run, "b", step=1)] == [b"abc", b"one"]
    assert cli("logs", run).out == "hello\n" and spooled() == []


@pytest.mark.slow
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_full_spool_loses_nothing_while_the_database_is_there(db, when):
    fill = "os.system('cat /dev/zero > disk/filler 2>/dev/null')\n"
    code = f"""import os, worldlab
{fill if when == "before" else ""}run = worldlab.track('s')
{fill}for step in range(50_000): run.log({{'x': step}})
run.artifact(bytes(100_000), 'a'); run.result('r', 2); run.finish()
"""
    Path("disk").mkdir()
    Path("job.py").write_text(code)
    mounted = 'mount -t tmpfs -o size=64k tmpfs disk && WORLDLAB_SPOOL=disk "$0" job.py'
    command = [*unshare("--mount"), "sh", "-c", mounted, sys.executable]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "No space left" in done.stderr and "Traceback" not in done.stderr
    assert ask(db, RESULTS) == [("s", 2)] and ask(db, FILES) == [("s", "a")]
    assert ask(db, "SELECT count(*), sum(value - step) FROM v_curves") == [(50_000, 0)]


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["run.finish()", ""])
def test_a_run_that_no_disk_has_room_for_fails_aloud(db, ending):
    code = f"""import atexit, os, worldlab
atexit.register(print, 'its own handler ran')
run = worldlab.track('s'); run.flush()
os.system('cat /dev/zero > disk/filler 2>/dev/null')
for step in range(20_000): run.log({{'x': step}})
{ending}
"""
    Path("disk").mkdir()
    Path("job.py").write_text(code)
    job = 'WORLDLAB_DB=disk/lab.db WORLDLAB_SPOOL=disk "$0" job.py'
    mounted = f"mount -t tmpfs -o size=2m tmpfs disk && cp lab.db disk && {job}"
    # In a namespace of process ids too, so that the courier ends with the script.
    command = [*unshare("--mount", "--pid", "--fork"), "sh", "-c", mounted, sys.executable]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "its own handler ran\n")
    assert "is not stored" in done.stderr and "will deliver" not in done.stderr
    assert ("InputError" in done.stderr) == bool(ending)


def test_a_spool_that_cannot_be_made_loses_nothing_either(db, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("WORLDLAB_SPOOL", "file/spool")
    with pytest.warns(UserWarning, match="straight to the database"):
        seeds([2.0])
    assert ask(db, RESULTS) == [("s", 2)]


@pytest.mark.slow
def test_two_hundred_runs_wait_out_an_outage_on_few_descriptors_and_threads(monkeypatch):
    code = """
import resource, threading, worldlab
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
for seed in range(200):
    run = worldlab.track('s', seed=seed)
    run.result('r', seed)
    if seed % 2:
        run.finish()
print(threading.active_count())
"""
    with closing(Postgres()) as server:
        monkeypatch.setenv("WORLDLAB_DB", db := server.new_database())
        open_database(db, create=True).close()
        server.stop()
        try:
            assert script(code).stdout == "3\n"
        finally:
            server.start()
        until(lambda: not spooled())
        assert ask(db, "SELECT count(*), sum(value) FROM results") == [(200, sum(range(200)))]
        assert ask(db, "SELECT count(*) FROM v_runs WHERE status = 'unknown'") == [(100,)]


@pytest.mark.slow
def test_threads_that_log_without_a_step_lose_no_point():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with worldlab.track("s") as run:

            def log():
                for _ in range(20_000):
                    run.log({"x": 1.0})

            threads = [threading.Thread(target=log) for _ in range(4)]
            for work in (threading.Thread.start, threading.Thread.join):
                list(map(work, threads))
    finally:
        sys.setswitchinterval(before)
    assert ask("worldlab.db", "SELECT count(*), max(step) FROM v_curves") == [(80_000, 79_999)]


@pytest.mark.slow
def test_a_password_is_in_no_file_of_the_spool():
    away = f"postgresql://lab:hunter2@127.0.0.1:{free_port()}/lab"
    script(STRANDED, WORLDLAB_DB=away)
    files = [file for file in Path(os.environ["WORLDLAB_SPOOL"]).rglob("*") if file.is_file()]
    assert files and not any(b"hunter2" in file.read_bytes() for file in files)
