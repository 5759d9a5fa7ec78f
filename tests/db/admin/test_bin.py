"""A deleted run is out of sight everywhere, and whole, until the bin is emptied."""

import io
import json

import pytest
from sqlalchemy import update

import worldlab
from tests.db.admin.test_editing import with_everything
from tests.support.data import ask
from tests.support.tracking import seeds, track
from worldlab import InputError
from worldlab.db import schema, studies
from worldlab.db.queue import lifecycle
from worldlab.db.read import fields, lookup, overview
from worldlab.db.schema import runs


def in_sight(database, db):
    """What the views, and each reader of the tables behind them, say."""
    with database.read() as connection:
        named = (runs.c.owner, runs.c.experiment, schema.tags.c.name, schema.scores.c.name)
        return [
            *(sorted(ask(db, f"SELECT * FROM {view}"), key=repr) for view in schema.VIEWS),
            worldlab.open().runs().to_csv(),
            *(fields.distinct(connection, column) for column in named),
            *(reader(connection) for reader in (studies.names, lookup.experiments, lookup.methods)),
            lookup.of_study(connection, "s"),
            lookup.recent_configs(connection, "s", "tracked", 1),
            lifecycle.next_up(connection, 10),
            overview.progress(connection, 10),
            overview.failures(connection, 10),
            overview.latest_of_each(connection),
        ]


@pytest.mark.slow
def test_deleted_runs_are_as_if_they_had_never_been_and_come_back_whole(db, database, cli):
    seeds([1, 2], {"lr": 2})
    before, lab = in_sight(database, db), worldlab.open()
    first = with_everything()
    more = [first, with_everything("t"), *seeds([9], {"lr": 2}), track(status="failed")]
    cli("archive", more[1])
    cli("submit", "probe", "--preset", "quick", "--seeds", "0")
    more += lab.runs(status="queued").run_id.tolist()
    whole = in_sight(database, db)

    with pytest.warns(UserWarning, match="1 earlier run may then count again"):
        assert sorted(lab.delete(more)) == sorted(lab.bin().run_id) == sorted(more)
    assert "Freed 0 files" in cli("db", "gc").err
    assert in_sight(database, db) == before
    assert f"`worldlab restore {first[:8]}` brings" in cli("show", first, status=2).err
    with pytest.raises(InputError, match="is in the bin"):
        worldlab.track(resume=first)

    with pytest.warns(UserWarning, match="now replaces results of 1 run"):
        assert lab.restore(lab.bin()) == sorted(more)
    assert in_sight(database, db) == whole
    assert lab.artifact(first, "last.pt") == b"first"


@pytest.mark.slow
def test_restore_lists_the_bin_and_takes_ids_filters_or_the_last_deletion(db, database, cli):
    a, b, c, d = seeds([1, 2, 3, 4], {"lr": 1})
    assert "The bin is empty" in cli("restore").err
    cli("delete", a, b, c, "--yes")
    with database.write() as connection:
        connection.execute(update(runs).values(binned_at=runs.c.binned_at - 1))
    assert "`worldlab restore --last` undoes it" in cli("delete", d, "--yes").err
    assert a[:8] in cli("restore").out
    assert [r["run_id"] for r in json.loads(cli("restore", "--format", "json").out)] == [d, c, b, a]
    for chosen, back in (
        (["--study", "s", "--where", "lr = 1 and seed = 1"], {b}),
        (["--last"], {b, d}),
        ([a[:6]], {a, b, d}),
    ):
        assert "Restored 1 run." in cli("restore", *chosen).err
        assert set(worldlab.open().runs("s").run_id) == back
    assert "No id in the bin" in cli("restore", a, status=2).err
    assert "No run in the bin matches" in cli("restore", "--study", "t", status=2).err


def test_a_deleted_run_makes_no_key_ambiguous(db):
    kept, lab = track("s", {"x": 1}), worldlab.open()
    lab.delete(track("s", results={"x": 2}))
    assert lab.runs(where="x = 1").run_id.tolist() == [kept]
    assert lab.runs("s", where="x = 1").run_id.tolist() == [kept]


def test_an_open_page_notices_a_deletion_and_its_undoing(db, database):
    def standing():
        with database.read() as connection:
            own = overview.standing_of_studies(connection, ["s"], live=False)
            return overview.activity(connection), own, overview.standing_of_runs(connection, [1])

    (run_id, _), lab = seeds([1, 2]), worldlab.open()
    for change in (lab.delete, lab.restore):
        before = standing()
        change(run_id)
        assert all(old != new for old, new in zip(before, standing(), strict=True))


