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


def test_percent_signs_and_colons_are_plain_sql(database, db):
    assert ask(db, "SELECT '50% :a' LIKE '%:a', 1.5, 2;") == [(1, 1.5, 2)]


def test_sqlite_on_a_network_disk_is_noticed():
    Path("mounts").write_text("/dev/a / ext4 rw 0 0\nfiler:/x /lab\\040home nfs4 rw 0 0\n")
    assert locate("/lab home/me/w.db").network_filesystem(Path("mounts")) == "nfs4"
    assert locate("/lab/w.db").network_filesystem(Path("mounts")) is None
