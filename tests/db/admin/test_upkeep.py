import json
import multiprocessing
import os
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import Engine, event, text

import worldlab.migrations
from tests.support.data import ask, result, store, write_dataset
from tests.support.programs import WORLDLAB, unshare, until
from worldlab import CurvePoint
from worldlab.db.engine import migrate
from worldlab.db.engine.database import Database
from worldlab.db.engine.location import locate
from worldlab.db.schema import VIEWS

pytestmark = pytest.mark.no_schema

FILES = "SELECT r.run_id, a.name, a.sha256 FROM artifacts a JOIN runs r ON r.id = a.run"
REVISION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "0999", "{head}"

def upgrade():
    op.add_column("runs", sa.Column("later", sa.Text))
    op.create_index("ix_later", "runs", ["later"])
    op.execute("CREATE VIEW v_later AS SELECT later FROM runs")
"""


def everything(db):
    return {
        query: sorted(ask(db, query), key=str)
        for query in [FILES, *(f"SELECT * FROM {view}" for view in VIEWS)]
    }


def fork(work):
    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    return process


@pytest.mark.slow
def test_sqlite_to_postgresql_to_sqlite_gives_identical_views_and_hashes(
    cli, full_sqlite, postgres
):
    server = postgres.new_database()
    cli("db", "merge", full_sqlite, "--db", server)
    assert "Added 0 runs, updated 0" in cli("db", "merge", full_sqlite, "--db", server).err
    cli("db", "merge", server, "--db", "home.db")
    home = everything("home.db")
    assert home == everything(full_sqlite)
    empty = [query for query, rows in home.items() if not rows]
    assert all(re.search("abandoned|media|usage|splits", query) for query in empty)
    for db in (server, "home.db"):
        cli("db", "check", "--db", db)


@pytest.mark.slow
def test_runs_go_out_to_a_node_with_no_network_and_come_home(cli, db, tmp_path):
    cli("data", "add", write_dataset(tmp_path))
    cli("submit", "study.toml")
    cli("submit", "toy-sequel")
    cli("sql", "SELECT 1", "--save", "one")
    cli("db", "backup", "node.db")
    cli("worker", "--until-empty", "--db", "node.db")
    cli("run", "toy", "--seeds", "5", "--set", "act=divide", "--db", "node.db", status=1)
    assert "Added 1 run, updated 4" in cli("db", "merge", "node.db").err
    assert "left 5 as they were" in cli("db", "merge", "node.db").err
    found, wanted = everything(db), everything("node.db")
    assert [q for q in found if found[q] != wanted[q] and "summary" not in q] == []
    assert (
        ask(db, "SELECT count(*) FROM datasets")
        == ask("node.db", "SELECT count(*) FROM queries")
        == [(1,)]
    )
    assert "exists" in cli("db", "backup", "node.db", status=2).err


@pytest.mark.slow
def test_a_merge_never_undoes_a_success_or_turns_a_dataset_back(cli, db, tmp_path):
    cli("data", "add", write_dataset(tmp_path), "--db", "old.db")
    cli("submit", "toy", "--db", "old.db")
    cli("data", "add", write_dataset(tmp_path, entities=25))
    cli("db", "merge", "old.db")
    cli("worker", "--until-empty")
    cli("db", "merge", "old.db")
    assert ask(db, "SELECT status FROM v_runs") == [("succeeded",)]
    assert json.loads(cli("data", "list", "--format", "json").out)[0]["entities"] == 25
    assert "now means the source's version" in cli("db", "merge", db, "--db", "old.db").err


@pytest.mark.slow
def test_eight_writers_a_long_reader_and_a_backup_lose_nothing(cli, database, db):
    def write():
        own = migrate.open_database(db, create=True)
        for seed in range(10):
            points = [CurvePoint("m", "loss", step, 1.0) for step in range(100)]
            store(own, [result(1.0)], seed, study=str(os.getpid()), points=points)

    database.close()
    writers = [fork(write) for _ in range(8)]
    with database.read() as reader:
        seen = reader.scalar(text("SELECT count(*) FROM v_curves"))
        until(lambda: ask(db, "SELECT 1 FROM v_curves LIMIT 1"))
        cli("db", "backup", "copy.db")
        for writer in writers:
            writer.join(120)
        assert reader.scalar(text("SELECT count(*) FROM v_curves")) == seen
    assert [writer.exitcode for writer in writers] == [0] * 8
    assert ask(db, "SELECT count(*) FROM v_curves") == [(8 * 10 * 100,)]
    cli("db", "check", "--db", "copy.db")
    assert ask("copy.db", "SELECT count(*) FROM v_curves") == ask(
        "copy.db", "SELECT 100 * count(*) FROM v_runs"
    )


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        ("DELETE FROM blob_chunks", "is damaged"),
        ("DELETE FROM results", "succeeded but have no results"),
        ("UPDATE runs SET status = 'queued'", "did not succeed"),
        ("DROP VIEW v_curves", "Missing from the schema: v_curves"),
    ],
)
@pytest.mark.slow
def test_check_finds_damage(cli, database, damage, complaint):
    cli("run", "toy")
    assert "sound" in cli("db", "check").out
    with database.write() as connection:
        connection.execute(text(damage))
    assert complaint in cli("db", "check", status=1).out


@pytest.mark.slow
def test_an_upgrade_that_is_killed_can_be_run_again(cli, db, monkeypatch, tmp_path):
    cli("run", "toy")
    before = everything(db)
    scripts = shutil.copytree(Path(worldlab.migrations.__file__).parent, tmp_path / "scripts")
    (scripts / "versions/0999_later.py").write_text(REVISION.format(head=migrate.HEAD))
    monkeypatch.setattr(migrate, "SCRIPTS", str(scripts))
    monkeypatch.setattr(migrate, "HEAD", "0999")
    assert "worldlab db upgrade" in cli("runs", status=2).err

    def die_at_the_last_statement():
        event.listen(
            Engine, "before_cursor_execute", lambda c, k, sql, *_: "v_later" in sql and os._exit(9)
        )
        migrate.apply_revisions(Database(locate(db)))

    (killed := fork(die_at_the_last_statement)).join()
    assert killed.exitcode == 9
    assert "Upgraded" in cli("db", "upgrade").err
    assert "the latest" in cli("db", "upgrade").err
    assert (everything(db), ask(db, "SELECT * FROM v_later")) == (before, [(None,)])
    if "://" not in db:
        migrate.open_database("fresh.db", create=True).close()
        shape = "SELECT sql FROM sqlite_master ORDER BY name"
        assert ask(db, shape) == ask("fresh.db", shape)
        (backup,) = tmp_path.glob("*.bak")
        with closing(sqlite3.connect(backup)) as old:
            assert old.execute("SELECT value FROM v_results").fetchall() == [(6.0,)]


@pytest.mark.slow
def test_a_full_disk_gives_a_clear_error_and_leaves_a_sound_database(tmp_path):
    write_dataset(tmp_path, entities=4000)
    Path("disk").mkdir()
    script = """
        mount -t tmpfs -o size=1m tmpfs disk && export WORLDLAB_DB=disk/lab.db
        "$@" submit toy >/dev/null 2>&1
        "$@" data add dataset.toml; echo "status $?"
        "$@" db check && "$@" sql "SELECT count(*) AS stored FROM blobs" --format csv
    """
    done = subprocess.run(
        [*unshare("--mount"), "sh", "-c", script, "sh", *WORLDLAB], capture_output=True, text=True
    )
    assert done.stdout.split("\n") == ["status 2", "The database is sound.", "stored", "0", ""]
    assert (done.stderr.count("\n"), "disk is full" in done.stderr) == (1, True)


def test_sqlite_on_a_network_disk_gets_a_warning_with_the_way_out(cli, monkeypatch):
    monkeypatch.setattr(type(locate()), "network_filesystem", lambda location: "lustre")
    with pytest.warns(UserWarning, match="lustre.*PostgreSQL.*db merge"):
        cli("submit", "toy")
