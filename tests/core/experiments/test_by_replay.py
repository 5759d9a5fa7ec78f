"""`intervention` and `action-order` in environments, against models whose scores are known."""

import json
from functools import partial

import numpy as np
import pytest

from tests.support import oscillator
from tests.support.data import along, perform_on, values, verdicts
from tests.support.environments import Oscillator, Pendulum, Simulated
from tests.support.oscillator import Exact, Rotated
from worldlab import InputError

PENDULUM = {"id": "Pendulum-v1", "episodes": 20, "steps": 40}
ORDER = "order_effect_nmse"


def in_env(env, name, model=None, **settings):
    if callable(env):
        named = {"factory": "__object__:made", "episodes": 20, "steps": 40}
        return perform_on(named, name, model, objects={"made": env}, **{"windows": 30} | settings)
    return perform_on(env, name, model, **{"windows": 30} | settings)


def unmeasured(outcome):
    return " ".join(each["reason"] for each in json.loads(outcome.artifacts["not-measured.json"]))


@pytest.mark.slow
def test_the_pendulums_true_equations_have_slope_1_and_no_error():
    effects, order = (in_env(PENDULUM, n, Pendulum()) for n in ("intervention", "action-order"))
    assert along(effects, "mine", "effect_slope") == pytest.approx([1] * 8, abs=1e-4)
    assert along(effects, "mine", "effect_nmse").max() < 1e-8
    assert values(order)["mine", ORDER, ""] < 1e-8
    assert verdicts(effects) == {"mine predicts interventions": "holds"}
    assert verdicts(order) == {"mine predicts the effect of order": "holds"}


def test_a_doubled_torque_has_slope_2_at_the_first_step():
    outcome = in_env(PENDULUM, "intervention", Pendulum(2))
    assert along(outcome, "mine", "effect_slope")[0] == pytest.approx(2, abs=1e-2)
    assert along(outcome, "mine", "effect_slope", "observations[2]")[0] == pytest.approx(
        2, abs=1e-4
    )
    assert verdicts(outcome) == {"mine predicts interventions": "fails"}


def test_an_ignored_torque_has_both_errors_exactly_1():
    effects, order = (in_env(PENDULUM, n, Pendulum(0)) for n in ("intervention", "action-order"))
    assert along(effects, "mine", "effect_slope").tolist() == [0] * 8
    assert along(effects, "mine", "effect_nmse").tolist() == [1] * 8
    assert values(order)["mine", ORDER, ""] == 1
    assert set(verdicts(order).values()) == {"fails"}


def place_car(env, seen):
    env.state = np.array(seen, float)


def place_cart(env, seen):
    env.set_state(seen[:2], seen[2:])


@pytest.mark.slow
def test_a_discrete_action_is_swapped_for_another():
    env = {"id": "MountainCar-v0", "episodes": 20, "steps": 30}
    true, coasting = (Simulated(env["id"], place_car, act) for act in (int, lambda action: 1))
    assert along(in_env(env, "intervention", true), "mine", "effect_slope") == pytest.approx(
        1, 1e-3
    )
    assert values(in_env(env, "action-order", true))["mine", ORDER, ""] < 1e-6
    assert along(in_env(env, "intervention", coasting), "mine", "effect_nmse").tolist() == [1] * 8
    assert values(in_env(env, "action-order", coasting))["mine", ORDER, ""] == 1


@pytest.mark.slow
def test_the_same_tests_run_in_mujoco():
    pytest.importorskip("mujoco", reason="MuJoCo is not installed")
    env = {"id": "InvertedPendulum-v5", "episodes": 20, "steps": 12}
    env["policy"], calm = (
        "__object__:calm",
        {"calm": lambda seen: np.array([3 * seen[1] + seen[3]])},
    )
    true, doubled, ignored = (
        Simulated(env["id"], place_cart, partial(np.multiply, gain)) for gain in (1, 2, 0)
    )
    effects = partial(in_env, env, "intervention", objects=calm, horizon=3, shift=0.05)
    order = partial(in_env, env, "action-order", objects=calm, a=0.3, b=-0.3, hold=1, after=2)
    assert along(effects(true), "mine", "effect_slope") == pytest.approx(1, abs=1e-6)
    assert along(effects(doubled), "mine", "effect_slope")[0] == pytest.approx(2, abs=1e-2)
    assert along(effects(ignored), "mine", "effect_nmse").tolist() == [1] * 3
    assert values(order(true))["mine", ORDER, ""] < 1e-9
    assert values(order(ignored))["mine", ORDER, ""] == 1


