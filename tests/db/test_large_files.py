"""Files too large for one transaction, in the database, a folder and S3."""

import errno
import io
import json
import os
import random
import shlex
import shutil
import signal
import sqlite3
import threading
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
from sqlalchemy import update

import worldlab
from tests.support.app import Page
from tests.support.data import ask
from tests.support.programs import S3, forked, started, until
from tests.support.tracking import commit_all
from worldlab.db import schema
from worldlab.db.engine.migrate import open_database
from worldlab.db.files import blobs, garbage, stores, uploads
from worldlab.runners.tracking.sending.spool import Spool

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("large files")]

WEIGHTS = random.Random(0).randbytes(blobs.LARGE_BYTES + 1234)
STATUS = "SELECT status FROM v_runs"
# This stops the process that uploads for a script once it has written two chunks.
STALLING = """
import os, signal, sys
if 'worldlab.runners.tracking.sending.uploader' in sys.orig_argv and not os.path.exists('stalled'):
    from worldlab.db.files.uploads import Upload
    add = Upload._add
    def stalling(self, data):
        add(self, data)
        if self._stored_bytes == 2 * len(data):
            self._wait(0)
            open('stalled', 'w').write(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGSTOP)
    Upload._add = stalling
"""


@pytest.fixture(scope="module", autouse=True)
def s3_server():
    """It warms up while the other tests run. Without the program, only its own are skipped."""
    try:
        server = S3()
    except pytest.skip.Exception as absent:
        yield absent
    else:
        with closing(server):
            yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    if isinstance(s3_server, BaseException):
        raise s3_server
    for name, value in S3.environment.items():
        monkeypatch.setenv(name, value)
    if s3_server.process.poll() is not None:
        s3_server.start()
    return s3_server


@pytest.fixture
def lab_db(empty_sqlite, tmp_path, monkeypatch):
    """As `db`, for a test that would be no different on PostgreSQL."""
    monkeypatch.setenv("WORLDLAB_DB", where := str(shutil.copy(empty_sqlite, tmp_path / "lab.db")))
    return where


@pytest.fixture
def stalled(monkeypatch):
    """Gives the next uploader's process, once it has stopped halfway."""
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(STALLING)
    monkeypatch.setenv("PYTHONPATH", f"{Path('site').resolve()}:{os.environ['PYTHONPATH']}")

    def find():
        file = Path("stalled")
        process = psutil.Process(int(until(lambda: file.exists() and file.read_text())))
        until(lambda: process.status() == psutil.STATUS_STOPPED)
        return process

    return find


def saved(db, content=WEIGHTS, name="last.pt"):
    """A run with one large file, stored by this process."""
    with closing(open_database(db, create=True)) as database:
        sha256 = uploads.store(database, content)
    with worldlab.track("s", db=db, capture=False) as run:
        run._change(artifacts={name: blobs.Uploaded(sha256)})
    return run.id


def chunks_in(folder):
    return sorted(Path(folder).glob("*/*"))


def discard(cli, run_id, db):
    cli("delete", run_id, "--yes", "--db", db)
    cli("empty-bin", "--yes", "--db", db)
    return " ".join(cli("db", "gc", "--db", db).err.split())


def expire_uploads(db):
    with closing(open_database(db, create=True)) as database, database.write() as connection:
        connection.execute(update(schema.uploads).filter_by(sha256=None).values(held_until=1))


@contextmanager
def unmounted(folder):
    Path(folder).rename("away")
    Path(folder).mkdir()
    yield
    Path(folder).rmdir()
    Path("away").rename(folder)


def test_logging_and_the_lease_go_on_during_an_upload_but_the_ending_waits(lab_db, stalled):
    Path("last.pt").write_bytes(WEIGHTS)
    run = worldlab.track("s", capture=False, lease=1)
    run.artifact("last.pt")
    Path("last.pt").write_bytes(b"overwritten at once")
    uploader = stalled()
    try:
        run.log({"loss": 1.0})
        run.artifact(b"small", "notes.txt")
        until(lambda: ask(lab_db, "SELECT name FROM v_artifacts") == [("notes.txt",)])
        assert ask(lab_db, "SELECT value FROM v_curves") == [(1,)]
        (ending := threading.Thread(target=run.finish)).start()
        lease = "SELECT lease_expires_at FROM runs"
        until(lambda: run._session.ended)
        ((first,),) = ask(lab_db, lease)
        until(lambda: ask(lab_db, lease)[0][0] > first + 0.5)
        assert ask(lab_db, STATUS) == [("running",)]
        with closing(open_database(lab_db, create=True)) as database:
            assert garbage.collect(database) == garbage.Freed(arriving=1)
    finally:
        uploader.resume()
    ending.join()
    assert ask(lab_db, STATUS) == [("succeeded",)]
    (file,) = worldlab.open().download(run.id, "back", "last.pt")
    assert file.read_bytes() == WEIGHTS


