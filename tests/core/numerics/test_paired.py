"""Intervals over units, against SciPy and against how often they hold the truth."""

import numpy as np
import pytest
import scipy

from worldlab.core.numerics.paired import Interval, of_mean, of_ratio


def test_with_units_of_one_size_the_interval_of_a_mean_is_students():
    values = np.random.default_rng(0).normal(size=7)
    found = of_mean(values, np.full(7, 30))
    expected = scipy.stats.ttest_1samp(values, 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(expected), rel=1e-4)


@pytest.mark.parametrize("true", [0.5, 1, 3])
def test_the_interval_of_a_ratio_holds_the_truth_95_times_in_100(true):
    rng, held = np.random.default_rng(0), []
    for _ in range(2000):
        hardness, sizes = rng.gamma(4, size=20), rng.integers(10, 40, size=20)
        above, below = hardness * rng.gamma(10, size=(2, 20))
        found = of_ratio(true * above, below, sizes)
        held.append(found.low < true < found.high)
    assert np.mean(held) == pytest.approx(0.95, abs=0.025)


def test_swapping_the_two_inverts_the_interval_and_a_tie_is_not_won_by_rounding():
    first, second = np.random.default_rng(0).gamma(4, size=(2, 9))
    one, other = of_ratio(first, second, np.ones(9)), of_ratio(second, first, np.ones(9))
    assert (one.low * other.high, one.high * other.low) == pytest.approx((1, 1))
    assert of_ratio(first * (1 - 1e-8), first, np.ones(9)).under(1) is False
    assert of_ratio(1e300 * first, first, np.ones(9)).under(1) is False
    assert of_ratio(0 * first, 0 * first, np.ones(9)) == Interval(1, 1)
    assert of_ratio(first, 0 * first, np.ones(9)).over(1e9)


def test_an_interval_that_straddles_a_mark_settles_nothing():
    assert [Interval(1, 2).under(mark) for mark in (0.5, 1.5, 2.5)] == [False, None, True]
    assert [Interval(1, 2).between(low, 3) for low in (0.5, 1.5, 2.5)] == [True, None, False]
