"""A populated database of each released schema opens, whole, and can be written to."""

import gzip
import json
import math
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import MetaData, create_engine, insert, select, text

import worldlab
from tests.support.data import ask
from tests.support.tracking import track
from worldlab.core.contract import score_names
from worldlab.core.experiments import registry
from worldlab.core.settings.config import validate
from worldlab.db.engine import migrate
from worldlab.db.files import datasets
from worldlab.db.read import lookup, search
from worldlab.db.schema import true_seed

pytestmark = pytest.mark.no_schema

RELEASED = sorted(Path(__file__).parent.glob("released/*.db.gz"))


def copy_into_postgresql(file, db, revision, monkeypatch):
    """The same rows, in the schema that that release made on PostgreSQL."""
    with monkeypatch.context() as patched:
        patched.setattr(migrate, "HEAD", revision)
        database = migrate.open_database(db, create=True)
    tables = MetaData()
    with (
        closing(database),
        database.write() as ours,
        create_engine(f"sqlite:///{file}").connect() as theirs,
    ):
        tables.reflect(theirs)
        for table in (each for each in tables.sorted_tables if each.name != migrate.VERSION_TABLE):
            for row in theirs.execute(select(table).order_by(*table.primary_key)).mappings():
                ours.execute(insert(table), row)
            if "id" in table.c:
                ours.execute(
                    text(f"SELECT setval('{table.name}_id_seq', max(id)) FROM {table.name}")
                )


def unpack(fixture, db, monkeypatch):
    """Put a fixture, whose name ends in its schema, at `db` and in then.db."""
    for file in ("then.db", *([] if "://" in db else [db])):
        Path(file).write_bytes(gzip.decompress((Path(__file__).parent / fixture).read_bytes()))
    if "://" in db:
        copy_into_postgresql("then.db", db, str(fixture).removesuffix(".db.gz")[-4:], monkeypatch)


def test_every_schema_before_the_one_in_the_making_has_its_fixture():
    released = [f"{number:04}.db.gz" for number in range(1, int(migrate.HEAD))]
    assert [file.name for file in RELEASED][: len(released)] == released


@pytest.mark.slow
def test_a_large_file_and_the_bin_of_schema_0004_open(cli, db, monkeypatch):
    unpack("released/0004.db.gz", db, monkeypatch)
    cli("db", "upgrade")
    with worldlab.open() as lab:
        assert lab.artifact(lab.runs("resumed").run_id[0], "large.pt") == bytes(33 << 20)
        lab.restore(where="study = binned")
        assert list(lab.runs("binned").status) == ["succeeded"]


@pytest.mark.parametrize("fixture", RELEASED, ids=lambda file: file.name)
@pytest.mark.slow
def test_a_released_database_keeps_its_answers_and_takes_new_runs(cli, db, fixture, monkeypatch):
    unpack(fixture, db, monkeypatch)
    cli("db", "upgrade")
    cli("db", "check")

    with closing(sqlite3.connect("then.db")) as then:
        for (view,) in then.execute(
            "SELECT name FROM sqlite_master WHERE type = 'view' AND name GLOB 'v_*'"
        ).fetchall():
            cursor = then.execute(f"SELECT * FROM {view}")
            columns, rows = ", ".join(column[0] for column in cursor.description), cursor.fetchall()
            now = ask(db, f"SELECT {columns} FROM {view}")
            assert sorted(map(rounded, now)) == sorted(map(rounded, rows)) != [], view

    assert "within_group_gap" in cli("table", "trial").out
    assert "succeeded" in cli("sql", "--named", "states").out
    cli("worker", "--until-empty")
    assert ask(db, "SELECT count(*) FROM v_runs WHERE status = 'queued'") == [(0,)]

    # A script's next seed joins the stored ones.
    stored = "SELECT config, seed, dataset, synthetic, ignored, config_hash FROM runs WHERE tracked"
    for config, seed, dataset, synthetic, ignored, config_hash in ask(db, stored):
        same = {"dataset": dataset, "synthetic": synthetic, "ignore": json.loads(ignored or "[]")}
        track("again", json.loads(config), true_seed(seed), options=same)
        assert worldlab.open().runs("again").config_hash[0] == config_hash