def test_versions_of_one_name_keep_their_order_and_those_never_seen_are_dropped(lab_db, stalled):
    with worldlab.track("s", capture=False) as run:
        run.artifact(WEIGHTS, "last.pt")
        uploader = stalled()
        try:
            run.artifact(io.BytesIO(b"2" + WEIGHTS), "last.pt")
            run.artifact(b"third", "last.pt")
            until(lambda: list(run._session.spool.folder.glob("*.replaced")))
            assert ask(lab_db, "SELECT name FROM v_artifacts") == []
        finally:
            uploader.resume()
    assert worldlab.open().artifact(run.id, "last.pt") == b"third"
    assert len(ask(lab_db, "SELECT 1 FROM uploads")) == 1


def killed_midway(cli, db, stalled):
    """A finished script and its uploader are killed. `sync` delivers, and `gc` frees the rest."""
    Path("last.pt").write_bytes(WEIGHTS)
    code = "import worldlab\nwith worldlab.track('s', capture=False) as run:\n"
    with started(code=code + " run.artifact('last.pt'); run.result('r', 2)") as script:
        uploader = stalled()
        until(lambda: ask(db, "SELECT 1 FROM results"))
        script.kill()
        uploader.kill()
    cli("sync")
    ((run_id, value),) = ask(db, "SELECT run_id, value FROM v_results")
    assert "Left 1 large file that may still be arriving" in cli("db", "gc").err
    expire_uploads(db)
    assert "Freed 1 file" in cli("db", "gc").err
    assert (value, worldlab.open().artifact(run_id, "last.pt")) == (2, WEIGHTS)
    cli("db", "check")
    assert "Freed 1 file, 33.6 MB" in discard(cli, run_id, db)
    assert ask(db, "SELECT 1 FROM uploads") == ask(db, "SELECT 1 FROM upload_chunks") == []


def test_a_kill_midway_loses_no_finished_run_and_gc_frees_the_rest(lab_db, cli, stalled):
    killed_midway(cli, lab_db, stalled)


def test_an_upload_that_gc_has_given_up_on_cannot_become_a_file(db, database):
    with uploads.Upload(database.location) as upload:
        upload.write(WEIGHTS)
        expire_uploads(db)
        assert len(garbage.collect(database).sizes) == 1
        with pytest.raises(worldlab.InputError, match="was freed"):
            upload.finish()
    assert ask(db, "SELECT 1 FROM blobs") == []


def test_gc_spares_a_whole_upload_until_its_run_arrives_and_the_same_is_stored_once(db, database):
    sha256 = uploads.store(database, WEIGHTS)
    assert garbage.collect(database) == garbage.Freed(arriving=1)
    with uploads.Upload(database.location) as again:
        again.write(WEIGHTS)
        assert again.finish().sha256 == sha256
    assert ask(db, "SELECT count(*) FROM upload_chunks") == [(9,)]


def test_without_room_in_the_spool_a_large_folder_is_stored_at_once(lab_db, monkeypatch):
    def full(self, source):
        raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setattr(Spool, "keep", full)
    Path("model").mkdir()
    Path("model/w.bin").write_bytes(WEIGHTS)
    with worldlab.track("s", capture=False) as run:
        run.artifact("model")
        Path("model/w.bin").write_bytes(b"")
    assert worldlab.open().artifact(run.id, "model/w.bin") == WEIGHTS
    worldlab.open().download(run.id, "back")
    assert Path("back/model/w.bin").read_bytes() == WEIGHTS


