"""Reruns and resumes: no result leaves the tables unless another of its kind replaces it."""

import time
from contextlib import suppress

import pytest

import worldlab
from tests.support.data import ask
from tests.support.tracking import seeds, track
from worldlab import InputError
from worldlab.db.write import tracked
from worldlab.db.write.changes import Changes

pytestmark = pytest.mark.both_databases

RESULTS = "SELECT method, metric, value FROM v_results ORDER BY 1, 2"
CURVE = "SELECT step, value FROM v_curves ORDER BY step"
ATTEMPTS = "SELECT attempt, status FROM v_attempts ORDER BY attempt"


def table(*metrics):
    found = worldlab.open().table("s", *metrics)
    return found.frame.set_index(["method", "metric"]).value.to_dict(), " ".join(found.notes)


@pytest.mark.slow
def test_a_rerun_replaces_only_what_it_measures_again_and_is_counted(db, cli):
    first = track(seed=0, method="baseline", results={"loss": 1, "acc": 2})
    track(seed=0, method="mine", results={"loss": 3})
    with worldlab.track("s", seed=0) as run:
        run.artifact(b"frames", "video.mp4")
    assert ask(db, RESULTS) == [
        ("baseline", "acc", 2),
        ("baseline", "loss", 1),
        ("mine", "loss", 3),
    ]
    assert "replaced" not in table()[1]

    track(seed=0, method="baseline", results={"loss": 4})
    track(seed=0, method="baseline", results={"acc": 7}, split="dev")
    track(seed=0, method="mine", results={"loss": 5}, status="failed")
    assert [row[2] for row in ask(db, RESULTS.replace("ORDER BY 1, 2", "ORDER BY 3"))] == [
        2,
        3,
        4,
        7,
    ]
    assert "the results of 1 run replaced by a rerun" in table("loss")[1]
    assert "partly superseded" in cli("show", first).out
    replaced = "SELECT mean, n_replaced FROM v_seed_summary ORDER BY mean"
    assert ask(db, replaced) == [(2, 0), (3, 0), (4, 1), (7, 0)]

    last = track(seed=0, method="baseline", results={"acc": 6})
    assert ask(db, "SELECT run_id, n_replaced FROM v_runs WHERE superseded AND n_replaced > 0") == [
        (first, 2)
    ]
    cli("archive", last)
    assert ("baseline", "acc", 2) in ask(db, RESULTS)


def test_curves_sweeps_and_units_are_each_replaced_whole(db):
    for value, size in ((1, 3), (2, 2)):
        with worldlab.track("s", seed=0) as run:
            run.log({"both": value, f"only {value}": value})
            for index in range(size):
                run.result("swept", value, axis="horizon", level=index)
                run.result("each", value, unit=index)
    assert ask(db, "SELECT value FROM v_results") == [(2,)] * 2
    assert ask(db, "SELECT value FROM v_unit_results") == [(2,)] * 2
    names = ["last(both)", "last(only 1)", "last(only 2)"]
    assert table(names)[0] == {("", n): v for n, v in zip(names, [2, 1, 2], strict=True)}
    assert ask(db, "SELECT name, last FROM v_curve_summary WHERE replaced") == [("both", 1)]


def test_resuming_to_add_a_tag_changes_nothing_else(db, monkeypatch, cli):
    with suppress(ZeroDivisionError), worldlab.track("s") as run:
        run.result("r", 1)
        _ = 1 / 0
    state = "SELECT status, error, duration_s, command FROM runs"
    before = ask(db, state)
    monkeypatch.setattr("sys.orig_argv", ["python", "label.py"])
    with worldlab.track(resume=run.id) as again:
        again.tag("diverged")
    assert ask(db, state) == before and ask(db, RESULTS) == []
    assert ask(db, "SELECT name FROM v_tags") == [("diverged",)]
    assert ask(db, ATTEMPTS) == [(1, "failed"), (2, "succeeded")]
    assert ask(db, "SELECT command FROM v_attempts WHERE attempt = 2") == [("python label.py",)]
    assert "Attempts" in cli("show", run.id).out

    worldlab.track(resume=run.id).finish("succeeded")
    assert ask(db, RESULTS) == [("", "r", 1)]


def test_a_tag_added_to_a_live_run_does_not_displace_its_script(db):
    with worldlab.track("s") as run:
        worldlab.track(resume=run.id, tags="watched").finish()
        assert ask(db, "SELECT status FROM v_runs") == [("running",)]
        run.result("r", 1)
    assert ask(db, RESULTS) == [("", "r", 1)]


