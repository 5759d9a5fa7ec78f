from functools import partial

import numpy as np
import pytest
import scipy

from worldlab.core.analysis.tasks import estimators
from worldlab.core.analysis.tasks.estimators import ESTIMATORS, Runs

PLAIN = {
    "mean": lambda z: z.mean(axis=-1).mean(),
    "median": lambda z: np.median(z.mean(axis=-1)),
    "iqm": lambda z: scipy.stats.trim_mean(z.ravel(), 0.25),
    "optimality-gap": lambda z: 1 - np.minimum(z, 1).mean(),
}


@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (4, 5), (7, 3)])
def test_an_estimate_on_weights_is_the_plain_one_on_the_resampled_runs(name, shape):
    rng = np.random.default_rng(0)
    runs = Runs(list(rng.lognormal(size=shape)))
    for weights in [runs.weights, *runs.resampled(5, rng)]:
        drawn = np.repeat(runs.values, np.rint(weights / runs.weights).astype(int)).reshape(shape)
        assert ESTIMATORS[name](runs, weights) == pytest.approx(PLAIN[name](drawn))


def test_a_task_with_more_seeds_does_not_count_for_more():
    uneven, even = Runs([[0, 4], [1, 2, 3, 9]]), np.array([[0, 0, 4, 4], [1, 2, 3, 9]])
    for name in ("mean", "median", "optimality-gap"):
        assert ESTIMATORS[name](uneven, uneven.weights) == pytest.approx(PLAIN[name](even))
    # One run of six is cut from each end: a sixth of the weight, taken from 0 and from 9 and 4.
    expected = (1 / 8 * (1 + 2 + 3) + (1 / 4 - 1 / 24) * 4) / (2 / 3)
    assert estimators.interquartile_mean(uneven, uneven.weights) == pytest.approx(expected)
    above = estimators.profile(uneven, uneven.weights, np.array([0, 3, 9]))
    np.testing.assert_allclose(above, [0.75, 0.375, 0])


def test_the_bootstrap_stays_inside_each_task():
    runs = Runs([[0, 0, 0], [100, 100]])
    ends = estimators.bootstrap(partial(estimators.mean, runs), [runs], np.random.default_rng(0))
    np.testing.assert_allclose(ends, [50, 50])

    tasks = np.random.default_rng(1).normal(size=(30, 20)) + 100 * np.arange(30)[:, None]
    runs = Runs(list(tasks))
    ends = estimators.bootstrap(partial(estimators.mean, runs), [runs], np.random.default_rng(0))
    half = 1.96 * np.sqrt(tasks.var(axis=1).sum() / 20) / 30
    np.testing.assert_allclose(np.array(ends) - tasks.mean(), [-half, half], rtol=0.06)


def test_the_probability_of_improvement_is_mann_whitneys_averaged_over_tasks():
    rng = np.random.default_rng(0)
    a, b = ([rng.integers(4, size=n) for n in sizes] for sizes in ((3, 5, 1), (4, 2, 6)))
    each = [
        scipy.stats.mannwhitneyu(x, y)[0] / (len(x) * len(y)) for x, y in zip(a, b, strict=True)
    ]
    a, b = Runs(a), Runs(b)
    found = estimators.probability_of_improvement(a, b, a.weights, b.weights)
    assert found == pytest.approx(np.mean(each))
