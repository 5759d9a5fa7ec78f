import numpy as np
import pytest
from sklearn import linear_model, pipeline, preprocessing

from tests.support import tokens
from worldlab.core.numerics import reduction
from worldlab.core.numerics.reduction import Reduction


def fitted(latents, targets):
    batches = np.array_split(latents.astype(float), 7)
    return Reduction.fit(batches, targets, np.random.default_rng(0))


def unreduced(ridge):
    return pipeline.make_pipeline(preprocessing.StandardScaler(), ridge)


def test_with_few_rows_a_ridge_on_it_is_the_unreduced_one():
    rng = np.random.default_rng(0)
    latents = 1e4 + rng.normal(size=(50, 300)) * np.logspace(-5, 2, 300)
    latents[:, 7] = 0.7
    targets = rng.normal(size=(40, 2))
    reduce = fitted(latents[:40], targets)
    assert reduce.basis @ reduce.basis.T == pytest.approx(np.eye(len(reduce.basis)), abs=1e-5)
    ours = linear_model.Ridge(3).fit(reduce(latents[:40]), targets)
    whole = unreduced(linear_model.Ridge(3)).fit(latents[:40], targets)
    assert ours.predict(reduce(latents[40:])) == pytest.approx(
        whole.predict(latents[40:]), abs=1e-4
    )
    assert reduce.widened(ours.coef_.T) == pytest.approx(whole[-1].coef_.T, abs=1e-5)


@pytest.mark.parametrize("case", tokens.CASES)
def test_it_loses_little_against_the_unreduced_ridge(case, monkeypatch):
    monkeypatch.setattr(reduction, "ROWS_FOR_COMPONENTS", 100)
    monkeypatch.setattr(reduction, "COMPONENTS", 60)
    latents, positions = tokens.latents(case, 700, side=6, channels=24)
    train, test = slice(400), slice(400, None)
    reduce, ridge = fitted(latents[train], positions[train]), linear_model.RidgeCV()
    ridge.alphas = np.logspace(-2, 4, 7)
    whole = unreduced(ridge).fit(latents[train].astype(float), positions[train])
    best = whole.score(latents[test], positions[test])
    scores = [
        linear_model.Ridge(alpha)
        .fit(reduce(latents[train]), positions[train])
        .score(reduce(latents[test]), positions[test])
        for alpha in ridge.alphas
    ]
    assert len(reduce.basis) == 60 + 32 + 2
    assert max(scores) > (0.999 if case == "two numbers" else best - 0.06)
    assert best > 0.2


def test_the_rows_held_are_fewer_for_a_latent_that_is_wider_still(monkeypatch):
    monkeypatch.setattr(reduction, "MOST_VALUES_HELD", 10 * 300)
    rng = np.random.default_rng(0)
    assert len(fitted(rng.normal(size=(50, 300)), rng.normal(size=(50, 1))).basis) == 10 + 32 + 1


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e60])
def test_a_training_latent_that_diverged_spoils_everything(value):
    latents = np.random.default_rng(0).normal(size=(20, 100))
    latents[11, 3] = value
    assert np.isnan(fitted(latents, latents[:, :1])(latents)).all()


def test_a_latent_that_never_changes_is_reduced_to_zeros():
    latents = np.full((20, 100), 0.7)
    assert not fitted(latents, np.arange(20.0)[:, None])(latents).any()
