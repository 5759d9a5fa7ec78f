import numpy as np
import pytest
from scipy import stats as reference

from worldlab.core.analysis import stats

SKEWED = np.array([0.1, 0.2, 0.25, 0.4, 0.9, 1.7, 2.0, 6.0, 30.0])


def rng(seed=0):
    return np.random.default_rng(seed)


def test_the_t_interval_and_the_interquartile_mean_match_scipy():
    assert stats.t_interval(SKEWED) == pytest.approx(
        reference.ttest_1samp(SKEWED, 0).confidence_interval()
    )
    assert stats.interquartile_mean(SKEWED) == pytest.approx(reference.trim_mean(SKEWED, 0.25))
    assert stats.standard_deviation(SKEWED * 1e200) == pytest.approx(reference.tstd(SKEWED) * 1e200)


def test_the_rank_correlation_is_scipys_with_ties_and_infinities():
    other = np.array([3, 1, 1, np.inf, 2, 8, 5, np.inf, 4])
    value, (low, high) = stats.rank_correlation(SKEWED, other)
    assert (
        low < value == pytest.approx(reference.spearmanr(SKEWED, other).statistic) and value < high
    )
    assert stats.rank_correlation(SKEWED, np.full(9, np.inf)) is None
    # Five in a row come about by chance once in 120 times, which is far from certainty.
    value, (low, high) = stats.rank_correlation(SKEWED[:5], SKEWED[:5])
    assert 0 < low < 0.3 and value == high == pytest.approx(1)


@pytest.mark.parametrize(("models", "true"), [(5, 0), (12, 0), (12, 0.8)])
def test_the_rank_correlations_interval_covers_95_in_100(models, true):
    """For normal scores, Pearson's correlation is 2 sin(π ρ / 6)."""
    pearson = 2 * np.sin(np.pi * true / 6)
    studies = rng().multivariate_normal([0, 0], [[1, pearson], [pearson, 1]], (600, models))
    low, high = np.array([stats.rank_correlation(*each.T)[1] for each in studies]).T
    assert 0.93 < np.mean((low <= true) & (true <= high)) < (0.98 if models > 5 else 0.995)


@pytest.mark.parametrize("seeds", [3, 10])
@pytest.mark.slow
def test_the_default_interval_covers_95_in_100(seeds):
    intervals = np.array([stats.t_interval(sample) for sample in rng().normal(2, 3, (4000, seeds))])
    assert 0.93 < np.mean((intervals[:, 0] < 2) & (intervals[:, 1] > 2)) < 0.97


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (np.mean, np.mean),
        (stats.interquartile_mean, lambda x, axis: reference.trim_mean(x, 0.25, axis)),
    ],
)
def test_the_bootstrap_matches_scipy_and_repeats_with_its_seed(ours, theirs):
    values = rng().lognormal(size=30)
    wanted = reference.bootstrap([values], theirs, method="percentile", n_resamples=40_000, rng=1)
    found = stats.bootstrap_interval(values, rng(), ours)
    assert found == pytest.approx(wanted.confidence_interval, rel=0.02)
    assert (
        stats.bootstrap_interval(values, rng(), ours)
        == found
        != stats.bootstrap_interval(values, rng(1), ours)
    )


@pytest.mark.parametrize(("size", "tolerance"), [(3, 1e-12), (9, 1e-12), (15, 0.01)])
def test_the_permutation_test_matches_scipys_exact_one(size, tolerance):
    differences = rng(size).normal(0.4, 1, size)
    exact = reference.permutation_test(
        [differences], np.mean, permutation_type="samples", n_resamples=np.inf
    )
    assert stats.permutation_p(differences, rng()) == pytest.approx(exact.pvalue, abs=tolerance)


def test_the_probability_of_improvement_is_mann_whitneys_u():
    first, second = np.array([1.0, 2, 2, 7]), np.array([2.0, 3, 0])
    assert (
        stats.probability_of_improvement(first, second)
        == reference.mannwhitneyu(first, second).statistic / 12
        == 7 / 12
    )


def test_holm_worked_by_hand():
    # Sorted and multiplied by 5, 4, 3, 2, 1: .025, .04, .09, .08, .7; the fourth is raised to .09.
    found = stats.holm(np.array([0.04, 0.005, 0.7, 0.03, 0.01]))
    assert found == pytest.approx([0.09, 0.025, 0.7, 0.09, 0.04])
    assert stats.holm(np.array([0.6, 0.9])).tolist() == [1, 1]


@pytest.mark.parametrize(
    "values", [[0.3], [0.3, 0.3, 0.1 + 0.2], [0.0, 0.0], [1.0, np.nan], [1.0, np.inf]]
)
def test_one_value_or_values_that_cannot_differ_give_no_interval(values):
    values = np.array(values)
    assert [
        stats.t_interval(values),
        stats.bootstrap_interval(values, rng()),
        stats.permutation_p(values, rng()),
    ] == [None] * 3
