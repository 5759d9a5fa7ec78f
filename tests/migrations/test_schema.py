import multiprocessing
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Engine, event, inspect, text

from tests.support.data import ask
from worldlab import InputError
from worldlab.db.engine import migrate
from worldlab.db.engine.database import Database
from worldlab.db.engine.location import locate
from worldlab.db.engine.migrate import open_database
from worldlab.db.schema import metadata

pytestmark = pytest.mark.no_schema

RESULTS = (
    "run_id study experiment config_hash dataset synthetic seed method metric split condition axis "
    "level value nonfinite n population denominator oracle"
)
PUBLIC = {
    "v_runs": "run_id study experiment status seed config_hash dataset synthetic archived "
    "superseded owner host git_commit git_dirty attempts created_at duration_s error",
    "v_params": "run_id name value_text value_number",
    "v_budgets": "run_id method reads supervision oracle enforced train_units updates parameters",
    "v_results": RESULTS,
    "v_unit_results": f"{RESULTS} unit",
    "v_seed_summary": "study experiment config_hash dataset synthetic method metric split "
    "condition axis level population denominator oracle "
    "n_seeds n_failed n_nonfinite mean std min max",
    "v_curves": "run_id method name step value nonfinite",
}


def check_schema(db):
    with closing(open_database(db, create=True)) as database, database.read() as connection:
        context = MigrationContext.configure(
            connection, opts={"version_table": migrate.VERSION_TABLE}
        )
        differences = [(kind, part.name) for kind, part in compare_metadata(context, metadata)]
        assert differences == [("add_fk", "fk_curve_points_curve")] * ("://" in db)  # SQLite's only
        for view, columns in PUBLIC.items():
            assert set(columns.split()) <= set(
                connection.execute(text(f"SELECT * FROM {view}")).keys()
            )


def in_processes(count, work):
    processes = [multiprocessing.get_context("fork").Process(target=work) for _ in range(count)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(90)
    return [process.exitcode for process in processes]


def test_migrations_give_the_declared_tables_and_the_public_views(db):
    check_schema(db)
    config = Config()
    config.set_main_option("script_location", migrate.SCRIPTS)
    assert ScriptDirectory.from_config(config).get_heads() == [migrate.HEAD]


@pytest.mark.slow
def test_sixteen_processes_make_one_schema(db):
    assert in_processes(16, lambda: open_database(db, create=True)) == [0] * 16
    check_schema(db)


@pytest.mark.slow
def test_a_kill_during_creation_leaves_nothing_half_made(db):
    def die_at_the_last_view():
        @event.listens_for(Engine, "before_cursor_execute")
        def die(connection, cursor, statement, *rest):
            if "VIEW v_curves" in statement:
                os._exit(9)

        open_database(db, create=True)

    assert in_processes(1, die_at_the_last_view) == [9]
    check_schema(db)


def test_another_tools_alembic_version_is_left_alone(db):
    with closing(Database(locate(db))) as raw, raw.write() as connection:
        connection.execute(text("CREATE TABLE alembic_version AS SELECT 'theirs' AS version_num"))
    open_database(db, create=True).close()
    assert ask(db, "SELECT * FROM alembic_version") == [("theirs",)]


def test_another_programs_tables_are_refused_untouched(db):
    with closing(Database(locate(db))) as raw:
        with raw.write() as connection:
            connection.execute(text("CREATE TABLE runs (x integer)"))
        with pytest.raises(InputError, match=r"not a worldlab database.*\(runs\)"):
            open_database(db, create=True)
        assert inspect(raw.engine).get_table_names() == ["runs"]


def test_a_database_from_a_later_release_asks_for_a_newer_program(database, db):
    with database.write() as connection:
        connection.execute(text("UPDATE worldlab_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="upgrade the program"):
        open_database(db)


@pytest.mark.parametrize("name", ["plain.db", "a b?c#d%20.db"])
@pytest.mark.slow
def test_a_sqlite_file_has_the_name_given_and_is_in_wal_mode(name):
    open_database(name, create=True).close()
    assert Path(name).stat().st_size
    with closing(sqlite3.connect(name)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)