def test_the_queue_neither_runs_nor_reuses_a_deleted_run(db, database, cli):
    submit = ("submit", "fusion", "--preset", "quick", "--seeds", "0")
    cli(*submit)
    lab = worldlab.open()
    deleted = lab.delete("study = fusion")
    with database.write() as connection:
        assert lifecycle.claim(connection, 60) is None
        assert not lifecycle.outstanding(connection, lifecycle.Scope())
    cli(*submit)
    assert len(lab.runs()) == len(deleted) and not {*lab.runs().run_id} & {*deleted}

    assert "another builds on" in cli("empty-bin", "--where", "experiment = action-order").err
    assert "that the others build on" in cli("restore", "--where", "experiment = fusion").err
    with database.write() as connection:
        assert lifecycle.claim(connection, 60).run_id in deleted


def test_what_a_script_sends_to_a_deleted_run_is_kept_with_it(db, cli):
    run = worldlab.track("s", capture=False)
    run.flush()
    cli("cancel", run.id)
    cli("delete", run.id, "--yes")
    run.log({"x": 7})
    with pytest.warns(UserWarning, match="has been deleted|was cancelled") as caught:
        run.finish()
    assert any("`worldlab restore" in str(each.message) for each in caught)
    assert ask(db, "SELECT value FROM v_curves") == []
    cli("restore", run.id)
    assert ask(db, "SELECT value FROM v_curves") == [(7,)]


def test_gc_drops_what_is_over_30_days_old_and_emptying_asks(db, database, cli, monkeypatch):
    old, young = with_everything(), track()
    lab = worldlab.open()
    lab.delete([old, young])
    with database.write() as connection:
        for run_id, days in ((old, 30.1), (young, 29.9)):
            earlier = runs.c.binned_at - days * 86_400
            connection.execute(update(runs).filter_by(run_id=run_id).values(binned_at=earlier))
    assert "Would drop 1 run" in cli("db", "gc", "--dry-run").err
    assert len(lab.bin()) == 2
    assert "Dropped 1 run deleted over 30 days ago.\nFreed 2 files" in cli("db", "gc").err
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    assert "1 run for good" in cli("empty-bin", status=1).err
    for nothing in ("--study=", "--where= ", ""):
        cli("empty-bin", nothing, "--yes", status=2)
    assert lab.bin().run_id.tolist() == [young]
    assert ask(db, "SELECT run_id FROM deleted_runs") == [(old,)]


@pytest.mark.slow
def test_a_backup_holds_the_bin_and_a_merge_neither_deletes_nor_restores(db, database, cli):
    here, there, before = seeds([1, 2, 3])
    lab = worldlab.open()
    lab.delete(before)
    with database.write() as connection:
        connection.execute(update(runs).values(code="abc", source="a.csv"))
    cli("db", "backup", "laptop.db")
    laptop = worldlab.open("laptop.db")
    assert laptop.bin().equals(lab.bin())
    assert ask("laptop.db", "SELECT DISTINCT code, source FROM runs") == [("abc", "a.csv")]
    for run_id in (here, there):
        with worldlab.track(resume=run_id, db="laptop.db", capture=False) as run:
            run.result("later", 5)
    lab.delete(here)
    laptop.delete(there)
    laptop.edit(here, study="t")

    said = cli("db", "merge", "laptop.db").err
    assert f"kept here: {there[:8]}" in said and "Left 1 run in the bin here" in said
    assert lab.runs().run_id.tolist() == [there]
    assert ask(db, "SELECT name, n_runs FROM studies ORDER BY 1") == [("s", 1), ("t", 0)]
    lab.restore(here)
    assert ask(db, "SELECT run_id, study FROM v_results WHERE metric = 'later'") == [(here, "t")]


def test_a_merge_adds_no_run_that_builds_on_one_in_the_bin(db, cli):
    submit = ("submit", "fusion", "--preset", "quick", "--seeds", "0")
    cli(*submit)
    cli("db", "backup", "laptop.db")
    cli(*submit, "--force", "--db", "laptop.db")
    worldlab.open().delete("study = fusion")
    assert "builds on one that was deleted" in cli("db", "merge", "laptop.db").err
    assert worldlab.open().runs().empty
