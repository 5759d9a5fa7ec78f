"""Latents too wide to hold are asked for in small batches, and reduced for a readout."""

import tracemalloc
from contextlib import closing

import numpy as np
import pytest
import sqlalchemy as sa

import worldlab
from tests.support import oscillator
from tests.support.data import along, ask, perform_on, values
from tests.support.environments import Oscillator
from tests.support.oscillator import Exact, Rotated, energy
from worldlab.core.analysis import labels
from worldlab.core.harness.asking import encoding
from worldlab.core.numerics import reduction
from worldlab.db import schema
from worldlab.db.engine.migrate import open_database

DATA = oscillator.episodes()
WIDTH, MOST = 200, 10_000
MEASURES = ("nmse", "hidden_error", "violation_rate", "effect_slope", "order_effect_nmse")


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(encoding, "WIDEST_UNREDUCED", WIDTH - 1)
    monkeypatch.setattr(encoding, "MOST_LATENT_VALUES", MOST)
    monkeypatch.setattr(reduction, "ROWS_FOR_COMPONENTS", 50)


class Tokens(Exact):
    """Exact, in a latent of 10 tokens. It notes how many numbers it is asked for."""

    predicts = "latent"

    def __init__(self, width=WIDTH, noise=0):
        self.mixing = np.random.default_rng(1).normal(size=(2, width))
        self.noise, self.sizes = noise, []
        self.note = lambda size, sizes=self.sizes: sizes.append(size)  # which its copies share

    def given(self, latents):
        self.note(latents.size)
        return latents.reshape(*latents.shape[:2], 10, -1)

    def encode(self, data):
        return self.given(data["observations"] @ self.mixing)

    def predict(self, data):
        start = self.encode(data)[:, -1].reshape(len(data["actions"]), -1)
        start = start @ np.linalg.pinv(self.mixing)
        states = oscillator.rolled(start, oscillator.future_actions(data))
        return self.given((states + self.noise * np.random.normal(size=2)) @ self.mixing)


def numbers(outcome):
    ours = (r for r in outcome.results if r.method.startswith("mine") and r.unit is None)
    return {r.key: r.value for r in ours if r.metric in MEASURES}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("test", "settings"),
    [
        ("open-loop", {}),
        ("permanence", {"history": 4}),
        ("constraints", {"invariant": energy}),
        ("intervention", {}),
        ("action-order", {}),
    ],
)
def test_every_test_asks_for_few_at_a_time_and_scores_them_as_narrow_ones(test, settings):
    env = {"factory": "__object__:made", "episodes": 10, "steps": 40}
    data = env if test in ("intervention", "action-order") else DATA
    wide, narrow = Tokens(), Tokens(WIDTH - 10)
    found, expected = (
        perform_on(data, test, each, objects={"made": Oscillator}, windows=30, **settings)
        for each in (wide, narrow)
    )
    assert max(wide.sizes) <= MOST < max(narrow.sizes)
    assert numbers(found) and numbers(found) == pytest.approx(numbers(expected), abs=1e-3)
    for outcome, wanted in ((found, "from 200 numbers to 34, fitted on train"), (expected, None)):
        assert {b.readout_reduction for b in outcome.budgets if b.readout_parameters} == {wanted}


def test_a_model_that_samples_is_asked_for_as_few():
    model = Tokens(noise=0.1)
    outcome = perform_on(DATA, "open-loop", model, windows=10, samples=3)
    assert max(model.sizes) <= MOST
    assert along(outcome, "mine", "predicted_nmse").min() > 0


def test_a_probe_finds_the_state_and_that_it_is_used():
    model = Tokens()
    found = values(perform_on(DATA, "probe", model, windows=20))
    assert max(model.sizes) <= MOST
    assert found["mine/linear", "r2", ""] > 0.9999 > 0.2 > found["mine/linear-control", "r2", ""]
    assert found["mine/nonlinear", "r2", ""] > 0.999
    assert found["mine/linear", "probe_dimension", "x"] == 34
    assert found["mine", "use_ratio", "x"] > 20