def test_files_move_to_a_folder_and_back_and_check_finds_their_damage(lab_db, cli):
    run_id = saved(lab_db)
    assert "1 large file, 0.03 GB" in cli("db", "store", "files").out
    assert len(chunks_in("files")) == 9 and ask(lab_db, "SELECT 1 FROM upload_chunks") == []
    with unmounted("files"):
        assert "is it mounted" in cli("db", "check", status=1).out
    (chunk := chunks_in("files")[3]).rename("lost")
    assert "is damaged in" in cli("db", "check", status=1).out
    assert "is damaged in" in cli("download", run_id, "back", status=2).err
    assert "could be copied" in cli("db", "store", "--none", status=2).err
    assert not any(Path("back").iterdir())
    Path("lost").rename(chunk)
    cli("db", "store", "--none")
    assert chunks_in("files") == [] and worldlab.open().artifact(run_id, "last.pt") == WEIGHTS


def test_a_backup_and_a_merge_into_the_same_store_survive_gc_of_their_source(db, cli):
    cli("db", "store", "files")
    run_id = saved(db)
    cli("db", "backup", "backup.db")
    cli("db", "store", "files", "--db=other.db")
    cli("db", "merge", db, "--db=other.db")
    assert "Freed 1 file" in discard(cli, run_id, db)
    assert worldlab.open("other.db").artifact(run_id, "last.pt") == WEIGHTS
    shutil.rmtree("files")
    assert worldlab.open("backup.db").artifact(run_id, "last.pt") == WEIGHTS
    assert "go to the database" in cli("db", "store", "--db=backup.db").out


def test_a_plain_copy_of_a_database_never_frees_the_originals_files(db, cli, request):
    def copied(name):
        if "://" in db:
            return request.getfixturevalue("postgres").new_database(like=db)
        with closing(sqlite3.connect(db)) as source, closing(sqlite3.connect(name)) as copy:
            source.backup(copy)
        return name

    cli("db", "store", "files")
    run_id = saved(db)
    careless, careful, heir = map(copied, ["a.db", "b.db", "c.db"])
    assert "was copied" in cli("db", "check", "--db", careless, status=1).out
    assert "Left 1 unused file" in discard(cli, run_id, careless)
    cli("db", "store", "files", "--db", careful)
    assert len(chunks_in("files")) == 18
    cli("db", "store", "--take-over", "--db", heir)
    assert "Freed 1 file" in discard(cli, run_id, heir)
    assert len(chunks_in("files")) == 9
    cli("db", "check", "--db", careful)


@pytest.mark.parametrize(
    "url",
    [
        "s3://lab:hunter2@bucket/files",
        "s3://lab:hunter2/x@bucket/files",
        "s3://bucket/files?secret_key=hunter2",
        "s3://bucket/files?endpoint=http://lab:hunter2@127.0.0.1:9",
        "s3://bucket/files?hunter2",
        "sftp://lab:hunter2@127.0.0.1/files",
        "lab:hunter2@127.0.0.1/files",
    ],
)
def test_an_address_that_could_hold_a_password_is_refused_and_not_repeated(url):
    with pytest.raises(worldlab.InputError, match="must hold no password") as refused:
        stores.checked(url)
    assert "hunter2" not in str(refused.value)


def test_the_library_is_given_a_region_and_kept_from_the_metadata_service(monkeypatch):
    monkeypatch.delenv(variable := "AWS_EC2_METADATA_DISABLED", raising=False)
    monkeypatch.setattr("pyarrow.fs.S3FileSystem", lambda **given: (given, os.environ[variable]))
    given, disabled = stores._s3("s3://bucket/files")
    assert given["region"] and disabled == "true" and variable not in os.environ


def test_the_run_page_offers_the_command_for_a_file_too_large_to_serve(lab_db, cli, monkeypatch):
    monkeypatch.setattr("worldlab.dashboard.pages.run._MOST_SERVED_BYTES", 3)
    with worldlab.track("s", capture=False) as run:
        run.artifact(b"earlier", "my best.pt", step=6)
        run.artifact(b"weights", "my best.pt", step=7)
    page = Page(f"run?id={run.id}")
    (command,) = {each.value for each in page.app.code if "worldlab download" in each.value}
    cli(*shlex.split(command)[1:])
    assert Path("my best.pt").read_bytes() == b"weights" and "my best.pt" not in page._downloads


