"""A merge loses nothing, and carries later edits."""

import pytest

import worldlab
from tests.support.data import ask
from tests.support.tracking import track

LAPTOP = "laptop.db"
RESULTS = "SELECT metric, value FROM v_results ORDER BY 1"


def resume(run_id, db, **results):
    with worldlab.track(resume=run_id, db=db) as run:
        for metric, value in results.items():
            run.result(metric, value)


@pytest.fixture
def shared(db, cli):
    """A finished run that both the lab's database and a laptop's have."""
    run_id = track(seed=0, results={"first": 1})
    cli("db", "merge", db, "--db", LAPTOP)
    return run_id


@pytest.mark.slow
def test_a_run_that_went_on_in_both_is_reported_and_both_copies_are_kept(db, cli, shared):
    resume(shared, db, here=2)
    resume(shared, LAPTOP, there=3)
    resume(shared, LAPTOP, again=4)
    for _ in range(2):
        assert f"Conflict: run {shared[:8]}" in cli("db", "merge", LAPTOP).err
    assert ask(db, RESULTS) == [("first", 1), ("here", 2)]
    ((aside,),) = ask(db, "SELECT run_id FROM v_runs WHERE archived")
    cli("archive", "--undo", aside)
    resume(shared, LAPTOP, later=5)
    cli("db", "merge", LAPTOP)
    assert ask(db, RESULTS) == [("again", 4), ("first", 1), ("here", 2), ("later", 5), ("there", 3)]


@pytest.mark.slow
def test_the_later_edit_wins_in_either_direction(db, cli, shared):
    def both(query):
        cli("db", "merge", LAPTOP)
        cli("db", "merge", db, "--db", LAPTOP)
        assert ask(db, query) == ask(LAPTOP, query)
        return ask(db, query)

    cli("archive", shared, "--db", LAPTOP)
    assert both(RESULTS) == []
    cli("archive", shared, "--undo")
    assert both(RESULTS) == [("first", 1)]

    for where, text in ((db, "earlier"), (LAPTOP, "later")):
        with worldlab.track(resume=shared, db=where, notes=text) as run:
            run.tag(text, verdict=text)
            run.artifact(text.encode(), "plot")
            run.budget(reads=text)
    resume(shared, db, second=2)
    assert both("SELECT notes, reads FROM v_runs, v_budgets") == [("later", "later")]
    assert both("SELECT value FROM v_tags ORDER BY name") == [("",), ("",), ("later",)]
    assert both("SELECT count(*) FROM v_attempts") == [(4,)]
    assert both(RESULTS) == [("first", 1), ("second", 2)]
    assert worldlab.open().artifact(shared, "plot") == b"later"


@pytest.mark.slow
def test_a_queued_run_that_ended_in_both_keeps_both_endings(db, cli, tmp_path):
    cli("submit", "toy", "--set=act=fails once", f"--set=folder={tmp_path}")
    cli("db", "backup", LAPTOP)
    cli("worker", "--until-empty", status=1)
    cli("worker", "--until-empty", "--db", LAPTOP)
    assert "The target's copy is kept whole" in cli("db", "merge", LAPTOP).err
    found = ask(db, "SELECT status, archived FROM v_runs ORDER BY archived")
    assert (found, ask(db, RESULTS)) == ([("succeeded", 0), ("failed", 1)], [("total", 6)])
    assert "Conflict" not in cli("db", "merge", LAPTOP).err
    cli("db", "check")
