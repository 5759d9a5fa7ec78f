"""The tests on the point mass, held to their closed forms and to the source's ranges."""

import runpy
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import worldlab
import worldlab.envs
from tests.support.data import perform, perform_on, values, verdicts
from worldlab import Bundle, Context
from worldlab.core.harness.harness import Harness
from worldlab.core.worlds.point_mass.baselines import Kalman
from worldlab.core.worlds.point_mass.physics import ID, advance, read_state, roll

PLAIN = {"learned": {"updates": 0}, "trajectories": 100}
FEW = PLAIN | {"trajectories": 30}
Physics = runpy.run_path(str(Path(__file__).parents[3] / "examples/physics.py"))["Physics"]


def of_model(name, model, train=False, **settings):
    named = {"object": "__object__:x", "name": "mine", "train": train}
    return perform(name, context=Context(0, model=model), model=named, **settings)


@cache
def constraints(damping):
    return perform("constraints", damping=damping, **FEW)


def over_seeds(name, seeds, **settings):
    found = defaultdict(list)
    for seed in range(seeds):
        outcome = perform(name, seed, **settings)
        for key, value in (values(outcome) | values(outcome, "all")).items():
            found[key].append(value)
    return {key: np.mean(each) for key, each in found.items()}


def on_axis(outcome, method, metric, axis, condition=""):
    wanted = (method, metric, condition, axis, None)
    return {
        r.level: r
        for r in outcome.results
        if (r.method, r.metric, r.condition, r.axis, r.unit) == wanted
    }


@pytest.mark.filterwarnings("ignore:.*(infinity|wrapped|unwrapped|normalized)")
def test_the_point_mass_is_a_gymnasium_environment_whose_band_says_what_is_visible():
    env = gymnasium.make(ID, half_width=0.3, noise=0.0)
    check_env(env.unwrapped, skip_render_check=True)
    seen = [(*env.reset(seed=seed), env.unwrapped.state[:2]) for seed in range(20)]
    assert {info["visible"] for _, info, _ in seen} == {True, False}
    for observation, info, position in seen:
        assert info["visible"] == (abs(position[0] - 0.5) > 0.3)
        assert observation.tolist() == (position * info["visible"]).tolist()


def test_the_state_is_read_from_positions_through_bounces():
    start = np.random.default_rng(0).uniform([0.1, 0.1, -1, -1], [0.9, 0.9, 1, 1], (50, 4))
    states = roll(start, 30)
    assert (np.diff(np.sign(states[..., 2:]), axis=1) != 0).sum() > 100
    assert read_state(states[..., :2]) == pytest.approx(states)


def test_a_wall_mirrors_the_position_and_turns_only_the_normal_velocity():
    assert advance(np.array([0.98, 0.5, 0.5, 0.2]), 0, restitution=0.7) == pytest.approx(
        [0.97, 0.52, -0.35, 0.2]
    )
    assert advance(np.array([0.5, 0.01, 0, 0]), np.array([0, -3.0])) == pytest.approx(
        [0.5, 0.02, 0, 0.3]
    )


@pytest.mark.parametrize("damping", [0.9, 0.97])
@pytest.mark.slow
def test_the_energy_ratios_have_their_closed_forms(damping):
    found = values(constraints(damping))
    ratio = damping**60
    assert found["true-integrator", "energy_ratio", "elastic"] == pytest.approx(1, abs=1e-12)
    assert found["true-integrator", "energy_ratio", "damped"] == pytest.approx(ratio, abs=1e-12)
    assert found["no-change", "energy_ratio_residual", "elastic"] == pytest.approx(0, abs=1e-12)
    assert found["no-change", "energy_ratio_residual", "damped"] == pytest.approx(
        1 - ratio, abs=1e-12
    )
    assert found["no-change", "trajectory_error", "elastic"] > 0.2
    assert found["true-integrator", "projected_energy_ratio_residual", "damped"] == pytest.approx(
        1 - ratio
    )
    assert found["true-integrator", "projected_trajectory_error", "elastic"] == pytest.approx(
        0, abs=1e-12
    )


class Runaway:
    """It doubles its speed, and knows no walls."""

    predicts = "state"

    def predict(self, data):
        start = read_state(data["observations"])[:, -1:]
        velocity = 2 * start[..., 2:].repeat(30, axis=1)
        return np.dstack([start[..., :2] + 0.1 * velocity.cumsum(axis=1), velocity])


class OfPositions(Physics):
    predicts = "observations"

    def predict(self, data):
        return super().predict(data)[..., :2]


