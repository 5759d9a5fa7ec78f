import numpy as np
import pytest
from sklearn import decomposition, linear_model, preprocessing

from worldlab.core.numerics.linear import PrincipalComponents, Ridge, Scaler


@pytest.mark.parametrize("width", [3, 50])
def test_ridge_matches_scikit_learn(width):
    rng = np.random.default_rng(0)
    inputs, targets, new = (
        rng.normal(2, size=(20, width)),
        rng.normal(5, size=(20, 2)),
        rng.normal(size=(4, width)),
    )
    (ours,) = Ridge.path(inputs, targets, np.array([0.3]))
    assert ours(new) == pytest.approx(
        linear_model.Ridge(alpha=0.3 * 20).fit(inputs, targets).predict(new)
    )


def test_the_chart_is_whitened_pca():
    rng = np.random.default_rng(0)
    train, new = rng.normal(size=(30, 4, 3)), rng.normal(size=(5, 4, 3))
    train -= train.mean(axis=0)
    chart, pca = PrincipalComponents.fit(train, 3), decomposition.PCA(3).fit(train.reshape(30, -1))
    assert chart.project(train).std(axis=0) == pytest.approx(1)
    expected = pca.inverse_transform(pca.transform(new.reshape(5, -1)))
    assert chart.reconstruct(chart.project(new)).reshape(5, -1) == pytest.approx(expected)


def test_the_scaler_matches_scikit_learn_where_values_are_missing():
    train = np.random.default_rng(0).normal(3, 2, size=(9, 2))
    train[4, 1] = np.nan
    expected = preprocessing.StandardScaler().fit_transform(train)
    assert Scaler.fit(train)(train) == pytest.approx(expected, nan_ok=True)


def test_a_constant_feature_is_not_blown_up():
    assert Scaler.fit(np.full((7, 1), 0.1))(np.array([[0.2]])) == pytest.approx(0.1)
