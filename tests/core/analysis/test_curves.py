import numpy as np
import pandas as pd
import pytest
import scipy

from worldlab.core.analysis.curves import aligned, banded, reading, smoothed
from worldlab.core.basics.errors import InputError

STEPS, VALUES = np.array([0, 100, 400, 900, 1000]), np.array([8.0, 4, 1, 3, 5])


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("at(x, 100)", 4),
        ("at(x,200)", 3),
        ("at(x, 1k)", 5),
        ("at(x, 1e3)", 5),
        ("at(x, 0.001M)", 5),
        ("at(x, 1_001)", None),
        ("mean(x, 100..900)", 8 / 3),
        ("mean(x, 500..800)", None),
        ("mean(x, 900..1001)", None),
        ("mean(x, last 10%)", 4),
        ("mean(x, last 9%)", 5),
        ("mean(x, last 3)", 3),
        ("mean(x, last 6)", None),
    ],
)
def test_a_curve_is_read_and_never_extrapolated(metric, expected):
    assert reading(metric).of(STEPS, VALUES) == pytest.approx(expected)


def test_a_point_beside_one_that_diverged_is_still_itself():
    values = np.array([1, np.nan, 3, np.inf, 5])
    assert reading("at(x, 400)").of(STEPS, values) == 3
    assert np.isnan(reading("at(x, 200)").of(STEPS, values))
    assert reading("at(x, 0)").of(STEPS[1:], values[1:]) is None


@pytest.mark.parametrize(
    "metric", ["at(x, -1)", "at(x, end)", "mean(x, 5)", "mean(x, 9..1)", "mean(x, last 101%)"]
)
def test_a_window_that_makes_no_sense_is_refused(metric):
    with pytest.raises(InputError, match="Cannot read the metric"):
        reading(metric)


def test_smoothing_is_what_pandas_gives():
    values = pd.Series(np.random.default_rng(0).normal(size=40))
    np.testing.assert_allclose(smoothed(values.values, 0.9), values.ewm(alpha=0.1).mean())
    for size in (2, 5, 6, 39, 200):
        expected = values.rolling(size, center=True, min_periods=1).mean()
        np.testing.assert_allclose(smoothed(values.values, size), expected)
    np.testing.assert_array_equal(smoothed(np.array([1, np.nan, 3]), 3), [2, np.nan, 2])


def test_seeds_on_different_steps_meet_only_where_all_have_points():
    steps, values = aligned([(np.array([0, 10, 20]), np.array([0, 1, 2])), ([5, 30], [10, 60])])
    assert steps.tolist() == [5, 10, 20] and values.tolist() == [[0.5, 1, 2], [10, 20, 40]]


def test_bands_are_scipys():
    values = np.random.default_rng(0).normal(size=(4, 3))
    mean, error = values.mean(axis=0), scipy.stats.sem(values)
    expected = {
        "ci": scipy.stats.t.interval(0.95, 3, mean, error),
        "se": (mean - error, mean + error),
        "sd": (mean - 2 * error, mean + 2 * error),
        "range": (values.min(axis=0), values.max(axis=0)),
        "none": (mean, mean),
    }
    for band, edges in expected.items():
        np.testing.assert_allclose(banded(values, band), [mean, *edges])


def test_long_curves_on_different_steps_do_not_multiply_their_points():
    steps, values = aligned([(np.arange(seed, 200_000, 10), np.ones(20_000)) for seed in range(10)])
    assert values.shape == (10, 20_000) and (steps[0], steps[-1]) == (9, 199_990)
