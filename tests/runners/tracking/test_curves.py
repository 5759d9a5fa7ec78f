"""A curve is the same wherever it is read, and no value that was logged to it is dropped unseen."""

import copy
import io
import math
import time

import pandas as pd
import pytest

import worldlab
from tests.support.data import ask
from tests.support.tracking import track
from worldlab.db.write import curves, tracked
from worldlab.db.write.changes import Changes

OFF_THE_CURVE = "SELECT reason, step, value FROM v_abandoned_points ORDER BY 1, 2, logged_at"


def everywhere(db, run_id):
    """The one curve of a study's one run, once all who read it are seen to agree."""
    with worldlab.open() as lab:
        values = [value for (value,) in ask(db, "SELECT value FROM v_curves ORDER BY step")]
        assert lab.curves(run_id).value.tolist() == lab.curves("s").value.tolist() == values
        ends = {"last(x)": values[-1], "min(x)": min(values), "max(x)": max(values)}
        assert lab.runs("s").iloc[0][list(ends)].to_dict() == ends
        assert lab.table("s", list(ends)).frame.set_index("metric").value.to_dict() == ends
        assert ask(db, "SELECT last, min, max FROM v_curve_summary") == [tuple(ends.values())]
    return values


def resume(run_id, points, status):
    run = worldlab.track(resume=run_id)
    for step, value in points:
        run.log({"x": value}, step)
    run.finish(status)


def deliver(database, run_id, session, *batches):
    for changes in batches:
        with database.write() as connection:
            tracked.store(connection, run_id, session, copy.deepcopy(changes), -1)


def batch(*points, status=None):
    changes = Changes(at=time.time())
    for step, value in points:
        changes.add_point(("", "x"), step, float(value), time.time())
    changes.end = status and {"status": status, "at": time.time(), "duration_s": 1}
    return changes


@pytest.mark.both_databases
@pytest.mark.filterwarnings("ignore:.*was cancelled")
@pytest.mark.parametrize("status", ["failed", "cancelled", "unknown", None])
def test_a_finished_curve_stands_until_another_attempt_succeeds(db, database, status):
    run_id = track(seed=0, curves={"x": [3, 2, 1]})
    run = worldlab.track(resume=run_id)
    sent = batch((0, 50), (1, 60), status=status)
    sent.add_point(("", "new"), 0, 7.0, time.time())
    deliver(database, run_id, run._session.spool.session, sent, sent)
    assert everywhere(db, run_id) == [3, 2, 1]
    assert sorted(ask(db, OFF_THE_CURVE)) == [("held", 0, 7), ("held", 0, 50), ("held", 1, 60)]
    assert worldlab.open().table("s", "at(x, 1)").frame.value.tolist() == [2]
    run.finish("failed")

    resume(run_id, [], "succeeded")
    assert ask(db, "SELECT value FROM v_curves ORDER BY 1") == [(7,), (50,), (60,)]
    assert ask(db, OFF_THE_CURVE) == [("abandoned", step, 3 - step) for step in range(3)]


@pytest.mark.parametrize(
    ("failed", "then", "expected"),
    [
        ([(3, 30), (4, 40)], [(4, 41)], [3, 2, 1, 30, 41]),  # pre-empted on its way
        ([(0, 50)], [(1, 60)], [50, 60]),  # begun again, and pre-empted
        ([(2, 20), (3, 30)], [], [3, 2, 20, 30]),  # it got further, and only its test failed
        ([(0, 50)], [(3, 0)], [3, 2, 1, 0]),  # a false start, and then on from the real end
        ([(0, 50)], [], [3, 2, 1]),  # a false start, and then only a test
    ],
)
def test_a_success_takes_a_failed_attempts_points_only_if_they_led_to_it(
    db, failed, then, expected
):
    run_id = track(seed=0, curves={"x": [3, 2, 1]})
    resume(run_id, failed, "failed")
    with worldlab.track(resume=run_id) as run:
        run.result("r", 1)
        for step, value in then:
            run.log({"x": value}, step)
    assert everywhere(db, run_id) == expected
    aside = ask(db, "SELECT value FROM v_abandoned_points WHERE reason = 'abandoned'")
    logged = [3, 2, 1, *(value for _, value in failed + then)]
    assert sorted(expected + [value for (value,) in aside]) == sorted(logged)


def test_letting_in_an_attempt_whose_ending_is_unknown_lets_in_its_curve(db, database):
    run_id = track(seed=0, curves={"x": [3, 2, 1]})
    run = worldlab.track(resume=run_id)
    run.result("r", 1)
    run.flush()
    deliver(database, run_id, run._session.spool.session, batch((0, 50), status="unknown"))
    worldlab.open().edit(run_id, status="succeeded")
    assert everywhere(db, run_id) == [50]
    run.finish()


