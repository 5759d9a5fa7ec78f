import re
from collections import defaultdict
from functools import cache

import numpy as np
import pytest

import worldlab
from tests.support.data import perform, values
from worldlab import Bundle, Context, Evidence
from worldlab.core.contract.budget import Channels
from worldlab.core.contract.experiment import Upstream
from worldlab.core.experiments.constraints.pipeline import energy_ratio, project
from worldlab.core.experiments.permanence.gaps import Gaps, Scenes
from worldlab.core.worlds.point_mass.baselines import Kalman
from worldlab.core.worlds.point_mass.physics import World, advance, roll

PLAIN = {"learned": {"updates": 0}, "trajectories": 100}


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


@cache
def trained(updates):
    made = perform("world-model", updates=updates, trajectories=2000, memory=48)
    return Upstream(Evidence({}, made.results), made.artifacts)


def test_a_wall_mirrors_the_position_and_turns_only_the_normal_velocity():
    assert advance(np.array([0.98, 0.5, 0.5, 0.2]), 0, restitution=0.7) == pytest.approx(
        [0.97, 0.52, -0.35, 0.2]
    )
    assert advance(np.array([0.5, 0.01, 0, 0]), np.array([0, -3.0])) == pytest.approx(
        [0.5, 0.02, 0, 0.3]
    )


@pytest.mark.parametrize("damping", [0.9, 0.97, 0.5])
def test_the_energy_ratios_have_their_closed_forms(damping):
    found = values(perform("constraints", damping=damping, **PLAIN))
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


def test_projection_restores_the_speed_and_the_walls():
    path = project(np.array([[[0.9, 0.5, 1, 0], [0.95, 0.5, 0.5, 0], [0.97, 0.5, 0.2, 0]]]))
    assert (energy_ratio(path), path[0, :, 0].tolist()) == (
        pytest.approx([1]),
        pytest.approx([0.9, 1, 1]),
    )


def test_integration_drift_is_first_order_and_absent_when_elastic():
    outcome = perform("constraints", **PLAIN)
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


def test_the_probe_scores_fall_in_their_ranges():
    found = over_seeds("probe", 10, **PLAIN)
    assert 0.22 < found["simulator", "hidden_fraction", ""] < 0.33
    assert 0.49 < found["linear", "r2", "position"] < 0.66
    assert 0.82 < found["nonlinear", "r2", "position"] < 0.92
    idle = [
        v
        for (m, metric, q), v in found.items()
        if metric == "r2" and ("control" in m or q == "velocity")
    ]
    assert (len(idle), max(idle) < 0.03) == (6, True)


def test_the_lossy_ratio_falls_in_its_range():
    assert (
        0.5
        < over_seeds("constraints", 5, regimes=["lossy"], **PLAIN)[
            "true-integrator", "energy_ratio", "lossy"
        ]
        < 0.66
    )


def test_gaps_worked_by_hand():
    visible = np.array([[1, 1, 0, 0, 1, 1, 1, 0], [1, 0, 0, 1, 1, 1, 1, 1]], bool)
    positions = np.arange(16.0).reshape(2, 8, 1)
    gaps = Gaps.find({"visible": visible, "observations": positions})
    assert [each.tolist() for each in (gaps.trajectory, gaps.start, gaps.end)] == [
        [0, 0],
        [2, 7],
        [4, 8],
    ]
    assert gaps.channels["observations"][0, :, 0].tolist() == [0, 1, 0, 0, 0, 0, 0, 0]
    cut = gaps.truncated(2)
    assert (cut.start.tolist(), cut.channels["observations"][1, :3, 0].tolist()) == (
        [2, 2],
        [5, 6, 0],
    )
    assert not gaps.truncated(0).channels["visible"].any()


def test_a_scenes_answer_picks_each_objects_own_detection():
    scenes = Scenes.stage(World(noise=0), 50, 3, np.random.default_rng(0))
    rows = np.arange(len(scenes.answer))
    true = scenes.channels["true_state"].reshape(len(rows), 3, -1, 4)[
        rows, :, scenes.channels["detected_at"], :2
    ]
    assert len(rows) > 40
    assert scenes.channels["detections"][rows[:, None], scenes.answer] == pytest.approx(true)
    assert not scenes.channels["visible"][:, 15:].any()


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
    outcome = perform("permanence", **PLAIN, world={"noise": 0, "push": 0, "speed": 0.03})
    assert values(outcome)["constant-velocity", "hidden_error", ""] < 1e-12
    horizons = on_axis(outcome, "last-seen", "hidden_error", "horizon")
    (overall,) = on_axis(outcome, "last-seen", "hidden_error", "").values()
    assert sum(r.n for r in horizons.values()) == overall.n
    assert sum(r.n * r.value for r in horizons.values()) / overall.n == pytest.approx(overall.value)
    start = np.array([[0.2, 0.2, 0.3, 0.4]])
    assert roll(start, np.zeros((1, 10, 2)))[0, -1] == pytest.approx([0.5, 0.6, 0.3, 0.4])


@pytest.mark.parametrize("channel", ["true_state", "actions", "observations"])
@pytest.mark.slow
def test_scrambling_a_channel_moves_only_the_predictors_that_read_it(monkeypatch, channel):
    def paths():
        outcome = perform("permanence", context=Context(0, upstream=trained(2)), trajectories=50)
        return outcome, Bundle.from_bytes(outcome.artifacts["paths.safetensors"]).arrays

    (outcome, before), add, rng = paths(), Channels.add, np.random.default_rng(0)

    def scrambling(channels, name, splits, **options):
        noise = {split: rng.random(array.shape) for split, array in splits.items()}
        add(channels, name, noise if name == channel else splits, **options)

    monkeypatch.setattr(Channels, "add", scrambling)
    after = paths()[1]
    moved = {
        name for name in before if not np.array_equal(before[name], after[name], equal_nan=True)
    }
    assert moved == {f"predicted/{b.method}" for b in outcome.budgets if channel in b.reads}


@pytest.mark.slow
def test_the_learned_model_goes_through_three_diagnostics():
    probe, permanence, constraints = (
        values(perform(name, context=Context(0, upstream=trained(500))))
        for name in ("probe", "permanence", "constraints")
    )
    assert probe["learned/linear", "r2", "velocity"] > 0.5
    assert probe["learned", "use_ratio", "position"] > 2
    assert (
        permanence["learned", "hidden_error", ""] < permanence["last-seen", "hidden_error", ""] / 2
    )
    assert 0.7 < permanence["learned", "coverage_90", ""] < 0.98
    assert permanence["learned", "memory_sensitivity", "reset"] > 0.1
    assert (
        constraints["learned", "trajectory_error", "elastic"]
        < constraints["linear-free", "trajectory_error", "elastic"]
    )


@pytest.mark.slow
def test_a_rollout_of_nan_fails_the_energy_law(cli):
    class Broken:
        def rollout(self, data):
            return np.full((*data["actions"].shape[:2], 4), np.nan)

    worldlab.evaluate(
        "constraints", Broken(), config={"learned": {"updates": 0}, "trajectories": 50}
    )
    claims = cli("claims", "constraints").out
    assert re.search(r"fails +Broken respects the energy law", claims)
