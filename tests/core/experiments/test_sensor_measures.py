import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ortho_group

from worldlab.core.experiments.sensor_consistency import measures
from worldlab.core.experiments.sensor_consistency.measures import Agreement
from worldlab.core.numerics.stratified import stratified_split

MATRIX = np.array([[1.0, 4, 2], [6, 2, 9], [10, 3, 8]])


def test_distances_are_mean_squares_from_the_first_sensor_to_the_second():
    first, second = np.array([[0.0, 0], [1, 3]]), np.array([[2.0, 0], [1, 1]])
    assert measures.distances(first, second).tolist() == [[2, 1], [5, 2]]


def test_agreement_worked_by_hand():
    agreement = Agreement.among(MATRIX)
    assert agreement.same.tolist() == [1, 2, 8]
    assert agreement.wrong.tolist() == [5.5, 5.5, 6]
    assert (agreement.gap, agreement.wins) == (pytest.approx(17 / 11), 2)


def test_two_constant_predictors_win_nothing():
    agreement = Agreement.among(np.full((20, 20), 0.1))
    assert (agreement.gap, agreement.wins) == (pytest.approx(1), 0)
    assert measures.permutation_p(agreement.matrix, 100, np.random.default_rng(0)) == 1


def test_dev_entities_stand_in_only_where_a_group_has_one_test_entity():
    groups, tested = np.array(list("aabcabd")), np.arange(7) < 4
    agreement = Agreement.within_groups(np.zeros((7, 7)), groups, tested)
    assert agreement.subjects.tolist() == [0, 1, 2]
    assert [np.flatnonzero(row).tolist() for row in agreement.partners] == [[1], [0], [5]]


def test_the_p_value_approaches_that_of_every_permutation():
    matrix = np.random.default_rng(3).random((5, 5))
    gaps = [Agreement.among(matrix[:, order]).gap for order in itertools.permutations(range(5))]
    exact = np.mean(np.array(gaps) >= gaps[0])
    assert measures.permutation_p(matrix, 20_000, np.random.default_rng(0)) == pytest.approx(
        exact, abs=0.01
    )


def test_the_interval_matches_a_bootstrap_written_out():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(12, 3))
    matrix = measures.distances(truth, truth + rng.normal(size=(12, 3)))
    gaps = []
    for drawn in rng.integers(12, size=(4000, 12)):
        wrong = np.mean([matrix[i, j] for i in drawn for j in drawn if i != j])
        gaps.append(wrong / matrix[drawn, drawn].mean())
    ours = measures.gap_interval(matrix, 20_000, rng)
    assert ours == pytest.approx(np.quantile(gaps, [0.025, 0.975]), rel=0.04)


def test_proximity_measures():
    points = np.random.default_rng(0).normal(size=(10, 3))
    assert measures.linear_cka(
        points, 3 * points @ ortho_group.rvs(3, random_state=0) + 1
    ) == pytest.approx(1)
    correlation = np.corrcoef(points[:, 0], points[:, 1])[0, 1]
    assert measures.linear_cka(points[:, :1], points[:, 1:2]) == pytest.approx(correlation**2)
    assert measures.retrieval_accuracy(points, points[[1, 0, *range(2, 10)]]) == 0.8
    assert measures.retrieval_accuracy(0 * points, 0 * points) == pytest.approx(0.1)


@given(st.lists(st.integers(0, 5), min_size=10, max_size=60), st.integers(0, 99))
@pytest.mark.slow
def test_a_split_is_a_partition_with_each_group_in_proportion(labels, seed):
    groups = np.array(labels)
    split = stratified_split(groups, 4, 3, np.random.default_rng(seed))
    assert sorted(np.concatenate(list(split.values()))) == list(range(len(groups)))
    assert (len(split["test"]), len(split["dev"])) == (4, 3)
    for group, size in Counter(labels).items():
        assert abs((groups[split["test"]] == group).sum() - 4 * size / len(groups)) < 1