def test_projection_restores_the_speed_and_the_walls():
    found = values(of_model("constraints", Runaway(), regimes=["elastic"], **FEW))
    own = {metric: v for (m, metric, c), v in found.items() if (m, c) == ("mine", "elastic")}
    assert own["signed_energy_residual"] == pytest.approx(3) and own["wall_penetration"] > 0.5
    assert own["projected_energy_ratio_residual"] < 1e-9
    assert own["projected_trajectory_error"] < min(own["trajectory_error"], 2**0.5)


@pytest.mark.slow
def test_an_exact_model_of_positions_keeps_the_law_and_its_floor_has_what_cannot_be_read():
    outcome = of_model("constraints", OfPositions(), **PLAIN)
    found = values(outcome)
    for regime in ("elastic", "damped", "lossy"):
        own, floor = (found[m, "energy_ratio_residual", regime] for m in ("mine", "mine/floor"))
        assert own == pytest.approx(floor, abs=1e-4) and (own < 1e-4 or regime == "lossy")
        assert found["mine", "trajectory_error", regime] < 1e-12
        assert f"mine respects the energy law when {regime}" in verdicts(outcome)


@pytest.mark.slow
def test_a_model_that_is_not_told_the_regime_is_judged_only_in_the_first():
    claims = verdicts(of_model("constraints", Runaway(), regimes=["damped", "lossy"], **FEW))
    assert [each for each in claims if "mine" in each] == [
        "mine respects the energy law when damped"
    ]


@pytest.mark.slow
def test_integration_drift_is_first_order_and_absent_when_elastic():
    outcome = constraints(0.9)
    damped, elastic = (
        on_axis(outcome, "true-integrator", "integration_drift", "step_s", r)
        for r in ("damped", "elastic")
    )
    assert damped[0.1].value / damped[0.05].value == pytest.approx(2, abs=0.1)
    assert elastic[0.1].value < 1e-9


@pytest.mark.parametrize("coupling", [1.0, 0.3, -2.0])
def test_the_slopes_have_their_closed_forms_without_noise(coupling):
    outcome = perform("intervention", coupling=coupling, noise=0, units=200)
    found = values(outcome)
    assert found["observational", "action_slope", ""] == pytest.approx(
        (1 + coupling) * 0.1, abs=1e-12
    )
    assert found["paired", "action_slope", ""] == pytest.approx(0.1, abs=1e-12)
    assert found["observational", "counterfactual_mse", ""] == pytest.approx(
        (0.5 * 0.1 * coupling) ** 2
    )
    swept = on_axis(outcome, "observational", "action_slope", "coupling")
    assert [swept[level].value for level in sorted(swept)] == pytest.approx(
        [0.05, 0.1, 0.15, 0.2, 0.3]
    )


def test_intervention_with_noise():
    found = over_seeds("intervention", 10, couplings=[])
    assert found["observational", "r2", ""] == pytest.approx(0.9993, abs=1e-4)
    assert found["randomised", "action_slope", ""] == pytest.approx(0.1, abs=0.003)
    assert found["paired", "action_slope_se", ""] == pytest.approx(
        0.0055 * 2**0.5 / 0.5 / 400**0.5, rel=0.05
    )


@pytest.mark.slow
def test_the_probe_scores_fall_in_their_ranges():
    found = over_seeds("probe", 5, **PLAIN)
    assert 0.22 < found["simulator", "hidden_fraction", ""] < 0.33
    assert 0.49 < found["linear", "r2", "position"] < 0.66
    assert 0.82 < found["nonlinear", "r2", "position"] < 0.92
    idle = [
        v
        for (m, metric, q), v in found.items()
        if metric == "r2" and q and "/" not in m and ("control" in m or q == "velocity")
    ]
    assert (len(idle), max(idle) < 0.03) == (6, True)


@pytest.mark.slow
def test_the_lossy_ratio_falls_in_its_range():
    assert (
        0.5
        < over_seeds("constraints", 3, regimes=["lossy"], **PLAIN)[
            "true-integrator", "energy_ratio", "lossy"
        ]
        < 0.66
    )