@pytest.mark.parametrize("fixture", RELEASED, ids=lambda file: file.name)
@pytest.mark.slow
def test_a_released_file_is_merged_untouched_and_its_runs_are_found_by_their_numbers(
    cli, db, fixture
):
    Path("then.db").write_bytes(before := gzip.decompress(fixture.read_bytes()))
    cli("db", "merge", "then.db")
    assert Path("then.db").read_bytes() == before
    with closing(migrate.open_database(db)) as database, database.read() as connection:
        for run in lookup.list_runs(connection, search.ids(connection, search.Search(), None)):
            expected = {
                score_names.of_result(row): row["value"]
                for row in lookup.results(connection, run["id"])
                if not row["axis"]
            }
            for row in lookup.view(connection, "v_curve_summary", run_id=run["run_id"]):
                expected |= {
                    score_names.of_curve(k, row["name"], row["method"]): row[k]
                    for k in score_names.OF_CURVES
                }
            finite = [
                {k: v for k, v in each.items() if v is not None and math.isfinite(v)}
                for each in (run["summary"], expected)
            ]
            assert run["summary"].keys() == expected.keys() and finite[0] == finite[1]
    assert len(worldlab.open().runs("trial", where="gap:cross-sensor > 0")) > 0


def test_an_upgrade_leaves_the_labs_roles_able_to_work(cli, postgres, monkeypatch):
    db = postgres.new_database()
    with monkeypatch.context() as patched:
        patched.setattr(migrate, "HEAD", "0001")
        migrate.open_database(db, create=True).close()
    with psycopg.connect(db, autocommit=True) as connection:
        connection.execute("""CREATE ROLE "old %" LOGIN PASSWORD 'w';
            GRANT ALL ON ALL TABLES IN SCHEMA public TO "old %";
            GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO "old %" """)
    cli("db", "upgrade", "--db", db)
    theirs = "postgresql://old%20%25:w@" + db.partition("@")[2]
    with worldlab.track("s", tags="t", db=theirs) as run:
        run.result("x", 1)
    assert ask(
        theirs, "SELECT v_tags.name, status, value FROM v_tags JOIN v_runs USING (run_id)"
    ) == [("t", "succeeded", "")]


def rounded(row):
    return [f"{value:.9g}" if isinstance(value, float) else repr(value) for value in row]


def test_results_that_a_release_wrongly_hid_come_back(cli, db, monkeypatch):
    """Release 356b2c5 made it: a baseline, another method, a rerun of that, and then a video."""
    unpack("hidden-by-0002.db.gz", db, monkeypatch)
    with closing(sqlite3.connect("then.db")) as then:
        assert then.execute("SELECT * FROM v_results").fetchall() == []
    cli("db", "upgrade")
    found = ask(db, "SELECT method, value FROM v_results ORDER BY 1")
    assert found == [("baseline", 1), ("mine", 3)]
    assert ask(db, "SELECT unit FROM v_unit_results") == [("u",)]

    # The baseline's run had been resumed, and its curve goes on from where that ended.
    ((run_id,),) = ask(db, "SELECT run_id FROM v_runs WHERE attempts = 2")
    with worldlab.track(resume=run_id) as run:
        run.log({"x": 3})
    assert ask(db, "SELECT step, value FROM v_curves ORDER BY 1") == [(0, 1), (1, 2), (2, 3)]
    assert ask(db, "SELECT attempt FROM v_attempts WHERE attempt > 1 ORDER BY 1") == [(2,), (3,)]


@pytest.fixture
def unstated(cli, db, monkeypatch):
    """Both releases queued `fusion` in it, and that of schema 0002 tracked and resumed a run."""
    unpack("unstated-0003.db.gz", db, monkeypatch)
    cli("db", "upgrade")
    with worldlab.open() as lab:
        yield lab


@pytest.mark.slow
def test_queued_runs_keep_the_defaults_that_they_were_queued_with(cli, unstated):
    fusions = unstated.runs(experiment="fusion", where="executor.shared_ode.activation = relu")
    assert fusions.set_index("study").frozen.to_dict() == {
        "step": "shared-step",
        "ode": "shared-ode",
    }
    assert len(unstated.runs(where="shared_ode.learning_rate = 6e-3 and activation = null")) == 2
    for name, stored in ask(None, "SELECT experiment, config FROM runs WHERE NOT tracked"):
        config = validate(registry.load(name).config, json.loads(stored))
        assert config.model_dump(mode="json") == json.loads(stored)
    cli("worker", "--until-empty")
    assert set(unstated.runs().status) == {"succeeded"}


