"""A curve's outline says what its points say, however they were stored."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import worldlab
from tests.support.data import ask, result, store
from worldlab import CurvePoint
from worldlab.core.numerics import outline

VALUES = st.integers(-1000, 1000).map(float) | st.sampled_from([math.nan, math.inf, -math.inf])


def buckets(stored):
    return np.frombuffer(stored, outline.DTYPE)


def check(stored, steps, values):
    """Each bucket against NumPy on the points in its range."""
    steps, values, found = np.array(steps), np.array(values, dtype=float), buckets(stored)
    assert found["size"].sum() == len(steps) and len(found) <= outline.MOST_BUCKETS
    for each in found:
        inside = values[(each["first"] <= steps) & (steps <= each["last"])]
        finite = inside[np.isfinite(inside)]
        assert each["size"] == len(inside)
        assert (each["low"], each["high"]) == (
            finite.min(initial=np.inf),
            finite.max(initial=-np.inf),
        )
        if len(finite) == len(inside):
            assert each["total"] == pytest.approx(inside.sum())
        else:
            assert not np.isfinite(each["total"])


@given(st.dictionaries(st.integers(0, 3000) | st.integers(0, 2**63 - 1), VALUES), st.integers(1, 9))
def test_points_give_the_same_buckets_whole_or_in_batches(points, size):
    steps = sorted(points)
    values, stored = [points[step] for step in steps], b""
    for start in range(0, len(steps), size):
        part = slice(start, start + size)
        stored = outline.extended(stored, steps[part], values[part], steps[part])
    check(stored, steps, values)
    whole = outline.extended(b"", steps, values, steps)
    for column in ("first", "last", "logged_at"):
        assert buckets(stored)[column].tolist() == buckets(whole)[column].tolist()


def stored_outline(db):
    ((stored,),) = ask(db, "SELECT outline FROM curves WHERE name = 'long'")
    points = ask(db, "SELECT step, value FROM v_curves WHERE name = 'long' ORDER BY 1")
    check(bytes(stored), *zip(*points, strict=True))
    return buckets(bytes(stored))


@pytest.mark.slow
def test_an_outline_follows_batches_rewrites_and_a_resumed_run(db, cli):
    with worldlab.track("s") as run:
        for end, step in enumerate(range(3000), 1):
            run.log({"long": step % 17} | ({"short": 1} if step < 512 else {}), step)
            if end in (1000, 1010, 2990):
                run.flush()
    assert stored_outline(db)["high"].max() == 16
    assert ask(db, "SELECT outline FROM curves WHERE name = 'short'") == [(None,)]
    with worldlab.track(resume=run.id) as run:
        run.log({"long": 99}, 2000)
    assert stored_outline(db)[-1][["last", "high"]].tolist() == (2000, 99)
    cli("db", "backup", "copy.db")
    assert stored_outline("copy.db").tobytes() == stored_outline(db).tobytes()


def test_a_workers_long_curve_has_an_outline(db, database):
    store(database, [result(1)], points=[CurvePoint("m", "long", s, s) for s in range(2000)])
    assert stored_outline(db)["total"].sum() == 1999 * 1000