@pytest.mark.slow
def test_the_sweep_and_the_gaps_agree_with_a_count_by_hand():
    outcome = perform("permanence", **PLAIN, half_widths=[0.1, 0.25], world={"push": 0.0})
    paths = Bundle.from_bytes(outcome.artifacts["paths.safetensors"]).arrays["true"]
    for width in (0.1, 0.25):
        lengths, errors = [], []
        for path in paths:
            hidden = (abs(path[:, 0] - 0.5) < width) & (abs(path[:, 1] - 0.5) <= 0.45)
            steps = "".join("-" if each else "o" for each in hidden)
            if (start := steps.find("oo-") + 2) > 1:
                end = (steps + "o").index("o", start)
                lengths.append(end - start)
                errors.append(np.linalg.norm(path[end - 1] - path[start - 1]))
        found = on_axis(outcome, "last-seen", "final_hidden_error", "half_width")[width]
        assert (found.n, found.value) == (len(errors), pytest.approx(np.mean(errors), abs=0.004))
        found = on_axis(outcome, "oracle", "gap_steps", "half_width")[width]
        assert found.value == pytest.approx(np.mean(lengths))
    kept = Bundle.from_bytes(outcome.artifacts["rollouts.safetensors"]).arrays["position[0]/true"]
    assert np.isnan(kept[:, -1]).any() and not (np.diff(kept) == 0).any()
    found = values(outcome)
    assert found["oracle", "switch_rate", ""] == 0 and found["last-seen", "switch_rate", ""] > 0.5
    assert 0.8 < found["walls-and-actions", "coverage_90", ""] <= 1
    assert found["walls-and-actions", "nll", ""] < found["kalman", "nll", ""]
    assert found["constant-velocity", "step_incoherence", ""] < 1e-12
    shorter = on_axis(outcome, "walls-and-actions", "hidden_error", "context")
    assert shorter[1].value > shorter[2].value > shorter[8].value


def test_an_undisturbed_kalman_filter_is_the_least_squares_line():
    times = np.arange(12)
    seen = np.random.default_rng(0).normal(0.4 + 0.01 * times[:, None], 0.004, (12, 2))
    kalman = Kalman(0.004, walls=False)
    kalman.disturbance = 0
    mean, std = kalman.track(
        {"observations": seen[None], "visible": times[None] < 8, "actions": np.zeros((1, 12, 2))}
    )
    line, covariance = np.polyfit(times[:8], seen[:8, 0], 1, cov="unscaled")
    assert mean[0, 11, 0] == pytest.approx(np.polyval(line, 11), abs=1e-4)
    assert std[0, 11, 0] == pytest.approx(0.004 * np.sqrt([11, 1] @ covariance @ [11, 1]), rel=1e-2)


def test_constant_velocity_is_exact_where_nothing_pushes_or_bounces():
    outcome = perform(
        "permanence", **PLAIN, half_widths=[], world={"noise": 0, "push": 0, "speed": 0.03}
    )
    assert values(outcome)["constant-velocity", "hidden_error", ""] < 1e-12
    horizons = on_axis(outcome, "last-seen", "hidden_error", "horizon")
    (overall,) = on_axis(outcome, "last-seen", "hidden_error", "").values()
    assert sum(r.n for r in horizons.values()) == overall.n
    assert sum(r.n * r.value for r in horizons.values()) / overall.n == pytest.approx(overall.value)
    start = np.array([[0.2, 0.2, 0.3, 0.4]])
    assert roll(start, 10)[0, -1] == pytest.approx([0.5, 0.6, 0.3, 0.4])


@pytest.mark.parametrize("channel", ["visible", "actions", "observations"])
@pytest.mark.slow
def test_scrambling_a_channel_moves_only_the_predictors_that_read_it(monkeypatch, channel):
    def paths():
        outcome = perform("permanence", trajectories=30, half_widths=[], learned={"updates": 2})
        return outcome, Bundle.from_bytes(outcome.artifacts["paths.safetensors"]).arrays

    (outcome, before), hand = paths(), Harness.hand

    def scrambling(harness, method, windows, layout, split="test"):
        data = hand(harness, method, windows, layout, split)
        if channel in data and split == "test":
            data[channel][...] = ~data[channel] if channel == "visible" else data[channel] + 0.1
        return data

    monkeypatch.setattr(Harness, "hand", scrambling)
    after = paths()[1]
    moved = {n for n in before if not np.array_equal(before[n], after[n], equal_nan=True)}
    assert moved == {f"predicted/{b.method}" for b in outcome.budgets if channel in b.reads}


@pytest.mark.slow
def test_the_learned_model_goes_through_three_diagnostics():
    small = {"trajectories": 150, "learned": {"updates": 400}}
    probe = values(perform("probe", **small))
    assert probe["learned/linear", "r2", "velocity"] > 0.5
    assert probe["learned", "use_ratio", "position"] > 2
    found = values(perform("permanence", half_widths=[], **small))
    assert found["learned", "hidden_error", ""] < found["last-seen", "hidden_error", ""] / 2
    assert found["learned", "memory_sensitivity", "reset"] > 0.1
    found = values(perform("constraints", regimes=["elastic"], **small))
    errors = [found[m, "trajectory_error", "elastic"] for m in ("learned", "linear-free")]
    assert errors[0] < errors[1]