@pytest.mark.filterwarnings("ignore:.*was resumed by another")
def test_what_a_failed_attempt_spooled_elsewhere_is_held_back_too(db, database):
    run_id = track(seed=0, curves={"x": [3, 2, 1]})
    second = worldlab.track(resume=run_id)
    second.log({"x": 50}, 0)
    second.flush()
    late = batch((1, 60), status="failed")
    late.at -= 1
    resume(run_id, [(2, 70)], "failed")
    deliver(database, run_id, second._session.spool.session, late)
    assert everywhere(db, run_id) == [3, 2, 1]
    with database.read() as connection:
        assert curves.values_so_far(connection, 1, "x") == [50, 60, 70]
    second.finish("failed")


@pytest.mark.parametrize("apart", ["not at all", "in the spool", "in the database"])
def test_values_of_one_step_are_all_kept_and_the_table_says_which_it_took(db, cli, apart):
    with worldlab.track("s", seed=0) as run:
        run.log({"x": 1.0}, 0)
        for value in (400, 300, 300, 200, 20):
            run.log({"x": value}, 5)
            if apart != "not at all":
                run.flush() if apart == "in the database" else run._session.spool_now()
    assert everywhere(db, run.id) == [1, 20]
    assert ask(db, OFF_THE_CURVE) == [("repeated", 5, value) for value in (400, 300, 300, 200)]
    with worldlab.open() as lab:
        for of in (run.id, "s"):
            found = lab.curves(of, repeats=True)
            assert found.value.tolist() == [1, 400, 300, 300, 200, 20]
            assert found.step.tolist() == [0, 5, 5, 5, 5, 5]
        assert "logged at one step, the last is used" in " ".join(lab.table("s", "last(x)").notes)


@pytest.mark.both_databases
def test_repeats_that_are_delivered_again_in_any_batches_alter_nothing(db, database):
    run = worldlab.track("s", seed=0)
    run.flush()
    files = [batch((5, 400), (5, math.nan)), batch((5, 200)), batch((5, 200), (5, 20))]
    together = Changes()
    for each in files:
        together.absorb(copy.deepcopy(each))
    deliver(database, run.id, run._session.spool.session, *files)
    for again in (*files, together, *together.pieces()):
        deliver(database, run.id, run._session.spool.session, again)
        assert ask(db, "SELECT value FROM v_curves") == [(20,)]
        assert [row[2] for row in ask(db, OFF_THE_CURVE)] == [400, None, 200, 200]
    run.finish()


@pytest.mark.both_databases
@pytest.mark.slow
def test_repeats_follow_their_points_through_resumes_and_merges(db, cli):
    def said():
        return "the last is used" in " ".join(worldlab.open().table("s", "last(x)").notes)

    with worldlab.track("s", seed=0) as run:
        run.log({"x": 1}, 0)
        run.log({"x": 1}, 0)
    assert not said()
    resume(run.id, [(1, 400), (1, 20)], "failed")
    assert not said() and worldlab.open().curves("s", repeats=True).value.tolist() == [1, 1]
    resume(run.id, [(2, 2)], "succeeded")
    track("another", options={"db": "other.db"})
    cli("db", "merge", db, "--db", "other.db")
    assert worldlab.open("other.db").curves("s", repeats=True).value.tolist() == [1, 1, 400, 20, 2]
    assert said()
    resume(run.id, [(1, 5)], "succeeded")
    assert not said() and worldlab.open().curves("s", repeats=True).value.tolist() == [1, 1, 5]
    assert ("abandoned", 1, 400) in ask(db, OFF_THE_CURVE)


@pytest.mark.slow
def test_a_cell_says_when_its_seeds_end_at_different_steps(db, cli):
    for config, ends in (("uneven", [1000, 1000, 100]), ("even", [500, 500])):
        for seed, end in enumerate(ends):
            with worldlab.track("s", {"kind": config}, seed=seed) as run:
                run.log({"return": 0}, 0)
                run.log({"return": end / 10}, end)
    asked = ("table", "s", "--metric", "last(return)")
    for form in ("table", "markdown", "latex"):
        assert cli(*asked, "--format", form).out.count("ending at steps 100 to 1,000") == 1
    for form, read in (("csv", pd.read_csv), ("json", pd.read_json)):
        cells = read(io.StringIO(cli(*asked, "--format", form).out)).set_index("kind")
        assert cells.loc["uneven", ["earliest_end", "latest_end"]].tolist() == [100, 1000]
        assert math.isnan(cells.loc["even", "latest_end"])
    assert "ending at steps 100" in worldlab.open().table("s", "last(return)")._repr_html_()
    assert "at(return, 100)" in cli(*asked).out
    assert "ending at" not in cli("table", "s", "--metric", "at(return, 100)").out
