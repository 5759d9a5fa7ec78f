import json
import re
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import text

import worldlab
from tests.support.data import ask, result, store
from worldlab.db.admin import roles
from worldlab.db.engine.location import locate
from worldlab.db.engine.migrate import open_database, open_existing
from worldlab.db.sql import console

pytestmark = pytest.mark.both_databases


def answer(cli, *arguments):
    return json.loads(cli("sql", *arguments, "--format", "json").out)


def test_parameters_are_bound_and_never_spliced(cli, database):
    store(database, [result(0.5, method="007"), result(2.0, method="x' OR '1'='1")])
    Path("q.sql").write_text(
        "-- by :nothing\nSELECT value, ':m' AS t FROM v_results WHERE method = :m AND value < :v;",
        "utf-16",
    )
    assert answer(cli, "--file", "q.sql", "--param", "m=007", "--param", "v=1e1") == [
        {"value": 0.5, "t": ":m"}
    ]
    assert answer(cli, "--file", "q.sql", "--param", "m=x' OR '1'='1", "--param", "v=10") == [
        {"value": 2.0, "t": ":m"}
    ]
    assert "needs a value for :v" in cli("sql", "--file", "q.sql", "--param", "m=a", status=2).err
    assert "no parameter :x" in cli("sql", "SELECT 1", "--param", "x=1", status=2).err


def test_a_saved_query_is_everyones_to_run_and_its_owners_to_replace(cli, database, monkeypatch):
    monkeypatch.setenv("WORLDLAB_OWNER", "first")
    cli("sql", "SELECT nonsense", "--save", "mine", status=2)
    assert "mine" not in cli("sql", "--list").out
    for number in (1, 2):
        cli("sql", f"SELECT {number} AS n", "--save", "mine")
    monkeypatch.setenv("WORLDLAB_OWNER", "second")
    assert answer(cli, "--named", "mine") == [{"n": 2}]
    assert "belongs to first" in cli("sql", "SELECT 3", "--save", "mine", status=2).err
    assert "belongs to worldlab" in cli("sql", "SELECT 3", "--save", "order-errors", status=2).err
    assert "did you mean 'order-errors'" in cli("sql", "--named", "order-error", status=2).err


@pytest.mark.filterwarnings("ignore:This query ran as a privileged role")
def test_python_never_returns_part_of_an_answer(database):
    with worldlab.open() as lab:
        assert lab.sql("SELECT :a AS a", {"a": "x"})["a"].tolist() == ["x"]
        with pytest.raises(worldlab.InputError, match="more than 1 rows"):
            lab.sql("SELECT 1 UNION SELECT 2", limit=1)


@pytest.mark.slow
def test_the_reader_role_can_read_and_do_nothing_else(cli, postgres, monkeypatch):
    monkeypatch.setenv("WORLDLAB_DB", db := postgres.new_database())
    monkeypatch.setenv("WORLDLAB_READER_PASSWORD", "it's 100% :secret")
    role, database = f"r{uuid.uuid4().hex}", open_database(create=True)
    store(database, [result(1.0)])
    assert "privileged role" in cli("sql", "SELECT 1").err
    assert "more than it should" in cli("db", "reader", "--role", "lab", status=2).err
    for _ in range(2):
        assert "secret" not in cli("db", "reader", "--role", role).err
    monkeypatch.setenv("WORLDLAB_READER", role)
    assert cli("sql", "SELECT * FROM v_seed_summary").err == ""

    target = postgres.folder / "written"
    for statement in [
        "SELECT pg_read_file('PG_VERSION')",
        "SELECT pg_ls_dir('.')",
        f"SELECT lo_export(lo_from_bytea(0, 'x'), '{target}')",
        f"COPY (SELECT 1) TO '{target}'",
        "SELECT set_config('role', 'lab', false)",
        "SELECT set_config('transaction_read_only', 'off', false)",
        "SELECT nextval('runs_id_seq')",
        "SELECT * FROM runs FOR UPDATE",
        "SELECT 1; DELETE FROM results",
    ]:
        assert re.search("The query failed|only reads", cli("sql", statement, status=2).err)
    endless = "SELECT set_config('statement_timeout', '0', false), pg_sleep(60)"
    assert "stopped after" in cli("sql", endless, "--timeout", "0.3", status=2).err
    try:  # refused from PostgreSQL 16 on, and rolled back before
        with closing(open_existing(roles.as_reader(locate(db)).with_password())) as reader:
            console.query(reader, "SELECT lo_from_bytea(0, 'x')", 1, 30)
    except worldlab.InputError as error:
        assert "read-only" in str(error)  # noqa: PT017
    with database.read() as connection:
        assert connection.scalar(text("SELECT count(*) FROM pg_largeobject_metadata")) == 0
    database.close()
    assert (target.exists(), ask(db, "SELECT value FROM v_results")) == (False, [(1.0,)])
