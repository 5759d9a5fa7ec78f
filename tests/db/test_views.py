import itertools
import math
import statistics

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sqlalchemy import update

from tests.support.data import ask, result, store
from worldlab import CurvePoint, InputError
from worldlab.core.contract.budget import Budget
from worldlab.db import schema
from worldlab.db.files import blobs
from worldlab.db.read import lookup

SUMMARY = "SELECT n_seeds, n_failed, n_nonfinite, mean, std, min, max FROM v_seed_summary"
STUDIES = map(str, itertools.count())


@given(st.lists(st.floats(-1e300, 1e300, allow_subnormal=False), min_size=2, max_size=5))
@example([1e9 + 1, 1e9 + 2, 1e9 + 4])
@example([0.1, 0.2, 1e200])
@example([0.0, 1e-200, 1.0])
@example([0.1, 0.1, 0.1])
@pytest.mark.slow
def test_the_summary_matches_exact_arithmetic(database, db, values):
    study = next(STUDIES)
    for seed, value in enumerate(values):
        store(database, [result(value)], seed, study)
    ((n, _, _, mean, std, low, high),) = ask(db, f"{SUMMARY} WHERE study = '{study}'")
    assert (n, low, high) == (len(values), min(values), max(values))
    assert mean == pytest.approx(statistics.mean(values), abs=1e-14 * max(map(abs, values)))
    assert std == pytest.approx(statistics.stdev(values), rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("bad", "low", "high"), [(math.nan, 0.5, 0.5), (math.inf, 0.5, None), (-math.inf, None, 0.5)]
)
def test_a_diverged_seed_is_counted_and_never_averaged_away(database, db, bad, low, high):
    store(database, [result(0.5)], 0)
    store(database, [result(bad)], 1)
    assert ask(db, SUMMARY) == [(2, 0, 1, None, None, low, high)]
    assert ask(db, "SELECT value, nonfinite FROM v_results WHERE seed = 1") == [(None, str(bad))]
    assert ask(db, "SELECT * FROM v_results WHERE value < 0.1") == []


def test_a_failed_seed_is_counted_until_it_succeeds(database, db):
    store(database, [result(1.0)], 0)
    store(database, [], 1, status="failed")
    store(database, [], 1, status="lost")
    store(database, [], 2, status="failed", config={"other": 1})
    assert ask(db, SUMMARY) == [(1, 1, 0, 1.0, None, 1.0, 1.0)]
    store(database, [result(3.0)], 1)
    assert ask(db, SUMMARY) == [(2, 0, 0, 2.0, pytest.approx(2**0.5), 1.0, 3.0)]


def test_only_the_latest_success_counts_until_it_is_archived(database, db):
    store(database, [result(1.0), result(1.0, unit="u")])
    later = store(database, [result(2.0), result(2.0, unit="u")])
    store(database, [], status="failed")
    store(database, [result(9.0)], study="elsewhere")
    counted = " UNION ALL ".join(
        f"SELECT value FROM {v} WHERE study = 's'" for v in ("v_results", "v_unit_results")
    )
    assert ask(db, counted) == [(2.0,), (2.0,)]
    assert ask(db, "SELECT count(*) FROM v_runs WHERE superseded") == [(1,)]
    with database.write() as connection:
        connection.execute(update(schema.runs).filter_by(id=later.id).values(archived=True))
    assert ask(db, counted) == [(1.0,), (1.0,)]


def test_runs_without_a_seed_each_count_once(database, db):
    for value, status in [(1.0, "succeeded"), (3.0, "succeeded"), (0, "failed")]:
        store(database, [result(value)], status=status)
    with database.write() as connection:
        connection.execute(update(schema.runs).values(seed=None))
    assert ask(db, SUMMARY)[0][:4] == (2, 1, 0, 2.0)


def test_levels_populations_and_oracles_are_kept_apart(database, db):
    on_axis = [result(1.0), result(2.0, axis="horizon", level=0.0)]
    store(database, on_axis, 0)
    store(database, [result(3.0, population="q")], 1)
    store(database, [result(4.0)], 2, budgets=[Budget("m", {"truth"}, oracle=True)])
    assert ask(db, "SELECT level, population, oracle, mean FROM v_seed_summary ORDER BY mean") == [
        (None, "p", 0, 1.0),
        (0.0, "p", 0, 2.0),
        (None, "q", 0, 3.0),
        (None, "p", 1, 4.0),
    ]


def test_parameters_sort_as_numbers_and_keep_their_text(database, db):
    store(
        database,
        [],
        config={"a": 2, "b": 10, "optim": {"lr": 1e-5}, "d": 0.001, "id": "007", "big": 2**70 + 1},
    )
    found = ask(
        db, "SELECT name, value_text FROM v_params WHERE value_number < 99 ORDER BY value_number"
    )
    assert found == [("optim.lr", "1e-05"), ("d", "0.001"), ("a", "2"), ("b", "10")]
    assert ask(db, "SELECT value_text, value_number FROM v_params WHERE name = 'id'") == [
        ("007", None)
    ]
    assert ask(db, "SELECT value_text FROM v_params WHERE name = 'big'") == [(str(2**70 + 1),)]


def test_the_last_write_of_a_step_wins(database, db):
    points = [
        CurvePoint("m", "loss", step, value)
        for step, value in [(1, 3.0), (1, math.nan), (2**62, 1.0)]
    ]
    store(database, [], points=points)
    assert ask(db, "SELECT step, value, nonfinite FROM v_curves ORDER BY step") == [
        (1, None, "nan"),
        (2**62, 1.0, None),
    ]


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=100))
@example("a_b&c%'; --")
@pytest.mark.slow
def test_any_name_comes_back_exactly(database, name):
    run = store(database, [result(0.1, method=name, metric=name, condition=name, unit=name)])
    with database.read() as connection:
        (row,) = lookup.view(connection, "v_unit_results", run_id=run.run_id, unit=name)
    assert (row["method"], row["metric"], row["condition"]) == (name, name, name)


def test_a_blob_is_stored_once_in_chunks_and_checked_when_read(database, db):
    data = bytes(range(256)) * 20_000
    with database.write() as connection:
        sha256 = blobs.put(connection, data)
        assert blobs.put(connection, data) == sha256
        assert blobs.get(connection, sha256) == data
        connection.execute(update(schema.blob_chunks).filter_by(position=1).values(data=b"rot"))
        with pytest.raises(InputError, match="damaged"):
            blobs.get(connection, sha256)
    assert ask(db, "SELECT count(*) FROM blob_chunks") == [(2,)]
