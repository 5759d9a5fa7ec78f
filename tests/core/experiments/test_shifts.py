"""A shift changes the world in which a model is scored, and nothing that is fitted."""

import gymnasium
import numpy as np
import pytest

import worldlab
from tests.support import oscillator
from tests.support.data import perform, perform_on, values
from tests.support.environments import Oscillator, Pendulum
from worldlab import InputError
from worldlab.core.harness.baselines.handcrafted import Linear

ENV = {"id": "Pendulum-v1", "episodes": 20, "steps": 14}
SMALL = {"windows": 12}
HEAVY = {"heavy": {"g": 15}}
MAIN = {"open-loop": "nmse", "intervention": "effect_nmse", "action-order": "order_effect_nmse"}


def short(test):
    return SMALL | ({"hold": 2, "after": 2} if test == "action-order" else {"horizon": 6})


def worst(outcome, test, split, method="mine"):
    place = (method, MAIN[test], split, None)
    return max(r.value for r in outcome.results if (r.method, r.metric, r.split, r.unit) == place)


@pytest.mark.parametrize("test", MAIN)
@pytest.mark.parametrize(
    ("g", "own", "other"), [(10, "test", "test-heavy"), (15, "test-heavy", "test")]
)
def test_the_true_equations_score_0_in_their_own_world_alone(test, g, own, other):
    outcome = perform_on(ENV, test, Pendulum(g=g), shifts=HEAVY, **short(test))
    assert worst(outcome, test, own) < 1e-7
    assert worst(outcome, test, other) > 1e-3


def test_a_planner_acts_in_the_shifted_world():
    settings = short("planning") | {"replan": 6, "candidates": 32, "elites": 4}
    outcome = perform_on(ENV, "planning", Pendulum(g=15), shifts=HEAVY, **settings)
    errors = {
        r.split: r.value
        for r in outcome.results
        if r.key[:2] == ("mine", "goal_error") and not r.unit
    }
    assert errors["test-heavy"] < 0.1 and errors["test"] > 0.5


class Trains(Pendulum):
    def __init__(self):
        super().__init__()
        self.fitted_on = []

    def fit(self, train, dev):
        self.fitted_on.append(np.concatenate([train["observations"], dev["observations"]]))


@pytest.mark.parametrize("test", ["open-loop", "intervention"])
def test_a_shift_changes_no_other_number_and_nothing_is_fitted_again(test, monkeypatch):
    plain = perform_on(ENV, test, before := Trains(), train=True, **short(test))
    fits, train_on = [], Linear.train_on
    monkeypatch.setattr(Linear, "train_on", lambda *given: fits.append(1) or train_on(*given))
    shifts = HEAVY | {"same": {"g": 10}}
    outcome = perform_on(ENV, test, model := Trains(), train=True, shifts=shifts, **short(test))
    assert len(fits) == 1
    np.testing.assert_array_equal(model.fitted_on, before.fitted_on)
    assert [each for each in outcome.results if each.split == "test"] == plain.results
    # The same seeds and actions, so a shift that changes nothing repeats every episode's score.
    same = [(each.unit, each.value) for each in outcome.results if each.split == "test-same"]
    assert same == [(each.unit, each.value) for each in plain.results]


def test_a_distance_keeps_the_unshifted_spread_and_another_factory_is_a_shift():
    """The oscillator is linear, so three times the gain makes three times the effect."""
    env = {"factory": "__object__:usual", "episodes": 20, "steps": 14}
    objects = {"usual": Oscillator, "strong": lambda: Oscillator(gain=3.0)}
    shifts = {"strong": "__object__:strong", "argument": {"gain": 3.0}}
    outcome = perform_on(env, "intervention", objects=objects, shifts=shifts, **SMALL)
    size = values(outcome)["data", "true_effect", ""]
    for split in ("test-strong", "test-argument"):
        assert values(outcome, split)["data", "true_effect", ""] == pytest.approx(3 * size)


def test_a_readout_is_fitted_in_the_unshifted_world():
    """Twice the observation is read as twice the state; a refitted readout would undo it."""

    def magnified(by=1.0):
        return gymnasium.wrappers.TransformObservation(Oscillator(), lambda seen: by * seen, None)

    env = {"factory": "__object__:env", "state": "__object__:state", "episodes": 20, "steps": 14}
    objects = {"env": magnified, "state": lambda env: {"x": env.unwrapped.state}}
    model = type("Encodes", (), {"encode": lambda self, data: data["observations"]})()
    outcome = perform_on(env, "probe", model, objects=objects, shifts={"far": {"by": 2.0}})
    assert values(outcome)["mine/linear", "r2", "x"] == pytest.approx(1, abs=1e-3)
    assert values(outcome, "test-far")["mine/linear", "r2", "x"] < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("test", ["open-loop", "permanence"])