def test_a_reduction_finds_no_state_in_noise():
    rng = np.random.default_rng(0)
    found = values(perform_on(DATA, "probe", lambda seen: rng.normal(size=(len(seen), WIDTH))))
    assert max(found[f"mine/{each}", "r2", ""] for each in ("linear", "nonlinear")) < 0.02


@pytest.mark.slow
def test_the_latents_of_all_steps_are_never_held():
    mixing, data = np.ones((2, 10_000)), oscillator.episodes(steps=20)
    perform_on(data, "probe")  # which imports what is needed
    tracemalloc.start()
    perform_on(data, "probe", lambda seen: seen @ mixing)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 20 * 10_000 * 8 / 2


@pytest.mark.parametrize(("split", "same"), [("test", True), ("dev", True), ("train", False)])
def test_it_is_fitted_on_the_training_episodes_alone(split, same, monkeypatch):
    splits, fits = {"train": range(12), "dev": range(12, 16), "test": range(16, 20)}, []
    fit = reduction.Reduction.fit
    monkeypatch.setattr(reduction.Reduction, "fit", lambda *a: fits.append(fit(*a)) or fits[-1])
    states, actions = oscillator.arrays()
    scrambled = states.copy()
    scrambled[splits[split]] = np.random.default_rng(1).normal(size=states[splits[split]].shape)
    for each in (states, scrambled):
        data = worldlab.Episodes(each, actions, {"x": each[..., 0]}, name="d", splits=splits)
        perform_on(data, "probe", lambda seen: np.sin(seen @ Tokens().mixing))
    first, second = ([*vars(each.scaler).values(), each.basis] for each in fits)
    assert all(map(np.array_equal, first, second)) == same


def test_a_users_metric_gets_the_latents_whole():
    class Stuck(Tokens):
        def predict(self, data):
            return super().predict(data) + 3

    def apart(predicted, true):
        return np.abs(predicted - true).sum(axis=-1)

    settings = {"objects": {"apart": apart}, "metrics": {"apart": "__object__:apart"}}
    outcome = perform_on(DATA, "open-loop", Stuck(), windows=10, **settings)
    assert along(outcome, "mine", "apart") == pytest.approx([3 * WIDTH] * 16)


def test_episodes_that_are_too_long_are_cut_and_the_budget_says_so():
    model = Tokens()
    outcome = perform_on(oscillator.episodes(count=10, steps=60), "open-loop", model, windows=5)
    assert max(model.sizes[1:]) == MOST
    (budget,) = (each for each in outcome.budgets if each.method == "mine")
    assert budget.readout_reduction.endswith("in clips of 50 steps")


def test_finding_the_width_leaves_an_encoders_noise_as_it_was():
    drawn = []

    def noisy(seen):
        drawn.append(np.random.normal())
        return seen

    perform_on(DATA, "probe", noisy)
    assert drawn[0] == drawn[1] != drawn[2]


@pytest.mark.slow
def test_the_reduction_is_stated_wherever_a_budget_is(db, cli):
    models, config = {"wide": Tokens(), "narrow": Rotated()}, {"learned.updates": 0, "windows": 10}
    worldlab.evaluate("open-loop", models, data=DATA, seeds=[0], config=config, study="s", db=db)
    said = "from 200 numbers to 34, fitted on train"
    ((run, stored),) = ask(
        db, "SELECT run_id, readout_reduction FROM v_budgets WHERE method = 'wide'"
    )
    assert stored == said
    assert said in cli("show", run).out
    with closing(open_database(db)) as database, database.read() as connection:
        rows = connection.execute(sa.select(schema.budgets).filter_by(method="wide")).mappings()
        assert labels.budget(rows.one()).endswith(f"; latents reduced {said}.")
    table = cli("table", "s", "--metric", "nmse").out
    assert f"Latents were reduced for the readout: wide model.name=wide ({said})." in table
