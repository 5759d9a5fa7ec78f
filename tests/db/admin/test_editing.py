"""Editing and deleting runs, and freeing their files."""

import io
import threading
from contextlib import closing

import pytest

import worldlab
from tests.support.app import Page
from tests.support.data import ask
from tests.support.tracking import seeds, track
from worldlab import InputError
from worldlab.db import schema
from worldlab.db.engine.migrate import open_database
from worldlab.db.files import blobs, garbage
from worldlab.db.queue import lifecycle
from worldlab.runners.tracking.watching import endings


def with_everything(study="s", **options):
    with worldlab.track(study, {"lr": 1}, tags=["old", "kept"], capture=False, **options) as run:
        run.log({"x": 1, "picture": worldlab.Image([[0.5]])})
        run.result("y", 2)
        run.budget(reads=["audio"])
        run.artifact(b"first", "last.pt", step=1)
        run._session.add(usage={1.0: {"cpu_percent": 50.0}})
    return run.id


@pytest.mark.slow
def test_runs_are_edited_by_id_frame_or_filter(db, cli):
    first, second, _ = seeds([1, 2, 6], {"lr": 1})
    lab = worldlab.open()
    assert lab.edit(first[:8], name="a", notes="why", add_tags={"gpu": "a100", "old": ""}) == 1
    assert lab.edit(lab.runs(where="seed = 7"), name="none of them") == 0
    assert lab.edit([first, second], where="seed > 0", name="b") == 1
    assert lab.edit("seed >= 0 and lr = 1", remove_tags="absent") == 3
    cli("edit", first, "--remove-tag", "old", "--notes", "", "--add-tag", "k=v")
    assert "Edited 2 runs." in cli("edit", "--where", "seed < 2", "--study", "t").err
    rows = ask(db, "SELECT study, name, notes FROM v_runs ORDER BY seed")
    assert rows == [("t", "a", None), ("t", "b", None), ("s", None, None)]
    assert lab.runs(where="name = a").tags[0] == {"gpu": "a100", "k": "v"}
    assert lab.table("t").frame[["value", "n"]].values.tolist() == [[1.5, 2]]
    assert ask(db, "SELECT name, n_runs FROM studies ORDER BY 1") == [("s", 1), ("t", 2)]
    for nothing_chosen in ({}, {"where": " "}):
        with pytest.raises(InputError, match="Name some runs"):
            lab.delete(**nothing_chosen)
    assert "Say what to change" in cli("edit", first, status=2).err


def test_a_move_or_a_deletion_says_when_it_changes_what_counts(db, cli):
    seeds([1])
    (other,) = seeds([3], study="t", method="another")
    assert cli("edit", other, "--study", "s").err == "Edited 1 run.\n"
    assert "count again" not in cli("delete", other, "--yes").err
    (later,) = seeds([5], study="t")
    assert "now replaces results of 1 run." in cli("edit", later, "--study", "s").err
    assert "Unknown study" in cli("runs", "--study", "t", status=2).err
    assert "1 earlier run may then count again" in cli("delete", later, "--yes").err
    assert ask(db, "SELECT value FROM v_results") == [(1,)]


@pytest.mark.slow
def test_deleting_shows_what_will_go_asks_and_leaves_no_row(db, cli, monkeypatch):
    with_everything()
    kept = track("other", results={"z": 1}, options={"capture": False})
    for answer in ("n\n", ""):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        said = cli("delete", "--study", "s", status=1).err
        assert "1 run (1 of s), with 1 result, 1 curve and 2 files" in said
    assert len(worldlab.open().delete(where="study = s", dry_run=True)) == 1
    assert len(ask(db, "SELECT 1 FROM v_runs")) == 2
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    cli("delete", "--where", "lr = 1")
    assert ask(db, "SELECT run_id FROM v_runs") == [(kept,)]
    assert "Freed 0 files" in cli("db", "gc").err
    assert "Deleted 1 run for good" in cli("empty-bin", "--yes").err
    assert "Freed 2 files" in cli("db", "gc").err
    filled = {name for name in schema.metadata.tables if ask(db, f"SELECT 1 FROM {name}")}
    assert filled == {"runs", "studies", "results", "scores", "deleted_runs"}
    cli("db", "check")