@pytest.mark.slow
def test_the_true_differences_are_those_of_the_closed_form():
    power = partial(np.linalg.matrix_power, oscillator.A)
    effects = in_env(Oscillator, "intervention", Exact())
    wanted = [0.5 * abs(power(step) @ oscillator.B)[1] for step in range(8)]
    assert along(effects, "data", "true_effect", "observations[1]") == pytest.approx(wanted)

    order = in_env(Oscillator, "action-order", Exact(), a=1, b=-0.5, hold=2, after=0)
    apart = 1.5 * (power(0) + power(1) - power(2) - power(3)) @ oscillator.B
    assert values(order)["data", "true_effect", "observations[0]"] == pytest.approx(abs(apart[0]))


def test_a_model_of_latents_is_scored_through_its_readout():
    outcome = in_env(Oscillator, "intervention", Rotated())
    for method in ("mine", "mine/floor", "linear"):
        assert along(outcome, method, "effect_slope") == pytest.approx(1, abs=1e-3)
    assert {budget.method for budget in outcome.budgets if budget.oracle} == {"mine/floor"}


class Still:
    def predict(self, data):
        assert data["observations"].shape[2:] == (12, 12, 3)
        return oscillator.Copies().predict(data)


@pytest.mark.slow
def test_a_model_of_pixels_is_scored_beside_its_floor():
    outcome = in_env(Oscillator, "action-order", Still(), pixels=True)
    assert values(outcome)["mine", ORDER, ""] == 1
    assert values(outcome)["mine/floor", ORDER, ""] < 0.2


def test_the_episodes_values_average_to_the_result():
    outcome = in_env(PENDULUM, "action-order", Pendulum(1.5))
    found = [r for r in outcome.results if r.key[:5] == ("mine", ORDER, "test", "", "")]
    (overall,), units = [r for r in found if not r.unit], [r for r in found if r.unit]
    assert len(units) == 4
    assert np.average([r.value for r in units], weights=[r.n for r in units]) == pytest.approx(
        overall.value
    )


class Learner(Exact):
    windows = ()

    def __deepcopy__(self, memo):
        return self

    def fit(self, train, dev):
        self.windows = np.concatenate([train["actions"], dev["actions"]])[..., 0]


def test_a_model_trained_here_never_sees_a_next_to_b():
    choices = np.random.default_rng(0).choice([-1.0, 0, 0, 0, 0, 0, 1], (20 * 40, 1))
    policy = {"pick": lambda seen, rest=iter(choices): next(rest)}  # noqa: B008
    env = {"factory": "__object__:made", "policy": "__object__:pick", "episodes": 20, "steps": 40}
    settings = {"a": 1, "b": -1, "hold": 2, "train": True, "objects": policy | {"made": Oscillator}}
    in_env(env, "action-order", model := Learner(), **settings)
    assert (choices[1:] * choices[:-1] == -1).any()
    assert set(np.unique(model.windows)) == {-1, 0, 1}
    assert not (model.windows[:, 1:] * model.windows[:, :-1] == -1).any()


@pytest.mark.parametrize("name", ["intervention", "action-order"])
def test_a_difference_that_is_too_small_is_not_judged(name):
    outcome = in_env(partial(Oscillator, gain=1e-4), name, Exact())
    assert set(verdicts(outcome).values()) == {"lacks evidence"}
    assert "too small to judge" in unmeasured(outcome)


def test_trials_in_which_the_episode_ends_are_left_out_and_counted():
    outcome = in_env({"id": "CartPole-v1", "episodes": 40}, "intervention", windows=1000)
    ended = next(r for r in outcome.results if r.metric == "trials_ended")
    kept = next(r for r in outcome.results if r.metric == "true_effect")
    assert ended.value > 0
    assert ended.value + kept.n == ended.n


@pytest.mark.parametrize(
    ("env", "name", "settings", "said"),
    [
        (partial(Oscillator, noise=1e-9), "intervention", {}, "does not replay exactly.*step 1"),
        (partial(Oscillator, noise=1e-9), "action-order", {}, "must come from reset"),
        (Oscillator, "action-order", {"a": 2}, "The action a = 2.0 is not in the action space"),
        (Oscillator, "action-order", {"a": 1, "b": 1}, "must differ"),
        ("MountainCar-v0", "action-order", {"a": 0.5}, "not in the action space, Discrete"),
    ],
)
def test_what_cannot_be_replayed_is_refused_with_the_reason(env, name, settings, said):
    with pytest.raises(InputError, match=said):
        in_env(env, name, **settings)


def test_a_recording_is_refused_since_it_cannot_be_replayed():
    with pytest.raises(InputError, match="needs an environment"):
        perform_on(oscillator.episodes(), "intervention", Exact())