def test_a_dataset_whose_fingerprint_heeded_letter_case_is_found_by_its_runs(db, unstated):
    with closing(migrate.open_database(db)) as database, database.read() as connection:
        stored = {each["name"]: each["fingerprint"] for each in datasets.current(connection)}
        assert {name: datasets.load(connection, name).fingerprint() for name in stored} == stored
    assert stored["cased"] == stored["caseless"] != stored["things"]
    assert ask(db, "SELECT dataset_fingerprint FROM runs WHERE study = 'cased'") == [
        (stored["cased"],)
    ]


@pytest.mark.parametrize("into_the_earlier", [True, False])
@pytest.mark.slow
def test_undated_edits_follow_the_copy_that_went_further(cli, db, unstated, into_the_earlier):
    earlier = Path(__file__).with_name("earlier-0002.db.gz")
    Path("earlier.db").write_bytes(gzip.decompress(earlier.read_bytes()))
    cli("db", "upgrade", "--db=earlier.db")
    source, target = (db, "earlier.db") if into_the_earlier else ("earlier.db", db)
    assert "Conflict" not in cli("db", "merge", source, "--db", target).err
    about = "v_runs JOIN v_tags USING (run_id) JOIN v_budgets USING (run_id)"
    assert ask(target, f"SELECT notes, value, reads FROM {about}") == [("later",) * 3]
    with worldlab.open(target) as lab:
        assert lab.artifact(lab.runs("s").run_id[0], "plot") == b"later"


@pytest.mark.slow
def test_a_result_on_data_that_its_model_may_have_seen_is_marked_and_wins_nothing(
    cli, db, monkeypatch
):
    """Release a2c73fc made it: two models that came trained, one trained in its run, and so on."""
    unpack("seen-0003.db.gz", db, monkeypatch)
    cli("db", "upgrade")
    numbers = "SELECT run_id, method, metric, condition, value FROM v_results"
    with closing(sqlite3.connect("then.db")) as then:
        assert sorted(map(rounded, ask(db, numbers))) == sorted(map(rounded, then.execute(numbers)))
    for view in ("v_results", "v_unit_results"):
        marked = f"SELECT DISTINCT method FROM {view} WHERE population LIKE '%possibly seen%'"
        assert {each.partition("/")[0] for (each,) in ask(db, marked)} == {"came", "also"}

    table = worldlab.open().table("s", "nmse", where="condition =")
    assert "(n=1, possibly seen in training)" in table.to_markdown()
    assert list(table.frame.query("best").method) == ["linear"]
    claims = json.loads(cli("claims", "s", "--format=json").out)
    assert {each["verdict"] for each in claims} == {"lacks evidence"}
    assert "holds          fresh beats no-change" in cli("claims", "fresh").out
    assert "It needs permanence protocol 1; this is 2" in cli("worker", "--until-empty").err
    assert ask(db, "SELECT status FROM v_runs WHERE study = 'queued'") == [("queued",)]


def test_the_upgrade_says_what_came_back_and_what_no_longer_counts(cli, db, monkeypatch):
    """In it are a trial of edited code, two names, a plain rerun, and `raise SystemExit(1)`."""
    unpack("replaced-0003.db.gz", db, monkeypatch)
    stored = "SELECT run, value FROM results ORDER BY 1"
    with closing(sqlite3.connect("then.db")) as then:
        before = then.execute(stored).fetchall()
    said = cli("db", "upgrade").err
    assert ask(db, stored) == before
    assert re.findall(r"(Back in sight|No longer counted) in (\w+): 1 run", said) == [
        ("Back in sight", "edited"),
        ("Back in sight", "named"),
        ("No longer counted", "endings"),
    ]
    means = "SELECT study, n_seeds, n_unfinished, mean FROM v_seed_summary ORDER BY 1, 4"
    assert [(*row[:3], round(row[3], 6)) for row in ask(db, means)] == [
        *[("edited", 3, 0, 1.1), ("edited", 1, 0, 20), ("endings", 2, 1, 0.6)],
        *[("folders", 3, 0, 1.1), ("named", 1, 0, 3.1), ("named", 1, 0, 11.1)],
        ("rerun", 1, 0, 0.1),
    ]
    cli(*re.search(r"`worldlab (edit --where .*?)`", said)[1].split())
    assert ask(db, "SELECT n_seeds FROM v_seed_summary WHERE study = 'endings'") == [(3,)]