def test_a_run_that_runs_or_that_another_builds_on_is_not_deleted(db, cli):
    cli("submit", "fusion", "--preset", "quick", "--seeds", "0")
    lab = worldlab.open()
    with pytest.raises(InputError, match="builds on run"):
        lab.delete(where="experiment = action-order")
    with worldlab.track("s") as run:
        run.flush()
        assert "is running" in cli("delete", run.id, "--yes", status=2).err
    lab.delete(where="study = fusion")
    assert lab.runs().run_id.tolist() == [run.id]


@pytest.mark.slow
def test_a_late_script_or_worker_does_not_bring_a_deleted_run_back(db, database, cli):
    run = worldlab.track("s")
    run.flush()
    cli("cancel", run.id)
    cli("delete", run.id, "--yes")
    cli("empty-bin", "--yes")
    with pytest.warns(UserWarning, match="has been deleted|was cancelled") as caught:
        run.finish()
    assert "has been deleted" in str(caught[-1].message)
    assert ask(db, "SELECT 1 FROM v_runs") == []

    attempts = []
    for study in "ab":  # SQLite gives the second the row id of the first
        cli("submit", "probe", "--preset", "quick", "--seeds", "0", "--study", study)
        with database.write() as connection:
            attempts.append(lifecycle.claim(connection, 60))
        if study == "a":
            cli("cancel", "--study", "a")
            cli("delete", "--study", "a", "--yes")
            cli("empty-bin", "--yes")
    with database.write() as connection:
        assert [lifecycle.renew(connection, each, 60, 0) for each in attempts] == [False, True]


@pytest.mark.slow
def test_merges_and_backups_carry_files_and_edits_and_undo_no_deletion(db, cli):
    edited, deleted = with_everything(), with_everything()
    cli("db", "backup", "laptop.db")
    lab, laptop = worldlab.open(), worldlab.open("laptop.db")
    for view in ("v_media", "v_usage", "v_artifacts", "v_curves"):
        ours, theirs = (sorted(ask(each, f"SELECT * FROM {view}")) for each in (db, "laptop.db"))
        assert len(ours) == 2 and ours == theirs
    lab.edit(edited, name="early", add_tags="ours")
    laptop.edit(edited, name="late", study="t", remove_tags="old")
    with worldlab.track(resume=edited, db="laptop.db", capture=False) as run:
        run.log({"x": 2, "picture": worldlab.Image([[1.0]])}, 1)
        run.artifact(b"second", "last.pt", step=2)
    lab.delete(deleted)
    cli("empty-bin", deleted, "--yes")
    assert "Left out 1 run that had been deleted here." in cli("db", "merge", "laptop.db").err
    assert "kept here" in cli("db", "merge", db, "--db", "laptop.db").err
    for each in (lab, laptop):
        found = each.runs("t")[["name", "tags"]].values.tolist()
        assert found == [["late", {"kept": "", "ours": ""}]]
        assert each.sql(f"SELECT * FROM v_media WHERE run_id = '{edited}'").step.sum() == 1
        assert [each.artifact(edited, "last.pt", step=s) for s in (1, 2)] == [b"first", b"second"]
    assert "updated 0" in cli("db", "merge", "laptop.db").err
    cli("db", "backup", "restored.db")
    cli("db", "merge", "laptop.db", "--db", "restored.db")
    assert ask("restored.db", "SELECT run_id FROM v_runs") == [(edited,)]


@pytest.mark.slow
def test_gc_keeps_the_last_of_twenty_copies(db, cli, tmp_path):
    with worldlab.track("s", capture=False) as run:
        for epoch in range(20):
            run.artifact(bytes([epoch]) * 500_000, "last.pt")
            run.flush()
    assert "Would free 19 files, 9.5 MB." in cli("db", "gc", "--dry-run").err
    assert "Freed 19 files" in cli("db", "gc").err
    assert worldlab.open().artifact(run.id, "last.pt") == bytes([19]) * 500_000
    if "://" not in db:
        cli("db", "gc", "--shrink")
        assert (tmp_path / "lab.db").stat().st_size < 2_000_000