def test_a_worker_outwaits_the_store_and_its_time_limit_is_not_charged(lab_db, cli):
    cli("db", "store", "files")
    Path("weights").write_bytes(WEIGHTS)
    cli("submit", "toy-sequel", "--set=act=weigh", "--time-limit=1.5")
    with ExitStack() as stack:
        with unmounted("files"):
            worker = stack.enter_context(forked("worker", "--until-empty", "--lease=1"))
            until(lambda: ask(lab_db, "SELECT 1 FROM logs WHERE text LIKE '%Waiting for it%'"))
            until(lambda: ask(lab_db, "SELECT 1 FROM runs WHERE lease_expires_at > started_at + 3"))
        assert worker.wait(60) == 0
    assert ask(lab_db, "SELECT status, attempts FROM v_runs") == [("succeeded", 1)] * 2
    assert Path("handed on").read_bytes() == WEIGHTS
    assert os.listdir(os.environ["WORLDLAB_WORK"]) == []


def test_a_large_checkpoint_reaches_a_workers_model_through_the_store(lab_db, cli):
    Path("mine.py").write_text(
        "class Mine:\n"
        " def load_state_dict(self, weights): open('loaded', 'wb').write(weights['w'])\n"
        " def predict(self, data): return data['actions'][:, 1:]"
    )
    np.savez("w.npz", w=np.frombuffer(WEIGHTS, np.uint8))
    cli("db", "store", "files")
    model = ["--set=model=mine:Mine", "--set=model.checkpoint=w.npz", "--set=units=100"]
    cli("submit", "intervention", *model)
    assert len(chunks_in("files")) == 9
    for file in ("w.npz", "loaded"):
        Path(file).unlink()
    cli("worker", "--until-empty", "--allow=mine")
    assert Path("loaded").read_bytes() == WEIGHTS and not os.listdir(os.environ["WORLDLAB_WORK"])


def test_a_worker_that_is_told_to_stop_first_stores_a_finished_commands_file(
    lab_db, cli, stalled, monkeypatch
):
    Path("weights").write_bytes(WEIGHTS)
    code = f"import worldlab\nworldlab.track().artifact({str(Path('weights').resolve())!r})"
    Path("project").mkdir()
    with monkeypatch.context() as within:
        within.chdir("project")
        Path("s.toml").write_text(f"command = {json.dumps(['python', '-c', code])}")
        commit_all()
        run_id = cli("submit", "s.toml").out.split()[0]
    with forked("worker", "--allow-commands") as worker:
        uploader = stalled()
        until(lambda: worker.children() == [uploader])
        worker.send_signal(signal.SIGTERM)
        lease = "SELECT lease_expires_at FROM runs"
        before = ask(lab_db, lease)
        until(lambda: ask(lab_db, lease) != before)
        assert ask(lab_db, STATUS) == [("running",)]
        uploader.resume()
        worker.wait(60)
    assert ask(lab_db, STATUS) == [("succeeded",)]
    assert worldlab.open().artifact(run_id, "weights") == WEIGHTS


def in_bucket(s3, prefix):
    from pyarrow.fs import FileSelector

    found = s3.files().get_file_info(FileSelector(f"bucket/{prefix}", recursive=True))
    return [each.base_name for each in found]


def test_on_s3_a_kill_midway_leaves_nothing_that_gc_cannot_free(lab_db, cli, s3, stalled):
    cli("db", "store", s3.url("killed"))
    killed_midway(cli, lab_db, stalled)
    assert in_bucket(s3, "killed") == [stores.MARK]
    assert S3.environment["AWS_SECRET_ACCESS_KEY"].encode() not in Path(lab_db).read_bytes()


def test_a_run_that_finishes_while_s3_is_stopped_arrives_whole_later(lab_db, cli, s3, stalled):
    """A folder takes its place, which is quicker than starting it again."""
    cli("db", "store", s3.url("stopped"))
    run = worldlab.track("s", capture=False)
    run.artifact(WEIGHTS, "last.pt")
    uploader = stalled()
    s3.stop()
    uploader.resume()
    run.result("r", 2)
    with pytest.warns(UserWarning, match="Cannot use the store s3://bucket/stopped"):
        run.finish()
    assert ask(lab_db, STATUS) == [("running",)]
    assert "Cannot use the store" in cli("db", "gc", status=1).err
    cli("db", "store", "files")
    until(lambda: ask(lab_db, "SELECT value FROM v_results") == [(2,)])
    assert worldlab.open().artifact(run.id, "last.pt") == WEIGHTS