class Ignores:
    """Its latent has the position and six idle numbers, and it predicts from `used` of them."""

    def __init__(self, used):
        self.used = used

    def encode(self, data):
        seen = data["observations"]
        return np.dstack([seen, np.sin(1e4 * seen @ np.arange(1, 13).reshape(2, 6) ** 0.5)])

    def predict(self, data):
        return self.encode(data)[:, -1:, self.used].repeat(5, axis=1)


def test_the_use_ratio_tells_a_quantity_that_is_used_from_one_that_is_only_there():
    exact = FEW | {"world": {"noise": 0.0}, "quantities": ["position"]}
    uses, idles = (values(of_model("probe", Ignores(used), **exact)) for used in ([0, 1], [2, 3]))
    assert uses["mine/linear", "r2", "position"] == idles["mine/linear", "r2", "position"] > 0.999
    assert (
        uses["mine", "use_ratio", "position"] > 1.5 > 0.01 > idles["mine", "use_ratio", "position"]
    )


def test_a_predict_that_goes_around_encode_is_probed_but_has_no_use_ratio():
    model = Ignores([0, 1])
    model.predict = lambda data: data["observations"][:, -1:].repeat(5, axis=1)
    outcome = of_model("probe", model, **FEW)
    assert ("mine", "use_ratio", "position") not in values(outcome)
    assert b"must call its own encode" in outcome.artifacts["not-measured.json"]


def test_a_rollout_of_nan_fails_the_energy_law():
    class Broken:
        def predict(self, data):
            return np.full((len(data["actions"]), 30, 2), np.nan)

    found = verdicts(of_model("constraints", Broken(), regimes=["elastic"], **FEW))
    assert found["mine respects the energy law when elastic"] == "fails"


def test_no_change_scores_one_although_it_starts_from_a_noisy_position():
    outcome = perform("open-loop", **FEW)
    assert [r.value for r in on_axis(outcome, "no-change", "nmse", "horizon").values()] == [1] * 16
    assert not any(each.oracle for each in outcome.budgets)


@pytest.mark.parametrize("name", ["intervention", "action-order"])
def test_the_point_mass_is_replayed_only_from_a_context_that_is_in_view(name):
    class InView(Physics):
        def predict(self, data):
            assert data["visible"].all()
            return super().predict(data)

    env = {"id": ID, "episodes": 30, "steps": 20, "args": {"noise": 0.0, "speed": 0.01}}
    found = verdicts(perform_on(env, name, InView(), windows=30))
    assert list(found.values()) == ["holds"]


@pytest.mark.parametrize("model", [Physics, OfPositions])
def test_a_model_of_the_point_mass_takes_the_confounded_step_unchanged(model):
    found = values(of_model("intervention", model(), units=100, couplings=[]))
    assert found["mine", "action_slope", ""] == pytest.approx(0.1)


@pytest.mark.parametrize("settings", [{"trajectories": 20}, {"regimes": ["lossy"]}])
def test_a_setting_of_the_point_mass_is_refused_in_another_world(settings):
    with pytest.raises(worldlab.InputError, match="point mass"):
        perform_on("Pendulum-v1", "constraints", bounds={"x": [0, 1]}, **settings)


def test_an_observation_that_is_blank_while_hidden_is_not_taken_for_the_truth():
    def without_traits():
        env = gymnasium.make(ID)
        del env.unwrapped.traits
        return env

    env = {"factory": "__object__:make", "episodes": 10, "steps": 30}
    with pytest.raises(worldlab.InputError, match=r"shows nothing while.*env\.state"):
        perform_on(env, "permanence", objects={"make": without_traits})


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"observed": "place"}, "Unknown quantity 'place'"),
        ({"read_state": lambda seen: seen}, r"read_state to return shape \(1, 2, 4\)"),
        ({"read_state": lambda seen: 1 / 0}, "read_state raised ZeroDivisionError"),
    ],
)
def test_traits_that_do_not_fit_their_environment_get_a_sentence(change, words):
    def changed():
        env = gymnasium.make(ID)
        env.unwrapped.traits = replace(env.unwrapped.traits, **change)
        return env

    with pytest.raises(worldlab.InputError, match=words):
        worldlab.check_model(Physics(), env=changed, config={"env.steps": 20})