def test_gc_spares_a_file_that_a_writer_is_about_to_refer_to(db, database):
    run_id = track()
    with database.write() as connection:
        blobs.put(connection, b"unused so far")
    with closing(open_database(db, create=True)) as other:
        collecting = threading.Thread(target=garbage.collect, args=[other])
        with database.write() as connection:
            sha256 = blobs.put(connection, b"unused so far")
            collecting.start()
            collecting.join(0.5)  # on SQLite it waits for this transaction
            connection.execute(schema.artifacts.insert(), {"run": 1, "name": "a", "sha256": sha256})
        collecting.join()
    assert worldlab.open().artifact(run_id, "a") == b"unused so far"


@pytest.mark.slow
def test_the_runs_page_edits_and_deletes_unless_it_is_read_only(db):
    first, second, third = seeds([1, 2, 3])
    assert len(Page(f"runs?run={first}", writes=False).app.toggle) == 2
    page = Page(f"runs?run={first}&run={second}")
    page.widget("toggle", "Edit or delete the ticked runs").set_value(True)
    page.redraw().widget("text_input", "Name").set_value("*chosen*")
    page.widget("text_input", "Add tags").set_value("a, b=2")
    page.widget("button", "Save").click()
    assert page.redraw().table("rows")["name"].fillna("").tolist() == ["", "*chosen*", "*chosen*"]
    assert worldlab.open().runs(tag="b=2").run_id.tolist() == [second, first]

    page = Page("runs?where=seed<2")
    page.widget("toggle", "Edit or delete all that match").set_value(True)
    assert "This deletes 2 runs (2 of s), with 2 results" in page.redraw().text()
    assert page.widget("button", "Delete").disabled
    page.widget("checkbox", "Move them to the bin").check()
    page.redraw().widget("button", "Delete").click()
    page.redraw()
    assert ask(db, "SELECT run_id FROM v_runs") == [(third,)]
    assert worldlab.open().bin().run_id.tolist() == [second, first]


def end_unseen(value, **options):
    run = worldlab.track(capture=False, **options)
    run.result("y", value, replace=True)
    run.log({"x": value})
    run._end(endings.UNSEEN)
    return run.id


def counted(place=None):
    found = worldlab.open(place).table("s", ["y", "last(x)"]).frame
    return found[["n", "value"]].to_numpy().tolist()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*could not be seen")
def test_a_run_whose_ending_is_unknown_is_let_in_and_no_merge_undoes_it(db, cli):
    first, resumed = end_unseen(1, study="s", seed=0), end_unseen(3, study="s", seed=1)
    failed = track("t", status="failed")
    assert "is failed" in cli("edit", resumed, failed, "--status", "succeeded", status=2).err
    assert "only be set to 'succeeded'" in cli("edit", first, "--status", "lost", status=2).err
    assert ask(db, "SELECT 1 FROM v_results") == []
    worldlab.open().edit(resumed, status="succeeded")
    end_unseen(5, resume=resumed)
    assert counted() == [[1, 3]] * 2

    cli("db", "backup", "laptop.db")
    cli("edit", "--where", "status = unknown", "--status", "succeeded")
    assert "updated 0" in cli("db", "merge", "laptop.db").err
    assert "Conflict" not in cli("db", "merge", db, "--db", "laptop.db").err
    for place in (db, "laptop.db"):
        assert counted(place) == [[2, 3]] * 2
        assert ask(place, "SELECT DISTINCT status FROM v_attempts ORDER BY 1") == [
            ("failed",),
            ("succeeded",),
        ]


def test_a_name_that_makes_one_run_replace_another_is_remarked_on(db, cli):
    track(seed=0, results={"y": 1})
    later = track("t", seed=0, results={"y": 2}, options={"name": "gru"})
    assert cli("edit", later, "--study", "s").err == "Edited 1 run.\n"
    assert "now replaces results of 1 run" in cli("edit", later, "--name", "").err