def test_an_error_after_a_resume_takes_nothing_away_and_adds_nothing_until_a_success(db):
    run_id = track(seed=0, results={"r": 1}, curves={"x": [5, 4, 3]})
    metrics = ["r", "last(x)"]
    with suppress(ZeroDivisionError), worldlab.track(resume=run_id) as run:
        with pytest.raises(InputError, match="already 1"):
            run.result("r", 2)
        run.result("r", 2, replace=True)
        run.result("more", 7)
        run.log({"x": 9, "new": 1}, 1)
        run.flush()
        assert ask(db, RESULTS) == [("", "r", 1)]
        _ = 1 / 0
    values, notes = table(metrics)
    assert values == {("", "r"): 1, ("", "last(x)"): 3} and "and now failed" in notes
    assert ask(db, "SELECT n_seeds, n_failed FROM v_seed_summary") == [(1, 0)]
    with pytest.raises(InputError, match="Unknown metric"):
        table("last(new)")

    with worldlab.track(resume=run_id) as run:
        run.log({"x": 8})
    assert ask(db, RESULTS) == [("", "more", 7), ("", "r", 2)]
    assert table(metrics)[0] == {("", "r"): 2, ("", "last(x)"): 8}
    assert ask(db, ATTEMPTS) == [(1, "succeeded"), (2, "failed"), (3, "succeeded")]
    ((total, each),) = ask(
        db, "SELECT max(r.duration_s), sum(a.duration_s) FROM v_runs r, v_attempts a"
    )
    assert total == pytest.approx(each)


def test_a_curve_holds_the_history_that_led_to_its_end_and_the_rest_is_kept(db):
    run_id = track(curves={"loss": [100] * 10}, status="failed")
    with worldlab.track(resume=run_id) as run:
        for step in (2, 3, 4):
            run.log({"loss": 1}, step)
            run.flush()
    assert ask(db, CURVE) == [(0, 100), (1, 100), (2, 1), (3, 1), (4, 1)]
    assert table("last(loss)")[0] == {("", "last(loss)"): 1}
    abandoned = "SELECT attempt, step, value FROM v_abandoned_points ORDER BY step"
    assert ask(db, abandoned) == [(1, step, 100) for step in range(2, 10)]


@pytest.mark.parametrize("ends_later", [False, True])
def test_of_two_scripts_that_resume_at_once_the_later_writes_and_the_other_is_told(
    db, cli, ends_later, recwarn
):
    run_id = track(status="failed")
    first, second = worldlab.track(resume=run_id), worldlab.track(resume=run_id)
    second.result("r", 2)
    second.log({"x": 2}, 0)
    second.finish()
    first.result("r", 1)
    first.result("other", 1)
    first.log({"x": 1}, 0)
    if ends_later:
        first.flush()
    first.finish()
    assert any("resumed by another script" in str(each.message) for each in recwarn)
    assert (ask(db, RESULTS), ask(db, CURVE)) == ([("", "r", 2)], [(0, 2)])
    assert ask(db, "SELECT value FROM v_abandoned_points") == [(1,)]
    assert "other = 1.0" in cli("logs", run_id).out
    assert ask(db, ATTEMPTS) == [(1, "failed"), (2, "cancelled"), (3, "succeeded")]


def test_a_result_given_since_a_resume_is_not_replaced_unasked(db):
    first = worldlab.track("s")
    second = worldlab.track(resume=first.id)
    first.result("r", 1)
    first.finish()
    second.result("r", 2)
    with pytest.warns(UserWarning, match="did not take r = 2.0"):
        second.finish()
    assert ask(db, RESULTS) == [("", "r", 1)]


def test_what_an_earlier_attempt_spooled_elsewhere_arrives_late_and_fills_the_gap(db, database):
    run_id, said_at = track(curves={"x": [1, 1]}, status="failed"), time.time() - 1
    ((session,),) = ask(db, "SELECT worker_id FROM runs")
    with worldlab.track(resume=run_id) as run:
        run.log({"x": 2}, 4)
    late = Changes(points={("", "x"): dict.fromkeys(range(2, 7), 1.0)}, at=said_at)
    with database.write() as connection:
        tracked.store(connection, run_id, session, late, -1)
    assert ask(db, CURVE) == [(0, 1), (1, 1), (2, 1), (3, 1), (4, 2)]
    assert table("last(x)")[0] == {("", "last(x)"): 2}


def test_a_running_run_is_not_archived_unseen(db, cli):
    seeds([1.0])
    with worldlab.track("s") as run:
        run.flush()
        assert "is running" in cli("archive", "--study", "s", status=2).err
    assert ask(db, "SELECT count(*) FROM v_runs WHERE archived") == [(0,)]