def test_the_point_mass_takes_shifts(test):
    settings = {"trajectories": 40, "learned": {"updates": 0}, "windows": 20}
    outcome = perform(test, shifts={"sticky": {"damping": 0.95}}, **settings)
    usual, sticky = (
        [each.value for each in outcome.results if each.split == split and not each.unit]
        for split in ("test", "test-sticky")
    )
    assert sticky and sticky != usual


@pytest.mark.slow
def test_a_model_that_reads_its_regime_is_told_the_shifted_one():
    told = set()

    class Reads:
        reads = ("observations", "actions", "regime")

        def predict(self, data):
            told.update(map(tuple, data["regime"]))
            return oscillator.Copies().predict(data)

    settings = {"trajectories": 10, "learned": {"updates": 0}, "regimes": ["elastic", "lossy"]}
    settings |= {"model": {"object": "__object__:mine"}, "shifts": {"sticky": {"damping": 0.5}}}
    perform("constraints", context=worldlab.Context(0, model=Reads()), **settings)
    assert told == {(1, 1), (1, 0.7), (0.5, 1), (0.5, 0.7)}


def test_a_shift_in_which_no_episode_lasts_costs_no_other_split():
    shifts = {"brief": {"max_episode_steps": 3}}
    outcome = perform_on(ENV, "open-loop", shifts=shifts, **short("open-loop"))
    assert {each.split for each in outcome.results} == {"test"}
    assert b"No episode lasts the 8 steps" in outcome.artifacts["not-measured.json"]


@pytest.mark.parametrize(
    ("world", "shifts", "said"),
    [
        ({"env": "Pendulum-v1"}, {"heavy": {"mass": 2}}, r"shifts\.heavy: .* argument 'mass'"),
        ({"env": "Pendulum-v1"}, {"other": Oscillator}, r"shifts\.other: The action space would"),
        ({}, {"pushy": {"push": 0.5}}, r"shifts\.pushy: The action space would be"),
        ({}, {"noisy": {"nois": 0.5}}, r"shifts\.noisy: .*'nois'"),
        ({}, {"two words": {"noise": 0.5}}, "name to be up to 40 letters"),
        ({}, {"noise": 0.5}, "Expected shifts.noise to be arguments"),
        ({}, {"other": "CartPole-v1"}, "package.module:object"),
        ({"data": oscillator.episodes()}, HEAVY, "shifts are for an environment"),
    ],
)
def test_a_shift_that_cannot_be_run_is_refused_before_anything_is_queued(
    world, shifts, said, tmp_path
):
    with pytest.raises(InputError, match=said):
        worldlab.evaluate("open-loop", Trains(), train=True, config={"shifts": shifts}, **world)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_card_and_its_claims_show_the_splits_side_by_side(cli):
    config = {"env": ENV, "shifts": HEAVY, "windows": 12, "horizon": 6, "learned.updates": 0}
    worldlab.evaluate("all", Pendulum(), config=config, seeds=[0], study="s")
    card = worldlab.open().card("s").set_index(["test", "split"])
    assert list(card.loc["open-loop"].index) == ["test", "test-heavy"]
    assert card.value["open-loop", "test"] < 1e-7 < 1e-3 < card.value["open-loop", "test-heavy"]
    assert card.claims["open-loop", "test"] == card.claims["open-loop", "test-heavy"] == 4
    assert card.verdict["intervention", "test"] == "holds"
    rows = cli("card", "s", "--format=markdown").out.splitlines()
    assert [row.split(" | ")[1] for row in rows if row.startswith("| Pendulum")] == [
        "test",
        "test-heavy",
    ]
    claims = cli("claims", "s", "--format=csv").out.splitlines()
    first, second = (each for each in claims if "Pendulum predicts interventions" in each)
    assert claims.index(second) == claims.index(first) + 1
    assert (
        "interventions on test-heavy" in second
        and first.split("NMSE")[1] != second.split("NMSE")[1]
    )
