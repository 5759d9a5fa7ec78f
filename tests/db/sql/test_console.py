from pathlib import Path

import pytest

from tests.support.data import ask, result, store
from worldlab import InputError
from worldlab.db.engine.location import locate
from worldlab.db.sql import console

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"


def test_no_statement_changes_the_database(database, db):
    store(database, [result(1.0)])
    for statement in [
        "DELETE FROM results",
        "DROP VIEW v_results",
        "SELECT 1; COMMIT; DELETE FROM results",
        "WITH gone AS (DELETE FROM results RETURNING 1) SELECT * FROM gone",
        "SELECT * INTO copied FROM results",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'other.db'",
        "PRAGMA user_version = 1",
        "",
    ]:
        with pytest.raises(InputError):
            console.query(database, statement, 10, 5)
    assert ask(db, "SELECT value FROM v_results") == [(1.0,)]
    assert not Path("other.db").exists()


def test_an_endless_query_ends_at_the_row_limit_or_the_deadline(database):
    answer = console.query(database, f"{ENDLESS} SELECT i FROM n", 2, 30)
    assert (answer.rows, answer.truncated) == ([(1,), (2,)], True)
    with pytest.raises(InputError, match=r"stopped after 0\.2 s"):
        console.query(database, f"{ENDLESS} SELECT count(*) FROM n", 2, 0.2)


@pytest.mark.slow
def test_an_answer_or_a_sort_that_takes_too_much_memory_is_stopped(cli, database, db):
    wide = f"{ENDLESS} SELECT i, '{'x' * 10_000}' FROM n"
    with pytest.raises(InputError, match=r"limit of 5 MB of memory\. Does a join lack its ON"):
        console.query(database, wide, 10_000, 30, max_mb=5)
    assert len(console.query(database, wide, 100, 30, max_mb=5).rows) == 100
    assert "limit of 5 MB" in cli("sql", wide, "--max-mb=5", status=2).err
    huge = f"{ENDLESS} SELECT i, '{'x' * 100_000}' FROM n"
    assert "limit of 200 MB" in cli("sql", huge, status=2).err
    if "://" not in db:  # PostgreSQL sorts in its own memory, within its own work_mem
        assert "limit of 200 MB" in cli("sql", f"{wide} ORDER BY -i", status=2).err


def test_percent_signs_and_colons_are_plain_sql(database):
    answer = console.query(database, "SELECT '50% :a' LIKE '%:a', 1.5, 2;", 1, 60)
    assert answer.rows == [(1, 1.5, 2)]


def test_sqlite_on_a_network_disk_is_noticed():
    Path("mounts").write_text("/dev/a / ext4 rw 0 0\nfiler:/x /lab\\040home nfs4 rw 0 0\n")
    assert locate("/lab home/me/w.db").network_filesystem(Path("mounts")) == "nfs4"
    assert locate("/lab/w.db").network_filesystem(Path("mounts")) is None
